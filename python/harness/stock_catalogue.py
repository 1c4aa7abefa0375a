"""The models that `harness.export_stock` writes, and their files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Stock:
    name: str
    title: str
    outputs: tuple[str, ...]
    """Names for the first of them. The exporter names any others."""

    def onnx(self, folder: Path) -> Path:
        return folder / f"{self.name}.stock.onnx"

    def inputs(self, folder: Path) -> Path:
        return folder / f"{self.name}.stock.npz"


STOCK = {
    model.name: model
    for model in [
        Stock("unet", "a U-Net with ConvTranspose at 256x256", ("y",)),
        Stock("lstm", "a two-layer LSTM over 100 steps", ("y", "hidden", "cell")),
        Stock("wav2vec2", "wav2vec2-base on 4 s", ("logits",)),
        Stock("detr", "DETR at 480x640", ("logits", "pred_boxes")),
    ]
}
