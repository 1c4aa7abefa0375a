"""IREE's compiler for the CPU, as a peer for compile time."""

import sys
from pathlib import Path

import onnx
from iree.compiler.tools.binaries import find_tool

from harness import measure, models, tools

# IREE lowers opset 17 and later; its importer upgrades older models.
_OPSET = 17
_HOST = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


def compile_seconds(path: Path, dimensions: dict[str, int], folder: Path) -> float:
    """Times `iree-compile` alone, on static shapes. Importing the model is not counted."""
    model = onnx.load(path)
    for value in [*model.graph.input, *model.graph.output, *model.graph.value_info]:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in dimensions:
                dimension.dim_value = dimensions[dimension.dim_param]
    text, bytecode = folder / "iree.mlir", folder / "iree.mlirbc"
    importer = (sys.executable, "-m", "iree.compiler.tools.import_onnx")
    tools.call(*importer, models.save(model, folder), "--opset-version", _OPSET, "-o", text)
    # Otherwise the time would include parsing the weights as hexadecimal text.
    tools.call(find_tool("iree-opt"), text, "--emit-bytecode", "-o", bytecode)
    compiler = find_tool("iree-compile")
    return measure.command(compiler, bytecode, *_HOST, "-o", folder / "iree.vmfb").seconds
