"""Exports convolutional networks with seeded weights, for `harness.networks`.

    python -m harness.export_networks FOLDER

Files that exist are kept. It needs the packages of python/requirements/export.txt.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from harness.catalogue import NETWORKS


def _convolutions(channels: int, filters: int) -> Any:
    layers = []
    for width in (channels, filters):
        layers += [nn.Conv2d(width, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    """Ronneberger, Fischer and Brox's, with padding and bilinear upsampling."""

    def __init__(self, widths: tuple[int, ...] = (64, 128, 256, 512, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_convolutions, (3, *widths), widths))
        skipped = widths[-2::-1]
        joined = [a + b for a, b in zip((widths[-1], *skipped), skipped, strict=False)]
        self.up = nn.ModuleList(map(_convolutions, joined, skipped))
        self.classes = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> Any:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for block in self.up:
            x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            x = block(torch.cat([skips.pop(), x], 1))
        return self.classes(x)


def seeded(architecture: str, shape: tuple[int, ...]) -> Any:
    """Its batch norms are fitted to noise, and no residual branch is scaled to nothing."""
    torch.manual_seed(0)
    network = UNet() if architecture == "unet" else torchvision.models.get_model(architecture)
    for module in network.eval().modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = None
        if hasattr(module, "layer_scale"):
            module.layer_scale.fill_(0.5)
        # As in a trained ResNet. With unit gains, each block would amplify any rounding.
        if hasattr(module, "bn3"):
            module.bn3.weight.fill_(0.25)
    network(torch.randn(2, *shape[1:]))
    return network.eval()


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for network in NETWORKS:
        if not network.onnx(folder).exists():
            print(f"exporting {network.name}", file=sys.stderr)
            partial = network.onnx(folder).with_suffix(".partial")
            with torch.no_grad():
                model, x = seeded(network.architecture, network.shape), torch.zeros(network.shape)
                names = {"input_names": ["x"], "output_names": ["y"]}
                torch.onnx.export(model, (x,), partial, dynamo=False, **names)
            partial.rename(network.onnx(folder))


if __name__ == "__main__":
    main()
