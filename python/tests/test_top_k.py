"""nn.top_k on seeded rows, against a checker that knows only what the result must be like."""

import numpy as np
import pytest

from harness import tools
from mlir_function import Function

SEEDS, CASES_FOR_EACH = range(6), 4


def fault(row, places):
    """Why `places` are not those of the largest elements of `row`, in order, or None."""
    keys = [np.inf if value != value else value for value in row.tolist()]
    chosen = places.tolist()
    if len(set(chosen)) < len(chosen) or not all(0 <= place < len(keys) for place in chosen):
        return "the places are not distinct places of the row"

    def beats(a, b):
        return keys[a] > keys[b] or (keys[a] == keys[b] and a < b)

    if not all(map(beats, chosen, chosen[1:])):
        return "they are out of order"
    if any(beats(other, chosen[-1]) for other in set(range(len(keys))) - set(chosen)):
        return "a better one is left out"
    return None


@pytest.mark.parametrize("places", [[1, 1], [1, 4], [2, 1], [1, 0], [1, 3]])
def test_the_checker_rejects(places):
    row = np.array([3, np.nan, 5, 5])
    assert fault(row, np.array([1, 2])) is None
    assert fault(row, np.array(places))


def rows(random, index):
    """By turns: short floats, a single place, long floats that go by blocks, and integers."""
    length = int(random.integers(300, 3000) if index in (1, 2) else random.integers(1, 40))
    shape = (*random.integers(1, 4, random.integers(3)), length)
    k = 1 if index == 1 else int(random.integers(min(2, length), min(length, 30) + 1))
    if index == 3:
        dtype = random.choice([np.int32, np.int64])
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return random.choice(
            np.array([least, least + 1, -1, 0, 1, most - 1, most], dtype), shape
        ), k
    # Few distinct values make ties, within blocks and between them.
    x = np.round(random.normal(0, random.choice([0.4, 5, 1000]), shape))
    for special in (np.nan, np.inf, -np.inf):
        x[random.random(shape) < random.choice([0, 0, 0.002, 0.995 * (special < 0)])] = special
    return x.astype(np.float32), k


@pytest.mark.parametrize("seed", SEEDS)
def test_the_places_are_those_of_the_largest(seed, tmp_path):
    function, path = Function(seed), tmp_path / "top.mlir"
    for index in range(CASES_FOR_EACH):
        x, k = rows(function.rng, index)
        given, shape = function.given(x), "x".join(map(str, [*x.shape[:-1], k, "i32"]))
        function.case(f"nn.top_k {given} {{k = {k}}} : {given.type} -> $", shape)
    path.write_text(str(function))
    tiles = int(function.rng.integers(2, 20))
    simulated = tools.simulate(path, function.inputs, "--tiles", tiles, "--checked").outputs
    for outputs in tools.interpret(path, function.inputs), simulated:
        for x, name in zip(function.inputs.values(), function.outputs, strict=True):
            for row in np.ndindex(x.shape[:-1]):
                assert fault(x[row], outputs[name][row]) is None, name
