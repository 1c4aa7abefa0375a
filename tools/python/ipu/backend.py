"""An `onnx.backend`, on which ONNX's own test runner can run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from ipu._arrays import Array, Arrays, as_arrays
from ipu._errors import InvalidError
from ipu._options import Options
from ipu._session import Session

_NOT_KNOWN = re.compile(r'"([^"]+)" must be known at compile time')
# Of their other operands, these ops read only the shape or the type.
_READ_OPERANDS = {"Shape": 0, "Size": 0, "CastLike": 1, "EyeLike": 0}
# ONNX's runner knows only the CPU and CUDA, and the simulator runs on the first.
_DEVICES = ("CPU", "IPU")


class BackendRep(base.BackendRep):
    """Shapes are static, so an input that gives a shape, axes or a mode is compiled in.

    A run with another value for one compiles again.
    """

    def __init__(self, model: onnx.ModelProto, **options: Unpack[Options]) -> None:
        self._model, self._options = model, options
        stored = {it.name for it in model.graph.initializer}
        self._inputs = [it.name for it in model.graph.input if it.name not in stored]
        self._constants: Arrays = {}
        self._session: Session | None = None

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dict by name, or the only input."""
        feeds = self._feeds(inputs)
        if not all(np.array_equal(it, feeds[name]) for name, it in self._constants.items()):
            self._compile_in({name: feeds[name] for name in self._constants})
        while True:
            try:
                session = self._session = self._session or self._new_session()
                rest = {name: it for name, it in feeds.items() if name not in self._constants}
                outputs = session.run(None, rest)
            except InvalidError as error:
                needed = _NOT_KNOWN.search(str(error))
                sources = _sources(self._model.graph, needed[1]) if needed else set()
                if not (more := sources.intersection(feeds).difference(self._constants)):
                    raise
                self._compile_in(self._constants | {name: feeds[name] for name in sorted(more)})
            else:
                names = [it.name for it in session.get_outputs()]
                return base.namedtupledict("Outputs", names)(*map(self._declared, names, outputs))

    def _declared(self, name: str, array: Array) -> Array:
        """A session gives a bfloat16 as a float32."""
        for it in self._model.graph.output:
            if it.name == name and it.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
                return array.astype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
        return array

    def _feeds(self, inputs: Any) -> Arrays:
        for it in self._model.graph.input:
            if not it.type.HasField("tensor_type"):
                raise InvalidError(f'input "{it.name}" is not a tensor: only tensors are supported')
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(self._inputs):
                raise InvalidError(f"the model takes {len(self._inputs)} inputs, not {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        for name in (name for name in self._inputs if name not in inputs):
            raise InvalidError(f'there is no array for the input "{name}"')
        return as_arrays(inputs)

    def _compile_in(self, constants: Arrays) -> None:
        self._constants = {name: array.copy() for name, array in constants.items()}
        self._session = None

    def _new_session(self) -> Session:
        if not self._constants:
            return Session(self._model, **self._options)
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for name, array in self._constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return Session(model, **self._options)


def _reads(graph: onnx.GraphProto) -> Iterator[tuple[str, Sequence[str]]]:
    """Each value, in subgraphs too, with those whose elements it is computed from."""
    for node in graph.node:
        inner = [it.g for it in node.attribute if it.type == onnx.AttributeProto.GRAPH]
        operands = node.input[: _READ_OPERANDS.get(node.op_type)]
        operands += [output.name for it in inner for output in it.output]
        yield from ((name, operands) for name in node.output)
        for it in inner:
            yield from _reads(it)


def _sources(graph: onnx.GraphProto, value: str) -> set[str]:
    reads, found, latest = dict(_reads(graph)), {value}, {value}
    while latest := {it for name in latest for it in reads.get(name, [])} - found:
        found |= latest
    return found


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] in _DEVICES

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "IPU", **options: Any) -> BackendRep:
        """It takes the options of a `Session`."""
        if not cls.supports_device(device):
            raise InvalidError(f"the device is {' or '.join(_DEVICES)}, not {device}")
        # The runner hands its tolerances on to the backend.
        own: Any = {key: it for key, it in options.items() if key not in ("rtol", "atol")}
        return BackendRep(model, **own)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "IPU",
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise InvalidError(f"the node takes {len(names)} inputs, not {len(inputs)}")
        feeds = as_arrays(dict(zip(names, inputs, strict=True)))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for name, it in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs))
        if "opset_version" in options:
            model.opset_import[0].version = options.pop("opset_version")
        return cls.prepare(model, device, **options).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
