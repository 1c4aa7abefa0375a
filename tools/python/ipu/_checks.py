"""Checks the types of arguments, so that a mistake gets a message of ours."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from ipu._errors import InvalidError

_MOST = 1 << 62


def count(what: str, value: object, least: int = 0, most: int = _MOST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InvalidError(f"{what} must be a whole number from {least} up, not {value!r}")
    if int(value) > most:
        raise InvalidError(f"{what} is too large: {value}")
    return int(value)


def counts(what: str, values: Any, least: int = 0, most: int = _MOST) -> list[int]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InvalidError(f"{what} must be a list of numbers, not {values!r}")
    return [count(what, value, least, most) for value in values]


def by_name(options: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    given = options.get(key, {})
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InvalidError(f"{key} must be a dict by name, not {given!r}")
    return given
