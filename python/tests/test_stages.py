"""MiniLM's printed IR is enough to go on from, after every stage."""

import filecmp
import re
from itertools import pairwise

import pytest

from harness import minilm
from harness.tools import IPU, IPU_OPT, call

STAGES = ["nn", "rewritten", "precision", "planned", "tile", "vertices", "placed"]
DIMENSIONS = minilm.dimension_options(1, 128)


@pytest.fixture(scope="module")
def package(minilm_model, tmp_path_factory):
    """From one uninterrupted run."""
    path = tmp_path_factory.mktemp("whole") / "model.ipu"
    call(IPU, "compile", minilm_model, *DIMENSIONS, "-o", path)
    return path


@pytest.fixture(scope="module")
def printed(minilm_model, tmp_path_factory):
    """The IR after each stage, each made by parsing the one before."""
    folder = tmp_path_factory.mktemp("stages")
    files = {stage: folder / f"{stage}.mlir" for stage in STAGES}
    call(IPU, "import", minilm_model, *DIMENSIONS, "-o", files["nn"])
    for before, stage in pairwise(STAGES):
        call(IPU, "compile", files[before], "--emit", stage, "-o", files[stage])
    return files


def assert_compiles_to(package, folder, *source):
    call(IPU, "compile", *source, "-o", folder / "again.ipu")
    assert filecmp.cmp(folder / "again.ipu", package, shallow=False)


def test_stopping_after_every_stage_gives_the_same_package(package, printed, tmp_path):
    assert_compiles_to(package, tmp_path, printed["placed"])


def test_bytecode_between_the_stages_gives_the_same_package(package, printed, tmp_path):
    current, bytecode, text = printed["nn"], tmp_path / "ir.mlirbc", tmp_path / "ir.mlir"
    for stage in [*STAGES[1:], None]:
        call(IPU_OPT, current, "--emit-bytecode", "-o", bytecode)
        assert bytecode.read_bytes().startswith(b"ML\xefR")
        call(IPU_OPT, bytecode, "--mlir-print-debuginfo", "-o", text)
        if stage is not None:
            current = tmp_path / f"{stage}.mlir"
            call(IPU, "compile", text, "--emit", stage, "-o", current)
    assert_compiles_to(package, tmp_path, text)


def test_one_thread_gives_the_same_package(package, minilm_model, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    assert_compiles_to(package, tmp_path, minilm_model, *DIMENSIONS)


@pytest.mark.parametrize("stage", STAGES)
def test_printed_ir_is_small_and_holds_no_weights(printed, stage):
    assert printed[stage].stat().st_size <= 5_000_000
    text = printed[stage].read_text()
    assert "nn.weight" in text
    assert "dense_resource" not in text
    # MLIR prints a long constant in hexadecimal, and a constant may hold 1 KiB.
    assert not re.search(r'dense<"0x[0-9A-F]{2049}', text)
