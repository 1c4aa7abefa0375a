"""`--precision f8`: scales, calibration and accuracy."""

import re
import subprocess

import numpy as np
import pytest

from harness import arrays, mlp, models, tools
from harness.oracle import Oracle

X = np.ones((2, 40), np.float32)


def product(folder, weight=0.25):
    weights = {"w": np.full((40, 24), weight, np.float32)}
    return models.save(models.build(13, "y = MatMul(x, w)", {"x": X}, weights), folder)


def compile_f8(model, *options):
    command = [tools.IPU, "compile", model, "--precision", "f8", "--tiles", "4", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def calibrated(model, samples):
    path = arrays.save(model.parent / "samples.npz", samples)
    return compile_f8(model, "--calibration", path, "--emit", "precision")


def scales(result):
    assert (result.returncode, result.stderr) == (0, "")
    line = next(line for line in result.stdout.splitlines() if "nn.contract" in line)
    return [int(scale) for scale in re.findall(r"scale = (-?\d+)", line)]


@pytest.mark.parametrize("shape", [(3, 2, 40), (6, 40), (5, 40), (1, 40)])
def test_scales_cover_the_last_sample_and_the_weight(tmp_path, shape):
    x = np.ones(shape, np.float32)
    x.flat[-1] = -1000
    # 240 * 2^4 is the first to hold twice 1000, and 240 * 2^-9 the first to hold 0.25.
    assert scales(calibrated(product(tmp_path), {"x": x})) == [4, -9]


def test_tiny_operands_keep_their_sum_of_scales_in_range(tmp_path):
    assert sum(scales(calibrated(product(tmp_path, 1e-4), {"x": X * 1e-6}))) == -32


def test_without_calibration_there_is_a_warning(tmp_path):
    result = compile_f8(product(tmp_path))
    assert result.returncode == 0
    assert re.fullmatch("warning: .*--calibration.*\n", result.stderr)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ({"z": X}, "no array for the input"),
        ({"x": X[:0]}, "no samples"),
        ({"x": X * np.nan}, "nothing but NaN"),
        ({"x": X[:, 1:]}, "stacked along the first axis"),
        ({"x": X.astype(np.int64)}, "float32, not int64"),
    ],
)
def test_bad_calibration_is_refused(tmp_path, samples, message):
    result = calibrated(product(tmp_path), samples)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("stage", ["rewritten", "precision", "planned", "tile", "placed"])
def test_resuming_gives_the_same_package(tmp_path, stage):
    model, samples = product(tmp_path), arrays.save(tmp_path / "samples.npz", {"x": X * 300})
    whole, half, resumed = (tmp_path / name for name in ["whole.ipu", "half.mlir", "resumed.ipu"])
    compile_f8(model, "--calibration", samples, "-o", whole)
    compile_f8(model, "--calibration", samples, "--emit", stage, "-o", half)
    if stage != "rewritten":
        samples.unlink()
    tools.call(tools.IPU, "compile", half, "-o", resumed)
    assert resumed.read_bytes() == whole.read_bytes()


def test_the_mlp_keeps_its_cosine(tmp_path):
    model, inputs = mlp.generate(tmp_path)
    result = tools.simulate(model, inputs, "--precision", "f8", "--host-layout", "packed")
    expected = Oracle(model).run(inputs)["y"]
    assert arrays.worst_cosine(result.outputs["y"], expected) >= mlp.MIN_F8_COSINE
    assert result.report["cycles"] <= mlp.MAX_F8_CYCLES
