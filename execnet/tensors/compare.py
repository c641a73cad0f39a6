"""How far two values differ."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from . import dtypes
from .chunks import chunks, slabs
from .spec import Value, show_shape

# Quantized scores use most of their range, and labels only its start.
MOST_8_BIT_LABELS = 32
_SHARE_OF_SIZE = 1e-3
_FEW_BYTES = 2**18
_SCANNED_AT_ONCE = 2**19


class Difference(Struct):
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
    typical_error: float = 0.0
    typical_size: float = 0.0
    """Root mean squares, of the errors and of the expected values. A label has a size of 1, and is right or wrong."""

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
    if first is second:
        return True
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
        is_judged = dtypes.is_float(dtypes.name_of(array)) and array.size
        if is_judged and not np.isfinite(np.max([part.max() for part in chunks(array)])):
            return True
    return False


def is_blank(value: Value) -> bool:
    """Whether it is several times one value, such as all zeros."""
    arrays = [array for _, array in leaves(value) if array.size]
    if sum(array.size for array in arrays) < 2:
        return False
    first = next(chunks(arrays[0], 1))
    return all((part == first).all() for array in arrays for part in chunks(array))


def sums_to_one(array: np.ndarray, axis: int, slack: float) -> bool:
    return all(np.allclose(part.sum(1, np.float64), 1, atol=slack) for part in slabs(array, axis))


def tolerance_for(actual: Value, expected: Value, most: float) -> float:
    """The absolute tolerance where the user gave none: `most`, or less if that would hide the expected values.

    Zeros have no size to follow. And a narrow type has coarse steps near zero, of which one is allowed.
    """
    size = 0.0
    for _, array in leaves(expected):
        for part in chunks(array) if dtypes.is_float(dtypes.name_of(array)) else ():
            size = max(size, float(np.abs(part).max(initial=0, where=np.isfinite(part))))
            if size * _SHARE_OF_SIZE >= most:
                return most
    steps = [float(np.finfo(each.dtype).smallest_subnormal) for _, each in leaves(actual) if each.dtype == np.float16]
    return min(most, max(size * _SHARE_OF_SIZE, min(max(steps, default=0.0), size / 2))) if size else most


def difference(
    actual: Value, expected: Value, rtol: float = 0.0, atol: float = 0.0, *, by_row: bool = True
) -> Difference:
    """Floats match within atol + rtol * |expected|, and NaN matches NaN. Everything else must be equal.

    Without `by_row`, the top-1 agreement and the worst row are left out.
    """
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
        start = found.count
        for a, b in zip(chunks(got), chunks(wanted), strict=True):
            errors, excess = _errors(a, b, rtol, atol, products)
            if excess[at := int(excess.argmax())] > worst_excess:
                worst_excess, index = float(excess[at]), np.unravel_index(found.count - start + at, got.shape)
                found.worst = f"at {place}{show_shape(tuple(map(int, index)))}: {a[at]!s}, expected {b[at]!s}"
            found.count += a.size
            found.finite += int(np.count_nonzero(_is_finite(a) | _is_finite(b)))
            found.mismatches += int(np.count_nonzero(excess > 0))
            found.max_error = max(found.max_error, float(errors.max()))
            found.total_error += float(errors.sum())
        if by_row and not place:
            got, wanted = dtypes.widened(got), dtypes.widened(wanted)
            found.top1_agreement, found.choices = _top1_agreement(got, wanted) or (None, 0)
            found.worst_row_cosine = _worst_row_cosine(got, wanted)
    if all(map(_holds_labels, theirs.values())):
        found.typical_error, found.typical_size = found.mismatches / max(1, found.count), 1.0
    elif found.count:
        squares = max(0.0, products[1] - 2 * products[0] + products[2]) if found.max_error else 0.0
        found.typical_error, found.typical_size = (math.sqrt(each / found.count) for each in (squares, products[2]))
    norms = math.sqrt(products[1]) * math.sqrt(products[2])
    if math.isinf(found.max_error):
        found.cosine = 0.0
    else:
        found.cosine = min(1.0, float(products[0] / norms)) if 0 < norms < math.inf else float(not found.max_error)
    return found


def _holds_labels(array: np.ndarray) -> bool:
    """Narrow integers that use much of their range are scores, pixels or sound."""
    if dtypes.is_float(dtypes.name_of(array)) or array.dtype.kind == "c":
        return False
    is_narrow = array.dtype.kind in "iu" and array.itemsize <= 2 and array.size
    return not is_narrow or bool(0 <= array.min() <= array.max() < MOST_8_BIT_LABELS)


def _is_finite(array: np.ndarray) -> np.ndarray:
    return np.isfinite(array) if array.dtype.kind in "fc" else np.ones(array.shape, bool)


def has_new_non_finite(actual: Value, expected: Value) -> bool:
    """Whether `actual` has NaN or Inf where `expected` has a number. `expected` may be None, or of another shape."""
    theirs = dict(leaves(expected))
    for place, got in leaves(actual):
        if all(_is_finite(part).all() for part in chunks(got)):
            continue
        if place not in theirs:
            return True
        if theirs[place].shape == got.shape:
            pairs = zip(chunks(got), chunks(theirs[place]), strict=True)
            if any((~_is_finite(ours) & _is_finite(other)).any() for ours, other in pairs):
                return True
        elif all(_is_finite(part).all() for part in chunks(theirs[place])):
            return True
    return False


def _worst_row_cosine(got: np.ndarray, wanted: np.ndarray) -> float | None:
    if got.dtype.kind != "f" or got.ndim < 2 or got.shape[-1] < 2 or got.size == got.shape[-1]:
        return None
    worst = math.inf
    for ours, theirs in zip(slabs(got, -1), slabs(wanted, -1), strict=True):
        cosines = _row_cosines(ours[..., 0], theirs[..., 0])
        worst = min(worst, float(cosines.min(initial=math.inf, where=np.isfinite(cosines))))
    return min(1.0, worst) if worst < math.inf else None


def _row_cosines(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", first, second, dtype=np.float64, casting="unsafe"))

    with np.errstate(all="ignore"):
        ours, theirs = np.sqrt(dots(got, got)), np.sqrt(dots(wanted, wanted))
        return np.where((ours == 0) != (theirs == 0), 0.0, dots(got, wanted) / (ours * theirs))


def _errors(
    got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each element's error, and how far it is beyond the tolerance. Adds the dot products to `products`."""
    if dtypes.name_of(got) == "string":
        return (got != wanted) * 1.0, (got != wanted) * 1.0
    with np.errstate(all="ignore"):
        a, b = got.real.astype(np.float64), wanted.real.astype(np.float64)
        errors = np.abs(a - b)
        if not math.isfinite(errors.max()):
            equal = (got == wanted) | (np.isnan(a) & np.isnan(b))
            errors = np.where(equal, 0.0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
            finite = np.isfinite(a) & np.isfinite(b)
            a, b = np.where(finite, a, 0.0), np.where(finite, b, 0.0)
        products += [(a * b).sum(), (a * a).sum(), (b * b).sum()]
        if got.dtype.kind != "f":
            equal = (got == wanted) | (np.isnan(got.real) & np.isnan(wanted.real))
            errors = np.where(equal, 0.0, np.maximum(errors, 1.0 if wanted.dtype.kind != "f" else 1e-300))
            return errors, errors
        return errors, np.maximum(0.0, errors - atol - rtol * np.abs(b)) if atol or rtol else errors


def _top1_agreement(got: np.ndarray, wanted: np.ndarray) -> tuple[float, int] | None:
    """Labels agree if they are equal, and scores if the same class has the largest.

    Where the values could be either, both readings must agree.
    """
    is_8_bit = got.dtype.itemsize == 1 and got.dtype.kind in "iu"
    if got.dtype.kind != "f" and not is_8_bit:
        return _share(map(np.equal, chunks(got), chunks(wanted)))
    readings = [_agreement_of_scores(got, wanted)]
    if is_8_bit and wanted.min() >= 0 and wanted.max() < MOST_8_BIT_LABELS:
        as_labels = _share(map(np.equal, chunks(got), chunks(wanted)))
        readings = [as_labels] if got.ndim > 2 else [*readings, as_labels]
    elif got.ndim == 1 and got.size > 1 and _are_separate_probabilities(wanted):
        readings.append(_share((a > 0.5) == (b > 0.5) for a, b in zip(chunks(got), chunks(wanted), strict=True)))
    return min((each for each in readings if each is not None), default=None)


def _are_separate_probabilities(values: np.ndarray) -> bool:
    return bool(values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1 and abs(values.sum() - 1) > 0.01)


def _share(agreements: Iterable[np.ndarray]) -> tuple[float, int] | None:
    agreeing = count = 0
    for part in agreements:
        agreeing += int(np.count_nonzero(part))
        count += part.size
    return (agreeing / count, count) if count else None


def _agreement_of_scores(got: np.ndarray, wanted: np.ndarray) -> tuple[float, int] | None:
    axis = _class_axis(got.shape)
    if not got.ndim or got.shape[axis] < 2:
        return None
    return _share(map(_same_choices, slabs(got, axis), slabs(wanted, axis)))


def _same_choices(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each run along axis 1 that has a finite score."""
    agrees = got.argmax(1) == wanted.argmax(1)
    if not (has_non_finite(got) or has_non_finite(wanted)):
        return np.asarray(agrees)
    broken = (np.isnan(got) != np.isnan(wanted)).any(1)
    return np.asarray((agrees & ~broken)[(_is_finite(got) | _is_finite(wanted)).any(1)])


def _class_axis(shape: tuple[int, ...]) -> int:
    """The last, unless the scores are a picture with its channels first."""
    if len(shape) < 4 or shape[1] == shape[2] != shape[-1]:
        return -1
    return 1 if shape[-2] == shape[-1] or shape[1] < shape[-1] else -1
