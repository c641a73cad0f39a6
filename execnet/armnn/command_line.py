"""ExecuteNetwork's flags of both eras, what becomes of each, and their parsing."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ..support.errors import UsageError, suggestion
from ..support.options import boolean, whole


class Flag(NamedTuple):
    long: str
    short: str
    argument: Literal["", "text", "list", "count"]
    treatment: Literal["carried out", "for .tflite", "no effect", "error"]
    meaning: str


_OPENCL = "It tunes Arm's OpenCL backend."
_CAPTURE = "It steers Arm's external profiler."
_IDLE_FOR_ONNX = {
    **dict.fromkeys(("input-type", "output-type"), "Types come from the model."),
    **dict.fromkeys(("tflite-executor", "armnn-tflite-delegate"), "It applies to .tflite files."),
}
_IDLE_FOR_TFLITE = dict.fromkeys(("fp16-turbo-mode", "enable-fast-math"), "LiteRT's Python API has no such switch.")
# fmt: off
FLAGS = {flag.long: flag for flag in (
    Flag("compute", "c", "list", "carried out", "Backends, in order of preference."),
    Flag("model-path", "m", "text", "carried out", "The model: .onnx or .tflite."),
    Flag("model-format", "f", "text", "carried out", "tflite-binary, onnx-binary or onnx-text."),
    Flag("input-name", "i", "list", "carried out", "All the inputs, in the order of -d and -s."),
    Flag("output-name", "o", "list", "carried out", "The outputs to fetch, in the order to print and write them."),
    Flag("input-tensor-data", "d", "list", "carried out", "Text or .npy files, one per input. Sets take turns."),
    Flag("input-tensor-shape", "s", "text", "carried out", "A shape for each -i name, as 1,3,224,224:1,10."),
    Flag("input-type", "y", "list", "for .tflite", "The types of the inputs, which must be the model's."),
    Flag("output-type", "z", "list", "for .tflite", "The types of the outputs, which must be the model's."),
    Flag("quantize-input", "q", "", "carried out", "Quantize -d data with the graph's scale and zero point."),
    Flag("dequantize-output", "l", "", "carried out", "Show and write quantized outputs as floats."),
    Flag("write-outputs-to-file", "w", "list", "carried out", "One file per output, or per output and iteration."),
    Flag("do-not-print-output", "N", "", "carried out", "Do not print outputs."),
    Flag("iterations", "I", "count", "carried out", "The number of inferences."),
    Flag("thread-pool-size", "P", "count", "carried out", "Run on a pool of this many workers."),
    Flag("concurrent", "n", "", "carried out", "Run asynchronously: one thread per inference, unless -P is given."),
    Flag("simultaneous-iterations", "", "count", "carried out", "Above 1: that many inferences, all at once."),
    Flag("threshold-time", "r", "text", "carried out", "Fail if an inference takes more milliseconds."),
    Flag("event-based-profiling", "e", "", "carried out", "Afterwards, profile some more runs."),
    Flag("output-network-details", "", "", "carried out", "As -e, whose report has the nodes and their shapes."),
    Flag("output-network-details-only", "", "", "carried out", "As -e."),
    Flag("print-intermediate-layers", "p", "", "carried out", "Print every node's output, from an untimed run."),
    Flag("print-intermediate-layers-to-file", "F", "", "carried out", "The same, into one file per node."),
    Flag("visualize-optimized-model", "v", "", "carried out", "Write the optimized graph beside the model, as .dot."),
    Flag("subgraph-number", "x", "count", "carried out", "The subgraph to run. An ONNX model has only 0."),
    Flag("dynamic-backends-path", "b", "text", "carried out", "A folder of plug-in providers, or a delegate."),
    Flag("tflite-executor", "T", "text", "for .tflite", "With 'tflite', -c is ignored. The other values use -c."),
    Flag("armnn-tflite-delegate", "D", "", "for .tflite", "The same as -T delegate."),
    Flag("compare-output", "C", "list", "carried out", "Compare with files that -w wrote."),
    Flag("compare-output-with-backend", "B", "list", "carried out", "Run again on these backends, and compare."),
    Flag("compare-with-tflite", "A", "", "for .tflite", "Run again on the plain interpreter, and compare."),
    Flag("reuse-buffers", "R", "", "carried out", "Always so: buffers are bound once."),
    Flag("import-inputs-if-aligned", "", "", "carried out", "Always so: inputs are not copied."),
    Flag("infer-output-shape", "", "", "carried out", "Always so: the runtime infers shapes."),
    Flag("allow-expanded-dims", "", "", "no effect", "It relaxes Arm's own shape checks."),
    Flag("parse-unsupported", "", "", "no effect", "A model with an unknown operator does not load."),
    Flag("serialize-to-armnn", "", "", "carried out", "Write MODEL.optimized.onnx and MODEL.dot, and run nothing."),
    Flag("number-of-threads", "", "count", "carried out", "Threads within one inference, for CpuAcc."),
    Flag("enable-fast-math", "", "", "carried out", "bfloat16 matrix kernels, on Arm64; a warning elsewhere."),
    Flag("fp16-turbo-mode", "", "", "carried out", "Convert the model to float16, with float32 inputs and outputs."),
    Flag("bf16-turbo-mode", "", "", "no effect", "--enable-fast-math decides the use of bfloat16."),
    Flag("save-cached-network", "", "", "no effect", _OPENCL),
    Flag("cached-network-filepath", "", "text", "no effect", _OPENCL),
    Flag("tuning-level", "", "count", "no effect", _OPENCL),
    Flag("tuning-path", "", "text", "no effect", _OPENCL),
    Flag("MLGOTuningFilePath", "", "text", "no effect", _OPENCL),
    Flag("enable-external-profiling", "a", "", "no effect", _CAPTURE),
    Flag("file-only-external-profiling", "g", "", "no effect", _CAPTURE),
    Flag("file-format", "", "text", "no effect", _CAPTURE),
    Flag("outgoing-capture-file", "j", "text", "no effect", _CAPTURE),
    Flag("incoming-capture-file", "k", "text", "no effect", _CAPTURE),
    Flag("timeline-profiling", "", "", "no effect", _CAPTURE),
    Flag("counter-capture-period", "u", "count", "no effect", _CAPTURE),
    Flag("test-cases", "t", "text", "error", "Run each case as its own command, or use execnet gate."),
    Flag("help", "h", "", "carried out", "Show this help."),
)}
# fmt: on
_BY_LETTER = {flag.short: flag for flag in FLAGS.values() if flag.short}
_DEPRECATED = ("model-format", "input-name", "output-name", "input-type", "output-type", "concurrent")
Given = dict[str, Any]
"""The flags that were given, by long name. Words that belong to no flag stand under ''."""


def parse(words: Sequence[str]) -> Given:
    given: Given = {}
    waiting = deque(words)
    while waiting:
        word = waiting.popleft()
        if not word.startswith("-") or word in ("-", "--"):
            given.setdefault("", []).append(word)
            continue
        for flag, attached in _flags_in(word):
            value = _value(flag, attached, waiting)
            given[flag.long] = given.get(flag.long, []) + value if flag.argument == "list" else value
    return {name: value for name, value in given.items() if value is not False}


def _flags_in(word: str) -> Iterator[tuple[Flag, str | None]]:
    """With the value that is joined to it, if any. Short switches may be bundled."""
    if word.startswith("--"):
        name, equals, value = word[2:].partition("=")
        if name not in FLAGS:
            raise UsageError(f"Option '{name}' does not exist. {suggestion(name, FLAGS)}")
        yield FLAGS[name], value if equals else None
        return
    for at, letter in enumerate(word[1:], 2):
        if letter not in _BY_LETTER:
            raise UsageError(f"Option '{letter}' does not exist. See --help.")
        if _BY_LETTER[letter].argument or word[at:].startswith("="):
            yield _BY_LETTER[letter], word[at:].removeprefix("=") or None
            return
        yield _BY_LETTER[letter], None


def _value(flag: Flag, text: str | None, waiting: deque[str]) -> Any:
    if text is None and waiting and (flag.argument or waiting[0].lower() in ("1", "0", "true", "false")):
        text = waiting.popleft()
    if text is None:
        if flag.argument:
            raise UsageError(f"Option '{flag.long}' is missing an argument.")
        return True
    while flag.long in ("compute", "compare-output-with-backend") and waiting and not waiting[0].startswith("-"):
        text += f",{waiting.popleft()}"
    if flag.argument == "list":
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return {"": boolean, "count": whole(0, 2**32 - 1), "text": str}[flag.argument](text)
    except ValueError as error:
        raise UsageError(f"Bad value '{text[:80]}' for '{flag.long}': {error}.") from None


def remarks(given: Given, *, is_tflite: bool) -> Iterator[str]:
    """A warning at most for each flag. Raises for one that cannot be honoured."""
    if not is_tflite:
        _refuse_for_onnx(given)
    idle = {name: flag.meaning for name, flag in FLAGS.items() if flag.treatment == "no effect"}
    idle |= _IDLE_FOR_TFLITE if is_tflite else _IDLE_FOR_ONNX
    for name in (*_DEPRECATED, *(name for name in FLAGS if name not in _DEPRECATED)):
        if name in given and FLAGS[name].treatment == "error":
            raise UsageError(f"The program option '{name}' cannot be honoured. {FLAGS[name].meaning}")
        if name in given and name in _DEPRECATED:
            fate = f"has no effect. {idle[name]}" if name in idle else "is still carried out."
            yield f"Warning: DEPRECATED: The program option '{name}' is deprecated, and {fate}"
        elif name in given and name in idle:
            yield no_effect(name, idle[name])
    for word in given.get("", ()):
        yield f"Warning: '{word}' belongs to no option, and has no effect."


def _refuse_for_onnx(given: Given) -> None:
    if given.get("subgraph-number"):
        raise UsageError("An ONNX model has one main graph, so 'subgraph-number' can only be 0. Leave it out.")
    if given.get("tflite-executor") == "tflite":
        raise UsageError("TensorFlow Lite's interpreter cannot run an ONNX model. Leave out 'tflite-executor'.")
    if "compare-with-tflite" in given:
        raise UsageError(
            "The program option 'compare-with-tflite' cannot be honoured. "
            "TensorFlow Lite cannot run an ONNX model. Use -B CpuRef."
        )


def no_effect(name: str, why: str) -> str:
    return f"Warning: The program option '{name}' has no effect. {why}"


def help_lines(backends: Sequence[str]) -> Iterator[str]:
    yield "Runs a .tflite or an ONNX model, with ExecuteNetwork's options and printed lines."
    yield from ("Usage:", "  execnet armnn -c CpuAcc -m model.onnx [OPTION...]", "")
    for flag in FLAGS.values():
        names = f"{f'-{flag.short},' if flag.short else '':4}--{flag.long}{' arg' if flag.argument else ''}"
        label = "" if flag.treatment == "carried out" else f"({flag.treatment}) "
        choices = f" Possible choices: [ {', '.join(backends)} ]" if flag.long == "compute" else ""
        yield f"  {names:40} {label}{flag.meaning}{choices}"
