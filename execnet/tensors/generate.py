"""Generated values. A fill is the text that --fill takes, so a guess prints as the flag that repeats it."""

import math
import zlib

import numpy as np

from ..support.errors import UsageError
from . import dtypes
from .spec import Shape, Spec, Value

_SEQUENCE_LENGTH = 2
_WORDS = "the a quick model runs good small number time of is and very not answer with slow new large data"


def generate(spec: Spec, shape: Shape, fill: str, seed: int, input_set: int = 0) -> Value:
    """Seeded by name, so that changing one input leaves the others as they were."""
    random = np.random.default_rng([seed, input_set, zlib.crc32(spec.name.encode())])

    def build(containers: tuple[str, ...]) -> Value:
        if not containers:
            return _tensor(spec, shape, fill, random)
        if containers[0] == "optional":
            return None if fill == "none" else build(containers[1:])
        if containers[0] == "sequence":
            return [build(containers[1:]) for _ in range(_SEQUENCE_LENGTH)]
        keys = _WORDS.split()[:4] if spec.key_dtype == "string" else range(4)
        return dict(zip(keys, _tensor(spec, (4,), fill, random).tolist(), strict=True))

    return build(spec.containers)


def _tensor(spec: Spec, shape: Shape, fill: str, random: "np.random.Generator") -> np.ndarray:
    if spec.dtype == "string":
        count = math.prod(shape)
        if fill == "random":
            texts = [" ".join(random.choice(_WORDS.split(), 12)) for _ in range(count)]
        else:
            texts = [{"zeros": "", "ones": "1"}.get(fill, fill)] * count
        return np.array(texts, object).reshape(shape)
    origin = f"--fill {spec.name}={fill}"
    kind = dtypes.numpy_type(spec.dtype)
    if fill == "positions":
        return dtypes.cast(np.broadcast_to(np.arange(shape[-1]) if shape else 0, shape).copy(), spec.dtype, origin)
    if "," in fill:
        return _listed(spec, shape, fill, origin)
    words = {"zeros": "0", "false": "0", "ones": "1", "true": "1", "random": _default_range(spec.dtype)}
    try:
        bounds = [_number(word) for word in words.get(fill.lower(), fill).split("..")]
        if len(bounds) > 2 or (len(bounds) == 2 and not -math.inf < bounds[0] <= bounds[1] < math.inf):
            raise ValueError
    except ValueError:
        raise UsageError(
            f"Bad value in {origin}: expected zeros, ones, random, positions, LO..HI or a number."
        ) from None
    typed = [dtypes.cast(np.array(bound), spec.dtype, origin) for bound in bounds]
    if len(bounds) == 1:
        return np.full(shape, typed[0], kind)
    if dtypes.is_integer(spec.dtype) or spec.dtype == "bool":
        drawn = random.integers(int(bounds[0]), int(bounds[1]), shape, dtypes.widened(typed[0]).dtype, endpoint=True)
        return np.asarray(drawn).astype(kind, copy=False)
    values: np.ndarray = np.asarray(random.random(shape, np.float64 if spec.dtype == "float64" else np.float32))
    values *= bounds[1] - bounds[0]
    values += bounds[0]
    return values.astype(kind, copy=False)


def _listed(spec: Spec, shape: Shape, fill: str, origin: str) -> np.ndarray:
    try:
        values = np.array([_number(word) for word in fill.split(",")]).reshape(shape)
    except ValueError:
        raise UsageError(
            f"Bad value in {origin}: a list needs one number for each of the input's {math.prod(shape):,} values."
        ) from None
    return dtypes.cast(values, spec.dtype, origin)


def _default_range(dtype: str) -> str:
    if dtypes.is_integer(dtype) and dtypes.integer_range(dtype)[1] <= 255:
        return "{}..{}".format(*dtypes.integer_range(dtype))
    return "0..1"


def _number(word: str) -> int | float:
    try:
        return int(word) if len(word) < 20 else float(word)
    except ValueError:
        return float(word)
