"""Named arrays, and the `.npz` archives in which they reach the compiler."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ipu._errors import InvalidError

Array = NDArray[Any]
Arrays = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]


def as_arrays(values: Mapping[str, ArrayLike]) -> Arrays:
    if not isinstance(values, Mapping):
        raise InvalidError(f"expected a dict of arrays by name, not a {type(values).__name__}")
    return {name: _as_array(name, value) for name, value in values.items()}


def _as_array(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidError(f'"{name}" is not an array: {error}') from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf" or array.dtype.isbuiltin == 2:
        raise InvalidError(f'"{name}" has the type {array.dtype}, which is not supported')
    return array


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


def pack(arrays: Arrays) -> bytes:
    """As `numpy.savez`, which keeps some names for its own arguments."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, array)
    return packed.getvalue()


def unpack(archive: bytes) -> Arrays:
    with np.load(io.BytesIO(archive)) as arrays:
        return dict(arrays)
