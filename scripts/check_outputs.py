"""Holds the gate's default check of outputs against real models: good variants must pass, and broken ones must fail.

    python scripts/check_outputs.py FOLDER [MODEL ...]

The models and their variants are kept in FOLDER. Each pair is judged on the default generated inputs, with three seeds.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import real_models
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image
from sklearn.datasets import load_sample_images

from execnet_bench import Settings
from execnet_bench.comparing import agreement, guard, output_pairs, probe_values
from execnet_bench.comparing.output_values import Finding
from execnet_bench.measuring.subject import Subject
from execnet_bench.measuring.survey import Survey, Surveyor

Model = onnx.ModelProto
SEEDS = 3
BLOCK = 32


def resnet50_with_softmax(folder: Path) -> Model:
    model = real_models.resnet50(folder)
    model.graph.node[-1].op_type = "Softmax"  # in place of the Identity that names the output
    return model


MODELS: dict[str, Callable[[Path], Model]] = {
    "MiniLM": real_models.minilm,
    "ResNet-50": real_models.resnet50,
    "ResNet-50-softmax": resnet50_with_softmax,
    "speech-embedding": real_models.wake_word,
    **{
        name: partial(real_models.wake_word_file, name=f"{name}_v0.1")
        for name in ("alexa", "hey_mycroft", "hey_rhasspy", "weather", "timer")
    },
}


def with_weights(model: Model, change: Callable[[np.ndarray], np.ndarray]) -> Model:
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and np.squeeze(values).ndim > 1:
            tensor.CopyFrom(numpy_helper.from_array(change(values).astype(np.float32), tensor.name))
    return model


def rounded_to_4_bits(weights: np.ndarray) -> np.ndarray:
    """In blocks with a scale and an offset of their own, as MatMulNBits and GGUF store them."""
    blocks = np.resize(weights, (-(-weights.size // BLOCK), BLOCK))
    low = blocks.min(1, keepdims=True)
    step = np.maximum(blocks.max(1, keepdims=True) - low, 1e-30) / 15
    return (np.rint((blocks - low) / step) * step + low).ravel()[: weights.size].reshape(weights.shape)


def rounded_matrices(weights: np.ndarray) -> np.ndarray:
    """As onnxruntime's 4-bit quantizer does, which leaves convolutions alone."""
    return rounded_to_4_bits(weights) if weights.ndim == 2 else weights


class Photos(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        photos = [np.asarray(Image.fromarray(each).resize((224, 224))) / 255 for each in load_sample_images().images]
        self._photos = iter((each - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] for each in photos)

    def get_next(self) -> dict[str, np.ndarray] | None:
        photo = next(self._photos, None)
        return None if photo is None else {"pixels": photo.transpose(2, 0, 1)[None].astype(np.float32)}


def save_int8(source: Path, target: Path) -> None:
    if source.parent.name.startswith("ResNet"):
        operators = ["Conv", "Gemm", "Add", "Relu", "MaxPool"]
        quantization.quantize_static(source, target, Photos(), per_channel=True, op_types_to_quantize=operators)
    else:
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)


def followed_by(model: Model, *steps: tuple[str, np.ndarray]) -> Model:
    """Operators on its first output, each with a constant."""
    graph, name = model.graph, model.graph.output[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["planted_0" if each == name else each for each in names]
    for at, (operator, constant) in enumerate(steps):
        graph.initializer.append(numpy_helper.from_array(constant, f"operand_{at}"))
        axis = {"axis": -1} if operator == "Gather" else {}
        made = name if at == len(steps) - 1 else f"planted_{at + 1}"
        graph.node.append(helper.make_node(operator, [f"planted_{at}", f"operand_{at}"], [made], **axis))
    return model


def variants(original: Path) -> Iterator[tuple[str, bool, Path]]:
    """Each with its name, and whether it is a good one."""
    draw = np.random.default_rng(0)
    width = onnx.load(original).graph.output[0].type.tensor_type.shape.dim[-1].dim_value

    is_resnet = original.parent.name.startswith("ResNet")

    def times(factor: float) -> tuple[str, np.ndarray]:
        return "Mul", np.array(factor, np.float32)

    good: dict[str, Callable[[Model], Model] | None] = {
        "fp16": partial(convert_float_to_float16, keep_io_types=True),
        "int8": None,
        "4-bit": lambda model: with_weights(model, rounded_matrices if is_resnet else rounded_to_4_bits),
    }
    broken: dict[str, Callable[[Model], Model]] = {
        "zeros": lambda model: followed_by(model, times(0)),
        "constant": lambda model: followed_by(model, times(0), ("Add", np.array(0.001, np.float32))),
        "unrelated weights": lambda model: with_weights(model, lambda w: draw.permutation(w.ravel()).reshape(w.shape)),
        "sign": lambda model: followed_by(model, times(-1)),
        "x1000": lambda model: followed_by(model, times(1000)),
        "x2": lambda model: followed_by(model, times(2)),
        "x0.5": lambda model: followed_by(model, times(0.5)),
    }
    if is_resnet:  # it then takes both photos for something else
        broken["4-bit convolutions"] = lambda model: with_weights(model, rounded_to_4_bits)
    if width > 1:
        broken["permuted"] = lambda model: followed_by(model, ("Gather", draw.permutation(width)))
    for name, make in (good | broken).items():
        path = original.with_stem(name)
        if not path.exists():
            save_int8(original, path) if make is None else onnx.save(make(onnx.load(original)), path)
        yield name, name in good, path


def judged(baseline: Survey, path: Path) -> Finding:
    settings = baseline.subject.settings
    candidate = Surveyor(Subject.of(str(path), settings)).survey_against(baseline)
    if changes := guard.signature_changes(baseline, candidate, on_the_same_inputs=True):
        return Finding(changes[0])
    outputs = output_pairs.paired(baseline, candidate)
    agreements = agreement.agreement(outputs.baseline, outputs.candidate, outputs.names)
    probed = list(probe_values.replies(baseline, candidate))
    (finding,) = guard.value_findings(baseline, outputs, probed, agreements, settings.judging).values()
    return finding


def span(values: list[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}" if values else ""


def main(folder: Path, names: list[str]) -> None:
    logging.disable(logging.WARNING)
    print("| Model | Variant | Should | Passed | Correlation | Factor |\n|---|---|---|--:|--:|--:|")
    for name in names or MODELS:
        original = folder / name / "original.onnx"
        if not original.exists():
            original.parent.mkdir(parents=True, exist_ok=True)
            onnx.save(MODELS[name](folder), original)
        subjects = [Subject.of(str(original), Settings.of(seed=seed, threads=1)) for seed in range(SEEDS)]
        baselines = [Surveyor(each).survey(role="baseline") for each in subjects]
        for variant, is_good, path in variants(original):
            findings = [judged(each, path) for each in baselines]
            measured = [each.measured for each in findings if each.measured]
            passed = f"{sum(not each.change for each in findings)} of {SEEDS}"
            figures = span([each.correlation for each in measured]), span([each.factor for each in measured])
            print("|", " | ".join([name, variant, "pass" if is_good else "fail", passed, *figures]), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
