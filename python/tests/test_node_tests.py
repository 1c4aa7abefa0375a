"""The `onnx` wheel's node tests and PyTorch models, by its runner, on the checked simulator."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test import BackendTest

import ipu.backend
from all_op_cases import CASES

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data"
LEAST_PASSED = 1250
LEAST_PYTORCH_MODELS = 110
# ONNX's reference takes a length that is not whole here. ONNX Runtime does not, and nor do we.
DISPUTED = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
SUITES = {
    "node": "Node",
    "pytorch-converted": "PyTorchConverted",
    "pytorch-operator": "PyTorchOperator",
}
OPTIONS = {"tiles": 5, "precision": "f32", "checked": True, "cache": False}
# These do not fit on so few tiles.
LARGE = [
    "test_MaxPool1d_stride_padding_dilation",
    "test_MaxPool2d_stride_padding_dilation",
    "test_operator_conv",
]
# ONNX's own relative tolerance, but a float of 16 bits may be off by two of its steps.
TOLERANCES = {"float64": 1e-3, "float32": 1e-3, "float16": 2e-3, "bfloat16": 2**-6}

# A refusal names what is lacking: an op, an opset, a type, a mode or an infinite f16.
NAMED_REFUSAL = re.compile(
    r"unsupported ops: \w|(uses|needs) opset \d+|not supported|only tensors are supported"
    r"|cannot take ui32|an integer base needs|has only (ai.onnx.ml )?ops|needs float64"
    r"|f16 has no infinity"
)


class Backend(ipu.backend.Backend):
    @classmethod
    def prepare(cls, model, device, **options):
        return super().prepare(model, device, **OPTIONS | options)


class Runner(BackendTest):
    @classmethod
    def assert_similar_outputs(cls, expected, actual, **_):
        for found, wanted in zip(actual, expected, strict=True):
            assert found.dtype == wanted.dtype
            if (relative := TOLERANCES.get(wanted.dtype.name)) is None:
                np.testing.assert_array_equal(found, wanted, strict=True)
            else:
                wide = [it.astype(np.float64) for it in (found, wanted)]
                np.testing.assert_allclose(*wide, relative, 1e-6, strict=True)


def outcome(test):
    """`passed`, `refused`, or what went wrong."""
    try:
        test.debug()
    except AssertionError as error:
        return f"wrong answer: {error}"
    except ipu.Error as error:
        return "refused" if NAMED_REFUSAL.search(str(error)) else str(error)
    return "passed"


def passed_among(*suites):
    """Any other must be refused by name."""
    cases = Runner(Backend, test_kwargs={name: {"tiles": 512} for name in LARGE}).test_cases
    tests = {
        folder: cases[f"OnnxBackend{SUITES[suite]}ModelTest"](f"{folder.name}_cpu")
        for suite in suites
        for folder in sorted((FOLDER / suite).iterdir())
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = dict(zip(tests, pool.map(outcome, tests.values()), strict=True))
    failures = [
        f"{f.name}: {why}"
        for f, why in outcomes.items()
        if why not in ("passed", "refused") and f.name not in DISPUTED
    ]
    passed = [folder for folder, why in outcomes.items() if why == "passed"]
    print(f"{len(passed)} of {len(outcomes)} passed, and {len(failures)} failed")
    assert not failures, "\n".join(failures)
    return passed


def test_pytorchs_models_pass():
    assert len(passed_among("pytorch-converted", "pytorch-operator")) >= LEAST_PYTORCH_MODELS


def test_each_node_test_passes_or_is_refused_by_name():
    passed = passed_among("node")
    assert not DISPUTED.intersection(folder.name for folder in passed)
    assert len(passed) >= LEAST_PASSED

    page = (Path(__file__).parents[2] / "docs" / "onnx-ops.md").read_text()
    # ONNX tests a few ops only in types that are not supported.
    graphs = [onnx.load(folder / "model.onnx").graph for folder in passed]
    graphs += [case.model().graph for case in CASES.values()]
    tested = {
        f"{node.domain}.{node.op_type}".lstrip(".") for graph in graphs for node in graph.node
    }
    assert tested == set(re.findall(r"^\| `([\w.]+)`", page, re.MULTILINE))
