"""ExecuteNetwork's tensor files: -d's lenient text, -w's layout, and what -C makes of either era's."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..support import files
from ..support.errors import UsageError
from ..tensors import dtypes, formats
from ..tensors.compare import leaves
from ..tensors.spec import Spec, Value

_TYPE_NAMES = {
    "int32": "Signed32",
    "int64": "Signed64",
    "bool": "Boolean",
    "uint8": "QAsymmU8",
    "int8": "QAsymmS8",
    "int16": "QSymmS16",
    "bfloat16": "BFloat16",
}
# As stof and stoi do, these take the longest valid prefix.
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-f]{1,20}(\.[0-9a-f]*)?(p[-+]?[0-9]{1,2})?", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)", re.IGNORECASE)


def type_name(dtype: str) -> str:
    return _TYPE_NAMES.get(dtype, dtype.capitalize())


def flat(value: Value) -> np.ndarray:
    """All of a value's elements, whatever holds them."""
    return np.concatenate([array.reshape(-1) for _, array in leaves(value)] or [np.zeros(0, np.float32)])


def file_index(inference: int, output: int, outputs: int, count: int) -> int:
    """Which of `count` files an inference's output goes to: they are taken in turn, and counted round."""
    return (inference * outputs + output) % count


def _is_numpy(path: Path) -> bool:
    return formats.suffix_of(path) == ".npy"


def _number(token: str, floating: bool) -> int | float | None:
    if not floating:
        return int(match[0]) if (match := _INTEGER.match(token)) else None
    if match := _HEXADECIMAL.match(token):
        return float.fromhex(match[0])
    return float(match[0]) if (match := _FLOAT.match(token)) else None


def read_input(path: Path, spec: Spec, say: Callable[[str], None], *, floating: bool) -> np.ndarray:
    if _is_numpy(path) or not spec.is_numeric_tensor:
        return formats.read_value(path, spec, lambda *_: None)
    values = []
    for token in filter(None, re.split(r"[\s,:]+", files.read_text(path, advice="Save it as .npy instead."))):
        if (value := _number(token, floating)) is None:
            say(f"Error: '{token[:80]}' is not a valid number. It has been ignored.")
        else:
            values.append(value)
    return np.array(values, np.float64 if floating else None)


def write_output(path: Path, name: str, value: Value, *, bare: bool = False) -> None:
    """The original's plain TensorFlow Lite executor writes `bare` values, without the name and the type."""
    if path.suffix.lower() == ".npy":
        formats.write_value(path, value, Spec(name, ""))
        return
    elements = flat(value)
    numbers = elements.astype(np.uint8) if elements.dtype == bool else dtypes.widened(elements)
    # The fewest digits that read back exactly, and no ".0", as C++ streams have it.
    words = "".join(f"{str(each).removesuffix('.0')} " for each in numbers)
    files.write_text(path, words if bare else f"{name}, {type_name(dtypes.name_of(elements))} : {words}")


def read_reference(path: Path, name: str, like: np.ndarray) -> np.ndarray:
    """A file from -w, as values of `like`'s type and number."""
    dtype = dtypes.name_of(like)
    if _is_numpy(path):
        values = formats.read_value(path, Spec(name, dtype), lambda *_: None)
    else:
        header, _, body = files.read_text(path).rpartition(":")
        written = header.rpartition(",")[2].strip() if "," in header and header != name else type_name(dtype)
        if written.replace("QSymmS8", "QAsymmS8") != type_name(dtype):
            raise UsageError(
                f"Invalid data type in header. {path} holds {written}, and '{name}' is {type_name(dtype)}."
            )
        try:
            values = np.array([(int if dtypes.is_integer(dtype) else float)(word) for word in body.split()])
        except ValueError as error:
            raise UsageError(f"{path} is not a file that -w wrote: {error}.") from None
    if values.size != like.size:
        raise UsageError(f"{path} has {values.size:,} values, and the output '{name}' has {like.size:,}.")
    return dtypes.cast(values, dtype, str(path))


def byte_level_error(first: np.ndarray, second: np.ndarray) -> float:
    """The root mean square difference of their bytes, from 0 to 255."""
    if first.size != second.size:
        raise UsageError(f"Outputs of {first.size:,} and of {second.size:,} values cannot be compared.")
    if first.dtype == object:
        raise UsageError("Strings have no byte-level error. Compare them with: execnet run --expect")
    gaps = dtypes.packed(first).astype(np.float64) - dtypes.packed(second)
    return math.sqrt(float(np.mean(gaps**2))) if gaps.size else 0.0
