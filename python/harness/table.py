"""The tables that `./x bench` prints."""

from collections.abc import Sequence
from typing import NamedTuple


class Row(NamedTuple):
    check: str
    ours: str
    baseline: str
    goal: str
    is_met: bool


def print_columns(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip())


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def print_table(rows: list[Row]) -> None:
    heading = ("check", "ours", "baseline", "goal", "")
    print_columns([heading, *((*row[:-1], verdict(row.is_met)) for row in rows)])
