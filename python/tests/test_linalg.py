"""Both conversions, against what upstream's mlir-opt and mlir-runner compute."""

import math
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import arrays, tools, upstream
from harness.tools import IPU, IPU_OPT, call
from linalg_cases import EDGES, FAMILIES
from mlir_function import Function, listed

TESTDATA = Path(__file__).parents[2] / "testdata"
EXACT = ["--precision", "f32", "--tiles", 4, "--checked"]


def assert_agree(found, expected, tolerance=1e-4):
    assert list(found) == list(expected)
    for name, array in expected.items():
        if array.dtype.kind == "f":
            bound = max(tolerance, 2e-3 if array.dtype == np.float16 else 0)
            np.testing.assert_allclose(found[name], array, bound, bound, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name, strict=True)


def write(folder, text, name="model.mlir"):
    (folder / name).write_text(str(text))
    return folder / name


@pytest.mark.parametrize("family", FAMILIES)
def test_linalg_computes_what_upstream_does(family, tmp_path):
    f = Function()
    family(f)
    model = write(tmp_path, f)
    interpreted = tools.interpret(model, f.inputs)
    expected = upstream.run(str(f), f.inputs, interpreted)
    assert_agree(interpreted, expected)
    assert_agree(tools.simulate(model, f.inputs, *EXACT).outputs, expected)


