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


def _bilinear(_channels: int) -> Any:
    return nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)


def _transposed(channels: int) -> Any:
    return nn.ConvTranspose2d(channels, channels // 2, 2, stride=2)


class UNet(nn.Module):  # type: ignore[misc]
    """Ronneberger, Fischer and Brox's, with padding. It upsamples bilinearly, or as they do."""

    def __init__(self, is_transposed: bool) -> None:
        super().__init__()
        widths = (64, 128, 256, 512, 1024 if is_transposed else 512)
        self.down = nn.ModuleList(map(_convolutions, (3, *widths), widths))
        skipped = widths[-2::-1]
        below = widths[:0:-1]
        self.enlarge = nn.ModuleList(map(_transposed if is_transposed else _bilinear, below))
        enlarged = skipped if is_transposed else below
        joined = [a + b for a, b in zip(enlarged, skipped, strict=True)]
        self.up = nn.ModuleList(map(_convolutions, joined, skipped))
        self.classes = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> Any:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.classes(x)


def seeded(architecture: str, shape: tuple[int, ...]) -> Any:
    """Its batch norms are fitted to noise, and no residual branch is scaled to nothing."""
    torch.manual_seed(0)
    if architecture in ("unet", "transposed_unet"):
        network = UNet(is_transposed=architecture != "unet")
    else:
        network = torchvision.models.get_model(architecture)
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
