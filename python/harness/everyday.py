"""Benchmarks the everyday models that `harness.export` wrote, each check beside its baseline."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import arrays, iree_peer, measure, minilm, relatives, tools
from harness.arrays import Array, Arrays
from harness.catalogue import EXPORTERS, MODELS, TOKENS, Model
from harness.oracle import Oracle
from harness.speed import inference_row
from harness.table import Row, print_table

MIN_COSINE = 0.9999
MIN_CENTRED_COSINE = 0.999
MIN_SAVING = 0.2
MAX_COMPILE_SHARE = 0.5
MAX_GROWTH = 12
MAX_SLOWDOWN = 5
REPEATS = 5
BOUND, MARGIN, MIN_SHARE_IN_F8 = 0.995, 0.002, 0.9

VIT = MODELS["vit"]


def cosine(actual: Array, expected: Array, centres_rows: bool = False) -> float:
    """Over the whole of an output."""
    if centres_rows:
        actual, expected = (x - x.mean(axis=-1, keepdims=True) for x in (actual, expected))
    return arrays.worst_cosine(actual.ravel(), expected.ravel())


def compiled(model: Path, *options: tools.Argument) -> dict[str, float]:
    report: dict[str, float] = json.loads(
        tools.call(tools.IPU, "compile", model, "--json", *options)
    )
    return report


def model_rows(model: Model, folder: Path, exporter: str) -> Iterator[Row]:
    path, inputs = model.onnx(folder, exporter), arrays.load(model.inputs(folder))
    ours, expected = tools.simulate(path, inputs, *tools.F16), Oracle(path).run(inputs)
    worst = min(cosine(ours.outputs[y], expected[y], model.centres_rows) for y in expected)
    least = MIN_CENTRED_COSINE if model.centres_rows else MIN_COSINE
    baseline = "to ONNX Runtime" + (", less each row's mean" if model.centres_rows else "")
    yield Row(
        f"{path.stem} in f16: cosine", f"{worst:.6f}", baseline, f">= {least}", worst >= least
    )
    if model.is_classifier:
        top, wanted = (outputs["logits"].argmax() for outputs in (ours.outputs, expected))
        yield Row("  top class", str(top), str(wanted), "the same", top == wanted)
    on, off = ours.report["cycles"], compiled(path, *tools.F16, "--disable", "all")["cycles"]
    saving, least = 1 - on / off, MIN_SAVING if model.is_transformer else 0
    goal = f"saves {saving:.1%} >= {least:.0%}"
    yield Row("  simulated cycles", f"{on:,}", f"{off:,} without rewrites", goal, saving >= least)


def compile_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    sentence = minilm.tokenize(["A sentence to embed."], TOKENS)
    cases = [
        ("MiniLM", minilm.model(), arrays.save(scratch / "in.npz", sentence)),
        ("ViT-base", VIT.onnx(folder, "torchscript"), VIT.inputs(folder)),
    ]
    # All before this process has held a model: see `measure.Usage.peak_bytes`.
    usages = [
        measure.command(tools.IPU, "run", path, "--inputs", x, "--json", *tools.F16)
        for _, path, x in cases
    ]
    for (name, path, _), usage in zip(cases, usages, strict=True):
        ours = usage.seconds - json.loads(usage.stdout)["run_seconds"]
        peer = iree_peer.compile_seconds(path, minilm.dimensions(1, TOKENS), scratch)
        yield Row(
            f"{name} in f16: compile and load",
            f"{ours:.1f} s",
            f"{peer:.1f} s, iree-compile {version('iree-base-compiler')}",
            f"{ours / peer:.2f}x <= {MAX_COMPILE_SHARE}x",
            ours <= MAX_COMPILE_SHARE * peer,
        )
        size, peak = path.stat().st_size / 1e9, usage.peak_bytes / 1e9
        goal = f"<= {2 * size + 1:.2f} GB"
        yield Row(
            "  peak memory", f"{peak:.2f} GB", f"{size:.2f} GB file", goal, peak <= 2 * size + 1
        )


def depth_rows(_: Path, scratch: Path) -> Iterator[Row]:
    shallow, deep = (
        compiled(relatives.vision_transformer(scratch, layers, width=256)[0], *tools.F16)[
            "compile_seconds"
        ]
        for layers in (6, 60)
    )
    goal, is_met = f"{deep / shallow:.1f}x <= {MAX_GROWTH}x", deep <= MAX_GROWTH * shallow
    yield Row("60 layers: compile", f"{deep:.1f} s", f"{shallow:.1f} s for 6", goal, is_met)


def speed_rows(folder: Path, _: Path) -> Iterator[Row]:
    path, inputs = VIT.onnx(folder, "torchscript"), arrays.load(VIT.inputs(folder))
    yield inference_row(
        "f16 ViT-base", path, inputs, *tools.F16, repeats=REPEATS, max_slowdown=MAX_SLOWDOWN
    )


def precision_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    path, chosen, package = (
        VIT.onnx(folder, "torchscript"),
        scratch / "auto.mlir",
        scratch / "auto.ipu",
    )
    options = (
        "--precision",
        "auto",
        "--calibration",
        VIT.calibration(folder),
        f"--min-cosine={BOUND}",
    )
    command = [tools.IPU, "compile", path, *options, "--emit", "precision", "-o", chosen]
    reasons = subprocess.run(list(map(str, command)), stderr=subprocess.PIPE, text=True, check=True)
    print(reasons.stderr, file=sys.stderr)
    cycles, in_f16 = compiled(chosen, "-o", package)["cycles"], compiled(path, *tools.F16)["cycles"]
    check = f"ViT-base within {BOUND}: simulated cycles"
    yield Row(check, f"{cycles:,}", f"{in_f16:,} in f16", "fewer", cycles < in_f16)

    oracle, [(name, photographs)] = Oracle(path), arrays.load(VIT.held_out(folder)).items()

    def agreement(inputs: Arrays) -> float:
        return cosine(
            tools.simulate(package, inputs).outputs["logits"], oracle.run(inputs)["logits"]
        )

    worst, least = min(agreement({name: one[None]}) for one in photographs), BOUND - MARGIN
    baseline = f"to ONNX Runtime, on {len(photographs)} photographs"
    yield Row("  worst held-out cosine", f"{worst:.4f}", baseline, f">= {least}", worst >= least)
    share = float(re.findall(r"([\d.]+)% of the weight products", reasons.stderr)[0]) / 100
    goal = f">= {MIN_SHARE_IN_F8:.0%}"
    yield Row("  weight products' work in f8", f"{share:.1%}", "", goal, share >= MIN_SHARE_IN_F8)


# `compile` is first, while this process is small.
CHECKS = {
    "compile": compile_rows,
    "depth": depth_rows,
    "speed": speed_rows,
    "precision": precision_rows,
}


def attempt(name: str, rows: Iterator[Row]) -> list[Row]:
    """A check that fails is a miss, and does not stop the others."""
    print(f"checking {name}", file=sys.stderr)
    found: list[Row] = []
    try:
        found.extend(rows)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        print(error, file=sys.stderr)
        found.append(Row(name, "failed", "", "runs", False))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*CHECKS, *MODELS])
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    arguments = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(measure.cores())
    rows = []
    with TemporaryDirectory() as scratch:
        for name in arguments.only or [*CHECKS, *MODELS]:
            if name in CHECKS:
                rows += attempt(name, CHECKS[name](arguments.folder, Path(scratch)))
                continue
            for exporter in arguments.exporters:
                checks = model_rows(MODELS[name], arguments.folder, exporter)
                rows += attempt(f"{name}.{exporter}", checks)
    print_table(rows)
    print(f"\nTimes are from this run, on {measure.cores()} cores. Cycles are simulated.")


if __name__ == "__main__":
    main()
