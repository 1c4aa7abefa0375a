"""`ipu export`, and `ipu run` on what it writes."""

import json
import shutil

import numpy as np
import pytest

from command import SDK_HEADER, ipu, normal, saved
from harness import arrays, relatives, tools

FLAGS = "amp.flags = { f16 = [48, 49, 50, 51], f32 = [40, 41, 42, 43, 44, 45, 46, 47] }"


def passed(*arguments):
    done = ipu(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refused(*arguments):
    done = ipu(*arguments)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    path = tmp_path_factory.mktemp("sdk") / "gc_tile_defines.h"
    path.write_text(SDK_HEADER)
    return path


@pytest.fixture
def product(tmp_path):
    return saved(tmp_path, "y = MatMul(x, w)", {"x": normal(8, 32)}, {"w": normal(32, 32, seed=1)})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("square")
    model, inputs = saved(folder, "s = Add(x, x) y = Transpose(s)", {"x": normal(16, 24)})
    passed("export", model, "--inputs", inputs, *tools.F16, "--tiles", 4, "-o", folder / "out")
    return folder / "out"


@pytest.mark.parametrize("precision", ["f32", "f16", "f8"])
def test_the_files_alone_give_the_fast_engines_bits_and_cycles(tmp_path, header, precision):
    (tmp_path / "source").mkdir()
    model, inputs = relatives.vision_transformer(tmp_path / "source", layers=3)
    given, out = arrays.save(tmp_path / "in.npz", inputs), tmp_path / "out"
    options = ("--tiles", 70, "--precision", precision)
    fast = tools.simulate(model, inputs, *options)
    passed("export", model, "--inputs", given, *options, "--sdk-header", header, "-o", out)
    shutil.rmtree(tmp_path / "source")
    report = passed("run", out, "-o", tmp_path / "y.npz")
    assert report["cycles"] == fast.report["cycles"]
    assert arrays.load(tmp_path / "y.npz")["y"].tobytes() == fast.outputs["y"].tobytes()
    assert "ipu-stack host-run model.ipuexe" in (out / "host-run.sh").read_text()


def test_a_product_is_refused_by_name_without_the_flags(tmp_path, product):
    message = refused("export", product[0], "--tiles", 2, *tools.F16, "-o", tmp_path / "out")
    assert "TAMP_F16V4_E4_P0, TAMP_F16V4_E4_P1" in message
    assert "--sdk-header" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", [SDK_HEADER, "\ufeff" + SDK_HEADER.replace("\n", "\r\n")])
def test_a_header_and_a_target_file_give_a_package_the_same_image(tmp_path, product, text):
    package, header, target = (tmp_path / it for it in ("m.ipu", "defines.h", "mine.toml"))
    header.write_bytes(text.encode())
    target.write_text(f'base = "ipu21"\nname = "mine"\n{FLAGS}\n')
    passed("compile", product[0], "--tiles", 2, "-o", package)
    passed("export", package, "--sdk-header", header, "-o", tmp_path / "a")
    passed("export", package, "--target", target, "-o", tmp_path / "b")
    first, second = ((tmp_path / it / "model.ipuexe").read_bytes() for it in "ab")
    assert first == second
    passed("run", tmp_path / "a")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SDK_HEADER.replace("TAMP_F32_E4_P5", "OTHER"), "does not define TAMP_F32_E4_P5"),
        (SDK_HEADER.replace("(3u << 4)", "TAMP_F16V4_E4_P0"), "through itself"),
        (SDK_HEADER.replace("(3u << 4)", "UNKNOWN"), "does not define UNKNOWN"),
        (SDK_HEADER + "#define TAMP_E4 0\n", "TAMP_E4 in two ways"),
        (SDK_HEADER.replace("3u << 4", "3u << 9"), "no small number"),
    ],
)
def test_flags_are_never_guessed(tmp_path, product, text, reason):
    (tmp_path / "defines.h").write_text(text)
    options = ("--sdk-header", tmp_path / "defines.h", "-o", tmp_path / "out")
    assert reason in refused("export", product[0], *options)


def test_other_inputs_run_unless_they_overflow(tmp_path, exported):
    x, result = normal(16, 24, seed=5), tmp_path / "y.npz"
    passed("run", exported, "--inputs", arrays.save(tmp_path / "a.npz", {"x": x}), "-o", result)
    np.testing.assert_array_equal(arrays.load(result)["y"], 2 * x.astype(np.float16).T)
    for large in (4e4, 1e6):
        given = arrays.save(tmp_path / "b.npz", {"x": np.full_like(x, large)})
        assert "overflow" in refused("run", exported, "--inputs", given, "-o", tmp_path / "z.npz")
    assert not (tmp_path / "z.npz").exists()


