"""Benchmarks models that strain a tile's room for code, or its rows: each in f16, with no hints."""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import measure, minilm, strains, tools
from harness.catalogue import NETWORKS, TOKENS, Network
from harness.everyday import attempt, cosine
from harness.oracle import Oracle
from harness.strains import Case
from harness.table import Row, print_table

MIN_COSINE = 0.999
MAX_ATTENTION_GIGABYTES = 1

GENERATED: dict[str, Callable[[Path], Case]] = {
    "Conv on 32x3x224x224": strains.wide_convolution,
    "Softmax over 262,144": strains.long_softmax,
    "LayerNormalization over 64x56x56": strains.long_norm,
    "300 layers that all differ": strains.unequal_layers,
    "causal Attention at 8,192 tokens": strains.causal_attention,
}


def memory_rows(scratch: Path) -> Iterator[Row]:
    model, _ = strains.causal_attention(scratch)
    for name, options in [("f32", ()), ("f16", tools.F16)]:
        usage = measure.command(tools.IPU, "compile", model, *options, "-o", scratch / "model.ipu")
        peak, most = usage.peak_bytes / 1e9, MAX_ATTENTION_GIGABYTES
        check = f"compiling causal Attention in {name}: peak memory"
        yield Row(check, f"{peak:.2f} GB", "", f"< {most} GB", peak < most)


def checked_rows() -> Iterator[Row]:
    dims = [f"--dim={name}={extent}" for name, extent in minilm.dimensions(1, TOKENS).items()]
    run: list[tools.Argument] = [tools.IPU, "run", minilm.model(), *dims, *tools.F16, "--json"]
    plain, checked = measure.command(*run), measure.command(*run, "--checked")
    report = json.loads(checked.stdout)
    used, more = (
        report["tiles"] * report["peak_bytes"]["all"],
        checked.peak_bytes - plain.peak_bytes,
    )
    baseline = f"{used / 1e6:.0f} MB on the tiles"
    yield Row(
        "MiniLM: memory that --checked adds",
        f"{more / 1e6:.0f} MB",
        baseline,
        "<= 2x",
        more <= 2 * used,
    )


def exported(network: Network, folder: Path, _: Path) -> Case:
    return network.onnx(folder), {"x": strains.normal(*network.shape)}


def model_rows(name: str, make: Callable[[Path], Case], scratch: Path) -> Iterator[Row]:
    model, inputs = make(scratch)
    ours = tools.simulate(model, inputs, *tools.F16)
    found = cosine(ours.outputs["y"], Oracle(model, measure.cores()).run(inputs)["y"])
    goal, report = f">= {MIN_COSINE}", ours.report
    yield Row(f"{name}: cosine", f"{found:.6f}", "to ONNX Runtime", goal, found >= MIN_COSINE)
    support = f"{report['peak_bytes']['support']:,} bytes of support"
    compiling = f"compiled in {report['compile_seconds']:.0f} s"
    yield Row("  simulated cycles", f"{report['cycles']:,}", support, compiling, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the checks' names")
    arguments = parser.parse_args()
    cases = {it.name: partial(exported, it, arguments.folder) for it in NETWORKS} | GENERATED
    with TemporaryDirectory() as temporary:
        # These two are first, while this process is small.
        scratch = Path(temporary)
        checks = {"memory": memory_rows(scratch), "checked": checked_rows()}
        checks |= {name: model_rows(name, make, scratch) for name, make in cases.items()}
        chosen = [name for name in checks if any(part in name for part in arguments.only)]
        print_table([row for name in chosen for row in attempt(name, checks[name])])


if __name__ == "__main__":
    main()
