"""Inputs and outputs, as ONNX Runtime describes them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ipu._errors import InvalidError

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Port:
    """An input or an output, with the fields of ONNX Runtime's `NodeArg`."""

    name: str
    type: str
    """Such as `tensor(float)` or `tensor(int64)`."""
    shape: list[int | str | None]
    """An open dimension is its name, or `None`."""
    has_rank: bool = True
    """If not, `shape` is empty."""


@dataclass(frozen=True)
class Ports:
    inputs: list[Port]
    outputs: list[Port]
    optional_inputs: list[Port]


def read(described: list[dict[str, Any]]) -> list[Port]:
    return [
        Port(
            it["name"],
            f"tensor({_ONNX_NAMES.get(it['element'], it['element'])})",
            it["shape"] or [],
            it["shape"] is not None,
        )
        for it in described
    ]


def require_known(noun: str, names: Iterable[object], known: Iterable[str]) -> None:
    known = list(dict.fromkeys(known))
    for name in names:
        if name not in known:
            raise InvalidError(
                f'the model has no {noun} "{name}"; it has {", ".join(known) or "none"}'
            )
