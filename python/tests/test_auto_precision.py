"""`--precision auto`, with the simulator in the loop."""

import json
import re
import subprocess

import numpy as np
import pytest

from harness import arrays, models, tools
from harness.oracle import Oracle

ROWS, WIDTH, HIDDEN = 96, 128, 512
BODY = """
    [up] wide = MatMul(x, w1)
    [relu] hidden = Relu(wide)
    [down] y = MatMul(hidden, w2)
    [offset] shifted = Add(y, offset)
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("auto"), np.random.default_rng(0)
    x = random.standard_normal((3, ROWS, WIDTH), np.float32)
    shapes = {"w1": (WIDTH, HIDDEN), "w2": (HIDDEN, WIDTH)}
    weights = {w: random.standard_normal(shape, np.float32) / 16 for w, shape in shapes.items()}
    weights["offset"] = np.float32([100])
    arrays.save(folder / "samples.npz", {"x": x})
    return models.save(models.build(13, BODY, {"x": x[0]}, weights, ["y", "shifted"]), folder)


def ipu(*arguments):
    command = [str(part) for part in [tools.IPU, *arguments, "--tiles", 2]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def auto(model, bound, *options):
    samples = ["--calibration", model.parent / "samples.npz", "--min-cosine", bound]
    return ipu("compile", model, "--precision", "auto", *samples, *options)


def choices(result):
    assert result.returncode == 0, result.stderr
    return re.findall(r"^(f\S+) +contract ", result.stderr, re.MULTILINE)


def test_a_tighter_bound_takes_more_cycles_and_each_is_met(model, tmp_path):
    oracle, package, cycles = Oracle(model), tmp_path / "auto.ipu", []
    for bound, in_f8 in [(0.99, 2), (0.9985, 1), (0.9999, 0)]:
        result = auto(model, bound, "--json", "-o", package)
        assert choices(result).count("f8") == in_f8
        cycles.append(json.loads(result.stdout)["cycles"])
        assert f"precision: {cycles[-1]} simulated cycles" in result.stderr
        for x in arrays.load(model.parent / "samples.npz")["x"]:
            ours, expected = tools.simulate(package, {"x": x}).outputs, oracle.run({"x": x})
            assert arrays.worst_cosine(ours["y"], expected["y"]) >= bound
    assert cycles[0] < cycles[1] < cycles[2]


def test_a_bound_beyond_f16_is_met_in_f32(model):
    assert choices(auto(model, 0.9999999999)) == ["f32", "f32"]


def test_long_sums_that_drift_in_f16_get_f32_partial_sums(tmp_path):
    # Each f16 sum grows until what a panel adds to it is rounded away unevenly.
    random = np.random.default_rng(0)
    x = random.uniform(0.5, 1, (1, 24, 4096)).astype(np.float16)
    w = random.uniform(0.5, 1, (4096, 16)).astype(np.float16).astype(np.float32)
    weights = {"w": w, "mean": (x[0] @ w).mean(keepdims=True)}
    body = "wide = Cast<to=1>(x)\n [product] sums = MatMul(wide, w)\n y = Sub(sums, mean)"
    path = models.save(models.build(13, body, {"x": x[0]}, weights), tmp_path)
    arrays.save(tmp_path / "samples.npz", {"x": x})
    wide, exact = auto(path, 0.999999, "--json"), ipu("compile", path, "--precision=f32", "--json")
    assert choices(wide) == ["f16-wide"]
    assert json.loads(wide.stdout)["cycles"] < json.loads(exact.stdout)["cycles"]


def test_a_choice_is_edited_in_the_ir(model, tmp_path):
    chosen, edited = tmp_path / "chosen.mlir", tmp_path / "edited.mlir"
    assert choices(auto(model, 0.99, "--emit", "precision", "-o", chosen)) == ["f8", "f8"]
    for pin, operand in [("f32", "f32"), ("f16-wide", "f16"), ("f16", "f16")]:
        attribute = rf'\1 {{ipu.pin = "{pin}"}} :'
        edited.write_text(re.sub(r"(nn.contract [^:]*) :", attribute, chosen.read_text(), count=1))
        result = ipu("compile", edited, "--emit", "precision")
        taken = re.findall(r"nn.contract [^:]*: tensor<[\dx]*(f8|f\d+)", result.stdout)
        assert taken == [operand, "f8"], result.stderr
        assert ipu("run", edited, "--check", "--checked").returncode == 0


def test_a_chip_without_f8_gets_none(model):
    assert choices(auto(model, 0.99, "--target", "ipu2")) == ["f16", "f16"]


def test_the_bound_is_for_the_selected_outputs(model):
    assert choices(auto(model, 0.9999, "--outputs", "shifted")) == ["f8", "f8"]


def test_a_bound_that_cannot_be_met_gives_the_best_that_can(model, tmp_path):
    result = auto(model, 0.9999, "--pin", "up=f8", "-o", tmp_path / "none.ipu")
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    [best] = re.findall(r'the best is ([\d.]+), for "y" of sample', result.stderr)
    assert choices(auto(model, best, "--pin", "up=f8"))[0] == "f8"


@pytest.mark.parametrize(
    ("bound", "options", "message"),
    [
        (1.5, [], "between -1 and 1"),
        ("nan", [], "cosine"),
        (0.9, ["--outputs", "z"], 'no output "z"'),
    ],
)
def test_bad_options_are_named(model, bound, options, message):
    result = auto(model, bound, *options)
    assert result.returncode in (1, 2)
    assert message in result.stderr


@pytest.mark.parametrize("options", [["--precision", "auto"], ["--min-cosine", 0.9]])
def test_auto_and_its_bound_go_together(model, options):
    result = ipu("compile", model, *options)
    assert result.returncode == 1
    assert "auto" in result.stderr


def test_a_product_that_fits_only_in_f16_names_its_pin_to_f32(tmp_path):
    x, w = np.ones((64, 256), np.float16), np.ones((256, 512), np.float16)
    path = models.save(models.build(13, "[product] y = MatMul(x, w)", {"x": x}, {"w": w}), tmp_path)
    assert ipu("compile", path, "--budget", "300k").returncode == 0
    result = ipu("compile", path, "--budget", "300k", "--pin", "product=f32")
    assert result.returncode == 3
    assert "product=f32" in result.stderr
