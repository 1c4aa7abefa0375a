"""Small relatives of the everyday models, against ONNX Runtime."""

import pytest

from harness import relatives, tools
from harness.arrays import worst_cosine
from harness.oracle import Oracle

ALL = [
    relatives.vision_transformer,
    relatives.siglip,
    relatives.decoder,
    relatives.residual_network,
]


@pytest.mark.parametrize("generate", ALL)
def test_f16_agrees_with_rewrites_off_and_sooner_with_them_on(generate, tmp_path):
    model, inputs = generate(tmp_path)
    expected = Oracle(model).run(inputs)["y"]
    on, off = (
        tools.simulate(model, inputs, "--tiles", 64, *more) for more in [[], ["--disable", "all"]]
    )
    for result in on, off:
        assert worst_cosine(result.outputs["y"], expected) >= 0.9999
    assert on.report["cycles"] < off.report["cycles"]
