"""Functions that run in turn on one state, against NumPy."""

import numpy as np
import pytest

from command import ipu, normal
from harness import arrays

MODULE = """
!t = tensor<8xf32>
nn.state @sum : !t
func.func @set(%y: !t {nn.name = "y"}) {
  nn.store %y to @sum : !t
  return
}
func.func @add(%x: !t {nn.name = "x"}) -> (!t {nn.name = "sum"}) {
  %0 = nn.repeat 2 carry %h = %x : !t -> !t {
    %old = nn.load @sum : !t
    %new = arith.addf %old, %x : !t
    nn.store %new to @sum : !t
    nn.yield %new : !t
  }
  return %0 : !t
}
"""


def in_turn(folder, inputs, adds, command):
    model, output = folder / "m.mlir", folder / "out.npz"
    model.write_text(MODULE)
    entries = ["--entry=set", *["--entry=add"] * adds]
    given = arrays.save(folder / "in.npz", inputs)
    return ipu(*command.split(), model, "--inputs", given, *entries, "-o", output), output


@pytest.mark.parametrize("command", ["interpret", "run --tiles 2 --precision f16 --check"])
def test_a_total_in_f32_keeps_growing(tmp_path, command):
    x, y = normal(8) / 2, np.full(8, 2048, np.float32)
    done, output = in_turn(tmp_path, {"x": x, "y": y}, 50, command)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(arrays.load(output)["sum"], y + 100 * x, atol=0.02)


def test_a_check_finds_drift_that_no_single_run_shows(tmp_path):
    inputs = {"x": np.ones(8, np.float32), "y": np.full(8, 2048, np.float32)}
    command = "run --tiles 2 --precision f16 --pin 11:12=f16 --check"
    assert in_turn(tmp_path, inputs, 2, command)[0].returncode == 0
    done, _ = in_turn(tmp_path, inputs, 100, command)
    assert done.returncode == 1
    assert "differs from the reference" in done.stderr
