"""Every `.mlir` file under this directory is a test.

Run them with `lit testdata`. `--param bin=DIR` says where `ipu-opt` and `ipu` are.
"""

import os
from pathlib import Path

import lit.formats

# lit defines these two before it runs this file.
config = globals()["config"]
lit_config = globals()["lit_config"]

tests = Path(__file__).resolve().parent
target = Path(os.environ.get("CARGO_TARGET_DIR", tests.parent / "target")).resolve()
binaries = Path(lit_config.params.get("bin", target / "release")).resolve()
llvm = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))

# Otherwise a copy further along PATH could be tested in its place.
if not (binaries / "ipu-opt").exists():
    lit_config.fatal(f"there is no ipu-opt in {binaries}: run `./x build` first")

config.name = "ipu"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(tests)
config.test_exec_root = str(target / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(binaries), str(llvm / "bin"), config.environment["PATH"]]
)

# `RUN: %roundtrip` checks that the custom form, the generic form and bytecode all
# read back as the same IR, locations included, and then runs FileCheck on it.
ROUNDTRIP = [
    "ipu-opt %s -o %t.custom",
    "ipu-opt %t.custom | diff %t.custom -",
    "ipu-opt %s --mlir-print-op-generic | ipu-opt | diff %t.custom -",
    "ipu-opt %s --emit-bytecode -o %t.bytecode",
    "ipu-opt %t.bytecode | diff %t.custom -",
    "ipu-opt %t.custom --mlir-print-debuginfo=false | FileCheck %s",
]
config.substitutions.append(("%roundtrip", " && ".join(ROUNDTRIP)))
