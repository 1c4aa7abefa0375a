"""Small models that use the ops in forms that ONNX's own node tests lack, and in f16 too."""

from dataclasses import dataclass, field

import numpy as np

from harness import models

_random = np.random.default_rng(0)
INT_MAX, INT_MIN = 2**63 - 1, -(2**63)


def normal(*shape):
    """Exact in f16, so that a cast to integers has one right answer in every precision."""
    return _random.standard_normal(shape).astype(np.float16).astype(np.float32)


def positive(*shape):
    return np.abs(normal(*shape)) + 0.5


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Case:
    opset: int
    body: str
    inputs: dict
    weights: dict = field(default_factory=dict)
    outputs: tuple = ("y",)

    def model(self):
        return models.build(self.opset, self.body, self.inputs, self.weights, self.outputs)


def unary(opset, op, x, **weights):
    """`op` on the input `x`, and then on `weights` in order."""
    return Case(opset, f"y = {op}({', '.join(['x', *weights])})", {"x": x}, weights)


def binary(opset, op, a, b, **weights):
    return Case(opset, f"y = {op}({', '.join(['a', 'b', *weights])})", {"a": a, "b": b}, weights)


def each(opset, ops, *operands):
    """Each of `ops` on the same operands, with an output for each."""
    inputs = dict(zip("abc", operands, strict=False))
    outputs = tuple(f"y{index}" for index in range(len(ops)))
    lines = (f"{y} = {op}({', '.join(inputs)})" for y, op in zip(outputs, ops, strict=True))
    return Case(opset, "  ".join(lines), inputs, outputs=outputs)


def conv(attributes, image, filters):
    return unary(
        11, f"Conv<{attributes}>", normal(*image), w=normal(*filters), b=normal(filters[0])
    )


def floats(*values):
    return np.array(values, np.float32)


REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Min", "Prod", "SumSquare"]
POOL = "kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]"

