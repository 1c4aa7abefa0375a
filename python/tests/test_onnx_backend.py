"""`ipu.backend`, where the node tests do not reach."""

import numpy as np
import onnx
import pytest

import ipu
from command import normal
from sessions import parsed


def test_a_shape_is_compiled_in_again_when_it_changes():
    body = "turned = Transpose(to) y = Reshape(x, turned)"
    prepared = ipu.backend.prepare(
        parsed("(float[12] x, int64[2] to) => (float[] y)", body), tiles=2
    )
    x, shape = normal(12), np.array([3, 4])
    for shape[:] in ([3, 4], [2, 6], [2, 6]):
        np.testing.assert_array_equal(prepared.run([x, shape]).y, x.reshape(shape), strict=True)
    with pytest.raises(ipu.InvalidError, match="takes 2 inputs, not 1"):
        prepared.run([x])


def test_one_node_runs_alone():
    node, x = onnx.helper.make_node("Add", ["x", "x"], ["y"]), normal(2, 3)
    (y,) = ipu.backend.run_node(node, [x, x], tiles=2, opset_version=14)
    np.testing.assert_array_equal(y, 2 * x, strict=True)
    assert not ipu.backend.supports_device("CUDA")