def test_an_input_that_the_host_cannot_narrow(tmp_path):
    x = np.float32([1, -np.inf, 3, 4])
    model, inputs = saved(tmp_path, "y = Relu(x)", {"x": x})
    options = (*tools.F16, "--tiles", 1, "--host-layout", "packed")
    passed("export", model, "--inputs", inputs, *options, "-o", tmp_path / "out")
    passed("run", tmp_path / "out")
    large = arrays.save(tmp_path / "large.npz", {"x": np.full_like(x, 1e6)})
    assert "overflows" in refused("run", tmp_path / "out", "--inputs", large)


def test_a_cards_output_is_compared_with_the_expected_one(tmp_path, exported):
    manifest = json.loads((exported / "manifest.json").read_text())
    status = np.tile(np.array([0, 20, 1020, 20], np.uint32), manifest["tiles"]).tobytes()
    expected, output = (exported / "expected.bin").read_bytes(), tmp_path / "output.bin"
    output.write_bytes(expected + status)
    assert passed("run", exported, "--card-output", output)["cycles"] == 1000
    output.write_bytes(expected[:8] + bytes(4) + expected[12:] + status)
    assert "word 2 is 0x00000000" in refused("run", exported, "--card-output", output)
    other = ("--inputs", arrays.save(tmp_path / "other.npz", {"x": normal(16, 24, seed=5)}))
    assert "another input" in refused("run", exported, *other, "--card-output", output)
    output.write_bytes(expected)
    assert "not an output of this image" in refused("run", exported, "--card-output", output)


@pytest.mark.parametrize("name", ["model.ipuexe", "manifest.json", "input.bin", "expected.bin"])
def test_a_file_that_is_cut_short_is_an_error(tmp_path, exported, name):
    copy = shutil.copytree(exported, tmp_path / "copy")
    whole = (copy / name).read_bytes()
    (copy / name).write_bytes(whole[: len(whole) // 2])
    assert "panicked" not in refused("run", copy)


def test_only_an_earlier_export_is_overwritten(tmp_path, exported):
    model, _ = saved(tmp_path, "y = Relu(x)", {"x": normal(8)})
    (tmp_path / "README.md").write_text("mine")
    assert "not from an earlier export" in refused("export", model, "--tiles", 1, "-o", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
    copy = shutil.copytree(exported, tmp_path / "copy")
    passed("export", model, "--tiles", 1, "-o", copy)
    assert passed("run", copy)["tiles"] == 1


def test_the_ladders_bytes_are_what_its_pages_say(tmp_path, header):
    rungs = passed("export", "--self-test", "--sdk-header", header, "-o", tmp_path)["rungs"]
    names = {it["name"].partition("-")[2]: it["name"] for it in rungs}
    page = (tmp_path / "README.md").read_text()
    assert "None of these images has run on a card" in page
    assert all(f"| {it['name']} | {it['cycles']} | {it['tests']} |" in page for it in rungs)

    def values(name):
        inputs = arrays.load(tmp_path / names[name] / "inputs.npz")
        return inputs, arrays.load(tmp_path / names[name] / "expected.npz")["y"]

    assert values("one-tile")[1][0, 0] == 6
    assert list(values("workers")[1][0, :18:3]) == list(range(6))
    assert list(values("overflow-flag")[1][0, 1::2]) == [0, 0, 4, 4]
    for name in ("one-exchange", "short-runs", "multicast", "paired-multicast", "overlay"):
        inputs, y = values(name)
        x = np.broadcast_to(inputs["x"].ravel(), (y.size // inputs["x"].size, inputs["x"].size))
        # What a tile would copy for itself stays zero.
        has_moved = y.ravel() != 0
        assert has_moved.mean() >= 0.5
        np.testing.assert_array_equal(y.ravel()[has_moved], x.ravel()[has_moved])
    inputs, y = values("host-traffic")
    np.testing.assert_array_equal(y, inputs["x"])
    for name in ("product-f16", "product-f32"):
        inputs, y = values(name)
        np.testing.assert_array_equal(y, inputs["x"] @ inputs["w"])
    model, _ = saved(tmp_path, "y = Relu(x)", {"x": normal(8)})
    assert "not from an earlier export" in refused("export", model, "--tiles", 1, "-o", tmp_path)
    report = passed("run", tmp_path / names["overlay"])
    assert {it["name"]: it["cycles"] for it in rungs}[names["overlay"]] == report["cycles"]
