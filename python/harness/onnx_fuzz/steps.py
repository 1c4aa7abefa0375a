"""What a graph can grow by: single ops, and the spellings that rewrites look for.

An op gets no NaN where ONNX leaves its result open, as for a maximum.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from harness.onnx_fuzz import values
from harness.onnx_fuzz.graph import Graph, Unsuitable, require

F32, I32, I64, U8 = np.float32, np.int32, np.int64, np.uint8


def partner(g: Graph, x: str) -> str:
    """A second operand, of the type of `x`, that broadcasts with it."""
    own, roll = g[x], g.rng.random()
    if roll < 0.3:
        return g.pick(own.dtype)
    shape = () if roll < 0.65 else own.shape[g.rng.integers(own.ndim + 1) :]
    if own.dtype == F32:
        value = values.floats(g.rng, shape) if shape else values.scalar(g.rng)
    else:
        value = np.array(g.rng.integers(-9, 10, shape)).astype(own.dtype)
    return g.input(value) if roll > 0.85 else g.constant(value)


def weight(g: Graph, *shape: int) -> str:
    value = values.floats(g.rng, shape, finite=True)
    return g.input(value) if g.rng.random() < 0.2 else g.constant(value)


def image(g: Graph, *, has_nan: bool = True) -> str:
    x = g.pick(F32, has_nan=has_nan)
    require(g[x].ndim >= 2)
    return x if g[x].ndim == 4 else g.op("Reshape", x, g.constant([1, -1, *g[x].shape[-2:]], I64))


def function(g: Graph) -> None:
    kinds = "Abs Neg Sqrt Exp Log Tanh Sigmoid Erf Reciprocal Floor Ceil Softplus LeakyRelu Gelu"
    g.op(g.one_of(kinds), g.pick(F32))


def activation(g: Graph) -> None:
    g.op(g.one_of("Relu Relu Sign Elu HardSigmoid HardSwish"), g.pick(F32, has_nan=False))


def arithmetic(g: Graph) -> None:
    x = g.pick(F32)
    operands = [x, partner(g, x)]
    g.op(g.one_of("Add Sub Mul Div"), *(operands[::-1] if g.rng.random() < 0.25 else operands))


def integers(g: Graph) -> None:
    x = g.pick(I32, I64, U8)
    kind, y = g.one_of("Add Sub Mul Div Mod Max Min"), partner(g, x)
    require(kind not in ("Div", "Mod") or (g[y].all() and (g[y] != -1).all()))
    g.op(kind, x, y)


def extreme(g: Graph) -> None:
    x = g.pick(F32, has_nan=False)
    y = partner(g, x)
    require(not np.isnan(g[y]).any())
    if g[y].ndim or g.rng.random() < 0.6:
        g.op(g.one_of("Max Min"), x, y)
    else:
        # ONNX Runtime's missing bound is finite.
        g.op("Clip", x, y, g.constant(g[y] + abs(values.scalar(g.rng)), F32))


def power(g: Graph) -> None:
    if g.rng.random() < 0.5:
        shape = values.shape(g.rng)
        base, exponent = g.rng.integers(-10, 11, shape), g.rng.integers(0, 8, shape)
        g.exact.add(g.op("Pow", g.input(base.astype(F32)), g.input(exponent.astype(F32))))
        return
    x = g.pick(F32)
    common = g.constant(g.rng.choice([2, 3, 0.5, -0.5, -1, -2, 1.5, 4, 0]), F32)
    g.op("Pow", x, common if g.rng.random() < 0.7 else partner(g, x))


def comparison(g: Graph) -> None:
    x = g.pick(F32, F32, I32, I64)
    if g[x].dtype == F32 and g.rng.random() < 0.2:
        g.op(g.one_of("IsNaN IsInf"), x)
        return
    own = g.constant(g.rng.choice(g[x].ravel()))
    kind = g.one_of("Equal Less Greater LessOrEqual GreaterOrEqual")
    holds = g.op(kind, x, own if g.rng.random() < 0.4 else partner(g, x))
    if g.rng.random() < 0.5:
        g.op("Where", holds, x, partner(g, x))


def logic(g: Graph) -> None:
    g.op("Not", g.op(g.one_of("And Or Xor"), g.pick(bool), g.pick(bool)))


def cast(g: Graph) -> None:
    x, to = g.pick(), int(g.rng.choice([1, 1, 2, 6, 7, 9]))
    if g[x].dtype == F32 and to in (2, 6, 7):
        require(((g[x] >= 0) & (g[x] < 255) if to == 2 else np.abs(g[x]) < 2e9).all())
    g.op("Cast", x, to=to)


def reduction(g: Graph) -> None:
    kind = g.one_of("Sum Sum Mean Mean Max Min Prod L1 L2 SumSquare LogSumExp")
    x = g.pick(F32, has_nan=kind not in ("Max", "Min", "LogSumExp"))
    require(kind != "LogSumExp" or np.isfinite(g[x]).all())
    # Whether a product overflows on the way depends on its order.
    require(kind != "Prod" or np.abs(np.log10(np.abs(g[x][g[x] != 0]))).sum() < 30)
    axes = sorted({g.axis(x), g.axis(x)})
    g.op(f"Reduce{kind}", x, g.constant(axes, I64), keepdims=int(g.rng.integers(2)))


def position(g: Graph) -> None:
    x = g.pick(F32, I32, has_nan=False)
    last = int(g.rng.integers(2))
    g.op(g.one_of("ArgMax ArgMin"), x, axis=g.axis(x), select_last_index=last)


def rows(g: Graph) -> None:
    x, kind = g.pick(F32), g.one_of("Softmax LogSoftmax CumSum LayerNormalization RMSNormalization")
    axis = g.axis(x)
    if kind == "CumSum":
        g.op(kind, x, g.constant(axis, I64), reverse=int(g.rng.integers(2)))
    elif kind.endswith("Softmax"):
        require(np.isfinite(g[x].max(axis)).all() and (kind == "Softmax" or (g[x] > -np.inf).all()))
        g.op(kind, x, axis=axis)
    else:
        require(not (np.isfinite(g[x]) & (np.abs(g[x]) > 1e18)).any())
        g.op(kind, x, *(weight(g, g[x].shape[-1]) for _ in range(1 + kind.startswith("Layer"))))


def spelled_norm(g: Graph) -> None:
    x = g.pick(F32)
    require(g[x].ndim and not (np.isfinite(g[x]) & (np.abs(g[x]) > 1e18)).any())
    last = g.constant([-1], I64)
    centred = g.op("Sub", x, g.op("ReduceMean", x, last))
    variance = g.op("ReduceMean", g.op("Mul", centred, centred), last)
    y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5, F32))))
    g.op("Add", g.op("Mul", y, weight(g, g[x].shape[-1])), weight(g, g[x].shape[-1]))


def spelled_gelu(g: Graph) -> None:
    x = g.pick(F32)
    gate = g.op("Add", g.op("Erf", g.op("Div", x, g.constant(2**0.5, F32))), g.constant(1, F32))
    g.op("Mul", g.op("Mul", x, gate), g.constant(0.5, F32))


def product(g: Graph) -> None:
    x, columns = g.pick(F32), int(g.rng.integers(1, 20))
    require(g[x].ndim and not (np.isfinite(g[x]) & (np.abs(g[x]) > 1e25)).any())
    y = g.op("MatMul", x, weight(g, g[x].shape[-1], columns))
    if g.rng.random() < 0.5:
        g.op("Add", y, weight(g, columns))


def convolution(g: Graph) -> None:
    x, taps = image(g), int(g.rng.integers(1, 4))
    require(not (np.isfinite(g[x]) & (np.abs(g[x]) > 1e25)).any())
    kernel = weight(g, int(g.rng.integers(1, 5)), g[x].shape[1], taps, taps)
    g.op("Conv", x, kernel, pads=[taps // 2] * 4, strides=[int(g.rng.integers(1, 3))] * 2)


def pool(g: Graph) -> None:
    kind, taps = g.one_of("MaxPool AveragePool"), int(g.rng.choice([2, 3, 3, 7]))
    x = image(g, has_nan=kind != "MaxPool")
    # ONNX Runtime starts a maximum from the lowest finite number.
    require(kind != "MaxPool" or (g[x] > -np.inf).all())
    strides = [int(g.rng.choice([1, 1, 2]))] * 2
    y = g.op(kind, x, kernel_shape=[taps] * 2, pads=[taps // 2] * 4, strides=strides)
    if kind == "MaxPool" and g[y].shape == g[x].shape:
        g.op("Equal", x, y)


def resize(g: Graph) -> None:
    x, mode = image(g), g.one_of("nearest nearest linear cubic")
    # ONNX Runtime also multiplies by weights of 0.
    require(mode == "nearest" or np.isfinite(g[x]).all())
    coordinates = g.one_of("half_pixel asymmetric align_corners pytorch_half_pixel")
    scales = [1, 1, *g.rng.choice([0.5, 0.6, 0.8, 1, 1.3, 1.5, 2, 3], 2)]
    sizes = [*g[x].shape[:2], *g.rng.integers(1, 19, 2)]
    given = [g.constant(scales, F32)] if g.rng.random() < 0.5 else ["", g.constant(sizes, I64)]
    rounding = g.one_of("floor ceil round_prefer_floor round_prefer_ceil")
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    y = g.op("Resize", x, "", *given, mode=mode, **attributes)
    if mode == "nearest":
        g.exact.add(y)


def attention(g: Graph) -> None:
    query = image(g)
    batch, heads, tokens, depth = g[query].shape
    require((np.abs(g[query]) < 1e15).all())
    length = int(g.rng.integers(1, 8))
    keys, contents = (weight(g, batch, heads, length, depth) for _ in range(2))
    mask = [g.input(g.rng.random((tokens, length)) < 0.5)] if g.rng.random() < 0.6 else []
    g.op("Attention", query, keys, contents, *mask, is_causal=int(g.rng.integers(2)))


def movement(g: Graph) -> None:
    x, kind = g.pick(), g.one_of("Transpose Reshape Slice Concat Pad Gather GatherElements Tile")
    axis, shape, rng = g.axis(x), g[x].shape, g.rng
    extent = shape[axis]
    if kind == "Transpose":
        g.op(kind, x, perm=rng.permutation(len(shape)).tolist())
    elif kind == "Reshape":
        g.op(kind, x, g.constant([-1, extent], I64))
    elif kind == "Slice":
        bounds = [rng.integers(extent), rng.integers(-extent - 1, extent + 2), axis]
        part = g.op(kind, x, *(g.constant([it], I64) for it in [*bounds, rng.choice([1, 2, -1])]))
        if not g[part].size:
            g.op("Concat", g.op("Identity", part), x, axis=axis)
    elif kind == "Concat":
        g.op(kind, x, g.pick(g[x].dtype), axis=axis)
    elif kind == "Pad":
        pads = g.constant(rng.integers(0, min(extent, 3), 2), I64)
        g.op(kind, x, pads, "", g.constant([axis], I64), mode=g.one_of("constant edge reflect"))
    elif kind == "Tile":
        g.op(kind, x, g.constant([1 + (it == axis) for it in range(len(shape))], I64))
    else:
        indices = rng.integers(-extent, extent, 3 if kind == "Gather" else shape)
        g.op(kind, x, g.input(indices) if rng.random() < 0.6 else g.constant(indices), axis=axis)


SHARES: dict[Callable[[Graph], None], int] = {
    function: 8,
    activation: 3,
    arithmetic: 14,
    integers: 4,
    extreme: 2,
    power: 3,
    comparison: 5,
    logic: 2,
    cast: 5,
    reduction: 4,
    position: 2,
    rows: 4,
    spelled_norm: 1,
    spelled_gelu: 1,
    product: 5,
    convolution: 1,
    pool: 2,
    resize: 2,
    attention: 1,
    movement: 8,
}


def grow(seed: int) -> Graph:
    g = Graph(np.random.default_rng(seed))
    g.input(values.floats(g.rng, values.shape(g.rng)))
    steps, size = (
        [step for step, share in SHARES.items() for _ in range(share)],
        g.rng.integers(1, 8),
    )
    while len(g.nodes) < size:
        with contextlib.suppress(Unsuitable), np.errstate(all="ignore"):
            steps[g.rng.integers(len(steps))](g)
    read = {operand for node in g.nodes for operand in node.input}
    g.inputs = {name: value for name, value in g.inputs.items() if name in read}
    g.constants = {name: value for name, value in g.constants.items() if name in read}
    return g
