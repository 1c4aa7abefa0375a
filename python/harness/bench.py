"""`./x bench`: cycles, compile time and simulation speed, each beside its baseline."""

import json
import os
import statistics
import sys
from importlib.metadata import version
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness import arrays, iree_peer, measure, minilm, mlp, tools
from harness.oracle import Oracle

REPEATS = 7
MAX_COMPILE_BYTES = 2 * 10**9
MAX_SLOWDOWN = 4
MAX_PLACING_SHARE = 0.2


class Row(NamedTuple):
    check: str
    ours: str
    baseline: str
    goal: str
    is_met: bool


def compile_rows(folder: Path) -> list[Row]:
    model, length = minilm.model(), 128
    inputs = arrays.save(folder / "in.npz", minilm.tokenize(["A sentence to embed."], length))
    usage = measure.command(tools.IPU, "run", model, "--inputs", inputs, "--json")
    # Everything that the process did but the inference, so start-up and import count.
    ours = usage.seconds - json.loads(usage.stdout)["run_seconds"]
    peer = iree_peer.compile_seconds(model, minilm.dimensions(1, length), folder)
    return [
        Row(
            f"MiniLM 1x{length}: compile and load",
            f"{ours:.1f} s",
            f"{peer:.1f} s, iree-compile {version('iree-base-compiler')}",
            f"{ours / peer:.2f}x <= 1x",
            ours <= peer,
        ),
        Row(
            "  peak memory",
            f"{usage.peak_bytes / 1e9:.2f} GB",
            "",
            f"< {MAX_COMPILE_BYTES / 1e9:g} GB",
            usage.peak_bytes < MAX_COMPILE_BYTES,
        ),
    ]


def placing_row(folder: Path) -> Row:
    dims = [f"--dim={name}={extent}" for name, extent in minilm.dimensions(1, 128).items()]
    compile_model: list[tools.Argument] = [tools.IPU, "compile", minilm.model(), *dims]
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


def mlp_rows(folder: Path, cores: int) -> list[Row]:
    model, inputs = mlp.generate(folder)
    simulation = tools.simulate(model, inputs, *mlp.OPTIONS, "--repeat", REPEATS)
    cycles, ours = simulation.report["cycles"], simulation.report["run_seconds"]
    oracle = Oracle(model, threads=cores)
    peer = measure.median_warm_seconds(lambda: oracle.run(inputs), REPEATS)
    cosine = arrays.worst_cosine(simulation.outputs["y"], oracle.run(inputs)["y"])
    return [
        Row(
            "f16 MLP: simulated cycles",
            f"{cycles:,}",
            f"{mlp.MAX_CYCLES:,}, ipu-stack's sweep on a C600",
            f"<= {mlp.MAX_CYCLES:,}",
            cycles <= mlp.MAX_CYCLES,
        ),
        Row(
            "  cosine of the worst token",
            f"{cosine:.7f}",
            "to ONNX Runtime in f32",
            f">= {mlp.MIN_COSINE}",
            cosine >= mlp.MIN_COSINE,
        ),
        Row(
            "f16 MLP: one simulated inference",
            f"{ours * 1e3:.0f} ms",
            f"{peer * 1e3:.0f} ms, ONNX Runtime {version('onnxruntime')} in f32",
            f"{ours / peer:.2f}x <= {MAX_SLOWDOWN}x",
            ours <= MAX_SLOWDOWN * peer,
        ),
    ]


def print_table(rows: list[Row]) -> None:
    lines = [("check", "ours", "baseline", "goal", "")]
    lines += [(*row[:-1], "met" if row.is_met else "MISSED") for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip())


def main() -> None:
    cores = measure.cores()
    os.environ["RAYON_NUM_THREADS"] = str(cores)
    with TemporaryDirectory() as folder:
        print("compiling MiniLM, with ipu and then with IREE", file=sys.stderr)
        # First, before this process has held a model: see `measure.Usage.peak_bytes`.
        rows = [*compile_rows(Path(folder)), placing_row(Path(folder))]
        print("running the MLP, on the simulator and then on ONNX Runtime", file=sys.stderr)
        rows += mlp_rows(Path(folder), cores)
    print()
    print_table(rows)
    print(f"\nTimes are from this run, on {cores} cores; an inference is the median of {REPEATS}.")
    print("Our cycles come from a model of the chip, and are not a measurement of hardware.")
    print("ipu-stack's cycles are its published figure.")


if __name__ == "__main__":
    try:
        main()
    except CalledProcessError as error:
        sys.exit(str(error))
