"""Whether execnet names each known cause of slowness on a real model, and what its cure gains on this machine.

    python scripts/check_cures.py FOLDER [WORD...]

With words, only the cases whose names hold one of them are run. Each case makes a slow and a cured model from a float
one, and execnet profiles all three. Plain sessions then time the slow and the cured one in turns, on one thread, so
the machine must be quiet. A case without a code is a cause that execnet leaves out, and shows why.
The exit code is 1 if a cause was missed or named falsely, or if an advised cure gained less than a tenth.
"""

import logging
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import real_models
from onnx import numpy_helper
from onnxruntime import InferenceSession, SessionOptions, quantization
from onnxruntime.quantization import QuantFormat, QuantType
from trials import execnet

Recipe = Callable[[Path, Path], object]
LEAST_GAIN = 1.1


def dynamic(**options: Any) -> Recipe:
    return lambda source, target: quantization.quantize_dynamic(source, target, **options)


def static(**options: Any) -> Recipe:
    """Only the speed matters here, so one generated input calibrates it."""

    class Reader(quantization.CalibrationDataReader):
        def __init__(self, source: Path) -> None:
            self._sets = iter([real_models.plain_session(source, 1)[1]])

        def get_next(self) -> dict | None:
            return next(self._sets, None)

    return lambda source, target: quantization.quantize_static(source, target, Reader(source), **options)


def blocks(bits: int, accuracy_level: int | None = None) -> Recipe:
    def make(source: Path, target: Path) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        options = {"bits": bits, "block_size": 32, "is_symmetric": True, "accuracy_level": accuracy_level}
        quantizer = MatMulNBitsQuantizer(onnx.load(source), **options)
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return make


