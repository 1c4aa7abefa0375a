"""The MLP block of SigLIP So400m, with seeded weights."""

from pathlib import Path

import numpy as np

from harness import models
from harness.arrays import Array, Arrays

TOKENS, WIDTH, HIDDEN = 729, 1152, 4304
OPTIONS = ("--tiles", "1472", "--precision", "f16", "--host-layout", "packed")

MAX_CYCLES = 246_186
"""The best plan in osmarks/ipu-stack's budget sweep of this block, measured on a C600."""
MIN_COSINE = 0.9999
MAX_F8_CYCLES = 105_000
MIN_F8_COSINE = 0.998

_BODY = """
    hidden = MatMul(x, up)
    active = Gelu<approximate = "tanh">(hidden)
    y = MatMul(active, down)
"""


def generate(folder: Path, batch: int = 1) -> tuple[Path, Arrays]:
    """Writes the model into `folder`, and gives its path and an input."""
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> Array:
        # Keeps activations near unit variance, as trained weights do.
        return random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    weights = {"up": matrix(WIDTH, HIDDEN), "down": matrix(HIDDEN, WIDTH)}
    inputs = {"x": random.standard_normal((batch, TOKENS, WIDTH), np.float32)}
    return models.save(models.build(20, _BODY, inputs, weights), folder), inputs
