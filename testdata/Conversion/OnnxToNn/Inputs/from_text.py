"""Writes the model of a text as an .onnx file. An initializer's values repeat to fill its shape."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

model = onnx.parser.parse_model(Path(sys.argv[1]).read_text())
for tensor in model.graph.initializer:
    shape = list(tensor.dims)
    tensor.dims[:] = [-1]
    filled = np.resize(numpy_helper.to_array(tensor), shape)
    tensor.CopyFrom(numpy_helper.from_array(filled, tensor.name))
onnx.save(model, sys.argv[2])
