"""What happens when little is said: the precision, and where f8 gets its scales."""

import json

import numpy as np
import pytest

from command import ipu, normal, saved
from harness import arrays, tools

F8 = ("--tiles", 2, "--precision", "f8")


@pytest.fixture
def product(tmp_path):
    return saved(tmp_path, "[fc] y = MatMul(x, w)", {"x": normal(32, 64)}, {"w": normal(64, 32)})


def test_f32_says_how_to_go_faster(product):
    assert "--precision f16" in ipu("compile", product[0], "--tiles", 2).stdout.splitlines()[-1]
    assert "faster" not in ipu("compile", product[0], "--tiles", 2, *tools.F16).stdout


@pytest.mark.parametrize(("columns", "fits"), [(768, True), (4096, False)])
def test_a_refusal_says_so_if_f16_fits(columns, fits, tmp_path):
    weights = {"w": normal(256, columns)}
    model, _ = saved(tmp_path, "y = MatMul(x, w)", {"x": normal(1, 256)}, weights)
    done = ipu("compile", model, "--tiles", 1)
    assert done.returncode == 3
    assert ("--precision f16" in done.stderr) == fits
    assert ipu("compile", model, "--tiles", 1, *tools.F16).returncode == (0 if fits else 3)


def test_calibration_alone_means_auto(product):
    model, samples = product
    alone = ipu("compile", model, "--tiles", 2, "--calibration", samples)
    spelled = ["--precision", "auto", "--min-cosine", 0.999]
    assert (
        alone.stderr
        == ipu("compile", model, "--tiles", 2, "--calibration", samples, *spelled).stderr
    )
    assert alone.returncode == 0
    assert "f16" in alone.stderr


def test_auto_holds_its_bound_in_a_faint_row(tmp_path):
    x, w = normal(64, 64), normal(64, 64, seed=1)
    x[7] *= 1e-4
    model, samples = saved(tmp_path, "y = MatMul(x, w)", {"x": x}, {"w": w})
    options = ["--tiles", 1, "--calibration", samples, "--min-cosine", 0.99]
    assert (
        arrays.worst_cosine(tools.simulate(model, {"x": x}, *options).outputs["y"], x @ w) >= 0.99
    )


def test_made_up_scales_serve_for_figures_alone(product, tmp_path):
    (model, given), ir, kept = product, tmp_path / "m.mlir", tmp_path / "kept"
    for figures in [["compile"], ["sweep"], ["compile", "--emit", "precision", "-o", ir]]:
        assert ipu(figures[0], model, *F8, *figures[1:]).returncode == 0
    from_ir = [
        ["compile", ir],
        ["run", ir, "--inputs", given],
        ["interpret", ir, "--inputs", given],
    ]
    for job in [["compile", model, *F8], ["run", model, *F8], *from_ir]:
        done = ipu(*job, "-o", kept)
        assert done.returncode == 1
        assert "--calibration" in done.stderr
        assert not kept.exists()


def test_run_calibrates_on_its_inputs(product):
    x = 100 * normal(32, 64)
    ours = tools.simulate(product[0], {"x": x}, *F8).outputs["y"]
    assert arrays.worst_cosine(ours, x @ normal(64, 32)) > 0.99
    assert np.abs(ours).max() > 1000


def test_saturation_is_reported_and_past_a_threshold_fails(product, tmp_path):
    (model, samples), package, x = product, tmp_path / "m.ipu", normal(32, 64)
    tools.call(tools.IPU, "compile", model, *F8, "--calibration", samples, "-o", package)
    assert "saturation" not in tools.simulate(package, {"x": x}).report
    spiked = x.copy()
    spiked[0, 0] = 20
    assert [it["values"] for it in tools.simulate(package, {"x": spiked}).report["saturation"]] == [
        1
    ]
    done = ipu("run", package, "--inputs", arrays.save(samples, {"x": 20 * x}), "--json")
    assert done.returncode == 1
    assert "saturates f8" in done.stderr
    assert json.loads(done.stdout)["status"] == "fail"


@pytest.mark.parametrize("op", ["MatMul", "Mul"])
def test_an_overflow_stops_a_run_though_both_ends_of_its_range_agree(op, tmp_path):
    body = f"""[big] a = {op}(x, w)
        b = Mul(a, scale)
        c = Sub(b, middle)
        d = Abs(c)
        e = Sub(width, d)
        y = Relu(e)"""
    x = np.full((16, 16), 250, np.float32)
    w = np.full((16, 16), 25 if op == "MatMul" else 400, np.float32)
    scalars = {"scale": 0.001, "middle": 100, "width": 20}
    weights = {"w": w} | {name: np.array(it, np.float32) for name, it in scalars.items()}
    model, given = saved(tmp_path, body, {"x": x}, weights)
    done = ipu("run", model, "--tiles", 2, *tools.F16, "--inputs", given)
    assert done.returncode == 1
    assert 'f16 overflows: "big"' in done.stderr


def test_an_f16_mask_keeps_its_infinities(tmp_path):
    inputs = {name: normal(1, 2, 5, 8, seed=ord(name)).astype(np.float16) for name in "qkv"}
    mask = np.triu(np.full((5, 5), -np.inf, np.float16))
    model, given = saved(tmp_path, "y = Attention(q, k, v, m)", inputs | {"m": mask}, opset=23)
    assert ipu("run", model, "--tiles", 4, "--inputs", given, "--check").returncode == 0
