"""Cases of the ops that stand for whole layers, and of those that search, scatter or loop."""

import numpy as np

from op_cases import Case, binary, each, floats, ints, normal, positive, unary

_random = np.random.default_rng(1)


def places(end, *shape):
    return _random.integers(-end, end, shape)


def transposed(attributes, image, filters, channels):
    return unary(
        11, f"ConvTranspose<{attributes}>", normal(*image), w=normal(*filters), b=normal(channels)
    )


def recurrent(op, attributes, steps, directions=1, lengths=None):
    gates, width = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 6
    inputs = {"x": normal(steps, 2, 5), "h": normal(directions, 2, width)}
    inputs |= {"n": np.array(lengths, np.int32)} if lengths else {}
    shapes = {"w": (gates * width, 5), "r": (gates * width, width), "b": (2 * gates * width,)}
    weights = {name: normal(directions, *shape) / 4 for name, shape in shapes.items()}
    operands = f"x, w, r, b, {'n' if lengths else ''}, h"
    return Case(
        14,
        f"y, last = {op}<hidden_size = {width}{attributes}>({operands})",
        inputs,
        weights,
        ("y", "last"),
    )


def scatter(op, attributes, shape, indices, updates):
    inputs = {"x": normal(*shape), "i": indices, "u": normal(*updates)}
    return Case(18, f"y = {op}<{attributes}>(x, i, u)", inputs)


def top(x, k, attributes="axis = -1"):
    return Case(11, f"y, i = TopK<{attributes}>(x, k)", {"x": x}, {"k": ints(k)}, ("y", "i"))


def sampled(attributes):
    return binary(20, f"GridSample<{attributes}>", normal(2, 3, 5, 7), normal(2, 4, 6, 2))


def largest_and_places(attributes, x):
    return Case(12, f"y, i = MaxPool<{attributes}>(x)", {"x": x}, outputs=("y", "i"))


DOUBLED = "(int64 n, bool go, float[4] v) => (bool more, float[4] next)"

