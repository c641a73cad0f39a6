"""How far two values differ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import dtypes
from .chunks import chunks
from .spec import Value, show_shape

# Quantized scores use most of their range, and labels only its start.
MOST_8_BIT_LABELS = 32
_FEW_BYTES = 2**16
_SCANNED_AT_ONCE = 2**19


@dataclass
class Difference:
    problem: str = ""
    """Set when the two cannot be compared element by element."""
    mismatches: int = 0
    count: int = 0
    finite: int = 0
    """How many values were finite on at least one side, or were no numbers."""
    max_error: float = 0.0
    total_error: float = 0.0
    cosine: float = 1.0
    worst: str = ""
    top1_agreement: float | None = None
    choices: int = 0
    """How many rows or labels that is a share of."""
    worst_row_cosine: float | None = None

    @property
    def matches(self) -> bool:
        return not self.problem and not self.mismatches

    def __str__(self) -> str:
        return self.problem or (
            f"{self.mismatches:,} of {self.count:,} values differ; worst {self.worst}; "
            f"largest error {self.max_error:.6g}; cosine similarity {self.cosine:.6f}"
        )


def leaves(value: Value, place: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The tensors in a value, each with where it stands."""
    if isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from leaves(each, f"{place}[{index}]")
    elif isinstance(value, dict):
        for key in sorted(value, key=str):
            yield from leaves(value[key], f"{place}[{key}]")
    elif value is not None:
        yield place, np.asarray(value)


def identical(first: Value, second: Value) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.shape != second.shape or first.dtype != second.dtype:
            return False
        if first.dtype.hasobject:
            return bool(first.tolist() == second.tolist())
        return first.tobytes() == second.tobytes() if first.nbytes <= _FEW_BYTES else _have_same_bytes(first, second)
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(identical(each, second[key]) for key, each in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(identical, first, second))
    return type(first) is type(second) and bool(first == second)


def _have_same_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    """Eight bytes at a time, which is about as fast as memcmp and lets other threads run."""
    ours, theirs = (np.ascontiguousarray(each).reshape(-1).view(np.uint8) for each in (first, second))
    whole = len(ours) - len(ours) % 8
    words = (chunks(each[:whole].view(np.uint64), _SCANNED_AT_ONCE) for each in (ours, theirs))
    return ours[whole:].tobytes() == theirs[whole:].tobytes() and all(map(np.array_equal, *words))


def has_non_finite(value: Value) -> bool:
    if not isinstance(value, np.ndarray):
        return any(has_non_finite(array) for _, array in leaves(value))
    if not dtypes.is_float(dtypes.name_of(value)):
        return False
    parts = [value] if value.nbytes <= _FEW_BYTES else chunks(value, _SCANNED_AT_ONCE)
    return any(np.count_nonzero(np.isfinite(part)) < part.size for part in parts)


def is_broken(value: Value) -> bool:
    """Whether it holds NaN or Inf. Beside numbers, -Inf is how a model rules out a class, so that does not count."""
    for _, array in leaves(value):
        if dtypes.is_float(dtypes.name_of(array)) and array.size and not np.isfinite(dtypes.widened(array).max()):
            return True
    return False


def is_blank(value: Value) -> bool:
    """Whether it is several times one value, such as all zeros."""
    arrays = [array for _, array in leaves(value) if array.size]
    return sum(array.size for array in arrays) > 1 and all((array == arrays[0].flat[0]).all() for array in arrays)


def difference(actual: Value, expected: Value, rtol: float = 0.0, atol: float = 0.0) -> Difference:
    """Floats match within atol + rtol * |expected|, and NaN matches NaN. Everything else must be equal."""
    ours, theirs = dict(leaves(actual)), dict(leaves(expected))
    if ours.keys() != theirs.keys():
        return Difference(f"it has {len(ours)} elements or keys, which are not the {len(theirs)} expected")
    found = Difference()
    products = np.zeros(3)
    worst_excess = -1.0
    for place, got in ours.items():
        wanted = theirs[place]
        if got.shape != wanted.shape:
            return Difference(f"its shape{place} is {show_shape(got.shape)}, expected {show_shape(wanted.shape)}")
        if not got.size:
            continue
        if (dtypes.name_of(got) == "string") != (dtypes.name_of(wanted) == "string"):
            return Difference(f"it holds {dtypes.name_of(got)}, expected {dtypes.name_of(wanted)}")
        got, wanted = dtypes.widened(got), dtypes.widened(wanted)
        errors, excess = _errors(got, wanted, rtol, atol, products)
        found.count += got.size
        found.finite += int(np.count_nonzero(_is_finite(got) | _is_finite(wanted)))
        found.mismatches += int(np.count_nonzero(excess > 0))
        found.max_error = max(found.max_error, float(errors.max()))
        found.total_error += float(errors.sum())
        if excess.max() > worst_excess:
            worst_excess, at = float(excess.max()), np.unravel_index(int(excess.argmax()), got.shape)
            found.worst = f"at {place}{show_shape(tuple(map(int, at)))}: {got[at]!s}, expected {wanted[at]!s}"
        if not place:
            found.top1_agreement, found.choices = _top1_agreement(got, wanted) or (None, 0)
            found.worst_row_cosine = _worst_row_cosine(got, wanted)
    norms = math.sqrt(products[1]) * math.sqrt(products[2])
    if math.isinf(found.max_error):
        found.cosine = 0.0
    else:
        found.cosine = min(1.0, float(products[0] / norms)) if 0 < norms < math.inf else float(not found.max_error)
    return found


