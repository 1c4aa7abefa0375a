import signal
from functools import partial
from uuid import uuid4

import pytest

from harness import minilm, tools


def simulate_checked(precision, model, inputs, tiles):
    options = ["--precision", precision, "--tiles", tiles, "--checked"]
    return tools.simulate(model, inputs, *options).outputs


@pytest.fixture(params=["interpreter", "f32", "f16"])
def path_name(request):
    """Each way to run a model. The first that disagrees owns the fault."""
    return request.param


@pytest.fixture
def run(path_name):
    """`run(model, inputs, tiles)` gives the model's outputs."""
    if path_name == "interpreter":
        return lambda model, inputs, tiles: tools.interpret(model, inputs)
    return partial(simulate_checked, path_name)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test's sessions have a cache of their own, and not the user's."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid4().hex
    monkeypatch.setenv("IPU_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def minilm_model():
    return minilm.model()


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts a job in the background with SIGINT ignored, and children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
