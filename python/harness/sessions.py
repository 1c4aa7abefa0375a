"""`./x bench`: a Python session's speed on MiniLM, beside ONNX Runtime's and a compile's."""

import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from tempfile import TemporaryDirectory

import numpy as np

import ipu
from harness import measure, minilm
from harness.arrays import Array, Arrays, worst_cosine
from harness.demo import MIN_COSINE, SENTENCES
from harness.oracle import Oracle
from harness.table import Row, print_table

INPUTS = 100
SHORTEST = 6
BUCKETS = [32, 64, 128]
FEW_TILES = 128
MAX_SLOWDOWN = 6
MAX_WARM_SHARE = 0.3
STARTS = 3
PASSES = 5


def text_of(length: int) -> Arrays:
    turn = length % len(SENTENCES)
    return minilm.tokenize([" ".join((SENTENCES[turn:] + SENTENCES[:turn]) * 4)], length)


def timed(run: Callable[[Arrays], Array], inputs: list[Arrays]) -> float:
    start = time.perf_counter()
    for feeds in inputs:
        run(feeds)
    return time.perf_counter() - start


def bucket_rows(tiles: int | None) -> list[Row]:
    inputs = [text_of(it) for it in np.linspace(SHORTEST, BUCKETS[-1], INPUTS).round().astype(int)]
    buckets = {"sequence_length": BUCKETS}
    session = ipu.Session(
        minilm.model(), precision="f16", buckets=buckets, tiles=tiles, cache=False
    )
    oracle = Oracle(minilm.model(), threads=measure.cores())
    sides: list[Callable[[Arrays], Array]] = [
        lambda feeds: session.run(None, feeds)[0],
        lambda feeds: oracle.run(feeds)[minilm.OUTPUT],
    ]
    # This compiles each bucket, and checks its padding.
    found, expected = (list(map(run, inputs)) for run in sides)
    cosine = min(map(worst_cosine, found, expected))
    # The two take turns, since a shared host changes speed within seconds.
    passes = [[timed(run, inputs) for run in sides] for _ in range(PASSES)]
    ours, peer = sorted(passes, key=lambda times: times[0] / times[1])[PASSES // 2]
    return [
        Row(
            f"{INPUTS} inputs of {SHORTEST} to {BUCKETS[-1]} tokens in f16, {tiles or 'all'} tiles",
            f"{ours:.1f} s",
            f"{peer:.2f} s, ONNX Runtime {version('onnxruntime')} in f32",
            f"{ours / peer:.1f}x <= {MAX_SLOWDOWN}x",
            ours <= MAX_SLOWDOWN * peer,
        ),
        Row(
            "  the worst token's cosine",
            f"{cosine:.5f}",
            "",
            f">= {MIN_COSINE}",
            cosine >= MIN_COSINE,
        ),
    ]


def start_row() -> Row:
    def start(cache: str | bool) -> float:
        started, dims = time.perf_counter(), minilm.dimensions(1, BUCKETS[-1])
        session = ipu.Session(minilm.model(), precision="f16", dims=dims, cache=cache)
        seconds = time.perf_counter() - started
        del session
        return seconds

    with TemporaryDirectory() as folder:
        start(folder)
        pairs = [(start(folder), start(False)) for _ in range(STARTS)]
    warm, cold = map(statistics.median, zip(*pairs, strict=True))
    return Row(
        f"a session at 1x{BUCKETS[-1]}, from the disk cache",
        f"{warm:.2f} s",
        f"{cold:.2f} s, compiled",
        f"{warm / cold:.2f}x <= {MAX_WARM_SHARE}x",
        warm <= MAX_WARM_SHARE * cold,
    )


def main() -> None:
    print("running MiniLM in sessions, and on ONNX Runtime", file=sys.stderr)
    print_table([start_row(), *bucket_rows(None), *bucket_rows(FEW_TILES)])


if __name__ == "__main__":
    main()
