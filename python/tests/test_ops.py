"""Ops against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from all_op_cases import CASES
from harness import models, tools
from harness.oracle import Oracle
from op_cases import normal


@pytest.mark.parametrize("name", CASES)
def test_op_agrees_with_onnx_runtime(name, path_name, run, tmp_path):
    case = CASES[name]
    model = models.save(case.model(), tmp_path)
    expected, actual = Oracle(model).run(case.inputs), run(model, case.inputs, tiles=13)
    assert actual.keys() == expected.keys()
    for output, wanted in expected.items():
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(actual[output], wanted, strict=True)
        else:
            relative = 4e-3 if path_name == "f16" or wanted.dtype == np.float16 else 1e-5
            tolerance = relative * np.abs(wanted).max()
            np.testing.assert_allclose(actual[output], wanted, 0, tolerance, strict=True)


def test_external_data_is_found_from_any_directory(tmp_path, monkeypatch):
    inputs, weights = {"x": normal(400)}, {"first": normal(400), "second": normal(400)}
    model = models.build(13, "s = Add(x, first)  y = Mul(s, second)", inputs, weights)
    (tmp_path / "model").mkdir()
    onnx.save(model, tmp_path / "model" / "m.onnx", save_as_external_data=True, location="w.bin")
    assert (tmp_path / "model" / "w.bin").stat().st_size >= 3200
    expected = (inputs["x"] + weights["first"]) * weights["second"]
    for directory, name in [(tmp_path, "model/m.onnx"), (tmp_path / "model", "m.onnx")]:
        monkeypatch.chdir(directory)
        result = tools.simulate(Path(name), inputs, "--tiles", 4, "--precision", "f32")
        np.testing.assert_allclose(result.outputs["y"], expected, rtol=1e-6)


@pytest.mark.parametrize(("axis", "dtype"), [(-1, np.float32), (0, np.float32), (-1, np.float16)])
def test_a_large_one_hot_runs_near_the_store_rate(axis, dtype, tmp_path):
    tiles, depth, bytes_per_cycle = 64, 8191, 8
    ids = np.random.default_rng(1).integers(0, depth + 50, 179).astype(np.uint32)
    weights = {"depth": np.array([depth], np.uint32), "values": np.array([0, 1], dtype)}
    model = models.build(
        11, f"y = OneHot<axis = {axis}>(ids, depth, values)", {"ids": ids}, weights
    )
    result = tools.simulate(models.save(model, tmp_path), {"ids": ids}, "--tiles", tiles)
    expected = np.moveaxis(ids[:, None] == np.arange(depth), 1, axis).astype(dtype)
    np.testing.assert_array_equal(result.outputs["y"], expected, strict=True)
    assert expected.nbytes / (tiles * bytes_per_cycle) >= 0.6 * result.report["cycles"]


@pytest.mark.parametrize(
    ("index", "value"), [(np.uint32, np.float32), (np.int32, np.float16), (np.int64, np.float32)]
)
def test_a_shallow_one_hot_is_filled_and_marked_in_one_launch(index, value, tmp_path):
    depth = 5
    ids = np.random.default_rng(1).integers(-depth - 2, depth + 2, (47, 2, 7)).astype(index)
    weights = {"depth": np.array(depth), "values": np.array([3, 9], value)}
    model = models.build(11, "y = OneHot<axis = 1>(ids, depth, values)", {"ids": ids}, weights)
    path, options = models.save(model, tmp_path), ["--tiles", 8, "--precision", "f32"]
    assert "in columns" in tools.call(tools.IPU, "compile", path, "--emit", "tile", *options)
    places = np.where(ids < 0, ids + depth, ids)[:, None]
    expected = np.where(places == np.arange(depth)[:, None, None], 9, 3).astype(value)
    result = tools.simulate(path, {"ids": ids}, "--checked", *options)
    np.testing.assert_array_equal(result.outputs["y"], expected, strict=True)
