"""Decides whether a result is ONNX Runtime's, up to what rounding could have made of it.

The graph is run again and again with noise of a few last bits on the operands and the result of
each op that may round. An element may stray as far as those runs do, a few times over. Ops that
only move, compare or choose get no noise, and nor does IEEE arithmetic that a decision depends on.
"""

import numpy as np
from onnx import NodeProto, helper

from harness.arrays import Array, Arrays
from harness.onnx_fuzz.graph import Graph, model_of, session

NOISE = 1e-6
MARGIN = 4
LEAST_NORMAL = 1e-36
ROUNDED_ONCE = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal"}
DECISIONS = {"ArgMax", "ArgMin", "Ceil", "Floor", "Sign", "Cast", "Equal", "Less", "Greater"}
DECISIONS |= {"LessOrEqual", "GreaterOrEqual"}
EXACT = DECISIONS | {"Abs", "Neg", "Relu", "Max", "Min", "Clip", "Where", "MaxPool", "Identity"}
EXACT |= {"ReduceMax", "ReduceMin", "Transpose", "Reshape", "Slice", "Concat", "Pad", "Tile"}
EXACT |= {"Gather", "GatherElements"}


def floor_of_error(g: Graph, node: NodeProto) -> Array | float:
    """The size that an op's error is relative to, where that is not its result's."""
    x = np.nan_to_num(np.abs(g[node.input[0]]), nan=0, posinf=0)
    match node.op_type:
        case "Sigmoid" | "Erf" | "Elu" | "LogSoftmax" | "ReduceLogSumExp":
            return 1.0
        case "Gelu":
            return x
        # Its weights have errors of their own, which grow with the place.
        case "Resize":
            return float(4 * x.max())
    return LEAST_NORMAL / NOISE


class Noisy:
    """The graph with an input for each error."""

    def __init__(self, g: Graph) -> None:
        self.nodes: list[NodeProto] = []
        self.sizes: Arrays = {}
        decides: set[str] = set()
        for node in reversed(g.nodes):
            is_decision = node.op_type in DECISIONS and g[node.input[0]].dtype == np.float32
            if node.op_type == "Cast" and g[node.name].dtype == np.float32:
                is_decision = False
            if is_decision or node.name in decides:
                decides.update(node.input)
        for node in g.nodes:
            is_exact = node.op_type in EXACT or node.name in g.exact
            is_exact |= node.op_type in ROUNDED_ONCE and node.name in decides
            if is_exact or g[node.name].dtype != np.float32:
                self.nodes.append(node)
            else:
                self.add_noisy(g, node)
        self.g = g
        self.session = session(
            model_of(self.nodes, g.inputs | self.sizes, g.constants, g.outputs())
        )

    def add_noisy(self, g: Graph, node: NodeProto) -> None:
        copy = NodeProto()
        copy.CopyFrom(node)
        for index, name in enumerate(node.input):
            is_data = index == 0 or node.op_type != "Resize"
            # A negative base needs a whole exponent.
            if name and is_data and g[name].dtype == np.float32 and node.op_type != "Pow":
                copy.input[index] = self.disturb("Mul", name, f"{node.name}.{index}", g[name], 1)
        copy.output[0] = f"{node.name}.clean"
        self.nodes.append(copy)
        result = g[node.name]
        growth = 1 + 4 * (node.op_type == "Pow")
        scaled = self.disturb("Mul", copy.output[0], f"{node.name}.scaled", result, growth)
        self.disturb("Add", scaled, node.name, result, floor_of_error(g, node))

    def disturb(self, op: str, source: str, name: str, like: Array, size: Array | float) -> str:
        self.sizes[f"{name}.{op}"] = np.broadcast_to(size, like.shape).astype(np.float32)
        self.nodes.append(helper.make_node(op, [source, f"{name}.{op}"], [name]))
        return name

    def run(self, rng: np.random.Generator) -> Arrays:
        errors = {
            name: np.array(
                name.endswith("Mul") + NOISE * size * rng.uniform(-1, 1, size.shape), "f"
            )
            for name, size in self.sizes.items()
        }
        return dict(
            zip(self.g.outputs(), self.session.run(None, self.g.inputs | errors), strict=True)
        )


def distance(found: Array, expected: Array) -> Array:
    """Infinite where only one is finite, or they are different infinities."""
    if expected.dtype != np.float32:
        return np.where(found == expected, 0.0, np.inf)
    with np.errstate(invalid="ignore"):
        gap = np.nan_to_num(np.abs(found.astype(np.float64) - expected), nan=np.inf, posinf=np.inf)
    return np.where((found == expected) | (np.isnan(found) & np.isnan(expected)), 0.0, gap)


def fault(g: Graph, found: Arrays, runs: int = 300) -> str | None:
    """What is wrong with `found`, if anything."""
    for name in g.outputs():
        if name not in found or (found[name].dtype, found[name].shape) != (
            g[name].dtype,
            g[name].shape,
        ):
            return f"{name} is missing, or has the wrong type"
    errors = {name: distance(found[name], g[name]) for name in g.outputs()}
    if not any(error.any() for error in errors.values()):
        return None
    noisy, rng = Noisy(g), np.random.default_rng(0)
    for _ in range(runs):
        for name, value in noisy.run(rng).items():
            errors[name] = np.where(
                errors[name] <= MARGIN * distance(value, g[name]), 0, errors[name]
            )
        if not any(error.any() for error in errors.values()):
            return None
    name = next(name for name, error in errors.items() if error.any())
    at = int(errors[name].argmax())
    return f"{name}[{at}] is {found[name].flat[at]!r}, and should be {g[name].flat[at]!r}"