def _is_finite(array: np.ndarray) -> np.ndarray:
    return np.isfinite(array) if array.dtype.kind in "fc" else np.ones(array.shape, bool)


def has_new_non_finite(actual: Value, expected: Value) -> bool:
    """Whether `actual` has NaN or Inf where `expected` has a number. `expected` may be None, or of another shape."""
    theirs = dict(leaves(expected))
    for place, got in leaves(actual):
        broken = ~_is_finite(dtypes.widened(got))
        if place in theirs:
            was_finite = _is_finite(dtypes.widened(theirs[place]))
            broken &= was_finite if was_finite.shape == got.shape else was_finite.all()
        if broken.any():
            return True
    return False


def _worst_row_cosine(got: np.ndarray, wanted: np.ndarray) -> float | None:
    if got.dtype.kind != "f" or got.ndim < 2 or got.shape[-1] < 2 or got.size == got.shape[-1]:
        return None
    with np.errstate(all="ignore"):
        a, b = got.astype(np.float64), wanted.astype(np.float64)
        cosines = (a * b).sum(-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))
    cosines[(a == 0).all(-1) != (b == 0).all(-1)] = 0.0
    cosines = cosines[np.isfinite(cosines)]
    return min(1.0, float(cosines.min())) if cosines.size else None


def _errors(
    got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each element's error, and how far it is beyond the tolerance. Adds the dot products to `products`."""
    equal = np.asarray(got == wanted)
    if dtypes.name_of(got) == "string":
        return ~equal * 1.0, ~equal * 1.0
    with np.errstate(all="ignore"):
        a, b = got.real.astype(np.float64), wanted.real.astype(np.float64)
        equal = equal | (np.isnan(a) & np.isnan(b))
        errors = np.where(equal, 0.0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
        finite = np.isfinite(a) & np.isfinite(b)
        a, b = np.where(finite, a, 0.0), np.where(finite, b, 0.0)
        products += [(a * b).sum(), (a * a).sum(), (b * b).sum()]
        if got.dtype.kind != "f":
            errors = np.where(equal, 0.0, np.maximum(errors, 1.0 if wanted.dtype.kind != "f" else 1e-300))
            return errors, errors
        return errors, np.maximum(0.0, errors - atol - rtol * np.abs(b))


def _top1_agreement(got: np.ndarray, wanted: np.ndarray) -> tuple[float, int] | None:
    """Labels agree if they are equal, and scores if the same class has the largest.

    Where the values could be either, both readings must agree.
    """
    is_8_bit = got.dtype.itemsize == 1 and got.dtype.kind in "iu"
    if got.dtype.kind != "f" and not is_8_bit:
        return _share(got == wanted)
    readings = [_agreement_of_scores(got, wanted)]
    if is_8_bit and wanted.min() >= 0 and wanted.max() < MOST_8_BIT_LABELS:
        as_labels = _share(got == wanted)
        readings = [as_labels] if got.ndim > 2 else [*readings, as_labels]
    elif got.ndim == 1 and got.size > 1 and _are_separate_probabilities(wanted):
        readings.append(_share((got > 0.5) == (wanted > 0.5)))
    return min((each for each in readings if each is not None), default=None)


def _are_separate_probabilities(values: np.ndarray) -> bool:
    return bool(values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1 and abs(values.sum() - 1) > 0.01)


def _share(agrees: np.ndarray) -> tuple[float, int]:
    return float(agrees.mean()), agrees.size


def _agreement_of_scores(got: np.ndarray, wanted: np.ndarray) -> tuple[float, int] | None:
    axis = _class_axis(got.shape)
    if not got.ndim or got.shape[axis] < 2:
        return None
    broken = (np.isnan(got) != np.isnan(wanted)).any(axis)
    judged = (_is_finite(got) | _is_finite(wanted)).any(axis)
    agrees = (got.argmax(axis) == wanted.argmax(axis)) & ~broken
    return _share(agrees[judged]) if judged.any() else None


def _class_axis(shape: tuple[int, ...]) -> int:
    """The last, unless the scores are a picture with its channels first."""
    if len(shape) < 4 or shape[1] == shape[2] != shape[-1]:
        return -1
    return 1 if shape[-2] == shape[-1] or shape[1] < shape[-1] else -1
