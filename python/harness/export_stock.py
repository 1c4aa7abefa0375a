"""Exports models of other kinds than `harness.export` has, each with an input, for `harness.stock`.

    python -m harness.export_stock FOLDER [MODEL...]

Files that exist are kept. It needs the packages of python/requirements/export.txt.
"""

import argparse
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn

from harness import arrays
from harness.export import HELD_OUT_PHOTOGRAPHS
from harness.export_networks import seeded
from harness.stock_catalogue import STOCK

SAMPLE_RATE = 16_000

Sampled = tuple[Any, Any]
"""A module and its input."""


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(128, 256, num_layers=2, batch_first=True)

    def forward(self, x: Any) -> Any:
        y, (hidden, cell) = self.layers(x)
        return y, hidden, cell


def unet() -> Sampled:
    shape = (1, 3, 256, 256)
    return seeded("transposed_unet", shape), torch.randn(shape)


def lstm() -> Sampled:
    torch.manual_seed(0)
    return Recurrent(), torch.randn(1, 100, 128)


def wav2vec2() -> Sampled:
    """Its input is four seconds of a buzz whose pitch and loudness vary, as a voice's do."""
    torch.manual_seed(0)
    time = torch.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * torch.pi * (140 * time + 4 * torch.sin(5 * time))
    buzz = sum(torch.sin(n * phase) * torch.sin(n * time) / n for n in range(1, 20))
    sound = buzz * torch.sin(7 * time) ** 2 + 0.01 * torch.randn(len(time))
    network = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return network, ((sound - sound.mean()) / sound.std())[None]


def detr() -> Sampled:
    package, name = HELD_OUT_PHOTOGRAPHS[1]
    image = Image.open(str(files(package) / name)).convert("RGB").resize((640, 480))
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return network, torch.from_numpy(pixels).float().permute(2, 0, 1)[None].contiguous()


MAKERS: dict[str, Callable[[], Sampled]] = {it.__name__: it for it in (unet, lstm, wav2vec2, detr)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", choices=list(STOCK), help="default: all")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    for model in [STOCK[name] for name in arguments.models or STOCK]:
        if model.onnx(folder).exists():
            continue
        print(f"exporting {model.title}", file=sys.stderr)
        partial = model.onnx(folder).with_suffix(".partial")
        with torch.no_grad():
            network, x = MAKERS[model.name]()
            arrays.save(model.inputs(folder), {"x": x.numpy()})
            names = {"input_names": ["x"], "output_names": list(model.outputs)}
            torch.onnx.export(network.eval(), (x,), partial, dynamo=False, **names)
        partial.rename(model.onnx(folder))


if __name__ == "__main__":
    main()
