"""Bad input gives a message that names the thing, the right exit code and no output file."""

import re
import subprocess

import numpy as np
import pytest

from harness import arrays, minilm, models
from harness.tools import IPU, IPU_OPT, call

BAD_INPUT, BAD_USAGE, DOES_NOT_FIT = 1, 2, 3
TILES = ["--tiles", 4]
GOOD = {"token_ids": np.array([[0, 49, 7]]), "offsets": np.zeros((3, 8), np.float32)}


@pytest.fixture
def refused(tmp_path):
    def refused(*arguments, naming, code=BAD_INPUT, tool=IPU):
        folder = tmp_path / "output"
        folder.mkdir(exist_ok=True)
        command = [str(part) for part in [tool, *arguments, "-o", folder / "result"]]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        # The folder is named after the test, so it could supply an expected word.
        message = result.stderr.replace(str(tmp_path), "")
        assert "panicked" not in message
        for pattern in naming:
            assert re.search(pattern, message), message
        assert not list(folder.iterdir())

    return refused


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    body = "[lookup] rows = Gather(table, token_ids)  y = Add(rows, offsets)"
    proto = models.build(13, body, GOOD, {"table": np.ones((50, 8), np.float32)})
    return models.save(proto, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def package(model):
    path = model.with_suffix(".ipu")
    call(IPU, "compile", model, *TILES, "-o", path)
    call(IPU, "run", path, "--inputs", arrays.save(model.with_suffix(".npz"), GOOD))
    return path


@pytest.fixture(params=["model", "package"])
def runnable(request, model):
    """The arguments of `ipu run`, which checks inputs whether or not it compiles."""
    return [model, *TILES] if request.param == "model" else [request.getfixturevalue("package")]


@pytest.mark.parametrize(("kept", "problem"), [(0, "empty"), (0.5, "truncated")])
@pytest.mark.parametrize("verb", ["import", "compile", "run"])
def test_a_cut_model(refused, model, tmp_path, verb, kept, problem):
    whole, cut = model.read_bytes(), tmp_path / "cut.onnx"
    cut.write_bytes(whole[: int(len(whole) * kept)])
    refused(verb, cut, naming=["cut.onnx", problem])


def test_a_missing_model(refused, tmp_path):
    refused("compile", tmp_path / "lost.onnx", naming=["lost.onnx"])


def test_unbound_dimensions(refused, minilm_model):
    refused("compile", minilm_model, naming=["--dim batch_size", "--dim sequence_length"])


def test_a_misspelt_dimension(refused, minilm_model):
    refused("compile", minilm_model, "--dim", "bach_size=1", naming=["bach_size", "batch_size"])


def test_a_malformed_option(refused, model):
    refused("compile", model, "--dim", "batch", naming=["--dim"], code=BAD_USAGE)


def test_unsupported_ops(refused, tmp_path):
    proto = models.build(13, "a = Unique(offsets)  b = NonZero(a)  y = Unique(b)", GOOD)
    refused("compile", models.save(proto, tmp_path), naming=[r"NonZero \(1\)", r"Unique \(2\)"])


@pytest.mark.parametrize(
    ("inputs", "naming"),
    [
        (GOOD | {"offsets": np.zeros((8, 3), np.float32)}, ["offsets", r"3\D+8", r"8\D+3"]),
        (GOOD | {"offsets": np.full((3, 8), 1e300)}, ["offsets", "does not fit float32"]),
        (GOOD | {"token_ids": np.zeros((1, 3), np.float32)}, ["token_ids", "i64|int64"]),
        ({"token_ids": GOOD["token_ids"]}, ["offsets"]),
        (GOOD | {"token_ids": np.array([[0, 77, 7]])}, ["77", "lookup|token_ids"]),
        (GOOD | {"token_ids": np.array([[0, 50, 7]])}, ["50", "lookup|token_ids"]),
        (GOOD | {"token_ids": np.array([[0, -51, 7]])}, ["-51", "lookup|token_ids"]),
        (GOOD | {"token_ids": np.array([[0, 2**32, 7]])}, [str(2**32), "lookup|token_ids"]),
    ],
    ids=["shape", "float64", "float-ids", "absent", "index", "one-past", "negative", "wraps-to-0"],
)
def test_wrong_arrays(refused, runnable, tmp_path, inputs, naming):
    refused("run", *runnable, "--inputs", arrays.save(tmp_path / "in.npz", inputs), naming=naming)


def test_inputs_that_are_not_an_archive(refused, package, tmp_path):
    (tmp_path / "notes.npz").write_text("not an archive")
    refused("run", package, "--inputs", tmp_path / "notes.npz", naming=["notes.npz"])


def flip_bit(data, position):
    damaged = bytearray(data)
    damaged[position] ^= 0x10
    return damaged


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: flip_bit(data, 0),
        lambda data: flip_bit(data, len(data) // 2),
        lambda data: flip_bit(data, -1),
    ],
    ids=["empty", "cut", "first-byte", "middle-byte", "last-byte"],
)
def test_a_damaged_package(refused, package, tmp_path, damage):
    damaged = tmp_path / "other.ipu"
    damaged.write_bytes(damage(package.read_bytes()))
    refused("run", damaged, "--inputs", package.with_suffix(".npz"), naming=["other.ipu"])


def test_ill_typed_ir(refused, model, tmp_path):
    ir = tmp_path / "edited.mlir"
    call(IPU, "import", model, "-o", ir)
    # Every use changes with it, so the text parses and only the verifier can object.
    ir.write_text(ir.read_text().replace("tensor<3x8xf32>", "tensor<3x9xf32>"))
    refused("compile", ir, naming=["nn.add", "3x9xf32"])
    refused(ir, naming=["nn.add", "3x9xf32"], tool=IPU_OPT)


def test_weights_that_changed_after_import(refused, model, tmp_path):
    copy, ir = tmp_path / "copy.onnx", tmp_path / "copy.mlir"
    copy.write_bytes(model.read_bytes())
    call(IPU, "import", copy, "-o", ir)
    copy.write_bytes(model.read_bytes().replace(np.float32(1).tobytes(), np.float32(2).tobytes()))
    refused("compile", ir, *TILES, naming=["copy.onnx", "changed"])


@pytest.mark.parametrize(
    "options",
    [[*minilm.dimension_options(1, 8), *TILES], minilm.dimension_options(4096, 512)],
    ids=["weights", "activations"],
)
def test_a_model_too_big_for_the_chip(refused, minilm_model, options):
    refused("compile", minilm_model, *options, naming=[r"bytes|[KMG]i?B"], code=DOES_NOT_FIT)
