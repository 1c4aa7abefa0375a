"""Runs the examples of the manual, and follows its links.

A block is saved as a file if the text before it ends with that file's name. A command whose
comment is `# fails` must exit with 1. `extension.rs` holds the tutorial's snippets to their files.
A page's Python is one program. That which needs torch is left to `./x bench`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import SDK_HEADER, ipu, normal, saved
from harness import arrays, decoders, tools

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = [ROOT / "docs/onnx-ops.md", *sorted((ROOT / "docs/reference").glob("*.md"))]
SNIPPETS_OF_FILES = {"tutorial.md", "library.md"}
BLOCK = re.compile(r"(?:`([\w.-]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# These build or install what the tests themselves run on.
BUILDS = re.compile(r"\./x |sudo |cargo |pip install |tar |bin/ipu |target/(torch|venv)/")
# In the place of a card: the bytes that are expected of it, and a status with no cycles.
IPU_STACK = f"""#!{sys.executable}
import json, pathlib
manifest = json.load(open("manifest.json"))
flags = bytes([4 * manifest["raises_overflow_flag"], 0, 0, 0])
status = (flags + bytes(4 * len([*manifest["sent"], *manifest["fetched"], 0]))) * manifest["tiles"]
pathlib.Path("output.bin").write_bytes(pathlib.Path("expected.bin").read_bytes() + status)
"""
BODY = "up = MatMul(x, w) h = Gelu(up) norm = LayerNormalization(h, scale) y = MatMul(norm, v)"


@pytest.fixture(scope="session")
def given(tmp_path_factory):
    """The files that the manual takes its reader to have."""
    folder = tmp_path_factory.mktemp("manual")
    weights = {"w": normal(64, 128) / 8, "scale": np.ones(128, np.float32)}
    weights["v"] = normal(128, 64, seed=1) / 8
    model, _ = saved(folder, BODY, {"x": normal(32, 64, seed=2)}, weights)
    arrays.save(folder / "huge.npz", {"x": normal(32, 64) * 3e4})
    (folder / "gc_tile_defines.h").write_text(SDK_HEADER)
    (folder / "ipu-stack").write_text(IPU_STACK)
    (folder / "ipu-stack").chmod(0o755)
    tools.call(tools.IPU, "import", model, "-o", folder / "model.mlir")
    tools.call(tools.IPU, "compile", model, "-o", folder / "model.ipu")

    for name in ("decoder", "target/models/smollm2"):
        decoders.write("llama", folder / name)

    # A small stand-in for the demo's MiniLM, with its open dimensions.
    demo = folder / "target/demo"
    demo.mkdir(parents=True)
    model, _ = saved(demo, BODY, {"x": normal(1, 128, 64)}, weights)
    proto = onnx.load(model)
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[1].dim_param = "batch_size", "sequence_length"
    onnx.save(proto, model)
    return folder


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.endswith("# fails"):
            yield f"status=0; {line.removesuffix('# fails')} || status=$?; test $status = 1"
        elif not BUILDS.search(line):
            yield line


@pytest.mark.parametrize(
    "page", [it for it in PAGES if it not in GENERATED], ids=lambda it: it.stem
)
def test_examples_run(page, given, tmp_path):
    shutil.copytree(given, tmp_path, dirs_exist_ok=True)
    for shipped in ("testdata", "examples"):
        (tmp_path / shipped).symlink_to(ROOT / shipped)
    blocks = BLOCK.findall(page.read_text())
    assert blocks, "the page has no example"
    script = "\n".join(it for _, kind, text in blocks if kind == "sh" for it in commands(text))
    for name, kind, text in blocks:
        if name and kind not in ("", "sh"):
            assert name in script, f"no command reads {name}"
            (tmp_path / name).write_text(text)
        elif page.name not in SNIPPETS_OF_FILES:
            assert kind in ("", "sh", "python", "mlir", "lua"), f"this is not saved:\n{text}"
            if kind == "mlir":
                parsed = ipu(program=tools.IPU_OPT, input=text)
                assert parsed.returncode == 0, parsed.stderr
    program = [text for _, kind, text in blocks if kind == "python" and "import torch" not in text]
    if program:
        (tmp_path / "page.py").write_text("\n".join(program))
        script = f"{sys.executable} page.py\n{script}"
    path = f"{tools.BIN_DIR}:{given}:{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script.replace(" && ", "; ")],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "HOME": str(tmp_path)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-2000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_links_lead_somewhere():
    broken = []
    for page in {*PAGES, *GENERATED, ROOT / "CHANGELOG.md"}:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [it.relative_to(ROOT) for it in {*PAGES[1:], *GENERATED}]
    assert not [it for it in pages if f"({it})" not in readme]
