"""`./x bench`: cycles, compile time and simulation speed, each beside its baseline."""

import json
import os
import statistics
import sys
from importlib.metadata import version
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

from harness import arrays, budgets, iree_peer, measure, minilm, mlp, tools
from harness.speed import inference_row
from harness.table import Row, print_columns, print_table

REPEATS = 7
COMPILE_TURNS = 5
MAX_COMPILE_BYTES = 2 * 10**9
MAX_COMPILE_SHARE = 0.33
MAX_SLOWDOWN = 2.5
MAX_INSTRUCTION_SLOWDOWN = 100
MAX_PLACING_SHARE = 0.2
MAX_PLANNING_SHARE = 0.25


def compile_rows(folder: Path) -> tuple[list[Row], float]:
    """Of the turn with the median ratio. Also gives the peer's seconds."""
    model, length = minilm.model(), 128
    inputs = arrays.save(folder / "in.npz", minilm.tokenize(["A sentence to embed."], length))
    run: list[tools.Argument] = [tools.IPU, "run", model, "--inputs", inputs, "--json", *tools.F16]
    usages, turns = [], []
    for _ in range(COMPILE_TURNS):
        usages.append(usage := measure.command(*run))
        # Everything that the process did but the inference, so start-up and import count.
        ours = usage.seconds - json.loads(usage.stdout)["run_seconds"]
        turns.append((ours, iree_peer.compile_seconds(model, minilm.dimensions(1, length), folder)))
    ours, peer = sorted(turns, key=lambda turn: turn[0] / turn[1])[COMPILE_TURNS // 2]
    # The later ones start from a process that has held the model.
    peak_bytes = usages[0].peak_bytes
    return [
        Row(
            f"MiniLM 1x{length} in f16: compile and load",
            f"{ours:.1f} s",
            f"{peer:.1f} s, iree-compile {version('iree-base-compiler')}",
            f"{ours / peer:.2f}x <= {MAX_COMPILE_SHARE}x",
            ours <= MAX_COMPILE_SHARE * peer,
        ),
        Row(
            "  peak memory",
            f"{peak_bytes / 1e9:.2f} GB",
            "",
            f"< {MAX_COMPILE_BYTES / 1e9:g} GB",
            peak_bytes < MAX_COMPILE_BYTES,
        ),
    ], peer


def placing_row(folder: Path) -> Row:
    dims = [f"--dim={name}={extent}" for name, extent in minilm.dimensions(1, 128).items()]
    compile_model: list[tools.Argument] = [tools.IPU, "compile", minilm.model(), *dims, *tools.F16]
    unplaced = folder / "unplaced.mlir"
    tools.call(*compile_model, "--emit", "vertices", "-o", unplaced)

    def share() -> float:
        whole = json.loads(tools.call(*compile_model, "--json", "-o", folder / "model.ipu"))
        return float(measure.pass_seconds(unplaced, "ipu-place") / whole["compile_seconds"])

    placing = statistics.median(share() for _ in range(REPEATS))
    return Row(
        "  placing all tiles",
        f"{placing:.0%}",
        "of the compile time",
        f"<= {MAX_PLACING_SHARE:.0%}",
        placing <= MAX_PLACING_SHARE,
    )


def instruction_row() -> Row:
    inputs = minilm.tokenize(["A sentence to embed."], 128)
    fast, counted = (
        tools.simulate(minilm.model(), inputs, "--engine", engine, "--repeat", 3, *tools.F16).report
        for engine in ("fast", "instructions")
    )
    slowdown = counted["run_seconds"] / fast["run_seconds"]
    return Row(
        "  on the instruction engine",
        f"{counted['run_seconds']:.1f} s",
        f"{fast['run_seconds']:.2f} s, the fast engine",
        f"{slowdown:.0f}x <= {MAX_INSTRUCTION_SLOWDOWN}x",
        slowdown <= MAX_INSTRUCTION_SLOWDOWN,
    )


def planning_row(ours: float, peer: float) -> Row:
    return Row(
        "MLP: planning all budgets, slowest sweep",
        f"{ours:.1f} s",
        f"{peer:.1f} s, iree-compile on MiniLM",
        f"{ours / peer:.2f}x <= {MAX_PLANNING_SHARE}x",
        ours <= MAX_PLANNING_SHARE * peer,
    )


def simulation_row(folder: Path) -> Row:
    model, inputs = mlp.generate(folder)
    return inference_row(
        "f16 MLP", model, inputs, *mlp.OPTIONS, repeats=REPEATS, max_slowdown=MAX_SLOWDOWN
    )


def main() -> None:
    cores = measure.cores()
    os.environ["RAYON_NUM_THREADS"] = str(cores)
    with TemporaryDirectory() as folder:
        print("compiling MiniLM, with ipu and then with IREE", file=sys.stderr)
        # First, before this process has held a model: see `measure.Usage.peak_bytes`.
        rows, peer = compile_rows(Path(folder))
        rows += [placing_row(Path(folder)), instruction_row()]
        print("running the MLP, on the simulator and then on ONNX Runtime", file=sys.stderr)
        rows.append(simulation_row(Path(folder)))
        cases, planning = budgets.run(Path(folder))
        rows.append(planning_row(planning, peer))
    print()
    print_columns(cases)
    print()
    print_table(rows)
    print(f"\nTimes are from this run, on {cores} cores; an inference is the median of {REPEATS}.")
    print("Our cycles are simulated, from the emitted code, and are no measurement of hardware.")
    print("ipu-stack's cycles are its published figures.")


if __name__ == "__main__":
    try:
        main()
    except CalledProcessError as error:
        sys.exit(str(error))
