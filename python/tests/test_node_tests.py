"""The node tests and the PyTorch models of the `onnx` wheel, on the checked simulator."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from all_op_cases import CASES
from harness import arrays, models
from harness.tools import IPU

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data"
LEAST_PASSED = 1250
LEAST_PYTORCH_MODELS = 110
# ONNX's reference takes a length that is not whole here. ONNX Runtime does not, and nor do we.
DISPUTED = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
OPTIONS = ["--precision", "f32", "--checked"]
FEW_TILES, ALL_TILES, DOES_NOT_FIT = "5", "1472", 3

# A refusal names what is lacking: an op, an opset, a type, a mode or an infinite f16.
NAMED_REFUSAL = re.compile(
    r"unsupported ops: \w|(uses|needs) opset \d+|not supported|only tensors are supported"
    r"|cannot take ui32|an integer base needs|has only (ai.onnx.ml )?ops|needs float64"
    r"|f16 has no infinity"
)
# The operands that give a shape, axes or a mode, by op.
SHAPE_LIKE = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reduce": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def shape_like_names(graph, wanted=()):
    """The values that a shape-like operand, or one of `wanted`, is computed from."""
    names = set(wanted)
    for node in reversed(graph.node):
        for body in subgraphs(node):
            is_wanted = names.intersection(node.output)
            names |= shape_like_names(body, [it.name for it in body.output if is_wanted])
        family = "Reduce" if node.op_type.startswith("Reduce") else node.op_type
        if node.op_type not in ("Shape", "Size") and names.intersection(node.output):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
        names.update(name for i, name in enumerate(node.input) if i in SHAPE_LIKE.get(family, []))
    return names


def tensors(folder, kind, declared):
    """The first data set's inputs or outputs. Sequences and optionals are left out."""
    return {
        value.name: onnx.load_tensor(folder / "test_data_set_0" / f"{kind}_{index}.pb")
        for index, value in enumerate(declared)
        if value.type.HasField("tensor_type")
        and value.type.tensor_type.elem_type != TensorProto.STRING
    }


def as_array(tensor):
    """NumPy has no bfloat16, so that travels as float32."""
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float32) if tensor.data_type == TensorProto.BFLOAT16 else array


def outcome(folder):
    """`passed`, `refused`, or what went wrong."""
    model = onnx.load(folder / "model.onnx")
    constants, inputs = shape_like_names(model.graph), {}
    stored = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in stored]
    for name, tensor in tensors(folder, "input", fed).items():
        tensor.name = name
        if name in constants:
            model.graph.initializer.append(tensor)
        elif (array := as_array(tensor)).dtype.kind in "biuf":
            inputs[name] = array
    with TemporaryDirectory() as scratch:
        given, found = arrays.save(Path(scratch, "in.npz"), inputs), Path(scratch, "out.npz")
        command = [IPU, "run", models.save(model, Path(scratch)), "--inputs", given, "-o", found]
        for tiles in (FEW_TILES, ALL_TILES):
            options = [*OPTIONS, "--tiles", tiles]
            result = subprocess.run([*command, *options], capture_output=True, text=True)
            if result.returncode != DOES_NOT_FIT:
                break
        if result.returncode != 0:
            is_named = result.returncode == 1 and NAMED_REFUSAL.search(result.stderr)
            return "refused" if is_named else result.stderr
        actual = arrays.load(found)
    expected = tensors(folder, "output", model.graph.output)
    try:
        assert actual.keys() == expected.keys()
        for name, tensor in expected.items():
            compare(actual[name], as_array(tensor), tensor.data_type)
    except AssertionError as error:
        return f"wrong answer: {error}"
    return "passed"


def compare(actual, expected, element):
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        # ONNX's own relative tolerance, but a float of 16 bits may be off by two of its steps.
        relative = {TensorProto.FLOAT16: 2e-3, TensorProto.BFLOAT16: 2**-6}.get(element, 1e-3)
        np.testing.assert_allclose(actual, expected, relative, 1e-6, strict=True)


def passed_among(*suites):
    """Any other must be refused by name."""
    folders = sorted(folder for suite in suites for folder in (FOLDER / suite).iterdir())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = dict(zip(folders, pool.map(outcome, folders), strict=True))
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
