"""Rewrites on MiniLM: the same answer in fewer cycles, whatever the clock does."""

import signal
import subprocess
import time

from harness import minilm, tools
from harness.arrays import worst_cosine
from harness.oracle import Oracle

# egg's own runner gives up after five.
PAUSE_SECONDS = 6


def test_rewrites_keep_the_answer_and_save_a_fifth_of_the_cycles(minilm_model):
    inputs = minilm.tokenize(["She parked the bicycle behind the old library."], 128)
    expected = Oracle(minilm_model).run(inputs)[minilm.OUTPUT]
    on, off = (
        tools.simulate(minilm_model, inputs, *tools.F16, *more)
        for more in [[], ["--disable", "all"]]
    )
    for result in on, off:
        assert worst_cosine(result.outputs[minilm.OUTPUT], expected) >= 0.999
    assert on.report["cycles"] <= 0.8 * off.report["cycles"]


def test_a_pause_in_the_pass_changes_nothing(minilm_model, tmp_path):
    source, paused = tmp_path / "nn.mlir", tmp_path / "paused.mlir"
    tools.call(tools.IPU, "import", minilm_model, *minilm.dimension_options(1, 128), "-o", source)
    command = [tools.IPU_OPT, source, "--ipu-rewrite"]
    announce = ["--mlir-print-ir-before-all", "-o", paused]
    with subprocess.Popen([*command, *announce], stderr=subprocess.PIPE, text=True) as process:
        # The pass starts as soon as the module has been printed.
        assert any(line.startswith("}") for line in process.stderr)
        time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        process.send_signal(signal.SIGCONT)
        process.communicate()
    assert process.returncode == 0
    assert paused.read_text() == tools.call(*command)