CASES = {
    "add": binary(7, "Add", normal(3, 1, 7), normal(5, 1)),
    "sub": binary(13, "Sub", normal(7), normal(3, 5, 7)),
    "mul_by_weight": unary(14, "Mul", normal(2, 19, 17), w=normal(19, 17)),
    "div": binary(14, "Div", normal(5, 7), positive(5, 1)),
    "add_scalars": binary(14, "Add", normal(), normal()),
    "integer_arithmetic": Case(
        14,
        "p = Mul(a, b)  q = Div(a, b)  s = Sub(p, q)  y = Add(s, a)",
        {"a": ints(7, -7, 2**40 + 1, 0, -9), "b": ints(2, 2, 3, 5, -4)},
    ),
    "pow": binary(15, "Pow", positive(5, 7), normal(7)),
    "pow_of_negatives": binary(15, "Pow", normal(5, 3), ints(2, 3, 0)),
    "pow_of_integers": unary(15, "Pow", ints(3, -2, 11), exponent=ints(5)),
    "sqrt": unary(13, "Sqrt", positive(11, 13)),
    "erf": unary(13, "Erf", 2 * normal(11, 13)),
    "tanh": unary(13, "Tanh", 4 * normal(11, 13)),
    "relu": unary(14, "Relu", normal(11, 13)),
    "gelu": unary(20, "Gelu", 2 * normal(11, 13)),
    "gelu_tanh": unary(20, 'Gelu<approximate = "tanh">', 2 * normal(11, 13)),
    "cast_to_int32": unary(13, "Cast<to = 6>", 8 * normal(5, 7)),
    "cast_to_f16": unary(19, "Cast<to = 10>", normal(5, 7)),
    "cast_from_int64": unary(9, "Cast<to = 1>", ints(-3, 0, 1000)),
    "identity": unary(16, "Identity", normal(3, 5)),
    "matmul": binary(13, "MatMul", normal(17, 37), normal(37, 23)),
    "matmul_by_weight": unary(13, "MatMul", normal(2, 7, 37), w=normal(37, 23)),
    "matmul_broadcast": binary(13, "MatMul", normal(2, 1, 5, 7), normal(3, 7, 11)),
    "matmul_vector_left": binary(13, "MatMul", normal(7), normal(3, 7, 5)),
    "matmul_vector_right": binary(13, "MatMul", normal(3, 5, 7), normal(7)),
    "matmul_dot": binary(13, "MatMul", positive(31), positive(31)),
    "matmul_f16": unary(
        13, "MatMul", normal(5, 37).astype(np.float16), w=normal(37, 23).astype(np.float16)
    ),
    "gemm": unary(11, "Gemm<transB = 1>", normal(5, 37), w=normal(13, 37)),
    "gemm_scaled": binary(
        13, "Gemm<transA = 1, alpha = 0.3, beta = -2.0>", normal(7, 5), normal(7, 3), c=normal(5, 1)
    ),
    "softmax": unary(13, "Softmax", 3 * normal(5, 29)),
    "softmax_inner_axis": unary(13, "Softmax<axis = 1>", normal(3, 5, 7)),
    "softmax_flattening": unary(11, "Softmax", normal(3, 5, 7)),
    "layer_norm": unary(17, "LayerNormalization", normal(5, 29), s=normal(29), b=normal(29)),
    "layer_norm_two_axes": unary(
        17, "LayerNormalization<axis = 1, epsilon = 0.1>", normal(3, 19, 17), s=normal(19, 17)
    ),
    "layer_norm_statistics": Case(
        17,
        "y, mean, inverse = LayerNormalization(x, scale, bias)",
        {"x": normal(3, 11) + 1, "scale": normal(11), "bias": normal(11)},
        outputs=("y", "mean", "inverse"),
    ),
    "mean": unary(11, "ReduceMean<axes = [-1]>", normal(5, 29)),
    "mean_two_axes": unary(18, "ReduceMean<keepdims = 0>", normal(3, 5, 7), axes=ints(2, 0)),
    "sum_first_axis": unary(13, "ReduceSum", normal(29, 5), axes=ints(0)),
    "sum_everything": unary(11, "ReduceSum<keepdims = 0>", positive(3, 5, 7)),
    "embedding": Case(
        13,
        "y = Gather(table, ids)",
        {"ids": ints([0, 100, -1], [-101, 57, 57])},
        {"table": normal(101, 13)},
    ),
    "gather_inner_axis": binary(
        13, "Gather<axis = 1>", normal(3, 7, 5), ints([6, 0], [-2, 3]).astype(np.int32)
    ),
    "gather_one_column": unary(13, "Gather<axis = -1>", normal(5, 7), index=np.array(3)),
    "slice_attributes": unary(9, "Slice<starts = [1, -4], ends = [4, 100]>", normal(5, 7)),
    "slice_steps": unary(
        13,
        "Slice",
        normal(7, 3, 11),
        starts=ints(-1, 1),
        ends=ints(INT_MIN, INT_MAX),
        axes=ints(2, 0),
        steps=ints(-3, 2),
    ),
    "concat": binary(13, "Concat<axis = -2>", normal(3, 1, 5), normal(3, 4, 5), w=normal(3, 2, 5)),
    "transpose": unary(13, "Transpose<perm = [2, 0, 3, 1]>", normal(2, 3, 5, 7)),
    "transpose_reversed": unary(25, "Transpose", normal(13, 17)),
    "reshape": unary(14, "Reshape", normal(2, 15, 7), shape=ints(0, -1, 5)),
    "flatten": unary(13, "Flatten<axis = 2>", normal(2, 3, 5, 7)),
    "squeeze": unary(11, "Squeeze", normal(1, 5, 1, 7)),
    "unsqueeze": unary(13, "Unsqueeze", normal(5, 7), axes=ints(-1, 1)),
    "functions": each(13, ["Exp", "Sigmoid", "Abs", "Neg", "Sign", "Floor", "Ceil"], normal(5, 7)),
    "near_whole_numbers": each(13, ["Floor", "Ceil"], floats(2.9999, 3.0001, -1e-9)),
    "functions_of_positives": each(13, ["Log", "Reciprocal"], positive(5, 7)),
    "activations": each(
        16, ["LeakyRelu", "Elu", "HardSigmoid", "HardSwish", "Softplus"], 3 * normal(5, 7)
    ),
    "variadic": each(13, ["Max", "Min", "Sum", "Mean"], normal(3, 5), normal(5), normal(3, 1)),
    "comparisons": each(
        16,
        ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"],
        floats(1, 2, np.nan, -np.inf, 1e-9, 70000),
        floats([1], [0], [70001]),
    ),
    "logic": each(13, ["And", "Or", "Xor"], normal(5, 7) > 0, normal(7) > 0),
    "integers": each(13, ["Mod", "Mod<fmod = 1>", "Max"], ints(7, -7, 7, -6), ints(3, 3, -3, -3)),
    "where": Case(
        16, "y = Where(c, a, b)", {"c": normal(5, 1) > 0, "a": normal(7), "b": normal(3, 1, 1)}
    ),
    "clip_attributes": unary(10, "Clip<min = -0.5, max = 1.0>", normal(5, 7)),
    "reductions": each(13, [f"Reduce{op}<axes = [1]>" for op in REDUCTIONS], positive(3, 7, 5)),
    "integer_reductions": each(
        11,
        ["ReduceSum", "ReduceMax<axes = [1]>", "ReduceMin<axes = [0]>", "ArgMax<axis = 1>"],
        _random.integers(-99, 99, (3, 13)),
    ),
    "long_maximum": each(13, ["ReduceMax<axes = [1]>", "ArgMin<axis = 1>"], normal(2, 5003)),
    "log_softmax_flattening": unary(11, "LogSoftmax", 3 * normal(3, 5, 7)),
    "cumulative_sum": unary(14, "CumSum", ints([1, 0, 1, 1, 5], [0, 2, 1, 0, 1]), axis=np.array(1)),
    "batch_norm": unary(
        7,
        "BatchNormalization",
        normal(2, 5, 7),
        s=normal(5),
        b=normal(5),
        m=normal(5),
        v=positive(5),
    ),
    "conv": conv("pads = [1, 1, 1, 1]", (1, 19, 7, 9), (21, 19, 3, 3)),
    "conv_strided": conv("strides = [2, 3], pads = [3, 0, 2, 1]", (2, 3, 13, 11), (5, 3, 7, 2)),
    "conv_dilated_groups": conv("dilations = [2, 3], group = 3", (1, 6, 9, 11), (9, 2, 3, 2)),
    "conv_depthwise": conv('group = 8, auto_pad = "SAME_UPPER"', (1, 8, 6, 7), (8, 1, 2, 3)),
    "conv_pointwise": conv("strides = [2, 2]", (1, 17, 7, 8), (5, 17, 1, 1)),
    "conv_patches": conv("strides = [4, 3]", (1, 3, 13, 12), (7, 3, 4, 3)),
    "conv_one_axis": conv("pads = [2, 1]", (2, 1, 17), (3, 1, 4)),
    "conv_three_axes": conv("group = 2, strides = [1, 2, 1]", (1, 4, 4, 5, 3), (2, 2, 2, 3, 2)),
    "pools": each(
        19,
        [f"MaxPool<{POOL}>", f"AveragePool<{POOL}>", f"AveragePool<{POOL}, count_include_pad = 1>"],
        normal(2, 5, 7, 6) - 2,
    ),
    "wide_pools": each(
        19,
        [f"{op}Pool<kernel_shape = [7], pads = [3, 2]>" for op in ("Max", "Average")],
        normal(1, 3, 11) - 2,
    ),
    "global_pools": each(13, ["GlobalAveragePool", "GlobalMaxPool"], normal(2, 5, 3, 7)),
    "pad_attributes": unary(10, "Pad<pads = [1, -2, 0, 3], value = 1.5>", normal(5, 7)),
    "split_attribute": Case(
        11, "y, z = Split<axis = 1, split = [2, 5]>(x)", {"x": normal(3, 7)}, outputs=("y", "z")
    ),
    "resize_opset_10": unary(10, "Resize", normal(1, 2, 5, 7), scales=floats(1, 1, 2, 0.6)),
    "expand_bools": unary(13, "Expand", normal(5, 1) > 0, shape=ints(2, 1, 1031)),
    "gather_bools": binary(13, "GatherND", normal(3, 7) > 0, ints([2, -1], [0, 3], [-2, 0])),
    "one_hot": unary(11, "OneHot", ints(0, -1, 3, -4), depth=np.array(3), values=floats(0, 1)),
    "one_hot_first_axis": unary(
        11, "OneHot<axis = -2>", ints(2, 0), depth=np.array(3), values=floats(5, 9)
    ),
    "attention": Case(
        23,
        "y = Attention<is_causal = 1>(q, k, v)",
        {"q": normal(1, 4, 5, 8), "k": normal(1, 2, 5, 8), "v": normal(1, 2, 5, 8)},
    ),
    "shape": unary(15, "Shape<start = 1>", normal(2, 3, 5)),
    "shape_arithmetic": Case(
        13,
        """
        shape = Shape(x)
        last = Constant<value_ints = [2]>()
        width = Gather(shape, last)
        rest = Constant<value = int64[1] {-1}>()
        target = Concat<axis = 0>(width, rest)
        rows = Reshape(x, target)
        y = Softmax(rows)
        """,
        {"x": normal(2, 3, 5)},
    ),
}