def half(source: Path, target: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def fused_attention(source: Path, target: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(str(source), "bert", opt_level=0)
    assert optimized.get_fused_operator_statistics()["Attention"]
    optimized.save_model_to_file(str(target))


def denormal(source: Path, target: Path) -> None:
    """Three in ten of the weights."""
    model, draw = onnx.load(source), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > 1000:
            values = np.where(draw.random(values.shape) < 0.3, np.float32(1e-40), values)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    onnx.save(model, target)


RECIPES: dict[str, Recipe] = {
    "dynamic": dynamic(),
    "dynamic-uint8": dynamic(weight_type=QuantType.QUInt8),
    "dynamic-matmul": dynamic(op_types_to_quantize=["MatMul"]),
    "qoperator": static(quant_format=QuantFormat.QOperator),
    "qoperator-uint8": static(quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8),
    "qdq": static(),
    "qdq-uint8": static(activation_type=QuantType.QUInt8),
    "qdq-uint8-products": static(activation_type=QuantType.QUInt8, op_types_to_quantize=["Conv", "MatMul", "Gemm"]),
    "4-bits": blocks(4),
    "4-bits-level-4": blocks(4, 4),
    "8-bits": blocks(8),
    "8-bits-level-4": blocks(8, 4),
    "fp16": half,
    "fused-attention": fused_attention,
    "denormal": denormal,
}


class Case(NamedTuple):
    code: str
    model: str
    slow: str
    cured: str
    tokens: int | None = None
    cured_by_setting: str = ""

    @property
    def name(self) -> str:
        size = f" at {self.tokens} tokens" if self.tokens else ""
        return f"{self.model}{size}: {self.slow} -> {self.cured_by_setting or self.cured}"


CASES = [
    Case("dynamic-convolutions", "openWakeWord", "dynamic", "dynamic-matmul"),
    Case("dynamic-convolutions", "openWakeWord", "dynamic-uint8", "qdq-uint8"),
    Case("dynamic-convolutions", "ResNet-50", "dynamic", "qdq-uint8"),
    Case("int8-convolutions", "openWakeWord", "qoperator", "qoperator-uint8"),
    Case("int8-convolutions", "ResNet-50", "qoperator", "qoperator-uint8"),
    Case("unfused-int8", "ResNet-50", "qdq", "qdq-uint8"),
    Case("unfused-int8", "MiniLM", "qdq", "qdq-uint8", 128),
    Case("nbits-in-float", "MiniLM", "4-bits", "4-bits-level-4", 8),
    Case("nbits-in-float", "MiniLM", "4-bits", "4-bits-level-4", 32),
    Case("nbits-in-float", "MiniLM", "8-bits", "8-bits-level-4", 8),
    Case("nbits-in-float", "MiniLM", "8-bits", "8-bits-level-4", 128),
    Case("", "MiniLM", "4-bits", "4-bits-level-4", 128),
    Case("", "openWakeWord", "qdq-uint8", "qdq-uint8-products"),
    Case("", "MiniLM", "fp16", "float", 32),
    Case("", "openWakeWord", "fp16", "float"),
    Case("", "MiniLM", "float", "fused-attention", 128),
    Case("", "openWakeWord", "denormal", "denormal", cured_by_setting="session.set_denormal_as_zero"),
]


def made(folder: Path, model: str, recipe: str) -> Path:
    path = folder / model / f"{recipe}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem(f"partial-{recipe}")
        if recipe == "float":
            onnx.save(real_models.MODELS[model](folder), partial)
        else:
            RECIPES[recipe](made(folder, model, "float"), partial)
        partial.replace(path)
    return path


def times_ms(case: Case, slow: Path, cured: Path) -> tuple[float, float, float]:
    """The slow and the cured model's median time, and the median of their ratio in each turn."""
    first, feeds = real_models.plain_session(slow, 1)
    feeds = {name: value[:, : case.tokens] for name, value in feeds.items()}
    options = SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if case.cured_by_setting:
        options.add_session_config_entry(case.cured_by_setting, "1")

    def one(session: InferenceSession) -> float:
        began = time.perf_counter()
        session.run(None, feeds)
        return (time.perf_counter() - began) * 1e3

    # That setting holds for the whole thread, so the slow model has all its turns before it.
    before = [one(first) for _ in range(200 if case.cured_by_setting else 1)]
    second, turns = InferenceSession(cured, options), []
    one(second)
    while len(turns) < 5 or sum(map(sum, turns)) < 600:
        turns.append((before[len(turns) % len(before)] if case.cured_by_setting else one(first), one(second)))
    slow_ms, cured_ms = map(statistics.median, zip(*turns, strict=True))
    return slow_ms, cured_ms, statistics.median(a / b for a, b in turns)


def holds(folder: Path, case: Case) -> bool:
    paths = {recipe: made(folder, case.model, recipe) for recipe in ("float", case.slow, case.cured)}
    sizes = ["--dim", f"sequence_length={case.tokens}"] if case.tokens else []
    named, blamed = {}, []
    for recipes in ([*paths][:2], [*paths][2:]):  # profile takes two models at most
        if recipes:
            result = execnet("profile", *map(paths.get, recipes), "--threads", 1, "-I", 4, *sizes)[0]
            named |= zip(recipes, (run["profile"]["known_causes"] for run in result["runs"]), strict=True)
            blamed += [each["code"] for found in result["explanations"] for each in found["known_causes"]]
    slow_ms, cured_ms, gain = times_ms(case, paths[case.slow], paths[case.cured])
    expected = [(case.slow, case.code)] if case.code else []
    is_right = [(recipe, each["code"]) for recipe, found in named.items() for each in found] == expected
    is_right &= set(blamed) <= {case.code} and (gain >= LEAST_GAIN or not case.code)
    shares = ", ".join(f"{each['code']} {each['share']:.0%}" for found in named.values() for each in found)
    cells = [case.name, shares or "none", "yes" if blamed else "no", f"{slow_ms:.3g}", f"{cured_ms:.3g}", f"{gain:.2f}"]
    print(f"| {' | '.join(cells)} | {'ok' if is_right else 'WRONG'} |", flush=True)
    return is_right


def main(folder: str, *words: str) -> int:
    logging.disable(logging.WARNING)
    cases = [case for case in CASES if not words or any(word in case.name for word in words)]
    if not cases:
        sys.exit("No case has such a name. The cases are:\n" + "\n".join(case.name for case in CASES))
    print("| Case | Named, with its share | Blamed against float | Slow, ms | Cured, ms | Speed-up | |")
    print("|---|---|---|--:|--:|--:|---|")
    wrong = [case for case in cases if not holds(Path(folder), case)]
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
