"""A small graph that needs less memory as written than rewritten."""

import json
import subprocess

import numpy as np
import pytest

from harness import tools

ROW, ONE = "tensor<1x640xf32>", "tensor<1x1xf32>"
SPELLED_OUT_NORM = f"""
func.func @main(%x: {ROW} {{nn.name = "x"}}) -> {ROW} {{
  %mean = nn.reduce mean %x axis 1 : {ROW} -> {ONE}
  %centred = nn.sub %x, %mean : {ROW}, {ONE} -> {ROW}
  %square = nn.mul %centred, %centred : {ROW}, {ROW} -> {ROW} loc("square")
  %variance = nn.reduce mean %square axis 1 : {ROW} -> {ONE}
  %epsilon = nn.constant dense<1.0e-5> : tensor<f32>
  %safe = nn.add %variance, %epsilon : {ONE}, tensor<f32> -> {ONE}
  %deviation = nn.sqrt %safe : {ONE} -> {ONE}
  %norm = nn.div %centred, %deviation : {ROW}, {ONE} -> {ROW} loc("norm")
  return %norm : {ROW}
}}
"""


@pytest.fixture
def ipu(tmp_path):
    (tmp_path / "norm.mlir").write_text(SPELLED_OUT_NORM)
    np.savez(tmp_path / "in.npz", x=np.random.default_rng(0).normal(size=(1, 640)).astype("f4"))

    def call(command, *options):
        words = [tools.IPU, command, "norm.mlir", "--tiles=16", *options]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    return call


AUTO = ["--precision=auto", "--calibration=in.npz", "--min-cosine=0.99"]


@pytest.mark.parametrize("precision", [[], AUTO], ids=["f16", "auto"])
def test_the_smallest_budget_is_that_of_either_graph(ipu, precision):
    def said(command, *options):
        return json.loads(ipu(command, "--json", *precision, *options).stdout)

    smallest = said("compile", "--budget=20k")["memory"]["smallest_budget"]
    assert smallest == said("compile", "--budget=20k", "--disable=all")["memory"]["smallest_budget"]
    assert said("compile", f"--budget={smallest - 1}")["status"] == "does-not-fit"
    tight = said("compile", f"--budget={smallest}")
    assert tight["cycles"] > said("compile")["cycles"]
    [row] = said("sweep", f"--budget={smallest}", f"--budgets={smallest}")["cases"]
    assert row["cycles"] == tight["cycles"]


def test_a_sweep_gives_the_reasons_for_both_graphs(ipu):
    rewritten, written = ipu("sweep", *AUTO).stderr.split("for the graph as written, ")
    assert '"square"' in written
    assert '"norm"' in rewritten
    assert '"square"' not in rewritten


@pytest.mark.parametrize("pin", ["square=f32", "square=grid 1x16", "norm=grid 1x16"])
def test_a_pin_that_holds_only_as_written_keeps_that_graph(ipu, pin):
    assert 'loc("square")' in ipu("compile", f"--pin={pin}", "--emit=planned").stdout
    assert ipu("sweep", f"--pin={pin}").returncode == 0


def test_a_pin_that_holds_in_neither_is_an_error(ipu):
    for command in ["compile", "sweep"]:
        refusal = ipu(command, "--pin=cube=f32")
        assert refusal.returncode == 1
        assert "no op has that name" in refusal.stderr
