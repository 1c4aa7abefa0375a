"""Run with `lit --param bin=DIR testdata`, where DIR holds this crate's two tools."""

import os
from pathlib import Path

import lit.formats

# lit defines these two before it runs this file.
config = globals()["config"]
lit_config = globals()["lit_config"]

binaries = Path(lit_config.params["bin"]).resolve()
llvm = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))

config.name = "seq"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(binaries / "lit-seq")
# ONNX's own parser turns a model's text into its file.
save = "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])"
config.substitutions.append(("%save-onnx", f"{binaries.parent}/venv/bin/python -c '{save}'"))
config.environment["PATH"] = os.pathsep.join(
    [str(binaries), str(llvm / "bin"), config.environment["PATH"]]
)
