"""Small ONNX models, written in ONNX's text syntax."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from harness.arrays import Arrays


def build(
    opset: int,
    body: str,
    inputs: Arrays,
    weights: Arrays | None = None,
    outputs: Sequence[str] = ("y",),
) -> onnx.ModelProto:
    """A model of the nodes in `body`, such as `y = Relu(x)`, typed to take `inputs`."""
    graph = onnx.parser.parse_graph(f"model () => ({', '.join(outputs)}) {{ {body} }}")
    for name, array in inputs.items():
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
    for name, array in (weights or {}).items():
        graph.initializer.append(numpy_helper.from_array(array, name))
    # The newest IR version can be too new for ONNX Runtime.
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(it, 1) for it in {node.domain for node in graph.node} - {""}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def save(model: onnx.ModelProto, folder: Path) -> Path:
    path = folder / "model.onnx"
    onnx.save(model, path)
    return path
