"""Tensors that are hard on arithmetic."""

import numpy as np
from numpy.random import Generator

from harness.arrays import Array

Shape = tuple[int, ...]


def floats(rng: Generator, shape: Shape, *, finite: bool = False) -> Array:
    normal = rng.standard_normal(shape)
    scale = 10.0 ** rng.uniform(-8, 8)
    kinds = [
        normal,
        normal * scale,
        np.sign(normal) * 10.0 ** rng.uniform(-8, 8, shape),
        normal + rng.choice([-1, 1]) * 10.0 ** rng.uniform(1, 6),  # an offset
        np.round(normal * 2) / 2,  # ties and zeros
        np.round(normal * 12),
        np.abs(normal) * rng.choice([1, scale]),
    ]
    values = np.array(kinds[rng.integers(len(kinds))], np.float32)
    if not finite and rng.random() < 0.2:
        special = rng.choice(np.array([np.inf, -np.inf, np.nan, -0.0], np.float32), shape)
        values = np.where(rng.random(shape) < 0.08, special, values)
    return values


def scalar(rng: Generator) -> Array:
    common = [0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 7.0, 10.0, 0.1, 255.0, 1e-5]
    wide = rng.choice([-1, 1]) * 10.0 ** rng.uniform(-8, 8)
    return np.array(rng.choice(common) if rng.random() < 0.7 else wide, np.float32)


def shape(rng: Generator) -> Shape:
    rank = rng.choice([1, 2, 2, 3, 4, 4])
    return tuple(int(extent) for extent in rng.integers(1, [40, 20, 9, 7][rank - 1], rank))
