"""Named arrays, and how closely two results agree."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def save(path: Path, arrays: Arrays) -> Path:
    np.savez(path, allow_pickle=False, **arrays)
    return path


def load(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def unit_rows(rows: Array) -> Array:
    wide = rows.astype(np.float64)
    units: Array = wide / np.linalg.norm(wide, axis=-1, keepdims=True)
    return units


def worst_cosine(actual: Array, expected: Array) -> float:
    """The lowest cosine between matching rows of the last axis; NaN if any row has one."""
    _check_shapes(actual, expected)
    return float((unit_rows(actual) * unit_rows(expected)).sum(axis=-1).min())


def largest_error(actual: Array, expected: Array) -> float:
    _check_shapes(actual, expected)
    return float(np.abs(actual.astype(np.float64) - expected).max())


def _check_shapes(actual: Array, expected: Array) -> None:
    if actual.shape != expected.shape:
        raise ValueError(f"expected the shape {expected.shape}, found {actual.shape}")
