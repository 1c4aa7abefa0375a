"""`Session.generate`, beside the command."""

import pytest

import ipu
from harness import decoders
from harness.generation import generate
from sessions import layer

PROMPT = [5, 17, 42, 9, 100]
OPTIONS = {"context": 24, "chunk": 4, "tiles": 8}
FLAGS = [f"--{key}={value}" for key, value in OPTIONS.items()]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = decoders.write("llama", tmp_path_factory.mktemp("llama"))
    return folder, ipu.Session(folder, cache=False, **OPTIONS)


@pytest.mark.parametrize("how", [{}, {"temperature": 1.5, "top_k": 20, "seed": 3}])
def test_tokens_are_the_command_s(llama, how):
    (folder, session), heard = llama, []
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in how.items()]
    expected = generate(
        folder, " ".join(f"w{it}" for it in PROMPT), "--new-tokens=8", *FLAGS, *flags
    )
    found = session.generate(expected["prompt_tokens"], new_tokens=8, on_token=heard.append, **how)
    assert found.tokens == heard == expected["tokens"]
    assert (found.ending, len(heard)) == ("new-tokens", 8)
    assert 0 < session.cycles <= found.cycles_per_token


def test_a_package_and_a_cached_decoder_generate_alike(llama, tmp_path):
    folder, session = llama
    first = session.generate(PROMPT, new_tokens=3).tokens
    session.save(tmp_path / "m.ipu")
    ipu.Session(folder, **OPTIONS)
    for other in (ipu.Session(tmp_path / "m.ipu"), ipu.Session(folder, **OPTIONS)):
        stopped = other.generate(PROMPT, stop_tokens=first[-1:])
        assert stopped.tokens == first[: first.index(first[-1]) + 1]
        assert (stopped.ending, other.compilations) == ("stop-token", 0)


def test_a_listener_can_end_a_text(llama):
    def interrupt(_):
        raise KeyboardInterrupt

    before = llama[1].generate(PROMPT)
    with pytest.raises(KeyboardInterrupt):
        llama[1].generate(PROMPT, on_token=interrupt)
    assert llama[1].generate(PROMPT) == before


@pytest.mark.parametrize(
    ("prompt", "how", "message"),
    [
        ("some text", {}, "list of numbers"),
        ([], {}, "no tokens"),
        ([1] * 25, {}, "the context holds 24"),
        ([2**40], {}, "too large"),
        ([9999], {}, "out of range"),
        (PROMPT, {"temperature": -1.0}, "above 0"),
        (PROMPT, {"inputs": {"x": [1]}}, "no encoder"),
    ],
)
def test_a_wrong_request_is_named(llama, prompt, how, message):
    with pytest.raises(ipu.Error, match=message):
        llama[1].generate(prompt, **how)


def test_only_a_decoder_generates():
    with pytest.raises(ipu.InvalidError, match="context="):
        ipu.Session(layer()).generate(PROMPT)
    with pytest.raises(ipu.InvalidError, match="needs context"):
        ipu.Session(layer(), chunk=4)
