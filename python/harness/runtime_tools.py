"""Models as ONNX Runtime's own optimisers and quantisers leave them. Each writes to `result`."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from harness.arrays import Arrays


def op_types(model: Path) -> set[str]:
    return {node.op_type for node in onnx.load(model, load_external_data=False).graph.node}


def optimised(model: Path, result: Path) -> Path:
    """With the fusions of a session, but not its layouts for one kind of processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result)
    onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return result


def fused(model: Path, result: Path, family: str) -> Path:
    """By the optimiser of transformers. `family` is such as `bert` or `gpt2`."""
    optimizer.optimize_model(str(model), family, opt_level=0).save_model_to_file(str(result))
    return result


# Weights keep 7 bits: without VNNI, ONNX Runtime's own sums of 8-bit products saturate.
def quantised_dynamically(model: Path, result: Path) -> Path:
    quantization.quantize_dynamic(model, result, per_channel=True, reduce_range=True)
    return result


def quantised_statically(model: Path, result: Path, sample: Arrays, form: str) -> Path:
    """`form` is `QDQ` or `QOperator`."""

    class Samples:
        left: Iterator[Arrays] = iter([sample])

        def get_next(self) -> Arrays | None:
            return next(self.left, None)

    quantization.quantize_static(
        model,
        result,
        Samples(),
        quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return result
