"""Small models for the tests of the Python package."""

import numpy as np
import onnx
import onnxruntime

from command import normal
from harness import models

WIDTH = 16
WEIGHTS = {"w": normal(WIDTH, WIDTH, seed=1) / 4}
COUNTER = """
nn.state @total : tensor<8xf32>

func.func @add(%x: tensor<8xf32>) {
  %old = nn.load @total : tensor<8xf32>
  %new = nn.add %old, %x : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  nn.store %new to @total : tensor<8xf32>
  return
}

func.func @read() -> tensor<8xf32> {
  %total = nn.load @total : tensor<8xf32>
  return %total : tensor<8xf32>
}
"""


def parsed(signature, body, weights=None):
    """A model in ONNX's text syntax, whose dimensions may be open."""
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    model = onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def layer(weights=WEIGHTS):
    signature = f"(float[rows, {WIDTH}] x) => (float[rows, {WIDTH}] y, float[rows, {WIDTH}] h)"
    return parsed(signature, "h = MatMul(x, w) y = Relu(h)", weights)


def slow_model():
    """With its feeds. The instruction engine takes seconds over it."""
    feeds = {"x": normal(512, 256)}
    body = "a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w)"
    return models.build(20, body, feeds, {"w": normal(256, 256) / 16}), feeds


def rows(count):
    return {"x": normal(count, WIDTH, seed=count)}


def assert_as_onnx_runtime(outputs, model, feeds, names=None, tolerance=1e-5):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(names, feeds)
    for found, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance, strict=True)
