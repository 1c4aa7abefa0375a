"""Benchmarks the files that people bring, as they come, with default options."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import arrays, measure, minilm, runtime_tools, tools
from harness.arrays import Arrays
from harness.catalogue import MODELS, TOKENS
from harness.everyday import attempt, cosine
from harness.oracle import Oracle
from harness.stock_catalogue import STOCK, Stock
from harness.table import Row, print_table

MIN_COSINE = 0.99999
# A value at the edge between two steps of a quantiser may fall either way.
MIN_COSINE_IF_ROUNDED = 0.9999


def rows(
    title: str, model: Path, inputs: Arrays, *options: str, least: float = MIN_COSINE
) -> Iterator[Row]:
    ours = tools.simulate(model, inputs, *options)
    expected, report = Oracle(model, measure.cores()).run(inputs), ours.report
    worst = min(cosine(ours.outputs[name], wanted) for name, wanted in expected.items())
    yield Row(f"{title}: cosine", f"{worst:.7f}", "to ONNX Runtime", f">= {least}", worst >= least)
    memory = f"{report['peak_bytes']['all']:,} bytes on the fullest tile"
    compiling = f"compiled in {report['compile_seconds']:.0f} s"
    yield Row("  simulated cycles", f"{report['cycles']:,}", memory, compiling, True)


def exported_rows(model: Stock, folder: Path) -> Iterator[Row]:
    yield from rows(model.title, model.onnx(folder), arrays.load(model.inputs(folder)))


def sentence() -> Arrays:
    return minilm.tokenize(["A sentence to embed."], TOKENS)


def int8_rows() -> Iterator[Row]:
    yield from rows("MiniLM in int8", minilm.int8_model(), sentence(), least=MIN_COSINE_IF_ROUNDED)
    yield from rows("its float file", minilm.model(), sentence())
    yield from rows(
        "that in f16", minilm.model(), sentence(), *tools.F16, least=MIN_COSINE_IF_ROUNDED
    )


def fused_rows(title: str, model: Path, inputs: Arrays, family: str) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        fused = runtime_tools.fused(model, Path(scratch, "fused.onnx"), family)
        yield from rows(f"{title} after ONNX Runtime's optimiser", fused, inputs)


def fused_minilm_rows() -> Iterator[Row]:
    yield from fused_rows("MiniLM", minilm.model(), sentence(), "bert")


def fused_gpt2_rows(folder: Path) -> Iterator[Row]:
    model = MODELS["gpt2"]
    inputs = arrays.load(model.inputs(folder))
    yield from fused_rows("GPT-2", model.onnx(folder, "torchscript"), inputs, "gpt2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*STOCK, "int8", "fused-bert", "fused-gpt2"])
    arguments = parser.parse_args()
    checks = {name: exported_rows(model, arguments.folder) for name, model in STOCK.items()}
    checks |= {"int8": int8_rows(), "fused-bert": fused_minilm_rows()}
    checks |= {"fused-gpt2": fused_gpt2_rows(arguments.folder)}
    print_table([row for name in arguments.only or checks for row in attempt(name, checks[name])])


if __name__ == "__main__":
    main()
