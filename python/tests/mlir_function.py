"""Builds a function whose inputs are seeded arrays, with an output for each case."""

import re
from dataclasses import dataclass

import numpy as np

from harness import upstream

DTYPES = {element: name for name, element in upstream.ELEMENTS.items() if name != "uint32"}


@dataclass(frozen=True)
class Value:
    name: str
    type: str

    def __str__(self):
        return self.name

    @property
    def element(self):
        return re.search(r"([fi]\d+)>", self.type)[1]


def tensor(shape):
    """`2x3` is of f32, and `2x3xi32` is not."""
    return f"tensor<{shape}>" if re.search(r"[fi]\d", shape) else f"tensor<{shape}xf32>"


def listed(values):
    return f"{', '.join(map(str, values))} : {', '.join(value.type for value in values)}"


class Function:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.outputs, self.lines = {}, {}, []

    def given(self, array):
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        return Value(f"%{name}", upstream.tensor_type(array))

    def input(self, shape):
        *extents, element = tensor(shape)[len("tensor<") : -1].split("x")
        values = self.rng.standard_normal([int(extent) for extent in extents])
        values = values > 0 if element == "i1" else values * 5 if element[0] == "i" else values
        return self.given(np.asarray(values).astype(DTYPES[element]))

    def op(self, text, shape):
        """In `text`, `$` stands for the result's type."""
        value = Value(f"%v{len(self.lines)}", tensor(shape))
        self.lines.append(f"{value} = {text.replace('$', value.type)}")
        return value

    def case(self, text, shape):
        return self.output(self.op(text, shape))

    def output(self, value):
        """It is named after its op, for a failure to show."""
        line = next(line for line in self.lines if line.startswith(f"{value} ="))
        self.outputs[" ".join(re.sub(r'["/]', "", line).split())[:400]] = value
        return value

    def __str__(self):
        arguments = (f"%{name}: {upstream.tensor_type(it)}" for name, it in self.inputs.items())
        results = (f'{it.type} {{nn.name = "{name}"}}' for name, it in self.outputs.items())
        head = f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{"
        return "\n".join([head, *self.lines, f"return {listed(self.outputs.values())}", "}"])
