"""`ipu bench`, on the project's own case files."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import tools
from harness.instruments import CASE_FILES

MARKS = {
    "name": "=marks",
    "inputs": {
        "indices": {"dtype": "uint32", "shape": [64], "max": 4095},
        "depth": {"dtype": "uint32", "shape": [1], "data": {"kind": "values", "values": [4096]}},
        "values": {"dtype": "float32", "shape": [2], "data": {"kind": "values", "values": [0, 1]}},
    },
    "bench": {"metrics": [{"type": "bandwidth", "value": "numel(shapes.output) * 4"}]},
}


def bench(folder: Path, cases, *options):
    path = folder / "cases.json"
    path.write_text(json.dumps({"cases": cases}))
    command = [tools.IPU, "bench", path, "--op", "OneHot", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.stem)
def test_our_smoke_cases_agree_with_the_interpreter(path):
    printed = tools.call(tools.IPU, "bench", path, "--preset", "smoke", "--tiles", 8, "--json")
    smoke = [
        case["name"] for case in json.loads(path.read_text())["cases"] if case["preset"] == "smoke"
    ]
    rows = json.loads(printed)["rows"]
    assert [(row["case"], row["status"]) for row in rows] == [(name, "pass") for name in smoke]
    for row in rows:
        flops = 2 * 16 if row["op"] == "Gemm" else 2 * 64
        assert row["limit_per_cycle"] == 8 * (flops if row["metric"] == "flops" else 8)


def test_the_share_is_of_eight_bytes_a_cycle_on_each_tile(tmp_path):
    [row] = json.loads(bench(tmp_path, [MARKS], "--tiles", "16", "--json").stdout)["rows"]
    assert row["share_percent"] == pytest.approx(100 * 64 * 4096 * 4 / (row["cycles"] * 16 * 8))
    assert 60 < row["share_percent"] < 100


def test_a_case_that_does_not_fit_does_not_stop_the_others(tmp_path):
    cases = [{**MARKS, "name": name, "options": {"tiles": n}} for name, n in [("a", 1), ("=b", 8)]]
    done = bench(tmp_path, cases, "--format", "csv")
    rows = [line.split(",")[:3] for line in done.stdout.splitlines()[1:]]
    assert rows == [["a", "OneHot", "does-not-fit"], ["'=b", "OneHot", "pass"]]
    assert done.returncode == 3
    assert 'case "a"' in done.stderr


def test_a_result_that_differs_from_the_interpreters_fails(tmp_path):
    tiny = {"dtype": "float32", "shape": [16, 16], "min": 1e-6, "max": 2e-6}
    underflow = {"name": "underflow", "op": "MatMul", "inputs": {"a": tiny, "b": tiny}}
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"cases": [underflow]}))
    command = [tools.IPU, "bench", path, "--tiles=2", *tools.F16]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:6]) == (1, "0 of 1")
    assert "differs from the reference interpreter's" in done.stderr


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"options": {"tile": 4}}, [], 'case "=marks": options.tile: no pass has it'),
        ({"options": {"tiles": "many"}}, [], 'case "=marks": options.tiles: '),
        ({"preset": "smoke"}, ["--preset", "smok"], 'no case has the preset "smok"'),
    ],
)
def test_a_mistake_is_found_before_anything_runs(change, options, message, tmp_path):
    done = bench(tmp_path, [{**MARKS, "name": "sound"}, MARKS | change], *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
