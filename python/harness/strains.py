"""Generated models, each of which strains one limit of a tile."""

from pathlib import Path

import numpy as np

from harness import models
from harness.arrays import Array, Arrays

Case = tuple[Path, Arrays]


def normal(*shape: int, deviation: float = 1.0, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).normal(0, deviation, shape).astype(np.float32)


def _saved(folder: Path, body: str, inputs: Arrays, weights: Arrays, opset: int = 20) -> Case:
    return models.save(models.build(opset, body, inputs, weights), folder), inputs


def wide_convolution(folder: Path, batch: int = 32, size: int = 224) -> Case:
    weights = {"w": normal(64, 3, 3, 3, deviation=0.2), "b": normal(64)}
    body = "y = Conv<pads = [1, 1, 1, 1]>(x, w, b)"
    return _saved(folder, body, {"x": normal(batch, 3, size, size)}, weights)


def long_softmax(folder: Path, length: int = 262_144) -> Case:
    return _saved(folder, "y = Softmax(x)", {"x": normal(1, length, deviation=3)}, {})


def long_norm(folder: Path, row: tuple[int, ...] = (64, 56, 56)) -> Case:
    weights = {"scale": normal(*row, seed=1), "bias": normal(*row, seed=2)}
    body = "y = LayerNormalization<axis = 1>(x, scale, bias)"
    return _saved(folder, body, {"x": normal(1, *row) + 3}, weights)


def unequal_layers(folder: Path, layers: int = 300) -> Case:
    """Residual blocks whose widths all differ, so that none shares a loop or an exchange."""
    body, weights, width = "h0 = Identity(x)", {}, 256
    for n in range(layers):
        hidden, activation = 64 + 4 * n, ("Relu", "Tanh", "Gelu", "Sigmoid")[n % 4]
        weights[f"up{n}"] = normal(width, hidden, deviation=width**-0.5)
        weights[f"down{n}"] = normal(hidden, width, deviation=0.1 * hidden**-0.5)
        body += f"""
            a{n} = MatMul(h{n}, up{n})  b{n} = {activation}(a{n})
            c{n} = MatMul(b{n}, down{n})  h{n + 1} = Add(h{n}, c{n})"""
    return _saved(folder, f"{body} y = Identity(h{layers})", {"x": normal(64, width)}, weights)


def causal_attention(folder: Path, tokens: int = 8192) -> Case:
    inputs = {name: normal(1, 1, tokens, 64, seed=seed) for seed, name in enumerate("qkv")}
    return _saved(folder, "y = Attention<is_causal = 1>(q, k, v)", inputs, {}, opset=23)
