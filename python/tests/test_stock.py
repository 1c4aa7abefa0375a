"""Small relatives of the files that people bring, with default options, against ONNX Runtime."""

import numpy as np
import pytest

from harness import relatives, runtime_tools, stock_relatives, tools
from harness.arrays import worst_cosine
from harness.oracle import Oracle

TILES = ("--tiles", 24)
ALL = [stock_relatives.unet, stock_relatives.lstm, stock_relatives.wav2vec2, stock_relatives.detr]


def assert_agrees(model, inputs):
    ours = tools.simulate(model, inputs, *TILES, "--checked").outputs["y"]
    expected = Oracle(model).run(inputs)["y"]
    np.testing.assert_allclose(ours, expected, 0, 2e-5 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize("generate", ALL)
def test_as_exported(generate, tmp_path):
    model, inputs = generate(tmp_path)
    assert_agrees(model, inputs)
    halves = tools.simulate(model, inputs, *TILES, *tools.F16).outputs["y"]
    assert worst_cosine(halves.ravel(), Oracle(model).run(inputs)["y"].ravel()) >= 0.9999


def test_the_steps_of_an_lstm_are_a_loop(tmp_path):
    model, _ = stock_relatives.lstm(tmp_path, steps=60)
    planned = tools.call(tools.IPU, "compile", model, *TILES, "--emit", "planned")
    assert planned.count("nn.repeat") >= 2
    assert planned.count("nn.contract") < 20


@pytest.mark.parametrize(
    ("generate", "op"),
    [(stock_relatives.text_encoder, "SkipLayerNormalization"), (relatives.decoder, "FastGelu")],
)
def test_after_the_optimiser_of_transformers(generate, op, tmp_path):
    model, inputs = generate(tmp_path)
    family = "gpt2" if generate is relatives.decoder else "bert"
    model = runtime_tools.fused(model, tmp_path / "fused.onnx", family)
    assert op in runtime_tools.op_types(model)
    assert_agrees(model, inputs)


def test_after_a_sessions_fusions(tmp_path):
    model, inputs = stock_relatives.unet(tmp_path)
    model = runtime_tools.optimised(model, tmp_path / "fused.onnx")
    assert "FusedConv" in runtime_tools.op_types(model)
    assert_agrees(model, inputs)


def dynamic(model, _):
    return runtime_tools.quantised_dynamically(model, model.with_name("dynamic.onnx"))


def dynamic_and_fused(model, inputs):
    return runtime_tools.optimised(dynamic(model, inputs), model.with_name("fused.onnx"))


def qdq(model, inputs):
    return runtime_tools.quantised_statically(model, model.with_name("qdq.onnx"), inputs, "QDQ")


def operators(model, inputs):
    result = model.with_name("operators.onnx")
    return runtime_tools.quantised_statically(model, result, inputs, "QOperator")


@pytest.mark.parametrize(
    ("generate", "quantise", "op"),
    [
        (stock_relatives.text_encoder, dynamic, "MatMulInteger"),
        (stock_relatives.text_encoder, dynamic_and_fused, "DynamicQuantizeMatMul"),
        (stock_relatives.unet, dynamic, "ConvInteger"),
        (stock_relatives.lstm, dynamic, "DynamicQuantizeLSTM"),
        (stock_relatives.unet, qdq, "QuantizeLinear"),
        (relatives.residual_network, operators, "QLinearAdd"),
    ],
)
def test_a_quantised_file_gives_its_own_results_and_not_the_floats(
    generate, quantise, op, tmp_path
):
    floats, inputs = generate(tmp_path)
    model = quantise(floats, inputs)
    assert op in runtime_tools.op_types(model)
    ours = tools.simulate(model, inputs, *TILES, "--checked").outputs["y"]
    expected, unquantised = (Oracle(it).run(inputs)["y"] for it in (model, floats))
    assert np.abs(ours - expected).mean() < 0.1 * np.abs(unquantised - expected).mean()
