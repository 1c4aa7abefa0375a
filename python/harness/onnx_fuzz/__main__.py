"""Fuzzes `ipu run` against ONNX Runtime.

python -m harness.onnx_fuzz FIRST..END [--keep FOLDER]
"""

import argparse
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from harness.onnx_fuzz.trial import attempt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", help="such as 0..20000")
    parser.add_argument("--keep", type=Path, help="where to save the graphs that are not right")
    arguments = parser.parse_args()
    seeds = range(*map(int, arguments.seeds.split("..")))
    counts: Counter[str] = Counter()
    with Pool() as pool:
        outcomes = pool.imap(partial(attempt, keep=arguments.keep), seeds, chunksize=8)
        for seed, (verdict, detail) in zip(seeds, outcomes, strict=True):
            counts[verdict] += 1
            if verdict != "right":
                print(f"seed {seed}: {verdict}: {detail}", flush=True)
    print(f"of {len(seeds)} ONNX graphs:", ", ".join(f"{n} {it}" for it, n in counts.most_common()))
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
