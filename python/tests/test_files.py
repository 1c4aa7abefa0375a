"""No file is lost, and files are taken as people save them."""

import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest

from command import ipu, normal, saved
from harness import arrays, tools

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It has model.onnx, its weights.bin, in.npz, samples.npz, card.toml and model.mlir."""
    model, _ = saved(tmp_path, "y = MatMul(x, w)", {"x": normal(64, 64)}, {"w": normal(64, 64)})
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights.bin")
    arrays.save(tmp_path / "samples.npz", {"x": normal(64, 64)})
    (tmp_path / "card.toml").write_text("base = 'ipu21'\nname = 'card'\n")
    (tmp_path / "link").symlink_to("weights.bin")
    monkeypatch.chdir(tmp_path)
    tools.call(tools.IPU, "import", "model.onnx", "-o", "model.mlir")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "run model.onnx --tiles 2 --inputs in.npz -o in.npz",
        "run model.onnx --tiles 2 -o weights.bin",
        "run model.onnx --tiles 2 --profile link",
        "run model.onnx --tiles 2 --target card.toml -o card.toml",
        "interpret model.onnx --inputs in.npz -o ./in.npz",
        "compile model.onnx --tiles 2 --precision f8 --calibration samples.npz -o samples.npz",
        "compile model.mlir --emit nn -o weights.bin",
        "import model.onnx -o link",
        "report model.mlir --tiles 2 -o weights.bin",
        "sweep model.onnx --tiles 2 --svg weights.bin",
        "opt model.mlir -o model.mlir",
        "opt model.mlir --o=weights.bin",
        "opt model.mlir --ipu-pipeline=budget=8 --mlir-pass-pipeline-crash-reproducer=weights.bin",
        "opt model.mlir --ipu-pipeline=tiles=0 -o in.npz",
    ],
)
def test_a_job_that_would_lose_a_file_fails_and_changes_none(command, folder):
    before, (verb, *rest) = contents(folder), command.split()
    done = ipu(*rest, program=tools.IPU_OPT) if verb == "opt" else ipu(verb, *rest)
    assert done.returncode in (1, 2)
    assert "would overwrite" in done.stderr or "tiles=0" in command
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        [tools.IPU, "compile", "model.onnx", "--tiles=2"],
        [tools.IPU_OPT, "model.mlir", "--ipu-pipeline=tiles=2"],
    ],
    ids=["ipu", "ipu-opt"],
)
def test_a_write_through_a_link_is_whole_or_nothing_and_keeps_the_mode(command, folder):
    def with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    (folder / "old").write_text("old")
    (folder / "old").chmod(0o600)
    (folder / "out").symlink_to("old")
    before, (program, *arguments) = contents(folder), command
    assert (
        ipu(*arguments, "-o", "out", program=program, preexec_fn=with_little_room).returncode == 1
    )
    assert contents(folder) == before
    assert ipu(*arguments, "-o", "out", program=program).returncode == 0
    assert (folder / "out").is_symlink()
    assert (folder / "old").stat().st_mode & 0o777 == 0o600
    assert (folder / "old").stat().st_size > 500


def test_a_kill_while_writing_leaves_no_file(folder):
    before = contents(folder)
    command = [tools.IPU, "compile", "model.onnx", "--tiles=2", "-o", "new.ipu"]
    # Past this limit the kernel ends the process, in the middle of its write.
    done = subprocess.run(
        command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert done.returncode == -signal.SIGXFSZ
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin", "in.npz"])
def test_an_lfs_pointer_is_named(name, folder):
    (folder / name).write_text(POINTER)
    assert "Git LFS pointer" in ipu("run", "model.onnx", "--inputs", "in.npz").stderr


@pytest.mark.parametrize("save", [np.save, np.savez], ids=["npy", "positional"])
@pytest.mark.parametrize("dtype", [np.float64, ">f4"])
def test_one_array_of_any_float_type_serves(save, dtype, folder):
    save("x", np.asfortranarray(normal(64, 64).astype(dtype)))
    [given] = folder.glob("x.np?")
    for name, inputs in [("a.npz", given), ("b.npz", "in.npz")]:
        tools.call(tools.IPU, "run", "model.onnx", "--tiles", 2, "--inputs", inputs, "-o", name)
    assert (folder / "a.npz").read_bytes() == (folder / "b.npz").read_bytes()


def test_integers_of_any_width_serve_if_they_fit(tmp_path):
    model, given = saved(tmp_path, "y = Neg(x)", {"x": np.int32([0, 0])})
    for dtype in [np.uint8, np.int16, np.int64, np.uint64]:
        ours = tools.simulate(model, {"x": np.array([1, 100], dtype)}, "--tiles", 1).outputs["y"]
        np.testing.assert_array_equal(ours, np.int32([-1, -100]), strict=True)
    arrays.save(given, {"x": np.int64([1, 2**31])})
    assert "2147483648, which does not fit int32" in ipu("run", model, "--inputs", given).stderr


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<", "affine_map<(d) -> (" + "-" * 20000])
def test_deep_nesting_is_refused(opening, tmp_path):
    path = tmp_path / "deep.mlir"
    path.write_text("module attributes {a = " + opening * (20000 // len(opening) + 1) + "\n")
    for done in [
        ipu("compile", path),
        ipu(path, program=tools.IPU_OPT),
        ipu(program=tools.IPU_OPT, input=path.read_text()),
    ]:
        assert done.returncode == 1
        assert ":1:" in done.stderr
        assert "nested more than" in done.stderr


def test_deep_nesting_through_aliases_is_refused(tmp_path):
    path = tmp_path / "deep.mlir"
    aliases = "".join(f"#a{depth + 1} = [#a{depth}]\n" for depth in range(20000))
    path.write_text(f"#a0 = 1\n{aliases}module attributes {{x.a = #a20000}} {{}}\n")
    done = ipu(path, program=tools.IPU_OPT)
    assert done.returncode == 1
    assert "through aliases" in done.stderr
