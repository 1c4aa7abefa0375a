"""`python -m harness.small_vit FOLDER`: writes a relative of SigLIP, and an input for it."""

import argparse
from pathlib import Path

from harness import arrays, relatives

OPTIONS = ("--tiles", "64", "--precision", "f8", "--host-layout", "packed")
"""Those of ipu-stack's published profile."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path)
    for size in ("layers", "width", "heads", "hidden", "image", "patch"):
        parser.add_argument(f"--{size}", type=int)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    model, inputs = relatives.siglip(**vars(arguments))
    print(model, arrays.save(arguments.folder / "in.npz", inputs))


if __name__ == "__main__":
    main()
