"""`./x demo`: embeds sentences with MiniLM on a simulated IPU."""

import argparse
import shutil
import sys
from pathlib import Path
from subprocess import CalledProcessError

from harness import arrays, minilm, tools
from harness.arrays import Array, largest_error, worst_cosine
from harness.catalogue import TOKENS
from harness.oracle import Oracle

TILES = 1472
MIN_COSINE = 0.999
SENTENCES = [
    "A man is playing a guitar on the street.",
    "A busker strums a song for the people passing by.",
    "The central bank raised interest rates again.",
    "Borrowing costs went up after the bank's decision on Thursday.",
]


def print_similarities(embeddings: Array) -> None:
    numbers = range(1, len(SENTENCES) + 1)
    print("\nCosine similarity of the sentences:\n")
    print("   " + "".join(f"{number:>7}" for number in numbers))
    for number, row, sentence in zip(numbers, embeddings @ embeddings.T, SENTENCES, strict=True):
        print(f"{number:>3}" + "".join(f"{value:7.3f}" for value in row) + f"   {sentence}")
    print()


def keep_files(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shutil.copyfile(minilm.model(), folder / "model.onnx")
    arrays.save(folder / "in.npz", minilm.tokenize(SENTENCES[:1], TOKENS))
    print(f"\n{folder} has model.onnx and in.npz, for the README's commands.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the model and an input")
    folder = parser.parse_args().keep
    model, inputs = minilm.model(), minilm.tokenize(SENTENCES)
    batch, length = inputs["input_ids"].shape
    print(f"Compiling {minilm.REPOSITORY} at {batch}x{length} tokens for {TILES:,} tiles in f16.")
    sys.stdout.flush()
    options = ("--tiles", str(TILES), "--precision", "f16", "--engine", "instructions")
    simulation = tools.simulate(model, inputs, *options)
    tokens, report = simulation.outputs[minilm.OUTPUT], simulation.report
    expected = Oracle(model).run(inputs)[minilm.OUTPUT]
    cosine, peak = worst_cosine(tokens, expected), report["peak_bytes"]

    print_similarities(minilm.embeddings(tokens, inputs["attention_mask"]))
    print(f"machine code       {report['instructions']:,} instructions executed from tile memory")
    computing, moving = (
        1e3 * report["estimated_seconds"][it] for it in ("cycles", "host_transfers")
    )
    print(f"simulated cycles   {report['cycles']:,}, or {computing:.2f} ms")
    print(f"host transfers     about {moving:.2f} ms more")
    print(
        f"fullest tile       tile {report['fullest_tile']}, {peak['all']:,} bytes "
        f"(tensors {peak['tensors']:,}, support {peak['support']:,})"
    )
    print(
        f"vs ONNX Runtime    cosine {cosine:.6f} for the worst token, "
        f"largest error {largest_error(tokens, expected):.2g}"
    )
    print(
        f"time on this host  compile {report['compile_seconds']:.1f} s, "
        f"load {report['load_seconds']:.1f} s, simulate {report['run_seconds']:.2f} s"
    )
    if not cosine >= MIN_COSINE:
        sys.exit(f"the cosine to ONNX Runtime must be at least {MIN_COSINE}")
    if folder:
        keep_files(folder)


if __name__ == "__main__":
    try:
        main()
    except CalledProcessError as error:
        sys.exit(str(error))
