"""The simulated cycles and peak bytes of a few small models. Any change must show in review."""

import json
import os
import subprocess
from pathlib import Path

from harness import decoders, mlp, relatives, small_vit, tools

SNAPSHOT = Path(__file__).with_name("ratchet.txt")

CASES = {
    "small ViT, f8": (relatives.siglip, small_vit.OPTIONS),
    "ViT, 4 layers": (
        lambda folder: relatives.vision_transformer(folder, 4),
        ["--tiles=32", *tools.F16],
    ),
    "decoder": (relatives.decoder, ["--tiles=16", *tools.F16]),
    "small ViT, 100k": (relatives.siglip, ["--tiles=16", "--budget=100k", *tools.F16]),
    "ResNet, f32": (relatives.residual_network, ["--tiles=16", "--precision=f32"]),
    "ResNet": (relatives.residual_network, ["--tiles=256", *tools.F16]),
    "MobileNet": (relatives.mobile_network, ["--tiles=64", *tools.F16]),
    "ViT, 512 tiles": (relatives.siglip, ["--tiles=512", *tools.F16]),
    "Llama, a step": (
        lambda folder: (decoders.write("llama", folder / "llama"), None),
        ["--tiles=64", "--context=64", "--entry=step", *tools.F16],
    ),
    "Llama, all tiles": (
        lambda folder: (decoders.write("llama", folder / "wide"), None),
        ["--context=256", "--entry=step", *tools.F16],
    ),
    "MLP in pieces": (
        lambda folder: mlp.generate(folder, shape=mlp.Shape(1024, 32, 1024)),
        ["--tiles=16", "--budget=100k", *tools.F16],
    ),
    "MLP, 1472 tiles": (
        lambda folder: mlp.generate(folder, shape=mlp.Shape(512, 256, 1024)),
        tools.F16,
    ),
    "MLP of batches": (
        lambda _: (SNAPSHOT.parents[2] / "testdata/Transforms/plan-flat-rows.mlir", None),
        ["--tiles=20"],
    ),
    "ViT, 2 chips": (
        lambda folder: relatives.vision_transformer(folder, 4),
        ["--tiles=32", "--chips=2", *tools.F16],
    ),
}


def test_plans_are_as_good_as_they_were(tmp_path):
    lines = [f"{'model':16}{'simulated cycles':>18}{'peak bytes':>12}"]
    for name, (generate, options) in CASES.items():
        model, _ = generate(tmp_path)
        command = [tools.IPU, "compile", model, *options, "--json"]
        said = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        fits = said["status"] == "pass"
        cycles, peak = (
            (said["cycles"], said["peak_bytes"]["all"]) if fits else (said["status"], "-")
        )
        lines.append(f"{name:16}{cycles:>18}{peak:>12}")
    if os.environ.get("INSTA_UPDATE") == "always":
        SNAPSHOT.write_text("\n".join(lines) + "\n")
    assert lines == SNAPSHOT.read_text().splitlines(), "if that is meant, set INSTA_UPDATE=always"
