"""The MLP block of SigLIP So400m, with seeded weights."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import models
from harness.arrays import Array, Arrays

OPTIONS = ("--tiles", "1472", "--precision", "f16", "--host-layout", "packed")

MAX_CYCLES = 246_186
"""The best plan in osmarks/ipu-stack's budget sweep of this block, measured on a C600."""
MIN_COSINE = 0.9999
MAX_F8_CYCLES = 105_000
MIN_F8_COSINE = 0.998

_BLOCK = """
    hidden{n} = MatMul({source}, up{n})
    active{n} = Gelu<approximate = "tanh">(hidden{n})
    {result} = MatMul(active{n}, down{n})
"""


class Shape(NamedTuple):
    tokens: int = 729
    width: int = 1152
    hidden: int = 4304


def generate(
    folder: Path, batch: int = 1, blocks: int = 1, shape: Shape | None = None
) -> tuple[Path, Arrays]:
    """Writes a chain of blocks into `folder`, and gives its path and an input."""
    random, (tokens, width, hidden) = np.random.default_rng(0), shape or Shape()

    def matrix(rows: int, columns: int) -> Array:
        # Keeps activations near unit variance, as trained weights do.
        return random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    names = ["x", *(f"x{n}" for n in range(1, blocks)), "y"]
    body = ""
    weights: Arrays = {}
    for n in range(blocks):
        body += _BLOCK.format(n=n, source=names[n], result=names[n + 1])
        weights |= {f"up{n}": matrix(width, hidden), f"down{n}": matrix(hidden, width)}
    inputs = {"x": random.standard_normal((batch, tokens, width), np.float32)}
    return models.save(models.build(20, body, inputs, weights), folder), inputs
