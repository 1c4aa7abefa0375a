"""Runs `ipu generate`, and holds its tokens against ONNX Runtime's logits."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from harness import tools
from harness.arrays import Array, Arrays
from harness.oracle import Oracle


def generate(model: Path, prompt: str, *options: tools.Argument) -> dict[str, Any]:
    printed = tools.call(tools.IPU, "generate", model, "--prompt", prompt, "--json", *options)
    result: dict[str, Any] = json.loads(printed)
    return result


def reference_logits(folder: Path, result: dict[str, Any], encoder_inputs: Arrays | None = None, **dims: int) -> Array:
    """For each new token of a result, given all before it. It takes one run, with no cache."""
    prompt, new = result["prompt_tokens"], result["tokens"]
    given, path = {}, folder / "model.onnx"
    if (folder / "encoder_model.onnx").exists():
        if encoder_inputs is None:
            encoder_inputs = {"input_ids": np.array([prompt]), "attention_mask": np.ones((1, len(prompt)), np.int64)}
            given["encoder_attention_mask"] = encoder_inputs["attention_mask"]
            prompt = [json.loads((folder / "generation_config.json").read_text())["decoder_start_token_id"]]
        given["encoder_hidden_states"] = Oracle(folder / "encoder_model.onnx").run(encoder_inputs)["last_hidden_state"]
        path = folder / "decoder_model.onnx"
    tokens, oracle = np.array([prompt + new[:-1]]), Oracle(path)
    given |= {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "position_ids": np.arange(tokens.size)[None]}

    def empty(shape: list[int | str]) -> Array:
        extents = [it if isinstance(it, int) else dims.get(it, int("batch" in it)) for it in shape]
        return np.zeros(extents, np.float32)

    inputs = {name: given[name] if name in given else empty(shape) for name, shape in oracle.input_shapes().items()}
    logits: Array = oracle.run(inputs)["logits"][0, -len(new) :]
    return logits


def regrets(logits: Array, tokens: list[int]) -> Array:
    """How far each token's logit is below the best. All are 0 for greedy tokens."""
    found: Array = logits.max(1) - logits[np.arange(len(tokens)), tokens]
    return found
