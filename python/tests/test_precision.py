"""Models that a plain conversion to f16 gets wrong."""

import subprocess

import numpy as np
import pytest

from harness import models, tools
from harness.oracle import Oracle

LOWEST = np.finfo(np.float32).min

DECOMPOSED_LAYER_NORM = """
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    y = Div(centred, deviation)
"""


def floats(values):
    return {name: np.array(value, np.float32) for name, value in values.items()}


@pytest.fixture(params=[1, 4])
def check(request, run, tmp_path):
    """Four tiles are enough to give each element its own."""

    def check(opset, body, inputs, weights, expected):
        model = models.save(models.build(opset, body, floats(inputs), floats(weights)), tmp_path)
        actual = run(model, floats(inputs), tiles=request.param)["y"]
        np.testing.assert_allclose(actual, np.float32(expected), atol=1e-3, strict=True)

    return check


@pytest.mark.parametrize(
    ("opset", "body", "weights"),
    [
        (17, "y = LayerNormalization(x, scale, bias)", {"scale": [1] * 4, "bias": [0] * 4}),
        (13, DECOMPOSED_LAYER_NORM, {"two": 2, "epsilon": 1e-5}),
    ],
    ids=["whole", "decomposed"],
)
def test_a_variance_may_exceed_f16(check, opset, body, weights):
    check(opset, body, {"x": [[-800, 800, -800, 800]]}, weights, [[-1, 1, -1, 1]])


@pytest.mark.parametrize("mask_is_input", [True, False], ids=["input", "constant"])
def test_a_row_masked_with_the_lowest_float_stays_finite(check, mask_is_input):
    scores, mask = {"x": [[0, 0], [-20, -20]]}, {"mask": [[0, LOWEST], [LOWEST, LOWEST]]}
    inputs, weights = (scores | mask, {}) if mask_is_input else (scores, mask)
    check(13, "masked = Add(x, mask)  y = Softmax(masked)", inputs, weights, [[1, 0], [0.5, 0.5]])


def test_a_computed_mask_is_not_zero_times_infinity(check):
    body = "hidden = Sub(one, m)  mask = Mul(hidden, lowest)  y = Softmax(mask)"
    check(13, body, {"m": [[1, 0]]}, {"one": 1, "lowest": LOWEST}, [[1, 0]])


def test_only_a_row_of_minus_infinity_gives_nan(check):
    x = [[0, -np.inf], [-np.inf, -np.inf]]
    check(13, "y = Softmax(x)", {"x": x}, {}, [[1, 0], [np.nan, np.nan]])


def saved(folder, body, x, weights):
    inputs = {"x": np.float32(x)}
    weights = {name: np.float32(values) for name, values in weights.items()}
    return models.save(models.build(13, body, inputs, weights), folder), inputs


@pytest.mark.parametrize(
    ("body", "x", "weights"),
    [
        (
            "half = Cast<to=10>(x)\n back = Cast<to=1>(half)\n [op] y = Mul(back, back)",
            [[1.0001, 3.1415926]],
            {},
        ),
        ("[op] y = MatMul(x, w)", [[300, 400]], {"w": [[200], [100]]}),
    ],
)
def test_a_pin_to_f32_means_the_same_before_and_after_the_pass(body, x, weights, tmp_path):
    (model, inputs), typed = saved(tmp_path, body, x, weights), tmp_path / "typed.mlir"
    tools.call(tools.IPU, "compile", model, *tools.F16, "--emit", "precision", "-o", typed)
    for source in model, typed:
        ours = tools.simulate(source, inputs, "--tiles", 2, *tools.F16, "--pin", "op=f32").outputs[
            "y"
        ]
        np.testing.assert_array_equal(ours, Oracle(model).run(inputs)["y"])


def test_the_logarithm_of_a_small_share_is_finite(tmp_path):
    body = "scores = MatMul(x, w)\n shares = Softmax(scores)\n y = Log(shares)"
    model, inputs = saved(tmp_path, body, [[1, 2]], {"w": [[10, 0], [10, 0]]})
    ours = tools.simulate(model, inputs, "--tiles", 2, *tools.F16).outputs["y"]
    np.testing.assert_allclose(ours, [[0, -30]], atol=1e-3)


def test_check_allows_for_a_narrow_pin(tmp_path):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((8, 64)), random.standard_normal((64, 16))
    model, inputs = saved(tmp_path, "[op] y = MatMul(x, w)", x, {"w": w})
    for pin in "op=f8", "op=f16":
        tools.simulate(model, inputs, "--tiles", 2, "--precision=f32", "--pin", pin, "--check")


def test_an_overflow_within_one_vertex_stops_the_run(tmp_path, capfd):
    model, inputs = saved(tmp_path, "[twice] y = Add(x, x)", [[40000] * 4], {})
    with pytest.raises(subprocess.CalledProcessError):
        tools.simulate(model, inputs, "--tiles", 1, *tools.F16)
    assert "these inputs run with --pin 'twice=f32'" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("tiles", "depth"), [(1, 512), (1, 4096), (2, 8000), (8, 30000), (64, 30000)]
)
def test_a_long_sum_on_few_tiles_does_not_drift(tiles, depth, tmp_path):
    x = np.random.default_rng(0).uniform(0.5, 1, (1, depth))
    model, inputs = saved(tmp_path, "y = MatMul(x, w)", x, {"w": np.full((depth, 2), 0.1)})
    ours = tools.simulate(model, inputs, "--tiles", tiles, *tools.F16).outputs["y"]
    np.testing.assert_allclose(ours, x.sum() * 0.1, rtol=5e-3)


@pytest.mark.parametrize(
    "body",
    [
        "p = MaxPool<kernel_shape=[3], pads=[1, 1]>(x)  y = Equal(x, p)",
        "s = Sigmoid(x)  m = ReduceMax<axes=[2]>(s)  y = Less(s, m)",
        "t = Transpose(x)  r = Relu(t)  y = Equal(t, r)",
    ],
)
def test_a_comparison_sees_no_rounded_copy(body, tmp_path):
    x = np.random.default_rng(0).standard_normal((1, 4, 30))
    model, inputs = saved(tmp_path, body, x, {})
    ours = tools.simulate(model, inputs, "--tiles", 3, *tools.F16).outputs["y"]
    np.testing.assert_array_equal(ours, Oracle(model).run(inputs)["y"])


def test_a_models_own_cast_to_f32_is_kept(tmp_path):
    inputs = {"x": np.float16([[60000, 1]])}
    model = models.save(models.build(13, "w = Cast<to=1>(x)  y = Add(w, w)", inputs), tmp_path)
    ours = tools.simulate(model, inputs, "--tiles", 1, *tools.F16).outputs["y"]
    np.testing.assert_array_equal(ours, [[120000, 2]])


def test_one_output_that_cannot_be_written_leaves_no_other(tmp_path):
    model, _ = saved(tmp_path, "y = Relu(x)", [[1] * 4], {})
    outputs = ["--profile", tmp_path / "p", "-o", tmp_path / "missing" / "y.npz"]
    with pytest.raises(subprocess.CalledProcessError):
        tools.call(tools.IPU, "run", model, "--tiles", 1, *outputs)
    assert not (tmp_path / "p").exists()
