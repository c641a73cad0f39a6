"""What ExecuteNetwork's flags mean for a .tflite model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..runtimes import for_file
from ..sources.locate import locate
from ..support.errors import ExecnetError, ModelError, UsageError, suggestion
from ..tensors.spec import Spec
from .command_line import Given, no_effect

PLAIN_INTERPRETER: dict[str, object] = {"compute": "cpu", "dynamic-backends-path": None}
_KERNELS = {"cpuacc": "xnnpack,cpu", "cpuref": "reference"}
_EXECUTORS = ("parser", "delegate", "opaquedelegate", "tflite")
_TYPES = {"float": "float32", "int": "int32"}
_TYPES |= {"qasymm8": "uint8", "qasymmu8": "uint8", "qsymms8": "int8", "qasymms8": "int8"}


def is_tflite(given: Given) -> bool:
    try:
        return for_file(locate(given["model-path"])).name == "litert"
    except ExecnetError:  # opening the model says what is wrong with it
        return False


def executor(given: Given) -> str:
    chosen: str = given.get("tflite-executor", "delegate" if "armnn-tflite-delegate" in given else "parser")
    if chosen not in _EXECUTORS:
        raise UsageError(f"Invalid tflite-executor option '{chosen}'. {suggestion(chosen, _EXECUTORS)}")
    return chosen


def check_types(given: Given, flag: str, specs: Sequence[Spec], *, is_converted: bool) -> None:
    """With -q or -l, the type that is named may be that of the data or that of the tensor."""
    words = given.get(flag, ())
    if words and len(words) != len(specs):
        raise UsageError(f"{flag} must name {len(specs)} types, one for each tensor.")
    for word, spec in zip(words, specs, strict=False):
        if word not in _TYPES:
            raise UsageError(f"Unsupported tensor data type '{word}' in {flag}. {suggestion(word, _TYPES)}")
        if _TYPES[word] != spec.dtype and not (is_converted and word == "float"):
            raise UsageError(f"{flag} says {word}, but '{spec.name}' is {spec.dtype}. Correct it, or leave it out.")


def options_for(given: Given, names: Sequence[str], say: Callable[[str], None]) -> dict[str, object]:
    """Backends that are not here are passed over, unless Arm NN's own delegate is given, which gets them all."""
    if executor(given) == "tflite":
        say(no_effect("compute", "The plain interpreter uses its built-in kernels."))
        return PLAIN_INTERPRETER
    if place := given.get("dynamic-backends-path"):
        library = next(iter(sorted(Path(place).glob("libarmnnDelegate.*"))), place) if Path(place).is_dir() else place
        return {"compute": "cpu", "dynamic-backends-path": library, "provider-option": f"backends={','.join(names)}"}
    if unknown := [name for name in names if name.lower() not in (*_KERNELS, "gpuacc")]:
        say(f"Fatal: The list of preferred devices contains invalid backend IDs: {', '.join(unknown)}")
    first = next((name for name in names if name.lower() in _KERNELS), None)
    if first is None:
        raise ModelError(f"None of the preferred backends [ {', '.join(names)} ] is here. Choose from: CpuAcc, CpuRef.")
    if first != names[0]:
        say(f"Warning: Running on {first}. Not available: {', '.join(names[: names.index(first)])}.")
    if first.lower() == "cpuref":
        return {"compute": _KERNELS["cpuref"], "number-of-threads": 1}
    return {"compute": _KERNELS["cpuacc"]}
