"""Runs a command that may fail, and makes small models for it."""

import subprocess

import numpy as np

from harness import arrays, models, tools

# Made up, and unlike the stand-ins.
SDK_HEADER = "\n".join(
    [
        "/* A header, as an SDK might have it. */",
        "#define TAMP_E4 (3u << 4)",
        *(f"#define TAMP_F16V4_E4_P{n} (TAMP_E4 | {n})  // phase {n}" for n in range(4)),
        *(f"#  define TAMP_F32_E4_P{n} \\\n  0x{0x28 + n:x}U" for n in range(8)),
        "",
    ]
)


def ipu(*arguments, program=tools.IPU, **how):
    command = [str(part) for part in (program, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, **how)


def saved(folder, body, inputs, weights=None, opset=20, outputs=("y",)):
    """The files of a model and of its inputs."""
    model = models.save(models.build(opset, body, inputs, weights, outputs), folder)
    return model, arrays.save(folder / "in.npz", inputs)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
