"""The MLP under memory budgets: the 18 cases of osmarks/ipu-stack's sweep."""

import json
import sys
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness import arrays, mlp, table, tools
from harness.oracle import Oracle

MAX_ESTIMATE_ERROR = 0.05


class Case(NamedTuple):
    precision: str
    batch: int
    blocks: int
    budget: str
    published: int | str
    """The cycles that ipu-stack measured on a C600, or why it has none."""
    goal: int | None


CASES = [
    Case("f16", 1, 1, "default", 246_186, 165_000),
    Case("f8", 1, 1, "default", 222_180, 105_000),
    Case("f8", 1, 1, "384k", 222_180, None),
    Case("f8", 1, 1, "256k", 200_520, 115_000),
    Case("f8", 1, 1, "128k", "refused", 135_000),
    Case("f8", 1, 1, "64k", "refused", 260_000),
    Case("f8", 2, 1, "default", 333_738, 190_000),
    Case("f8", 2, 1, "384k", 333_738, None),
    Case("f8", 2, 1, "256k", 333_738, 210_000),
    Case("f8", 2, 1, "128k", "refused", 260_000),
    Case("f8", 2, 1, "64k", "refused", None),
    Case("f8", 4, 1, "default", 608_454, 350_000),
    Case("f8", 4, 1, "384k", 571_104, None),
    Case("f8", 4, 1, "256k", 820_914, 420_000),
    Case("f8", 4, 1, "128k", "refused", 520_000),
    Case("f8", 4, 1, "64k", "refused", None),
    Case("f16", 1, 3, "default", "unsupported", 580_000),
    Case("f8", 2, 3, "default", "unsupported", 660_000),
]

_HEADING = ("case", "budget", "simulated", "goal", "ipu-stack, C600", "estimate", "bytes", "cosine")


def _line(case: Case, swept: dict[str, Any], cosine: float | None) -> tuple[str, ...]:
    name = f"{case.precision}, batch {case.batch}" + f", {case.blocks} blocks" * (case.blocks > 1)
    published = f"{case.published:,}" if isinstance(case.published, int) else case.published
    goal = f"{case.goal:,}" if case.goal else ""
    if cosine is None:
        needs = swept["smallest_budget"]
        is_met = case.goal is None and needs is not None
        refusal = ("refused", goal, published, "", f"needs {needs}", "")
        return (name, case.budget, *refusal, table.verdict(is_met))
    cycles = swept["cycles"]
    error = swept["estimated_cycles"] / cycles - 1
    least_cosine = mlp.MIN_F8_COSINE if case.precision == "f8" else mlp.MIN_COSINE
    is_met = (
        cycles <= (case.goal or cycles)
        and abs(error) <= MAX_ESTIMATE_ERROR
        and (case.blocks > 1 or cosine >= least_cosine)
    )
    figures = (f"{error:+.1%}", f"{swept['peak_bytes']['all']:,}", f"{cosine:.5f}")
    return (name, case.budget, f"{cycles:,}", goal, published, *figures, table.verdict(is_met))


def run(folder: Path) -> tuple[list[tuple[str, ...]], float]:
    """Sweeps and simulates every case. Gives the table, and the longest planning of one block."""
    lines: list[tuple[str, ...]] = [(*_HEADING, "")]
    longest = 0.0
    for (precision, batch, blocks), group in groupby(CASES, lambda case: case[:3]):
        print(f"sweeping the MLP: {precision}, batch {batch}, {blocks} block(s)", file=sys.stderr)
        cases, (model, inputs) = list(group), mlp.generate(folder, batch, blocks)
        expected, typed = Oracle(model).run(inputs)["y"], folder / "typed.mlir"
        options: list[tools.Argument] = ["--precision", precision, "--host-layout", "packed"]
        if precision == "f8":
            other = np.random.default_rng(1).standard_normal(inputs["x"].shape, np.float32)
            options += ["--calibration", arrays.save(folder / "samples.npz", {"x": other})]
        tools.call(tools.IPU, "compile", model, *options, "--emit", "precision", "-o", typed)
        budgets = ",".join(case.budget for case in cases)
        sweep = json.loads(tools.call(tools.IPU, "sweep", typed, "--budgets", budgets, "--json"))
        longest = max(longest, sweep["planning_seconds"] if blocks == 1 else 0)
        for case, swept in zip(cases, sweep["cases"], strict=True):
            cosine = None
            if swept["status"] == "pass":
                found = tools.simulate(typed, inputs, "--budget", swept["budget"]).outputs["y"]
                cosine = arrays.worst_cosine(found.ravel(), expected.ravel())
            lines.append(_line(case, swept, cosine))
    return lines, longest
