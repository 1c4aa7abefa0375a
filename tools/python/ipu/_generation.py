"""What a decoder is compiled with, what it is asked for, and what it gives."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

from ipu._checks import by_name, count, counts
from ipu._errors import InvalidError
from ipu._files import StrPath


class DecoderOptions(TypedDict, total=False):
    context: int | None
    """With it the model is a decoder, whose cache holds so many tokens on the chip."""
    chunk: int | None
    top_k: int | None
    caches: Mapping[str, str] | None
    """For an input of the past, the output that continues it."""
    encoder: StrPath | None


@dataclass(frozen=True)
class Decoder:
    context: int
    chunk: int | None
    top_k: int | None
    caches: list[tuple[str, str]]
    encoder: Path | None


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    archive: bytes | None
    new_tokens: int
    temperature: float | None
    top_k: int | None
    seed: int
    stop_tokens: list[int]


@dataclass(frozen=True)
class Generated:
    """A text, and its simulated cost."""

    tokens: list[int]
    """The new ones, with any stop token."""
    ending: Literal["stop-token", "new-tokens", "context"]
    prefill_cycles: int
    cycles_per_token: int
    host_bytes_per_token: int


def positive(what: str, value: object) -> int | None:
    return None if value is None else count(what, value, least=1)


def tokens(what: str, values: object) -> list[int]:
    return counts(what, values, most=2**32 - 1)


def decoder(options: Mapping[str, Any]) -> Decoder | None:
    if "context" not in options:
        for key in sorted(options.keys() & DecoderOptions.__optional_keys__):
            raise InvalidError(f"{key} is for a decoder, and needs context")
        return None
    encoder = options.get("encoder")
    if not isinstance(encoder, str | os.PathLike | None):
        raise InvalidError(f"encoder must be a path, not a {type(encoder).__name__}")
    return Decoder(
        context=count("context", options["context"]),
        chunk=positive("chunk", options.get("chunk")),
        top_k=positive("top_k", options.get("top_k")),
        caches=[(past, str(present)) for past, present in by_name(options, "caches").items()],
        encoder=None if encoder is None else Path(encoder).absolute(),
    )
