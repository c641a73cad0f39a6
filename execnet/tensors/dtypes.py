"""Element types. We name them as NumPy and ml_dtypes do, and hold one element an array item, even for 4-bit types."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..support.errors import UsageError

# In the order of ONNX's type numbers, from 1: our name, then the runtime's where it differs.
_NAMES = (
    "float32:float uint8 int8 uint16 int16 int32 int64 string bool float16 float64:double uint32 uint64 complex64 "
    "complex128 bfloat16 float8_e4m3fn:float8e4m3fn float8_e4m3fnuz:float8e4m3fnuz float8_e5m2:float8e5m2 "
    "float8_e5m2fnuz:float8e5m2fnuz uint4 int4 float4_e2m1fn:float4e2m1 float8_e8m0fnu:float8e8m0 uint2 int2 "
    "float6_e2m3fn:float6e2m3 float6_e3m2fn:float6e3m2"
)
BY_NUMBER = {number: pair.partition(":")[0] for number, pair in enumerate(_NAMES.split(), 1)}
NUMBER = {name: number for number, name in BY_NUMBER.items()}
BY_RUNTIME_NAME = {pair.rpartition(":")[2]: pair.partition(":")[0] for pair in _NAMES.split()}
_PACKED_BITS = {"uint4": 4, "int4": 4, "float4_e2m1fn": 4, "uint2": 2, "int2": 2}


def is_exotic(name: str) -> bool:
    """Whether NumPy lacks the type."""
    return NUMBER.get(name, 0) >= NUMBER["bfloat16"]


def is_integer(name: str) -> bool:
    return "int" in name


def is_float(name: str) -> bool:
    return "float" in name


def numpy_type(name: str) -> np.dtype:
    if name == "string":
        return np.dtype(object)
    if is_exotic(name):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def name_of(array: np.ndarray) -> str:
    return _name_of_type(array.dtype)


@lru_cache  # NumPy works a name out anew each time, which takes longer than comparing a small tensor
def _name_of_type(kind: np.dtype) -> str:
    return "string" if kind.kind in "OUS" else kind.name


def integer_range(name: str) -> tuple[int, int]:
    if name == "bool":
        return 0, 1
    bits = int(name.rpartition("int")[2])
    return (0, 2**bits - 1) if name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def widened(array: np.ndarray) -> np.ndarray:
    """The same values in a type that NumPy can compute with."""
    name = name_of(array)
    return array.astype(np.int8 if is_integer(name) else np.float32) if is_exotic(name) else array


def byte_count(name: str, elements: int) -> int:
    """As the runtime stores them."""
    return -(-elements * _PACKED_BITS[name] // 8) if name in _PACKED_BITS else elements * numpy_type(name).itemsize


def packed(array: np.ndarray) -> np.ndarray:
    """The bytes that the runtime stores: a view where possible. Narrow types go low bits first."""
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    bits = _PACKED_BITS.get(name_of(array))
    if bits is None:
        return flat
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    groups = np.pad(flat & (2**bits - 1), (0, -len(flat) % len(shifts))).reshape(-1, len(shifts))
    return np.bitwise_or.reduce(groups << shifts, axis=1).astype(np.uint8)


def unpacked(data: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A new array from the runtime's bytes."""
    raw = np.frombuffer(data, np.uint8).copy()
    if bits := _PACKED_BITS.get(name):
        fields = (raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
        raw = fields.astype(np.uint8).reshape(-1)[: int(np.prod(shape)) if -1 not in shape else None]
    return raw.view(numpy_type(name)).reshape(shape)


def cast(array: np.ndarray, name: str, origin: str) -> np.ndarray:
    """`array` as type `name`. Floats may round; anything else that would change a value is refused."""
    given = name_of(array)
    if given == "string" or name == "string":
        if given != name and array.size:
            raise UsageError(f"{origin} holds {given} values where {name} is needed.")
        if name == "string":
            texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat]
            return np.array(texts, object).reshape(array.shape)
    if given == name and array.dtype.isnative:
        return np.require(array, requirements=("C", "A"))
    source = widened(array)
    if source.size and source.dtype.kind not in ("biufc" if name.startswith("complex") else "biuf"):
        raise UsageError(f"{origin} holds {given} values where {name} is needed.")
    with np.errstate(all="ignore"):
        if is_integer(name) or name == "bool":
            low, high = integer_range(name)
            if source.dtype.kind == "f":
                bad = ~((source == np.floor(source)) & (source >= float(low)) & (source < float(high + 1)))
            else:
                numbers = source.astype(np.uint8) if source.dtype.kind == "b" else source
                bad = (numbers < low) | (numbers > high)
            result = source.astype(np.int8).astype(numpy_type(name)) if is_exotic(name) else source.astype(name, "C")
        else:
            result = (source.astype(np.float32) if is_exotic(name) else source).astype(numpy_type(name), "C")
            bad = np.isfinite(source) & ~np.isfinite(widened(result)) if source.size else np.zeros(0, bool)
            if source.dtype.kind in "iu":
                bad |= widened(result).astype(source.dtype) != source
    if np.any(bad):
        cure = "Use -q to quantize floats." if name in ("int8", "uint8") and is_float(given) else "Convert the data."
        raise UsageError(f"{origin} holds {source[bad].flat[0]}, which {name} cannot hold. {cure}")
    return result
