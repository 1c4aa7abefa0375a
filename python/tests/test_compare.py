"""`ipu compare`, with the real compiler. `verdicts.rs` has each verdict."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from harness import arrays, models, tools
from op_cases import normal

MODEL = """
[[models]]
path = "model.onnx"
inputs = "in.npz"
options = ["--tiles", "4"]
"""


@pytest.fixture
def compare(tmp_path):
    body = "a = Transpose(x)  b = Transpose(a)  c = MatMul(b, w)  y = Gelu(c)"
    inputs = {"x": normal(24, 32)}
    model = models.build(20, body, inputs, {"w": normal(32, 32) / np.float32(8)})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    arrays.save(tmp_path / "in.npz", inputs)

    def run(text):
        (tmp_path / "ab.toml").write_text(f"repeats = 1\n{text}")
        done = subprocess.run([tools.IPU, "compare", tmp_path / "ab.toml"], capture_output=True)
        return done.returncode, json.loads((tmp_path / "ab.record.json").read_text())

    return run


def test_two_sets_of_options_and_then_a_check_of_the_record(compare, tmp_path):
    code, record = compare(f"""
        candidate.options = ["--precision", "f16"]
        {MODEL}
        [[checks]]
        name = "a tiny budget is refused"
        command = ["{{ipu}}", "compile", "model.onnx", "--tiles=4", "--budget=1k", "{{options}}"]
        expect_failure = ["reference", "candidate"]
        """)
    assert (code, record["verdict"]) == (0, "pass")
    [model] = record["models"]
    compiled = tools.call(
        tools.IPU, "compile", tmp_path / "model.onnx", "--tiles", 4, *tools.F16, "--json"
    )
    assert model["candidate"]["figures"]["cycles"] == json.loads(compiled)["cycles"]
    assert 0.9999 < model["outputs"][0]["cosine"] < 1
    assert [command["exit_code"] for command in record["commands"][-2:]] == [3, 3]
    paths = {artifact["path"] for artifact in record["artifacts"]}
    assert paths == {"ab.toml", str(tools.IPU.resolve()), "model.onnx", "in.npz", "w.bin"}

    verify = [tools.IPU, "compare", "--verify", tmp_path / "ab.record.json"]
    assert tools.call(*verify).startswith("verified")
    (tmp_path / "w.bin").write_bytes(b"other weights")
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("w.bin is not the file")) == (1, 1)


def test_two_pipelines_whose_outputs_disagree(compare):
    code, record = compare(f"""
        reference.pipeline = ["--ipu-rewrite"]
        candidate.pipeline = ["--ipu-rewrite=disable=all", "--ipu-precision=precision=f16"]
        require.max_cycles_ratio = 10
        require.min_cosine = 0.9999999999
        {MODEL}""")
    assert (code, record["verdict"]) == (1, "fail")
    [reason] = record["reasons"]
    assert "below the min_cosine" in reason
    assert str(tools.IPU_OPT.resolve()) in [artifact["path"] for artifact in record["artifacts"]]