def test_ops_that_upstream_cannot_run(tmp_path):
    """No pass of mlir-opt lowers these to LLVM, so NumPy is the oracle."""
    f = Function()
    x, tiling = (
        f.input("5x6"),
        "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]",
    )
    f.lines.append("%nine = arith.constant 9.0 : f32")
    into = f.op("tensor.empty() : $", "2x3x3x2")
    pack = f"linalg.pack {x} padding_value(%nine : f32) {tiling} into {into} : {x.type} -> $"
    packed = f.case(pack, "2x3x3x2")
    f.case(f"linalg.unpack {packed} {tiling} into {x} : {packed.type} -> $", "5x6")
    f.case(f"linalg.softmax dimension(0) ins({x} : $) outs({x} : $) -> $", "5x6")
    edges = f.given(EDGES)
    f.case(f"math.isinf {edges} : {edges.type}", "12xi1")
    given = f.inputs["input0"]
    tiles = np.pad(given, [(0, 1), (0, 0)], constant_values=9).reshape(3, 2, 2, 3)
    expected = [tiles.transpose(2, 0, 3, 1), given, np.exp(given) / np.exp(given).sum(0)]
    expected.append(np.isinf(EDGES))
    found = tools.simulate(write(tmp_path, f), f.inputs, *EXACT).outputs
    assert_agree(found, dict(zip(f.outputs, expected, strict=True)))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The tosa network with seeded weights, as upstream lowers it, and its inputs."""
    rng = np.random.default_rng(0)

    def seeded(match):
        shape = [int(extent) for extent in match[1].split("x")]
        return upstream.dense(rng.normal(0, 0.3, shape).astype(np.float32))

    tosa = (TESTDATA / "Conversion/LinalgToNn/Inputs/network.mlir").read_text()
    tosa = re.sub(r"dense<0\.125> : tensor<([\dx]+)xf32>", seeded, tosa)
    model = write(tmp_path_factory.mktemp("tosa"), upstream.opt(tosa, upstream.TOSA_TO_LINALG))
    image = rng.standard_normal((1, 16, 16, 3)).astype(np.float32)
    return model, {"image": image, "positions": rng.permutation(16).astype(np.int32)[None]}


def test_a_tosa_network_computes_what_upstream_does(network):
    model, inputs = network
    found = tools.simulate(model, inputs, *EXACT).outputs
    expected = upstream.run(upstream.opt(model.read_text(), "cse"), inputs, found)
    assert_agree(found, expected)
    assert_agree(tools.simulate(model, inputs, "--tiles", 64).outputs, expected, 2e-2)


def test_a_tosa_network_gets_its_whole_ops_back(network):
    text = call(IPU_OPT, network[0], "--convert-linalg-to-nn", "--ipu-rewrite")
    ops = re.findall(r"= nn\.(\w+)", text)
    assert [ops.count(op) for op in ["relu", "layer_norm", "softmax", "sigmoid"]] == [1] * 4
    assert not {"exp", "sqrt", "reduce", "transpose"} & set(ops)


def test_large_constants_give_one_package_wherever_they_are_kept(network, tmp_path):
    model, _ = network
    filed, inline, weights = tmp_path / "filed.mlir", tmp_path / "inline.mlir", tmp_path / "weights"
    call(IPU, "import", model, "--weights", weights, "-o", filed)
    call(IPU_OPT, model, "--convert-linalg-to-nn", "-o", inline)
    assert 'nn.weight "weights"' in filed.read_text()
    assert "nn.weight" not in inline.read_text()
    packages = [tmp_path / f"{index}.ipu" for index in range(3)]
    for source, package in zip([model, filed, inline], packages, strict=True):
        call(IPU, "compile", source, "--tiles", 4, "-o", package)
    assert packages[0].read_bytes() == packages[1].read_bytes() == packages[2].read_bytes()


def test_constants_too_large_for_the_ir_ask_for_a_file(tmp_path):
    f = Function()
    table = f.op(f"arith.constant {upstream.dense(np.arange(300_000, dtype='f'))}", "300000")
    f.case(f"arith.addf {table}, {f.input('300000')} : $", "300000")
    model = write(tmp_path, f)
    for options, reason in [
        ([], "model.mlir:2:7: 'arith.constant' op .* --weights FILE"),
        (["--weights", model], "would overwrite"),
        (["--weights", tmp_path / "out", "-o", tmp_path / "out"], "the same file"),
    ]:
        refused = subprocess.run([IPU, "import", model, *options], capture_output=True, text=True)
        assert refused.returncode == 1
        assert re.search(reason, refused.stderr), refused.stderr
    assert list(tmp_path.iterdir()) == [model]
    (found,) = tools.interpret(model, f.inputs).values()
    np.testing.assert_array_equal(found, np.arange(300_000, dtype="f") + f.inputs["input0"])


def every_nn_op():
    f = Function()

    def op(text, operands, shape):
        names, types = listed(operands).split(" : ")
        return f.case(
            f"nn.{text.replace('%', names) if '%' in text else f'{text} {names}'} : {types} -> $",
            shape,
        )

    for real in ["f32", "f16"]:
        x, row, w = (f.input(f"{shape}x{real}") for shape in ["4x8", "8", "8x6"])
        for function in ["erf", "tanh", "relu", "gelu", "gelu_tanh", "sigmoid", "floor"]:
            op(function, [x], f"4x8x{real}")
        positive = op("exp", [x], f"4x8x{real}")
        for function in ["sqrt", "log"]:
            op(function, [positive], f"4x8x{real}")
        for function in ["add", "sub", "mul", "div", "pow", "max", "min"]:
            op(function, [positive, row], f"4x8x{real}")
        for kind in ["sum", "mean", "max"]:
            op(f"reduce {kind} % axis 0", [x], f"1x8x{real}")
        op("softmax % axis 1", [x], f"4x8x{real}")
        op("layer_norm % epsilon 0.25", [x, row, row], f"4x8x{real}")
        for flag in ["", "centred"]:
            op(f"standardise % {flag} mean 0.5 epsilon 0.25", [x], f"4x8x{real}")
        op('contract "mk,kn->nm" %', [x, w], f"6x4x{real}")
    edges, column = f.given(EDGES), f.given(EDGES[:, None].copy())
    for function in ["equal", "less", "less_equal"]:
        mask = op(function, [edges, column], "12x12xi1")
    op("select", [mask, edges, column], "12x12")
    for function in ["max", "min", "equal"]:
        op(function, [mask, f.input("12xi1")], "12x12xi1")
    n, divisor = f.given(np.array([7, -7, 5, 3], "i")), f.given(np.array([2, 2, 0, -1], "i"))
    for function in ["add", "sub", "mul", "div", "max", "min"]:
        op(function, [n, divisor], "4xi32")
    for operand, shape in [
        (edges, "12xi1"),
        (f.given(EDGES.clip(-65504, 65504)), "12xf16"),
        (n, "4xi64"),
        (n, "4"),
        (n, "4xi1"),
    ]:
        op("cast", [operand], shape)
    op("cast", [f.given(np.array([-1.9, 0.5, 7.9], "f"))], "3xi32")
    op("cast", [mask], "12x12")
    x, ids = f.input("4x8"), f.given(np.array([[3, -1], [0, 7]]))
    op("gather % axis 1", [x, ids], "4x2x2")
    op("one_hot % axis 1", [ids, f.input("f32"), f.input("f32")], "2x5x2")
    op("transpose % [1, 0]", [x], "8x4")
    op("reshape", [x], "2x1x16")
    op("slice % starts [3, 0] steps [-1, 2]", [x], "2x4")
    op("slice % starts [1, 1] steps [1, 3]", [x], "2x3")
    op("windows % axes [0, 1] strides [1, 2] dilations [2, 1] before [0, 1]", [x], "2x3x3x4")
    op("concat % axis 0", [x, x], "8x8")
    return f


def through_upstream(model, inputs, like, folder):
    lowered = call(IPU_OPT, model, "--convert-nn-to-linalg")
    assert not re.search(r"^ *%\w+ = nn\.", lowered, re.MULTILINE)
    return write(folder, lowered, "linalg.mlir"), upstream.run(lowered, inputs, like)


def test_upstream_agrees_with_every_nn_op(tmp_path):
    f = every_nn_op()
    model = write(tmp_path, f)
    interpreted = tools.interpret(model, f.inputs)
    lowered, expected = through_upstream(model, f.inputs, interpreted, tmp_path)
    assert_agree(interpreted, expected)
    assert_agree(tools.simulate(model, f.inputs, *EXACT).outputs, expected, 1e-2)
    assert_agree(tools.interpret(lowered, f.inputs), expected)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f8", 5e-2)])
def test_upstream_agrees_with_a_planned_network(network, precision, tolerance, tmp_path):
    """The plan adds layouts and partial results, and f8 adds scales."""
    model, inputs = network
    planned, samples = tmp_path / "planned.mlir", arrays.save(tmp_path / "samples.npz", inputs)
    options = ["--precision", precision, *(["--calibration", samples] * (precision == "f8"))]
    options += ["--tiles", 64, "--weights", tmp_path / "weights"]
    call(IPU, "compile", model, *options, "--emit", "planned", "-o", planned)
    found = tools.simulate(planned, inputs).outputs
    assert_agree(found, through_upstream(planned, inputs, found, tmp_path)[1], tolerance)


def test_functions_keep_their_tails_and_their_whole_results(tmp_path):
    tiny, powers = np.float32([1e-12, -1e-7, 0.3, -0.9]), np.float32(2.0) ** np.arange(-20, 100)
    far = np.linspace(-3, 9, 49, dtype="f")
    cases = [
        ("log1p", tiny, np.log1p(tiny), 1e-6),
        ("expm1", tiny, np.expm1(tiny), 1e-6),
        ("sinh", tiny, np.sinh(tiny), 1e-6),
        ("erfc", far, [math.erfc(x) for x in far], 1e-4),
        ("log2", powers, np.arange(-20, 100), 0),
        ("exp2", np.log2(powers), powers, 0),
        ("log10", np.float32([1, 10, 1e3, 1e7]), [0, 1, 3, 7], 0),
    ]
    for name, x, expected, tolerance in cases:
        ty = f"tensor<{len(x)}xf32>"
        text = (
            f"func.func @main(%x: {ty}) -> {ty} {{ %y = math.{name} %x : {ty} return %y : {ty} }}"
        )
        found = tools.simulate(write(tmp_path, text), {"input0": x}, "--tiles", 2).outputs
        np.testing.assert_allclose(found["output0"], expected, rtol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("combiner", "start", "expected"),
    [
        ("maxnumf", "0x7FC00000", [np.nan, -np.inf, 1]),
        ("maximumf", "0xFF7FFFFF", [np.nan, np.finfo("f").min, np.nan]),
    ],
)
def test_a_maximum_keeps_what_it_starts_from(combiner, start, expected, tmp_path):
    text = f"""func.func @main(%x: tensor<3x2xf32>) -> tensor<3xf32> {{
      %start = arith.constant dense<{start}> : tensor<3xf32>
      %y = linalg.reduce {{ arith.{combiner} }} ins(%x : tensor<3x2xf32>)
        outs(%start : tensor<3xf32>) dimensions = [1]
      return %y : tensor<3xf32>
    }}"""
    x = np.float32([[np.nan, np.nan], [-np.inf, -np.inf], [np.nan, 1]])
    found = tools.simulate(write(tmp_path, text), {"input0": x}, "--tiles", 2).outputs
    np.testing.assert_array_equal(found["output0"], np.float32(expected))