CASES = {
    "inverse_functions": each(
        18,
        ["Asin", "Acos", "Atan", "Atanh", "Asinh"],
        np.tanh(normal(9, 7)).astype(np.float16).astype(np.float32),
    ),
    "acosh": unary(18, "Acosh", positive(40) * 8),
    "sine_and_cosine": each(18, ["Sin", "Cos"], normal(5, 11) * 3),
    "float_remainder": binary(13, "Mod<fmod = 1>", normal(60) * 1000, normal(60)),
    "round": unary(11, "Round", np.arange(-20, 20, dtype=np.float32) / 4),
    "global_lp_pool": unary(18, "GlobalLpPool<p = 3>", normal(2, 3, 4, 5)),
    "bits": each(
        18, ["BitwiseAnd", "BitwiseOr", "BitwiseXor"], places(2**62, 3, 5), places(2**62, 5)
    ),
    "small_integers": each(
        14, ["Add", "Sub", "Mul"], places(128, 40).astype(np.int8), places(128, 40).astype(np.int8)
    ),
    "bfloat16": Case(18, "b = Cast<to = 16>(x)  y = Cast<to = 1>(b)", {"x": normal(90) * 3.3}),
    "einsum_of_three": Case(
        12,
        'y = Einsum<equation = "b...ij,jk,bkz->...bi">(a, b, c)',
        {"a": normal(2, 3, 4, 5), "b": normal(5, 6), "c": normal(2, 6, 2)},
    ),
    "einsum_outer": binary(12, 'Einsum<equation = "j,i">', normal(5), normal(3)),
    "upsampling_convolution": transposed("strides = [2, 2]", (1, 6, 5, 4), (6, 3, 2, 2), 3),
    "overlapping_transposed": transposed(
        "strides = [2, 3], pads = [1, 0, 2, 1], output_padding = [1, 2], group = 2",
        (2, 4, 3, 4),
        (4, 3, 4, 5),
        6,
    ),
    "dilated_transposed": transposed(
        'strides = [3], dilations = [2], auto_pad = "SAME_LOWER"', (1, 2, 7), (2, 3, 4), 3
    ),
    "group_norm": unary(
        21, "GroupNormalization<num_groups = 2>", normal(2, 6, 3, 5), s=normal(6), b=normal(6)
    ),
    "instance_norm": unary(18, "InstanceNormalization", normal(2, 5, 37), s=normal(5), b=normal(5)),
    "local_response": unary(13, "LRN<size = 3, alpha = 0.5>", normal(1, 7, 3, 5)),
    "long_lstm": recurrent("LSTM", "", 40),
    "padded_lstm": recurrent("LSTM", ', direction = "bidirectional", clip = 0.8', 5, 2, [5, 3]),
    "gru": recurrent("GRU", ', direction = "reverse"', 4),
    "torch_gru": recurrent("GRU", ", linear_before_reset = 1", 18),
    "rnn": recurrent("RNN", ', activations = ["LeakyRelu"], activation_alpha = [0.3]', 3),
    "top_of_long_rows": top(np.round(normal(2, 1500) * 8), 7),
    "top_one": top(np.round(normal(5, 30)), 1),
    "least_integers": top(places(4, 9, 3), 4, "axis = 0, largest = 0"),
    "scatter_rows": scatter(
        "ScatterND", 'reduction = "none"', (4, 3, 5), ints(3, -1, 0, 1).reshape(2, 2), (2, 5)
    ),
    "scatter_sum": scatter(
        "ScatterElements", 'axis = 1, reduction = "add"', (3, 4, 5), places(4, 2, 9, 4), (2, 9, 4)
    ),
    "scatter_known": Case(
        18,
        'y = ScatterND<reduction = "max">(x, i, u)',
        {"x": normal(6, 3), "u": normal(8, 3)},
        {"i": places(6, 8, 1)},
    ),
    "sample_linear": sampled('padding_mode = "zeros"'),
    "sample_cubic": sampled('mode = "cubic", padding_mode = "reflection", align_corners = 1'),
    "sample_nearest": sampled('mode = "nearest", padding_mode = "border"'),
    "places_of_tied_maxima": largest_and_places(
        "kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]", np.round(normal(2, 3, 6, 5))
    ),
    "places_by_columns": largest_and_places(
        "kernel_shape = [2, 2, 3], dilations = [1, 2, 1], storage_order = 1", normal(1, 2, 3, 4, 5)
    ),
    "spectrum_of_a_padded_signal": unary(
        17, "DFT<onesided = 1>", normal(2, 11, 3, 1), n=np.array(16)
    ),
    "inverse_of_a_cut_spectrum": unary(20, "DFT<inverse = 1>", normal(2, 3, 12, 2), n=np.array(9)),
    "short_time_spectra": unary(
        17, "STFT", normal(2, 90, 1), step=np.array(7), window=positive(20)
    ),
    "branch_on_data": Case(
        18,
        "y = If<then_branch = yes () => (float[4] a) { a = Relu(x) },"
        " else_branch = no () => (float[4] b) { b = Neg(x) }>(c)",
        {"x": normal(4), "c": np.array(False)},
    ),
    "loop_that_ends_early": Case(
        18,
        f"y = Loop<body = twice {DOUBLED} {{ next = Add(v, v)"
        "  top = ReduceMax<keepdims = 0>(next)  more = Less(top, limit) }>(trips, yes, x)",
        {"x": floats(1, -2, 0.5, 0)},
        {"trips": np.array(9), "yes": np.array(True), "limit": np.array(20, np.float32)},
    ),
    "long_scan": Case(
        18,
        "last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],"
        " body = step (float[4] h, float[4] v) => (float[4] a, float[4] b)"
        " { s = Add(h, v)  a = Tanh(s)  b = Mul(a, w) }>(h0, x)",
        {"x": normal(4, 20), "h0": normal(4)},
        {"w": normal(4)},
        ("y", "last"),
    ),
}
