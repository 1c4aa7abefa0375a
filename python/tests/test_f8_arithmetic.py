"""Casts and products in f8, bit for bit against `ml_dtypes`."""

import ml_dtypes
import numpy as np
import pytest

from harness import tools

FORMATS = {"f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz, "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz}
SCALES = [-32, -9, 0, 5, 31]
EVERY_F16 = np.arange(2**16, dtype=np.uint16).view(np.float16)
EVERY_F8 = np.arange(2**8, dtype=np.uint8)

pytestmark = [
    pytest.mark.parametrize("name", FORMATS),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@pytest.fixture(params=["interpreter", "vertex"])
def evaluate(request, tmp_path):
    """`evaluate(ops, inputs)` runs one op for each `(op, operand types, result type)`."""

    def evaluate(ops, inputs, tiles=4):
        arguments = ", ".join(
            f'%{name}: {ty} {{nn.name = "{name}"}}'
            for name, ty in zip(inputs, ops[0][1], strict=True)
        )
        results = ", ".join(result for _, _, result in ops)
        lines = [f"%{i} = {op} : {', '.join(ins)} -> {out}" for i, (op, ins, out) in enumerate(ops)]
        lines.append(f"return {', '.join(f'%{i}' for i in range(len(ops)))} : {results}")
        model = tmp_path / "model.mlir"
        model.write_text(f"func.func @main({arguments}) -> ({results}) {{ {' '.join(lines)} }}")
        if request.param == "interpreter":
            outputs = tools.interpret(model, inputs)
        else:
            outputs = tools.simulate(model, inputs, "--tiles", tiles, "--checked").outputs
        return [outputs[f"output{i}"] for i in range(len(ops))]

    return evaluate


def scaled(shape, name, scale):
    return f"tensor<{shape}x{name}, {{scale = {scale}}}>"


def quantised(values, name, scale):
    """`ml_dtypes` gives NaN for a finite overflow, where the chip saturates."""
    exact = values.astype(np.float64) * 2.0**-scale
    largest = float(ml_dtypes.finfo(FORMATS[name]).max)
    bounded = np.where(np.isfinite(exact), exact.clip(-largest, largest), exact)
    return bounded.astype(np.float32).astype(FORMATS[name]).view(np.uint8)


def values_of(bits, name, scale):
    return bits.view(FORMATS[name]).astype(np.float64) * 2.0**scale


def check_casts(evaluate, x, source, name):
    casts = [
        ("nn.cast %x", [f"tensor<{x.size}x{source}>"], scaled(x.size, name, s)) for s in SCALES
    ]
    for scale, found in zip(SCALES, evaluate(casts, {"x": x}), strict=True):
        np.testing.assert_array_equal(found, quantised(x, name, scale), f"{scale=}", strict=True)


def test_every_f16_rounds_as_on_the_chip(evaluate, name):
    check_casts(evaluate, EVERY_F16[~np.isinf(EVERY_F16)], "f16", name)


def test_f32_is_rounded_once(evaluate, name):
    grid = values_of(EVERY_F8[:128], name, 0)
    ties = np.concatenate([(grid[1:] + grid[:-1]) * 2.0 ** (s - 1) for s in SCALES])
    ties = ties.astype(np.float32)
    special = np.array([8.50390625, 1e-45, 3e38, np.inf, np.nan, 0], np.float32)
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), special])
    check_casts(evaluate, np.concatenate([x, -x]), "f32", name)


@pytest.mark.parametrize("scale", [-32, -12, 0, 31])
def test_every_f8_widens(evaluate, name, scale):
    exact = values_of(EVERY_F8, name, scale)
    for element, dtype in ("f16", np.float16), ("f32", np.float32):
        # One that f16 cannot hold would stop the run.
        fits = ~(np.abs(exact) > np.finfo(dtype).max)
        cast = (
            "nn.cast %x",
            [scaled(int(fits.sum()), name, scale)],
            f"tensor<{fits.sum()}x{element}>",
        )
        [found] = evaluate([cast], {"x": EVERY_F8[fits]})
        np.testing.assert_array_equal(found, exact[fits].astype(dtype))


@pytest.mark.parametrize("tiles", [1, 16])
def test_a_product_of_small_integers_is_exact(evaluate, name, tiles):
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape) for shape in [(19, 70), (70, 35)])
    operands = [scaled("19x70", name, 20), scaled("70x35", name, -23)]
    product = ('nn.contract "mk,kn->mn" %a, %b', operands, "tensor<19x35xf16>")
    [found] = evaluate([product], {"a": quantised(a, name, 0), "b": quantised(b, name, 0)}, tiles)
    np.testing.assert_array_equal(found, a @ b / 8)


def test_sums_round_once_a_panel(evaluate, name, request):
    # 2048 + 1 is a tie in f16. The first panel's four ones count; one alone in its panel does not.
    a, b = np.zeros((1, 96)), np.ones((96, 1))
    a[0, 0], b[0, 0] = 64, 32
    a[0, [1, 2, 30, 31, 32, 64]] = 1
    operands = [scaled("1x96", name, 0), scaled("96x1", name, 0)]
    product = ('nn.contract "mk,kn->mn" %a, %b', operands, "tensor<1x1xf16>")
    [found] = evaluate([product], {"a": quantised(a, name, 0), "b": quantised(b, name, 0)}, 1)
    assert found.item() == (2052 if request.node.callspec.params["evaluate"] == "vertex" else 2054)
