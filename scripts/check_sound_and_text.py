"""Compares the tensors that execnet feeds with those of the transformers processors, for wav2vec2, Whisper and MiniLM.

pip install -t /tmp/reference transformers
PYTHONPATH=/tmp/reference python scripts/check_sound_and_text.py [SOUND_FILE ...]

The sound models are stand-ins with the inputs of the real exports, beside the real preprocessor_config.json.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from transformers import AutoFeatureExtractor, AutoTokenizer

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject

TOLERANCE = 1e-4
MINILM = "Xenova/all-MiniLM-L6-v2"
SOUND_MODELS = {
    "facebook/wav2vec2-base-960h": ("input_values", "batch_size, sequence_length"),
    "openai/whisper-tiny": ("input_features", "batch_size, feature_size, encoder_sequence_length"),
}
SENTENCES = ["The quick brown fox.", '"Naïve" cafés, in 東京 🙂', "# 42 isn't a comment", "A long one. " * 200]


def fed(model, data):
    return LoadedModel(Subject.of(str(model), execnet.Settings.of(data=str(data)))).workload.sets


def agrees(label, ours, theirs):
    pairs = [(values[name], wanted[name]) for values, wanted in zip(ours, theirs, strict=True) for name in values]
    error = max(np.abs(a - b).max() if a.shape == b.shape else np.inf for a, b in pairs)
    print(f"{label}: {len(pairs)} tensors, largest difference {error:.2g}")
    return error <= TOLERANCE


def recordings(folder):
    for rate, channels, name in ((16000, 1, "16k.wav"), (48000, 2, "48k.flac"), (44100, 1, "44k.mp3")):
        time = np.arange(3 * rate)[:, None] / rate
        noise = np.random.default_rng(0).normal(0, 0.02, (len(time), channels))
        soundfile.write(folder / name, 0.4 * np.sin(2 * np.pi * 900 * time**2) + noise, rate)
        yield folder / name


def check_sound(folder, paths):
    for repository, (name, shape) in SOUND_MODELS.items():
        graph = f"g (float[{shape}] {name}) => (float[{shape}] y) {{ y = Identity({name}) }}"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}'), folder / "m.onnx")
        shutil.copyfile(hf_hub_download(repository, "preprocessor_config.json"), folder / "preprocessor_config.json")
        extractor = AutoFeatureExtractor.from_pretrained(repository)
        for path in paths:
            samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
            samples = soxr.resample(samples.mean(axis=1), rate, 16000) if rate != 16000 else samples.mean(axis=1)
            wanted = extractor(samples, sampling_rate=16000, return_tensors="np")
            yield agrees(f"{repository}, {path.name}", fed(folder / "m.onnx", path), [wanted])


def check_text(folder):
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    pairs = list(zip(SENTENCES, reversed(SENTENCES), strict=True))
    for name, rows in (("sentences.txt", [(each,) for each in SENTENCES]), ("pairs.txt", pairs)):
        (folder / name).write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
        wanted = [tokenizer(*row, truncation=True, return_tensors="np") for row in rows]
        yield agrees(f"{MINILM}, {name}", fed(f"hf:{MINILM}/onnx/model.onnx", folder / name), wanted)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sounds = [*map(Path, sys.argv[1:])] or [*recordings(Path(scratch))]
        sys.exit(not all([*check_sound(Path(scratch), sounds), *check_text(Path(scratch))]))
