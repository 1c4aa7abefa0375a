"""Each op's valid case, damaged at random, is imported or is refused at a place; it never panics.

`IPU_SEEDS=0..100` runs more.
"""

import os
import random
import re
import subprocess
from copy import deepcopy

import numpy as np
import pytest
from onnx import AttributeProto

import fused_cases
import layer_cases
import quantised_cases
from harness import models
from harness.tools import IPU

CASES = layer_cases.CASES | quantised_cases.CASES | fused_cases.CASES
SEEDS = range(*map(int, os.environ.get("IPU_SEEDS", "0..5").split("..")))
INTEGERS = [0, 1, 2, 3, 7, -1, -2, -5, 1 << 16, 1 << 32, 1 << 40, 2**63 - 1, -(2**63)]
DTYPES = [
    np.float32,
    np.float16,
    np.float64,
    np.int64,
    np.int32,
    np.uint32,
    np.int8,
    np.uint8,
    bool,
]


def damaged_array(array, rng):
    shape = list(array.shape)
    match rng.randrange(6):
        case 0:
            return np.abs(array.astype(np.float64)).clip(0, 99).astype(rng.choice(DTYPES))
        case 1 if array.dtype.kind in "iu":
            return np.full(shape, rng.choice(INTEGERS)).astype(array.dtype)
        case 2:
            shape.insert(rng.randint(0, len(shape)), rng.choice([1, 2]))
        case 3:
            shape = shape[rng.randint(0, len(shape)) :]
        case _ if shape:
            shape[rng.randrange(len(shape))] = rng.choice([0, 1, 1, 2, 3, 5])
    return np.resize(array, shape)


def damage_attribute(attribute, rng):
    match attribute.type:
        case AttributeProto.INT:
            attribute.i = rng.choice(INTEGERS)
        case AttributeProto.INTS if attribute.ints:
            attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(INTEGERS)
            del attribute.ints[rng.randint(0, 2 * len(attribute.ints)) :]
        case AttributeProto.FLOAT:
            attribute.f = rng.choice([0, -1, np.inf, np.nan])
        case AttributeProto.STRING:
            attribute.s = bytes(rng.choices(attribute.s + b".,", k=len(attribute.s)))
        case AttributeProto.GRAPH:
            ports = rng.choice([attribute.g.input, attribute.g.output])
            del ports[rng.randint(0, len(ports)) :]
        case _:
            attribute.ClearField("floats")
            attribute.ClearField("strings")


def damage_node(node, rng):
    match rng.randrange(6):
        case 0 if node.input:
            node.input[rng.randrange(len(node.input))] = rng.choice(["", *node.input])
        case 1:
            node.input.append(rng.choice(["", *node.input]))
        case 2:
            del node.input[rng.randint(0, len(node.input)) :]
        case 3 if node.attribute:
            del node.attribute[rng.randrange(len(node.attribute))]
        case _ if node.attribute:
            damage_attribute(rng.choice(node.attribute), rng)


def damaged(case, rng):
    case, harms = deepcopy(case), [rng.random() < 0.6 for _ in range(rng.randint(1, 3))]
    for _ in range(harms.count(True)):
        arrays, name = rng.choice([(it, name) for it in (case.inputs, case.weights) for name in it])
        arrays[name] = damaged_array(arrays[name], rng)
    model = case.model()
    for _ in range(harms.count(False)):
        damage_node(rng.choice(model.graph.node), rng)
    return model


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_op_is_imported_or_refused_at_a_place(name, tmp_path):
    faults = []
    for seed in SEEDS:
        model = models.save(damaged(CASES[name], random.Random(f"{name} {seed}")), tmp_path)
        command = [IPU, "import", model, "-o", tmp_path / "model.mlir"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        is_located = result.returncode == 1 and re.match(r'error: "\w+": ', result.stderr)
        if result.returncode != 0 and not is_located:
            faults.append(f"seed {seed}: exit {result.returncode}: {result.stderr}")
    assert not faults, "\n".join(faults)
