"""Runs one seed's graph."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from harness import arrays
from harness.onnx_fuzz.judge import fault
from harness.onnx_fuzz.steps import grow
from harness.tools import IPU

TILES = [1, 2, 3, 4, 7, 16, 64]
"""One graph in a hundred has the whole chip, for which planning is slow."""


def attempt(seed: int, keep: Path | None = None) -> tuple[str, str]:
    """`right`, `refused` or `wrong`, and what there is to say. A crash is wrong."""
    graph = grow(seed)
    options = [] if seed % 100 == 0 else ["--tiles", str(TILES[seed % len(TILES)])]
    with TemporaryDirectory() as scratch:
        model, given, result = (Path(scratch, name) for name in ["m.onnx", "in.npz", "out.npz"])
        onnx.save(graph.model(), model)
        arrays.save(given, graph.inputs)
        done = subprocess.run(
            [str(IPU), "run", str(model), "--inputs", str(given), "-o", str(result), *options],
            capture_output=True,
            text=True,
            check=False,
            env=os.environ | {"RAYON_NUM_THREADS": "1"},
        )
        if done.returncode:
            is_refusal = done.returncode in (1, 3) and "panicked" not in done.stderr
            verdict, detail = "refused" if is_refusal else "wrong", done.stderr.strip()[:300]
        else:
            detail = fault(graph, arrays.load(result)) or ""
            verdict = "wrong" if detail else "right"
        if keep and verdict != "right":
            shutil.copytree(scratch, keep / str(seed), dirs_exist_ok=True)
    return verdict, " ".join([detail, *options])
