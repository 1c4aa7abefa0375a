"""Small relatives of the models of `harness.stock`, spelt as torch exports them."""

from pathlib import Path

import numpy as np

from harness.relatives import Writer
from harness.strains import Case

_WIDTH = 32


def _encoder_layer(w: Writer, x: str, queries_and_keys: str, mask: str | None = None) -> str:
    """Its norms come after its sums, as BERT's do."""
    projections = [w.linear(it, _WIDTH, _WIDTH) for it in (queries_and_keys, queries_and_keys, x)]
    x = w.layer_norm(w.op("Add", x, w.attention(projections, mask, _WIDTH)), _WIDTH)
    hidden = w.op("Gelu", w.linear(x, _WIDTH, 2 * _WIDTH))
    return w.layer_norm(w.op("Add", x, w.linear(hidden, 2 * _WIDTH, _WIDTH)), _WIDTH)


def unet(folder: Path) -> Case:
    w, skips, x, channels = Writer(), [], "x", 3
    for filters in (8, 16):
        skips.append(w.op("Relu", w.normalised_conv(x, channels, filters, 3, 1)))
        x, channels = w.op("MaxPool<kernel_shape = [2, 2], strides = [2, 2]>", skips[-1]), filters
    x = w.op("Relu", w.normalised_conv(x, 16, 32, 3, 1))
    for filters in (16, 8):
        kernel = w.weight(2 * filters, filters, 2, 2)
        x = w.op("ConvTranspose<strides = [2, 2]>", x, kernel, w.weight(filters))
        x = w.op("Concat<axis = 1>", skips.pop(), x)
        x = w.op("Relu", w.normalised_conv(x, 2 * filters, filters, 3, 1))
    pixels = w.random.standard_normal((1, 3, 16, 20), np.float32)
    return w.save(w.op("Conv", x, w.weight(2, 8, 1, 1)), {"x": pixels}, folder)


def lstm(folder: Path, steps: int = 24) -> Case:
    w = Writer()
    x = w.op("Transpose<perm = [1, 0, 2]>", "x")
    zeros = w.op("Expand", w.constant(0.0), w.constant([1, 2, _WIDTH]))
    for features in (12, _WIDTH):
        weights = (w.weight(1, 4 * _WIDTH, it, deviation=0.3) for it in (features, _WIDTH))
        operands = [*weights, w.weight(1, 8 * _WIDTH), "", zeros, zeros]
        x = w.op("Squeeze", w.op(f"LSTM<hidden_size = {_WIDTH}>", x, *operands), w.constant([1]))
    sequences = w.random.standard_normal((2, steps, 12), np.float32)
    return w.save(w.op("Transpose<perm = [1, 0, 2]>", x), {"x": sequences}, folder)


def wav2vec2(folder: Path) -> Case:
    """Strided convolutions of a sound, a wide one in groups for positions, and an encoder."""
    w, taps = Writer(), 8
    x = w.op("Conv<strides = [5]>", w.op("Unsqueeze", "x", w.constant([1])), w.weight(16, 1, 10))
    x = w.op("Gelu", w.op("InstanceNormalization", x, w.weight(16, mean=1), w.weight(16)))
    for size in (3, 2):
        x = w.op("Gelu", w.op("Conv<strides = [2]>", x, w.weight(16, 16, size)))
    swap = "Transpose<perm = [0, 2, 1]>"
    x = w.linear(w.layer_norm(w.op(swap, x), 16), 16, _WIDTH)
    direction = w.weight(_WIDTH, _WIDTH // 4, taps)
    unit = w.op("Div", direction, w.op("ReduceL2", direction, w.constant([0, 1])))
    kernel = w.op("Mul", unit, w.weight(1, 1, taps, mean=1))
    positions = w.op(f"Conv<group = 4, pads = {[taps // 2] * 2}>", w.op(swap, x), kernel)
    positions = w.op("Slice", positions, *(w.constant([it]) for it in (0, -1, 2)))
    x = w.layer_norm(w.op("Add", x, w.op(swap, w.op("Gelu", positions))), _WIDTH)
    sound = w.random.standard_normal((1, 400), np.float32)
    return w.save(w.linear(_encoder_layer(w, x, x), _WIDTH, 10), {"x": sound}, folder)


def detr(folder: Path) -> Case:
    """Features with the sines of their places, which a mask gives, and queries that attend."""
    w, rows, columns = Writer(), 3, 4
    x = w.op("Relu", w.normalised_conv("x", 3, _WIDTH, 7, 4))
    x = w.op("Transpose<perm = [0, 2, 1]>", w.reshape(x, 1, _WIDTH, -1))
    mask = w.op("Resize", w.op("Cast<to = 1>", "mask"), "", "", w.constant([1, 1, rows, columns]))
    waves = []
    for axis in (2, 3):
        places = w.reshape(w.op("CumSum", mask, w.constant(axis)), 1, -1, 1)
        angles = w.op("Div", places, w.constant(np.logspace(0, 2, _WIDTH // 4)))
        waves += [w.op("Sin", angles), w.op("Cos", angles)]
    positions = w.op("Concat<axis = 2>", *waves)
    x = _encoder_layer(w, x, w.op("Add", x, positions))
    sources = (w.weight(1, 5, _WIDTH, deviation=1), w.op("Add", x, positions), x)
    found = w.attention([w.linear(it, _WIDTH, _WIDTH) for it in sources], None, _WIDTH)
    boxes = w.op("Sigmoid", w.linear(w.layer_norm(found, _WIDTH), _WIDTH, 4))
    pixels = w.random.standard_normal((1, 3, 4 * rows, 4 * columns), np.float32)
    is_image = np.ones((1, 1, 4 * rows, 4 * columns), np.int64)
    is_image[..., -4:] = 0
    return w.save(boxes, {"x": pixels, "mask": is_image}, folder)


def text_encoder(folder: Path, layers: int = 2) -> Case:
    w, tokens, words = Writer(), 12, 50
    x = w.op("Add", w.op("Gather", w.weight(words, _WIDTH), "x"), w.weight(1, tokens, _WIDTH))
    x = w.layer_norm(x, _WIDTH)
    for _ in range(layers):
        x = _encoder_layer(w, x, x)
    return w.save(x, {"x": w.random.integers(words, size=(1, tokens))}, folder)
