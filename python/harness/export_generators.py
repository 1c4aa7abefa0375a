"""Exports text generators with Optimum, for `harness.generators` and the demo.

    python -m harness.export_generators FOLDER [NAME...]

Folders that exist are kept. It needs python/requirements/optimum.txt, and espeak-ng.
"""

import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from optimum.exporters.onnx import main_export
from transformers import AutoFeatureExtractor

SPOKEN = "The quick brown fox jumps over the lazy dog, and then it runs home."
GENERATORS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "flan-t5": ("google/flan-t5-small", "text2text-generation-with-past"),
}


def speak(folder: Path) -> None:
    """Writes the features of a synthesised sentence to speech.npz."""
    sound = folder / "speech.wav"
    subprocess.run(["espeak-ng", "-s", "140", "-w", sound, SPOKEN], check=True)
    with wave.open(str(sound)) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(-1), np.int16) / 2**15
    extractor = AutoFeatureExtractor.from_pretrained(folder)
    places = np.arange(0, len(samples), rate / extractor.sampling_rate)
    resampled = np.interp(places, np.arange(len(samples)), samples)
    features = extractor(resampled, sampling_rate=extractor.sampling_rate, return_tensors="np")
    np.savez(folder / "speech.npz", input_features=features.input_features)


def main() -> None:
    for name in sys.argv[2:] or GENERATORS:
        folder, (repository, task) = Path(sys.argv[1], name), GENERATORS[name]
        if not folder.exists():
            print(f"exporting {repository}", file=sys.stderr)
            partial = folder.with_suffix(".partial")
            main_export(repository, partial, task=task, do_validation=False)
            partial.rename(folder)
        if "speech" in task and not (folder / "speech.npz").exists():
            speak(folder)


if __name__ == "__main__":
    main()
