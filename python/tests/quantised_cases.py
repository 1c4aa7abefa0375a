"""Cases of the ops that quantised models have."""

import numpy as np

from op_cases import Case, ints, normal, positive, unary

_random = np.random.default_rng(2)


def signed(*shape):
    return _random.integers(-64, 64, shape, np.int8)


def unsigned(*shape):
    return _random.integers(0, 256, shape, np.uint8)


def scales(*shape):
    return np.asarray(positive(*shape) / 32)


def microsoft(op, x, **weights):
    return unary(21, f"com.microsoft.{op}", x, **weights)


def there_and_back(prefix, attributes, x, **weights):
    body = f"q = {prefix}QuantizeLinear<{attributes}>(x, s, z)"
    body += f"  y = {prefix}DequantizeLinear<{attributes}>(q, s, z)"
    return Case(21, body, {"x": x}, weights, ("y", "q"))


def steps(name, scale=None):
    """A scale, and a zero point near the middle."""
    zero = np.array(_random.integers(100, 156), np.uint8)
    return {
        f"{name}s": scales() if scale is None else np.array(scale, np.float32),
        f"{name}z": zero,
    }


def on_bytes(op, shape, result_scale):
    return microsoft(op, unsigned(*shape), **steps("x"), **steps("y", result_scale))


def on_two(op, result_scale):
    operands = steps("x") | {"w": unsigned(7)} | steps("w") | steps("y", result_scale)
    return microsoft(op, unsigned(5, 7), **operands)


def gemm(attributes, **result):
    weights = {"w": signed(6, 20), "ws": scales(6), "wz": np.zeros(6, np.int8)}
    bias = signed(6).astype(np.int32) * 50
    return microsoft(
        f"QGemm<{attributes}>", unsigned(20, 20), **steps("x"), **weights, b=bias, **result
    )


def embedding():
    shapes = {"words": (9, 12), "places": (5, 12), "kinds": (2, 12), "gain": (12,), "shift": (12,)}
    tables = {name: unsigned(*shape) for name, shape in shapes.items()}
    each = {key: value for name in shapes for key, value in steps(name).items()}
    operands = ", ".join([*tables, "m", *(name + kind for kind in "sz" for name in shapes)])
    mask = np.array([[1, 1, 0]], np.int32)
    inputs = {"t": np.array([[4, 0, 8]], np.int32), "s": 1 - mask, "m": mask}
    body = f"y, n = com.microsoft.QEmbedLayerNormalization(t, s, {operands})"
    return Case(21, body, inputs, tables | each, ("y", "n"))


CASES = {
    "qdq_by_channel": there_and_back("", "axis = 1", normal(3, 5, 7) * 4, s=scales(5), z=signed(5)),
    "qdq_in_blocks": there_and_back(
        "", "axis = 1, block_size = 4", normal(3, 10), s=scales(3, 3), z=unsigned(3, 3)
    ),
    "qdq_of_microsoft": there_and_back(
        "com.microsoft.", "axis = 0", normal(40), s=scales(), z=unsigned()
    ),
    "dynamic_quantize": Case(
        11,
        "q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z)",
        {"x": normal(5, 70)},
        {"w": signed(70, 40)},
    ),
    "sums_past_a_float": Case(
        11, "y = MatMulInteger(a, b)", {"a": unsigned(3, 3000) | 129, "b": unsigned(3000, 5) | 129}
    ),
    "linear_conv": unary(
        11,
        "QLinearConv<pads = [1, 1, 1, 1]>",
        unsigned(1, 4, 5, 6),
        xs=scales(),
        xz=unsigned(),
        w=signed(3, 4, 3, 3),
        ws=scales(3),
        wz=np.zeros(3, np.int8),
        ys=scales() * 16,
        yz=unsigned(),
        b=ints(5, -900, 40).astype(np.int32),
    ),
    "dynamic_product": microsoft(
        "DynamicQuantizeMatMul",
        normal(2, 3, 20),
        w=signed(20, 6),
        s=scales(6),
        z=signed(6),
        b=normal(6),
    ),
    "dynamic_lstm": Case(
        21,
        'y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">'
        "(x, w, r, b, , , , , ws, wz, rs, rz)",
        {"x": normal(4, 1, 5)},
        {
            "w": signed(2, 5, 12),
            "r": signed(2, 3, 12),
            "b": normal(2, 24),
            "ws": scales(2, 12) / 4,
            "wz": np.zeros((2, 12), np.int8),
            "rs": scales(2) / 4,
            "rz": signed(2),
        },
    ),
    "product_to_float": microsoft(
        "MatMulIntegerToFloat",
        unsigned(3, 20),
        w=signed(20, 6),
        xs=scales(),
        ws=scales(6),
        xz=unsigned(),
        wz=signed(6),
        b=normal(6),
    ),
    "four_bits": microsoft(
        "MatMulNBits<K = 40, N = 50, bits = 4, block_size = 16>",
        normal(2, 3, 40),
        w=unsigned(50, 3, 8),
        s=scales(50, 3),
        z=unsigned(50, 2),
    ),
    "eight_bits": microsoft(
        "MatMulNBits<K = 32, N = 5, bits = 8, block_size = 32, accuracy_level = 1>",
        normal(3, 32),
        w=unsigned(5, 1, 32),
        s=scales(5, 1),
    ),
    "table_of_four_bits": Case(
        21,
        "y = com.microsoft.GatherBlockQuantized<block_size = 16>(t, i, s)",
        {"i": ints(3, 0, 8)},
        {"t": unsigned(9, 16), "s": scales(9, 2)},
    ),
    "quantised_attention": Case(
        21,
        "y = com.microsoft.QAttention<num_heads = 2>(x, w, b, xs, ws, , xz)",
        {"x": unsigned(2, 5, 8)},
        {
            "w": signed(8, 24),
            "b": normal(24),
            "xs": scales() / 4,
            "ws": scales() / 4,
            "xz": np.array(128, np.uint8),
        },
    ),
    "sum_of_bytes": on_two("QLinearAdd", 0.07),
    "product_of_bytes": on_two("QLinearMul", 0.3),
    "sigmoid_of_bytes": on_bytes("QLinearSigmoid", (3, 40), 0.007),
    "leaky_bytes": on_bytes("QLinearLeakyRelu<alpha = 0.1>", (3, 40), 0.03),
    "softmax_of_bytes": on_bytes("QLinearSoftmax<axis = 1, opset = 13>", (2, 5, 3), 1 / 256),
    "pooled_bytes": on_bytes("QLinearAveragePool<kernel_shape = [2, 3]>", (1, 3, 4, 5), 0.03),
    "mean_of_bytes": on_bytes("QLinearGlobalAveragePool", (2, 9, 4, 5), 0.01),
    "joined_bytes": Case(
        21,
        "y = com.microsoft.QLinearConcat<axis = 1>(ys, yz, a, as, az, b, bs, bz)",
        {"a": unsigned(3, 4), "b": unsigned(3, 2)},
        steps("a") | steps("b") | steps("y"),
    ),
    "gemm_to_bytes": gemm("transB = 1", **steps("y", 0.4)),
    "gemm_to_floats": gemm("transA = 1, transB = 1, alpha = 0.5"),
    "quantised_embedding": embedding(),
    "softmax_in_uneven_steps": on_bytes("QLinearSoftmax<opset = 11>", (4, 5, 3), 0.0213),
}
