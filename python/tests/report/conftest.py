import json

import numpy as np
import pytest
from reading import MARKUP, TILES

from harness import browser, models, tools
from op_cases import normal


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    weights = {"up": normal(128, 512), "down": normal(512, 128)}
    body = "[fc1] a = MatMul(x, up)  [gelu] b = Gelu(a)  [fc2] y = MatMul(b, down)"
    built = models.build(20, body, {"x": normal(256, 128)}, weights)
    built.graph.node[0].name = MARKUP
    path = models.save(built, tmp_path_factory.mktemp("report"))
    return path.rename(path.with_name("<b>model.onnx"))


@pytest.fixture(scope="session")
def compiled(model):
    """What `ipu compile` says of the package, and the package's report."""
    package, report = model.with_suffix(".ipu"), model.with_suffix(".html")
    printed = tools.call(
        tools.IPU, "compile", model, "--tiles", TILES, *tools.F16, "-o", package, "--json"
    )
    tools.call(tools.IPU, "report", package, "-o", report)
    return json.loads(printed), report


@pytest.fixture
def layered(tmp_path):
    """`layered(op, weight)` saves five like layers. Both are patterns of a layer and a part."""

    def save(op="/encoder/layer.{}/{}", weight="encoder.layer.{}.{}.weight"):
        random, lines, weights = np.random.default_rng(0), [], {}
        for at in range(5):
            for part, shape in {"up": (64, 256), "down": (256, 64)}.items():
                weights[f"{part}{at}"] = random.normal(0, 0.1, shape).astype(np.float32)
            lines.append(f"[up_{at}] a{at} = MatMul(x{at}, up{at})  [act_{at}] b{at} = Tanh(a{at})")
            lines.append(f"[down_{at}] x{at + 1} = MatMul(b{at}, down{at})")
        built = models.build(20, "\n".join(lines), {"x0": normal(128, 64)}, weights, ["x5"])
        names = {name: weight.format(name[-1], name[:-1]) for name in weights}
        for node in built.graph.node:
            node.name = op.format(*reversed(node.name.split("_")))
            node.input[:] = [names.get(name, name) for name in node.input]
        for tensor in built.graph.initializer:
            tensor.name = names[tensor.name]
        return models.save(built, tmp_path)

    return save


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running


@pytest.fixture
def blank(chromium):
    """Fails the test on any error in a script, and any request but for the pages themselves."""
    page, errors, requests = browser.new_page(chromium), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert (errors, len(set(requests))) == ([], 1)


@pytest.fixture
def page(blank, compiled):
    browser.load(blank, compiled[1])
    return blank
