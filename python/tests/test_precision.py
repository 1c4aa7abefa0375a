"""Models that a plain conversion to f16 gets wrong."""

import numpy as np
import pytest

from harness import models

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
