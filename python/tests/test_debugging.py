"""Finding a wrong number: `--check`, `--dump`, `--source` and `ipu reduce`."""

import json

import numpy as np
import pytest

from command import ipu, normal, saved
from harness import arrays, relatives, tools

LAYERS = 5


@pytest.fixture
def layers(tmp_path):
    """Identical layers. The fourth product has large terms that cancel, which f16 gets wrong."""
    body, weights = "h0 = Identity(x)", {}
    for n in range(LAYERS):
        body += f" [fc{n}] p{n} = MatMul(h{n}, w{n}) [act{n}] h{n + 1} = Tanh(p{n})"
        weights[f"w{n}"] = normal(16, 16, seed=n) / 4
    weights["w2"][:, 1] = weights["w2"][:, 0]
    weights["w3"][:2] += np.float32([[3000], [-3000]])
    return saved(tmp_path, body + f" y = Identity(h{LAYERS})", {"x": normal(8, 16)}, weights)


def test_a_failed_check_names_the_first_op_that_departs(layers, tmp_path):
    model, given = layers
    options, package, ir = ["--tiles", 2, *tools.F16], tmp_path / "m.ipu", tmp_path / "m.mlir"
    tools.call(tools.IPU, "compile", model, *options, "-o", package)
    tools.call(tools.IPU, "compile", model, *options, "--emit", "tile", "-o", ir)
    assert "tile.repeat" in ir.read_text()
    for subject in [
        [model, *options, "--check"],
        [package, "--source", model],
        [ir, "--source", model],
    ]:
        done = ipu("run", *subject, "--inputs", given, "--json", "-o", tmp_path / "y.npz")
        report = json.loads(done.stdout)
        assert (done.returncode, report["status"], report["departure"]["op"]) == (1, "fail", "fc3")
        assert report["departure"]["range"] != report["departure"]["expected_range"]
        assert report["cycles"]
        assert not (tmp_path / "y.npz").exists()
        assert 'the first op that departs is "fc3"' in done.stderr


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_wrong_kernel_deep_in_a_transformer_is_found(precision, tmp_path):
    model, inputs = relatives.vision_transformer(tmp_path, 3)
    ir, given = tmp_path / "m.mlir", arrays.save(tmp_path / "in.npz", inputs)
    options = ["--tiles", 16, "--precision", precision, "--emit", "tile", "-o", ir]
    tools.call(tools.IPU, "compile", model, *options)
    assert ipu("run", ir, "--source", model, "--inputs", given).returncode == 0
    ir.write_text(ir.read_text().replace("gelu_tanh(", "tanh(").replace("gelu(", "tanh("))
    found = json.loads(ipu("run", ir, "--source", model, "--inputs", given, "--json").stdout)
    departed = found["departure"]["op"]
    imported = tools.call(
        tools.IPU, "compile", model, "--precision", precision, "--emit", "rewritten"
    )
    alias = next(it for it in imported.splitlines() if "nn.gelu" in it).split("loc(")[-1][:-1]
    assert f'{alias} = loc("{departed}")' in imported


def test_dump_saves_intermediate_values(layers, tmp_path):
    (model, given), package = layers, tmp_path / "m.ipu"
    inputs = arrays.load(given)
    first = inputs["x"] @ normal(16, 16) / 4
    dumped = tools.simulate(model, inputs, "--tiles", 2, "--dump", "fc0", "--dump", "h2").outputs
    assert dumped.keys() == {"y", "fc0", "h2"}
    np.testing.assert_allclose(dumped["fc0"], first, atol=1e-5)
    tools.call(tools.IPU, "compile", model, "--tiles", 2, "-o", package)
    watched = tools.simulate(package, inputs, "--dump", "act0").outputs
    np.testing.assert_allclose(watched["act0@1"], dumped["h2"], atol=1e-5)
    for subject in model, package:
        assert '"nothing"' in ipu("run", subject, "--dump", "nothing", "-o", tmp_path / "y").stderr


def test_reduce_leaves_the_op_at_fault(layers, tmp_path):
    (model, given), small = layers, tmp_path / "small.mlir"
    done = ipu("reduce", model, "--inputs", given, "--tiles", 2, *tools.F16, "-o", small, "--json")
    assert json.loads(done.stdout)["ops"] == 1
    assert '"fc3"' in small.read_text()
    model.unlink()
    again = ipu("run", small, "--inputs", tmp_path / "small.inputs.npz", "--check")
    assert again.returncode == 1
    assert "differs from the reference" in again.stderr


def test_reduce_needs_a_failure(tmp_path):
    model, _ = saved(tmp_path, "y = Relu(x)", {"x": normal(4)})
    done = ipu("reduce", model, "--tiles", 2, "-o", tmp_path / "small.mlir")
    assert done.returncode == 1
    assert "nothing to reduce" in done.stderr
