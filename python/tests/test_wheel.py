"""The wheel that `./x` has built, in an environment of its own."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from harness import arrays, minilm, tools
from harness.oracle import Oracle

ROOT = Path(__file__).parents[2]
BLOCK = ROOT / "testdata/Pipeline/Inputs/block.mlir"


def wheel():
    (only,) = (tools.BIN_DIR.parent / "dist").glob("*.whl")
    return only


def test_it_is_for_any_python_and_holds_mlir_once():
    assert re.fullmatch(r"ipu-[\d.]+-cp311-abi3-manylinux_\d+_\d+_x86_64\.whl", wheel().name)
    sizes = {it.filename: it.file_size for it in zipfile.ZipFile(wheel()).infolist()}
    assert {"ipu/py.typed", "ipu/_native.pyi"} < sizes.keys()
    assert [name for name, size in sizes.items() if size > 5e6] == ["ipu/_native.abi3.so"]
    assert sizes["ipu/_native.abi3.so"] < tools.IPU_OPT.stat().st_size


def test_the_stub_is_that_of_the_library(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "ipu._native"], cwd=tmp_path, check=True)


def test_a_fresh_environment_runs_the_readme_and_both_commands(tmp_path, minilm_model):
    commands = tmp_path / "environment/bin"
    subprocess.run([sys.executable, "-m", "venv", commands.parent], check=True)
    clean = {key: it for key, it in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([commands / "pip", "install", "--quiet", wheel()], env=clean, check=True)
    alone = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}, "text": True}

    def run(name, *arguments, status=0, **how):
        ran = subprocess.run([commands / name, *arguments], capture_output=True, **alone, **how)
        assert ran.returncode == status, ran.stderr
        return ran.stdout + ran.stderr

    feeds = minilm.tokenize(["A sentence to embed."])
    arrays.save(tmp_path / "in.npz", feeds)
    (tmp_path / "model.onnx").symlink_to(minilm_model)
    lines = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    assert len([line for line in lines.splitlines() if line]) == 3
    then = "numpy.save('out.npy', outputs[0]); print(open('/proc/self/maps').read())"
    assert not re.search("lib(LLVM|MLIR)", run("python", "-c", lines + then))
    expected = Oracle(minilm_model).run(feeds)[minilm.OUTPUT]
    assert arrays.worst_cosine(np.load(tmp_path / "out.npy"), expected) >= 0.999
    assert "needs torch" in run("python", "-c", "import ipu; ipu.compile", status=1)

    assert "agrees with the reference" in run("ipu", "run", BLOCK, "--tiles=4", "--check")
    assert "Usage: ipu " in run("ipu", "run", status=2)
    run("ipu", "compile", BLOCK, "--tiles=1", "--budget=1k", status=3)
    placed = run("ipu-opt", "--ipu-pipeline=tiles=4", input=BLOCK.read_text())
    assert placed == tools.call("sh", "-c", f"cat {BLOCK} | {tools.IPU_OPT} --ipu-pipeline=tiles=4")

    # Opening the pipe waits until the command has, and then that waits to read.
    os.mkfifo(pipe := tmp_path / "pipe.ipu")
    with subprocess.Popen([commands / "ipu", "run", pipe], **alone) as process, pipe.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
