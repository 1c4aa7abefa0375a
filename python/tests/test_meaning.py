"""Ops and forms whose f32 results must be ONNX Runtime's, with no options."""

import numpy as np
import onnx
import pytest

from command import ipu, normal, saved
from harness import arrays, tools
from harness.onnx_fuzz import judge, steps, trial
from harness.oracle import Oracle

f32, i64 = np.float32, np.int64
WHOLE = np.arange(1, 400, dtype=f32)
SPOTTED = normal(1, 1, 6, 6)
SPOTTED[0, 0, 2, 3] = np.nan
Q, K = normal(2, 2, 3, 4), normal(2, 2, 5, 4, seed=1)
NEAREST = 'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'

EXACT = {
    "quotient": ("q = Div(x, c)  y = Ceil(q)", {"x": WHOLE * 7}, {"c": f32(7)}),
    "scaled twice": (
        "a = Mul(x, c)  b = Mul(a, d)  y = Cast<to=7>(b)",
        {"x": WHOLE},
        {"c": f32(0.1), "d": f32(10)},
    ),
    "powers of 2": ("y = Pow(c, x)", {"x": np.arange(-100, 120, dtype=f32)}, {"c": f32(2)}),
    "powers of 10": ("y = Pow(c, x)", {"x": np.arange(-3, 11, dtype=f32)}, {"c": f32(10)}),
    "sign of zero": ("s = Sign(x)  y = Div(c, s)", {"x": f32([-0.0, 0.0, -2])}, {"c": f32(1)}),
    "far diagonal": ("y = Trilu<upper=0>(x, k)", {"x": normal(3, 4), "k": np.array(2**62)}, {}),
    "cubes": ("y = Pow(x, e)", {"x": WHOLE[:255] - 99, "e": f32([3])}, {}),
    "roots": ("y = Pow(x, e)", {"x": WHOLE**2, "e": f32([0.5])}, {}),
    "nearest": (f'y = Resize<{NEAREST}>(x, "", s)', {"x": WHOLE[None]}, {"s": f32([1, 0.8])}),
    **{
        f"near ties, {mode}, {scale}": (
            f'y = Resize<mode="nearest", nearest_mode="round_prefer_{mode}">(x, "", s)',
            {"x": WHOLE[None, :40]},
            {"s": f32([1, scale])},
        )
        for mode in ("floor", "ceil")
        for scale in (0.3, 1.1, 1.3, 1.7)
    },
    "wide pool": (
        "y = MaxPool<kernel_shape=[301], pads=[150, 150]>(x)",
        {"x": -WHOLE[None, None]},
        {},
    ),
    "uint8": (
        "a = Mul(x, x)  y = Sub(a, c)",
        {"x": np.arange(256, dtype=np.uint8)},
        {"c": np.uint8(9)},
    ),
    "int8": ("c = Cast<to=3>(x)  y = Neg(c)", {"x": np.arange(-300, 300)}, {}),
    "int16 weights": (
        "y = Gather(t, x)",
        {"x": i64([0, 999])},
        {"t": np.arange(-500, 500, dtype=np.int16)},
    ),
    "double": ("d = Cast<to=11>(x)  y = Max(d, c)", {"x": normal(5)}, {"c": np.float64(0.5)}),
    "empty past": (
        "t = Transpose(p)  r = Relu(t)  y = Concat<axis=1>(r, x)",
        {"x": normal(2, 3), "p": normal(0, 2)},
        {},
    ),
    "empty product": (
        "m = MatMul(a, b)  y = Add(m, x)",
        {"x": normal(2, 3), "a": normal(2, 0), "b": normal(0, 3)},
        {},
    ),
}
CLOSE = {
    "softplus": ("y = Softplus(x)", {"x": np.linspace(-80, 80, 161, dtype=f32)}, {}),
    "one NaN": ('y = Resize<mode="linear">(x, "", s)', {"x": SPOTTED}, {"s": f32([1, 1, 2, 2])}),
    "no key": ("y = Attention(q, k, k, m)", {"q": Q, "k": K, "m": np.tri(3, 5, -1, bool)}, {}),
    "fixed cache": (
        'y = Attention<is_causal=1>(q, k, k, "", "", "", n)',
        {"q": Q, "k": K, "n": i64([4, 5])},
        {},
    ),
}


def test_where_keeps_the_sign_of_zero(tmp_path):
    """As ONNX's reference does. ONNX Runtime gives 0."""
    inputs = {"c": np.array([True, False]), "x": f32([-0.0, -0.0])}
    model, _ = saved(tmp_path, "y = Where(c, x, z)", inputs, {"z": f32(0)})
    assert np.signbit(tools.simulate(model, inputs, "--tiles", 1).outputs["y"]).tolist() == [1, 0]


