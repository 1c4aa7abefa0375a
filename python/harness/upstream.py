"""Lowers and runs MLIR with upstream's `mlir-opt` and `mlir-runner`, and none of our code."""

import os
import subprocess
from pathlib import Path

import numpy as np

from harness.arrays import Array, Arrays

LLVM = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))
ELEMENTS = {
    "float16": "f16",
    "float32": "f32",
    "int32": "i32",
    "int64": "i64",
    "uint32": "i32",
    "bool": "i1",
}

TOSA_TO_LINALG = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)"
LINALG_TO_LOOPS = [
    "convert-elementwise-to-linalg",
    "one-shot-bufferize{bufferize-function-boundaries}",
    "convert-linalg-to-loops",
    "expand-strided-metadata",
    "lower-affine",
]
LOOPS_TO_LLVM = [
    "convert-scf-to-cf",
    "arith-expand",
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
]
LIBRARIES = ["c_runner_utils", "apfloat_wrappers"]


def opt(text: str, passes: str) -> str:
    pipeline = f"--pass-pipeline=builtin.module({passes})"
    command: list[str | Path] = [LLVM / "bin/mlir-opt", pipeline, "--mlir-print-debuginfo"]
    return subprocess.check_output(command, input=text, text=True)


def tensor_type(array: Array) -> str:
    return f"tensor<{'x'.join([*map(str, array.shape), ELEMENTS[array.dtype.name]])}>"


def dense(array: Array) -> str:
    elements = (
        str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
    )
    return f"dense<{elements}> : {tensor_type(array)}"


def run(text: str, inputs: Arrays, like: Arrays) -> Arrays:
    """Runs `@main`, whose results must have the shapes and types of `like`."""
    module = text if "module {" in text else f"module {{\n{text}\n}}"
    whole = module.replace("module {", "module {\n" + _caller(inputs, like), 1)
    # LLVM has no f8. Its software floats are slow, and round where `fptosi` should truncate.
    soft_floats = ["convert-arith-to-apfloat"] * ("xf8E" in text)
    lowered = opt(whole, ",".join([*LINALG_TO_LOOPS, *soft_floats, *LOOPS_TO_LLVM]))
    libraries = ",".join(str(LLVM / f"lib/libmlir_{name}.so") for name in LIBRARIES)
    options = ["-e", "caller", "--entry-point-result=void", f"--shared-libs={libraries}"]
    written = subprocess.check_output([LLVM / "bin/mlir-runner", *options], input=lowered.encode())
    ends = np.cumsum([array.nbytes for array in like.values()])
    if len(written) != ends[-1]:
        raise ValueError(f"expected {ends[-1]} bytes of results, found {len(written)}")
    return {
        name: np.frombuffer(written[end - array.nbytes : end], array.dtype).reshape(array.shape)
        for (name, array), end in zip(like.items(), ends, strict=True)
    }


def _caller(inputs: Arrays, outputs: Arrays) -> str:
    """A function that calls `@main`, and writes the bytes of its results to stdout."""
    lines = [f"%in{i} = arith.constant {dense(array)}" for i, array in enumerate(inputs.values())]
    operands = ", ".join(f"%in{i}" for i in range(len(inputs)))
    takes, gives = (", ".join(map(tensor_type, side.values())) for side in (inputs, outputs))
    lines += [
        f"%out:{len(outputs)} = func.call @main({operands}) : ({takes}) -> ({gives})",
        "%stdout = arith.constant 1 : i32",
    ]
    for i, array in enumerate(outputs.values()):
        tensor = tensor_type(array)
        buffer = tensor.replace("tensor", "memref")
        lines += [
            f"%buffer{i} = memref.alloc() : {buffer}",
            f"bufferization.materialize_in_destination %out#{i} in writable %buffer{i}",
            f"    : ({tensor}, {buffer}) -> ()",
            f"%at{i} = memref.extract_aligned_pointer_as_index %buffer{i} : {buffer} -> index",
            f"%bytes{i} = arith.constant {array.nbytes} : index",
            f"func.call @write(%stdout, %at{i}, %bytes{i}) : (i32, index, index) -> index",
        ]
    declaration = "func.func private @write(i32, index, index) -> index"
    return "\n".join([declaration, "func.func @caller() {", *lines, "return", "}", ""])
