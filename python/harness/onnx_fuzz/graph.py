"""A graph that is evaluated as it grows, so that each op can be chosen to suit its operands."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.random import Generator
from onnx import helper, numpy_helper

from harness.arrays import Array, Arrays

OPSET = 23
IR_VERSION = 10
MOST_ELEMENTS = 4000
CHOOSING = {"Max", "Min", "MaxPool", "ReduceMax", "ReduceMin", "Where"}
"""ONNX does not say which of 0 and -0 an extreme is, and ONNX Runtime's Where loses the sign."""
DIVIDING = {"Div", "Reciprocal"}
"""They turn the sign of a zero into that of an infinity."""


class Unsuitable(Exception):
    """The op cannot take these operands, or ONNX does not say what it gives for them."""


def require(holds: Any) -> None:
    if not holds:
        raise Unsuitable


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """With no rewrites of ONNX Runtime's own."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def model_of(
    nodes: list[onnx.NodeProto], inputs: Arrays, constants: Arrays, outputs: list[str]
) -> onnx.ModelProto:
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
        for name, it in inputs.items()
    ]
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_model(
        helper.make_graph(nodes, "fuzzed", ports, results, stored),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


@dataclass
class Graph:
    rng: Generator
    inputs: Arrays = field(default_factory=dict)
    constants: Arrays = field(default_factory=dict)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    values: Arrays = field(default_factory=dict)
    exact: set[str] = field(default_factory=set)
    """Results that must have no error, though their ops may in general."""

    def __getitem__(self, name: str) -> Array:
        return self.values[name]

    def input(self, value: Array) -> str:
        name = f"x{len(self.values)}"
        self.inputs[name] = self.values[name] = value
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = f"c{len(self.values)}"
        self.constants[name] = self.values[name] = np.array(value, dtype)
        return name

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.values)}"
        node = helper.make_node(kind, operands, [name], name, **attributes)
        given = {operand: self[operand] for operand in operands if operand}
        known = {operand: given.pop(operand) for operand in self.constants if operand in given}
        try:
            alone = session(model_of([node], given, known, [name]))
            [value] = alone.run(None, given)
        # ONNX Runtime has no base class for its errors.
        except Exception as error:
            raise Unsuitable from error
        require(value.size <= MOST_ELEMENTS and value.ndim <= 5)
        # ONNX's shape inference and ONNX Runtime round some lengths differently.
        inferred = zip(alone.get_outputs()[0].shape, value.shape, strict=False)
        require(all(ours == real for ours, real in inferred if isinstance(ours, int)))
        # What the chip does with a subnormal f32 is not known.
        if value.dtype == np.float32:
            require(not ((value != 0) & (np.abs(value) < 1e-36)).any())
        divisor = operands[{"Div": 1}.get(kind, 0)] if kind in DIVIDING else None
        if divisor and (self[divisor] == 0).any():
            require(all(earlier.op_type not in CHOOSING for earlier in self.nodes))
        self.nodes.append(node)
        self.values[name] = value
        return name

    def pick(self, *dtypes: Any, has_nan: bool = True) -> str:
        """A value that is not constant: most often the latest of its type."""
        names = [
            name
            for name, value in self.values.items()
            if name not in self.constants
            and value.dtype in (dtypes or [value.dtype])
            and value.size
            and (has_nan or not np.isnan(value).any())
        ]
        require(names)
        return names[-1] if self.rng.random() < 0.6 else names[self.rng.integers(len(names))]

    def one_of(self, words: str) -> str:
        return str(self.rng.choice(words.split()))

    def axis(self, name: str) -> int:
        require(self[name].ndim)
        return int(self.rng.integers(self[name].ndim))

    def outputs(self) -> list[str]:
        read = {operand for node in self.nodes for operand in node.input}
        return [node.name for node in self.nodes if node.name not in read]

    def model(self) -> onnx.ModelProto:
        return model_of(self.nodes, self.inputs, self.constants, self.outputs())
