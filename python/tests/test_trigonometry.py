"""Sin, Cos and Atan over the whole range of f32, against NumPy in float64."""

import numpy as np
import pytest

from harness import models, tools

BODY, FUNCTIONS = "s = Sin(x)  c = Cos(x)  a = Atan(x)", {"s": np.sin, "c": np.cos, "a": np.arctan}
# A few steps of an f32 near 1.
TOLERANCE = 1e-6


def angles():
    random = np.random.default_rng(0)
    of_every_size = random.uniform(1, 2, (4, 157)) * 2.0 ** np.arange(-30, 127)
    near_the_axes = np.pi / 2 * np.round(np.logspace(0, 7, 100))
    # Those of a rotary embedding are whole numbers.
    sizes = [*of_every_size.ravel(), *near_the_axes, 1, 8191, 131071, np.finfo(np.float32).max]
    return np.array([*sizes, *np.negative(sizes), 0, np.inf, -np.inf, np.nan], np.float32)


@pytest.mark.parametrize("engine", ["fast", "instructions"])
def test_an_angle_of_any_size_loses_nothing(engine, tmp_path):
    x = angles()
    model = models.save(models.build(18, BODY, {"x": x}, outputs=list(FUNCTIONS)), tmp_path)
    outputs = tools.simulate(model, {"x": x}, "--tiles", 4, "--engine", engine).outputs
    for name, function in FUNCTIONS.items():
        with np.errstate(invalid="ignore"):
            expected = function(x.astype(np.float64))
        np.testing.assert_allclose(outputs[name], expected, rtol=0, atol=TOLERANCE)
        is_small = np.abs(x) < 1
        np.testing.assert_allclose(outputs[name][is_small], expected[is_small], rtol=TOLERANCE)


def test_f16_does_not_round_an_angle_that_is_computed(tmp_path):
    inputs = {"position": np.arange(0, 8000, 37)[:, None]}
    weights = {"rates": np.logspace(0, -4, 8, dtype=np.float32)}
    body = "p = Cast<to = 1>(position)  x = Mul(p, rates)  y = Sin(x)"
    model = models.save(models.build(18, body, inputs, weights), tmp_path)
    found = tools.simulate(model, inputs, "--tiles", 4, *tools.F16).outputs["y"]
    expected = np.sin(inputs["position"].astype(np.float32) * weights["rates"])
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
