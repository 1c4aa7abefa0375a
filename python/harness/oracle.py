"""ONNX Runtime on the CPU, as the source of expected values."""

from pathlib import Path

import onnxruntime

from harness.arrays import Arrays


class Oracle:
    def __init__(self, model: Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, inputs: Arrays) -> Arrays:
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, inputs), strict=True))

    def input_shapes(self) -> dict[str, list[int | str]]:
        return {it.name: it.shape for it in self._session.get_inputs()}