@pytest.mark.parametrize("name", [*EXACT, *CLOSE])
def test_the_result_is_onnx_runtimes(name, tmp_path):
    body, inputs, weights = (EXACT | CLOSE)[name]
    model, _ = saved(tmp_path, body, inputs, weights, opset=24)
    ours, expected = tools.simulate(model, inputs, "--tiles", 8).outputs, Oracle(model).run(inputs)
    if name in EXACT:
        np.testing.assert_array_equal(ours["y"], expected["y"], strict=True)
    else:
        np.testing.assert_allclose(ours["y"], expected["y"], rtol=1e-4, strict=True)


@pytest.mark.parametrize(("base", "most"), [(2, 120), (10, 10)])
def test_the_logarithm_of_a_whole_power_is_whole(base, most, tmp_path):
    """As torch exports log2 and log10. ONNX Runtime is a last bit short for some."""
    inputs, weights = {"x": f32(float(base) ** np.arange(most))}, {"c": f32(np.log(base))}
    model, _ = saved(tmp_path, "l = Log(x)  y = Div(l, c)", inputs, weights)
    ours = tools.simulate(model, inputs, "--tiles", 2).outputs["y"]
    np.testing.assert_array_equal(ours, np.arange(most))


@pytest.mark.parametrize("seeds", [range(1, 100), range(101, 200)], ids=str)
def test_fuzzed_graphs(seeds):
    assert [(seed, *it) for seed in seeds if (it := trial.attempt(seed))[0] != "right"] == []


def test_the_judge_finds_an_error_of_a_thousandth():
    caught = []
    for graph in map(steps.grow, range(60)):
        right = {name: graph[name] for name in graph.outputs()}
        assert judge.fault(graph, right) is None
        wrong = {name: it * f32(1.001) if it.dtype == f32 else it for name, it in right.items()}
        if not all(np.array_equal(right[it], wrong[it], equal_nan=True) for it in right):
            caught.append(judge.fault(graph, wrong, runs=30) is not None)
    assert len(caught) > 30
    assert np.mean(caught) > 0.85


def test_an_input_overrides_its_initializer_or_is_refused(tmp_path):
    x = {"x": f32([1, 2])}
    both = x | {"k": f32([10, 20])}
    model, given = saved(tmp_path, "y = Add(x, k)", both, {"k": f32([5, 5])})
    assert tools.simulate(model, both, "--tiles", 1).outputs["y"].tolist() == [11, 22]
    assert tools.simulate(model, x, "--tiles", 1).outputs["y"].tolist() == [6, 7]
    tools.call(tools.IPU, "compile", model, "--tiles", 1, "-o", tmp_path / "m.ipu")
    assert 'input "k" was compiled in' in ipu("run", tmp_path / "m.ipu", "--inputs", given).stderr


def test_a_package_keeps_empty_and_narrow_ports(tmp_path):
    inputs = {"x": np.uint8([1, 200]), "p": normal(0, 3)}
    model, _ = saved(tmp_path, "y = Add(x, x)  z = Relu(p)", inputs, outputs=("y", "z"))
    package = tmp_path / "m.ipu"
    tools.call(tools.IPU, "import", model, "-o", tmp_path / "m.mlir")
    tools.call(tools.IPU, "compile", tmp_path / "m.mlir", "--tiles", 1, "-o", package)
    ours = tools.simulate(package, inputs, "--source", model).outputs
    np.testing.assert_array_equal(ours["y"], np.uint8([2, 144]), strict=True)
    np.testing.assert_array_equal(ours["z"], inputs["p"], strict=True)
    for wrong, message in [
        ({"x": i64([1, 256])}, "does not fit uint8"),
        ({"p": normal(1, 3)}, "compiled in"),
    ]:
        given = arrays.save(tmp_path / "wrong.npz", inputs | wrong)
        assert message in ipu("run", package, "--inputs", given).stderr


@pytest.mark.parametrize(
    "body", ["d = Cast<to=11>(x)  y = Add(d, d)", "i = Cast<to=7>(x)  y = Cast<to=11>(i)"]
)
def test_what_needs_float64_is_refused(body, tmp_path):
    model, _ = saved(tmp_path, body, {"x": normal(3)})
    assert "needs float64" in ipu("compile", model).stderr


@pytest.mark.parametrize(
    ("op", "indices"),
    [("GatherElements<axis=1>", [[0, 7], [1, 1]]), ("GatherND", [[0, 7], [1, 1]])],
)
def test_a_bad_index_is_reported_as_it_was_given(op, indices, tmp_path):
    model, given = saved(tmp_path, f"y = {op}(x, i)", {"x": normal(4, 3), "i": i64(indices)})
    error = ipu("run", model, "--inputs", given, "--tiles", 2).stderr
    assert "index 7 " in error
    assert "3 rows" in error


def test_a_model_of_classical_ops_is_named(tmp_path):
    model, _ = saved(tmp_path, "y = ai.onnx.ml.Scaler(x)", {"x": normal(3)})
    proto = onnx.load(model)
    proto.opset_import[0].domain, proto.opset_import[0].version = "ai.onnx.ml", 3
    onnx.save(proto, model)
    assert "only ai.onnx.ml ops" in ipu("compile", model).stderr
