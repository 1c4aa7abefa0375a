"""Whole models on the whole chip, against ONNX Runtime."""

import math
from pathlib import Path

import pytest

from harness import minilm, mlp, tools
from harness.arrays import largest_error, worst_cosine
from harness.oracle import Oracle

SENTENCES = [
    "Each tile has its own memory, and exchanges data on a schedule fixed in advance. " * 7,
    "Rain again.",
    "She parked the bicycle behind the old library.",
]


@pytest.fixture(scope="module")
def oracle(minilm_model):
    return Oracle(minilm_model)


def assert_agrees(actual, expected, precision):
    actual, expected = actual[minilm.OUTPUT], expected[minilm.OUTPUT]
    if precision == "f32":
        assert largest_error(actual, expected) <= 1e-4
    else:
        assert worst_cosine(actual, expected) >= 0.999


def test_minilm_on_the_interpreter(minilm_model, oracle):
    inputs = minilm.tokenize(SENTENCES, 17)
    assert_agrees(tools.interpret(minilm_model, inputs), oracle.run(inputs), "f32")


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    ("batch", "length", "options"),
    [(1, 128, []), (3, 37, []), (2, 7, ["--checked"])],
    ids=["1x128", "3x37", "2x7-checked"],
)
def test_minilm_on_the_simulator(minilm_model, oracle, precision, batch, length, options):
    inputs = minilm.tokenize(SENTENCES[:batch], length)
    inputs["token_type_ids"][:, length // 2 :] = 1
    assert not inputs["attention_mask"].all(), "every case should have padding"
    result = tools.simulate(minilm_model, inputs, "--precision", precision, *options)
    assert_agrees(result.outputs, oracle.run(inputs), precision)


def on_both_engines(model, inputs, *options):
    fast, counted = (
        tools.simulate(model, inputs, *options, "--engine", engine)
        for engine in ["fast", "instructions"]
    )
    assert fast.report["cycles"] == counted.report["cycles"]
    assert "instructions" in counted.report
    for name, array in fast.outputs.items():
        assert array.tobytes() == counted.outputs[name].tobytes()
    return counted.outputs


def test_minilm_from_machine_code(minilm_model, oracle):
    inputs = minilm.tokenize(SENTENCES[:1], 128)
    outputs = on_both_engines(minilm_model, inputs, "--precision", "f16")
    assert_agrees(outputs, oracle.run(inputs), "f16")


@pytest.mark.parametrize("precision", ["f32", "f16", "f8"])
def test_the_engines_agree_on_an_mlp(tmp_path, precision):
    model, inputs = mlp.generate(tmp_path, shape=mlp.Shape(243, 384, 1432))
    outputs = on_both_engines(model, inputs, "--precision", precision, "--tiles", 184)
    assert worst_cosine(outputs["y"], Oracle(model).run(inputs)["y"]) >= 0.99


def test_minilm_on_an_invented_chip(minilm_model, oracle):
    chip = Path(__file__).parents[2] / "testdata/Pipeline/Inputs/invented.toml"
    inputs = minilm.tokenize(SENTENCES[:2], 9)
    result = tools.simulate(minilm_model, inputs, "--target", chip, "--checked")
    assert_agrees(result.outputs, oracle.run(inputs), "f16")


def test_the_mlp_meets_its_cycles_and_accuracy(tmp_path):
    model, inputs = mlp.generate(tmp_path)
    result = tools.simulate(model, inputs, *mlp.OPTIONS)
    # The AMP units do 64 f16 multiply-adds a cycle on each tile, and nothing can be faster.
    roofline = 2 * math.prod(mlp.Shape()) / (64 * 1472)
    assert roofline < result.report["cycles"] <= mlp.MAX_CYCLES
    assert worst_cosine(result.outputs["y"], Oracle(model).run(inputs)["y"]) >= mlp.MIN_COSINE
