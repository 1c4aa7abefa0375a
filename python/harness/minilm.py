"""The sentence encoder all-MiniLM-L6-v2. Running this module fetches it."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Padding, Tokenizer, Truncation

from harness.arrays import Array, Arrays, unit_rows

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
OUTPUT = "last_hidden_state"


def model() -> Path:
    return _fetch("onnx/model.onnx")


def int8_model() -> Path:
    return _fetch("onnx/model_quantized.onnx")


def tokenizer() -> Path:
    return _fetch("tokenizer.json")


def dimensions(batch: int, length: int) -> dict[str, int]:
    return {"batch_size": batch, "sequence_length": length}


def dimension_options(batch: int, length: int) -> list[str]:
    return [f"--dim={name}={extent}" for name, extent in dimensions(batch, length).items()]


def tokenize(sentences: Sequence[str], length: int | None = None) -> Arrays:
    """The model's inputs, padded or cut to `length`, or else padded to the longest sentence."""
    compiled = Tokenizer.from_file(tokenizer()).compile()
    truncation = None if length is None else Truncation(max_length=length)
    rows = compiled.encode_batch(sentences, padding=Padding(length=length), truncation=truncation)
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def embeddings(tokens: Array, attention_mask: Array) -> Array:
    """For each sentence, the mean of its unpadded tokens, scaled to unit length."""
    return unit_rows((tokens * attention_mask[..., np.newaxis]).sum(axis=1))


def _fetch(name: str) -> Path:
    cached = try_to_load_from_cache(REPOSITORY, name)
    if isinstance(cached, str):
        return Path(cached)
    print(f"downloading {name} of {REPOSITORY} from Hugging Face", file=sys.stderr)
    return Path(hf_hub_download(REPOSITORY, name))


if __name__ == "__main__":
    model()
    tokenizer()
