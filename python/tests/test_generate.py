"""`ipu generate`, on small decoders of each structure."""

import json
import re
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from command import ipu
from harness import decoders, tools
from harness.generation import generate, reference_logits, regrets

CHIP = ("--tiles", 8)
CONTEXT = 24


def words(count):
    return " ".join(f"w{token * 37 % 300 + 1}" for token in range(count))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A folder with the decoder, and a package of it that takes chunks of 8."""
    folder = decoders.write("llama", tmp_path_factory.mktemp("llama"))
    options = ["--context", CONTEXT, "--chunk", 8, *CHIP]
    tools.call(tools.IPU, "compile", folder, *options, "-o", folder / "m.ipu")
    return folder


def assert_greedy(folder, result, tolerance=0.0):
    assert regrets(reference_logits(folder, result), result["tokens"]).max() <= tolerance


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("kind", decoders.KINDS)
def test_greedy_tokens_are_onnx_runtimes(kind, precision, tmp_path):
    options = ["--context", 40, "--chunk", 8, "--new-tokens", 16, "--precision", precision]
    result = generate(decoders.write(kind, tmp_path), words(15), *options, *CHIP, "--checked")
    assert len(result["tokens"]) == 16
    assert len(set(result["tokens"])) > 4, "this decoder says too little to show a fault"
    assert result["text"].split() == [f"w{token}" for token in result["tokens"]]
    assert result["host_bytes_per_token"] <= 1024
    assert_greedy(tmp_path, result, 0.1 if precision == "f16" else 0.0)


@pytest.mark.parametrize("length", [1, 2, 8, 9, 14, 22, CONTEXT])
def test_a_prompt_of_any_length_is_followed_to_the_end_of_the_context(llama, length):
    result = generate(llama / "m.ipu", words(length))
    assert (len(result["tokens"]), result["ending"]) == (CONTEXT + 1 - length, "context")
    assert_greedy(llama, result)


def test_chunks_are_quicker_than_steps_and_a_last_chunk_may_overlap(llama):
    def run(chunk):
        return generate(llama, words(22), "--context", 23, "--chunk", chunk, *CHIP)

    chunked, stepped = run(8), run(1)
    assert chunked["tokens"] == stepped["tokens"]
    assert chunked["prefill_cycles"] < stepped["prefill_cycles"] == 22 * stepped["cycles_per_token"]


def test_a_prompt_is_read_token_by_token_if_only_that_fits(llama):
    options = ["--context", CONTEXT, *CHIP]
    stepped = json.loads(tools.call(tools.IPU, "compile", llama, *options, "--chunk", 1, "--json"))
    options += ["--budget", stepped["peak_bytes"]["all"]]
    result = generate(llama, words(15), *options)
    assert result["prefill_cycles"] == 15 * result["cycles_per_token"]
    assert_greedy(llama, result)
    refused = tools.attempt(tools.IPU, "compile", llama, *options, "--json")
    assert any("--chunk" in it for it in json.loads(refused)["memory"]["advice"])


def test_both_engines_give_the_same_text(llama):
    def run(engine):
        return generate(llama / "m.ipu", words(9), "--new-tokens", 3, "--engine", engine)["tokens"]

    assert run("instructions") == run("fast")


def test_layers_with_their_own_cache_are_one_loop(llama):
    result = ipu("compile", llama, "--context", CONTEXT, *CHIP, "--emit", "tile")
    step = result.stdout.split("func.func")[1]
    # The first layer also works out the mask, and may stay outside.
    assert int(re.findall(r"tile.repeat (\d+)", step)[0]) >= decoders.LAYERS - 1


@pytest.mark.parametrize("kind", decoders.KINDS)
def test_no_weight_is_stored_twice_to_suit_a_plan(kind, tmp_path):
    options = ["--context", 32, "--chunk", 8, "--emit", "planned", *CHIP]
    result = ipu("compile", decoders.write(kind, tmp_path), *options)
    assert result.returncode == 0
    assert "stored again" not in result.stderr


def test_sampling_follows_its_seed_and_stays_among_the_top_k(llama):
    def run(seed):
        options = ["--temperature", 3, "--top-k", 5, "--seed", seed]
        return generate(llama / "m.ipu", words(3), *options)

    result = run(1)
    assert result["tokens"] == run(1)["tokens"] != run(2)["tokens"]
    logits = reference_logits(llama, result)
    ranks = (logits > logits[np.arange(len(logits)), result["tokens"], None]).sum(1)
    assert 2 <= ranks.max() < 5
    assert result["host_bytes_per_token"] <= 1024
    assert_greedy(llama, generate(llama / "m.ipu", words(3), "--temperature", 0))


def test_text_is_streamed_and_stops_at_a_stop_token(llama, tmp_path):
    tokens = generate(llama / "m.ipu", words(3))["tokens"]
    end = next(place for place in range(3, len(tokens)) if tokens[place] not in tokens[:place])
    for stop in (tokens[end], f"w{tokens[end]}"):
        result = ipu("generate", llama / "m.ipu", "--prompt", words(3), "--stop-token", stop)
        assert result.stdout.split() == [f"w{token}" for token in tokens[:end]]
        assert "simulated cycles" in result.stderr

    for name in ("model.onnx", "tokenizer.json"):
        shutil.copy(llama / name, tmp_path)
    config = json.dumps({"eos_token_id": [decoders.VOCABULARY, tokens[end]]})
    (tmp_path / "generation_config.json").write_text(config, encoding="utf-8-sig")
    result = generate(tmp_path / "model.onnx", words(3), "--new-tokens", 20, *CHIP)
    assert (result["tokens"], result["ending"]) == (tokens[: end + 1], "stop-token")


def test_a_merged_decoder_and_a_padded_prompt_give_the_same_text(tmp_path):
    folder, package = decoders.write("t5", tmp_path / "t5"), tmp_path / "t5.ipu"
    merged = folder / "decoder_model_merged.onnx"
    tools.call(tools.IPU, "compile", merged, "--context", 12, *CHIP, "-o", package)
    tokenizer = ("--tokenizer", folder / "tokenizer.json")
    result = generate(package, words(5), *tokenizer)
    assert len(result["tokens"]) == 12
    assert_greedy(folder, result)
    refused = ipu("generate", package, "--prompt", words(13), *tokenizer)
    assert "13 tokens, but the encoder holds 12" in refused.stderr


@pytest.mark.parametrize(
    ("name", "config"),
    [("config.json", lambda it: it), ("genai_config.json", lambda it: {"model": it})],
)
def test_the_hubs_layout_gives_the_end_token_and_the_positions(llama, tmp_path, name, config):
    tokens = generate(llama / "m.ipu", words(3))["tokens"]
    (tmp_path / "onnx").mkdir()
    shutil.copy(llama / "model.onnx", tmp_path / "onnx")
    shutil.copy(llama / "tokenizer.json", tmp_path)
    (tmp_path / name).write_text(json.dumps(config({"eos_token_id": tokens[0]})))
    assert generate(tmp_path / "onnx/model.onnx", words(3), *CHIP)["tokens"] == tokens[:1]
    (tmp_path / name).write_text(json.dumps(config({"n_positions": 6})))
    assert generate(tmp_path, words(3), *CHIP)["tokens"] == tokens[:4]


def test_a_decoder_for_later_tokens_is_given_one_at_a_time(llama, tmp_path):
    model = shutil.copy(llama / "model.onnx", tmp_path / "decoder_with_past_model.onnx")
    compiled = ipu("compile", model, "--context", CONTEXT, "--emit", "nn", *CHIP)
    assert "@step" in compiled.stdout
    assert "@prefill" not in compiled.stdout


def test_a_decoder_that_onnx_runtime_has_optimised_gives_the_same_text(llama, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    onnxruntime.InferenceSession(llama / "model.onnx", options)
    assert "FusedMatMul" in {it.op_type for it in onnx.load(tmp_path / "model.onnx").graph.node}
    options = ["--tokenizer", llama / "tokenizer.json", "--new-tokens", 6, *CHIP]
    assert_greedy(llama, generate(tmp_path, words(9), *options))


def test_the_user_can_pair_a_past_with_its_output(tmp_path):
    folder = decoders.write("llama", tmp_path)
    model = onnx.load(folder / "model.onnx")
    new = next(
        it.input[1] for it in model.graph.node if it.input[:1] == ["past_key_values.0.value"]
    )
    joined = ["past_key_values.0.key", new]
    model.graph.node.append(onnx.helper.make_node("Concat", joined, ["decoy"], axis=2))
    model.graph.output.append(onnx.ValueInfoProto(name="decoy"))
    onnx.save(model, folder / "model.onnx")
    refused = ipu("generate", folder, "--prompt", words(3), *CHIP)
    assert "--cache past_key_values.0.key=OUTPUT" in refused.stderr
    options = ["--cache", "past_key_values.0.key=present.0.key", "--new-tokens", 6, *CHIP]
    assert_greedy(folder, generate(folder, words(3), *options))


def test_an_op_that_would_see_the_padding_is_refused_by_name(tmp_path):
    folder = decoders.write("llama", tmp_path)
    model = onnx.load(folder / "model.onnx")
    softmax = next(it for it in model.graph.node if it.op_type == "Softmax")
    softmax.op_type, softmax.name = "LpNormalization", "culprit"
    onnx.save(model, folder / "model.onnx")
    refused = ipu("generate", folder, "--prompt", words(3), *CHIP)
    assert refused.returncode == 1
    assert "culprit" in refused.stderr
    assert "the cache's length" in refused.stderr


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.ipu", ["--prompt", words(CONTEXT + 1)], "25 tokens, but the context holds 24"),
        ("model.onnx", ["--prompt", words(9), "--context", 8], "9 tokens, but the context holds 8"),
        ("m.ipu", ["--prompt", ""], "the prompt has no tokens"),
        ("m.ipu", ["--prompt", "w1", "--context", 99], "has a context of 24, not 99"),
        ("m.ipu", ["--prompt", "w1", "--top-k", 99], "compile it with --top-k 99"),
        ("m.ipu", ["--prompt", "w1", "--stop-token", "w1 w2"], "is 2 tokens"),
        ("m.ipu", ["--prompt", "w1", "--stop-token", "nosuchword"], "not in the vocabulary"),
        ("m.ipu", ["--prompt", "w1", "--tokenizer", "model.onnx"], "is not a tokenizer.json"),
        ("model.onnx", ["--prompt", "w1", "--context", 10**9], "the context must be from"),
        ("model.onnx", ["--prompt", "w1", "--cache", "a=b"], "no such past"),
        ("model.onnx", ["--prompt", "w1", "--dim", "size=1"], "no such symbolic dimension"),
    ],
)
def test_a_mistake_is_named(llama, name, options, message):
    result = ipu("generate", name, *options, cwd=llama)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
