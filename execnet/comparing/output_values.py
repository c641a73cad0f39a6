"""The check of outputs that needs no configuration: has one become constant, or grossly different?"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..tensors import dtypes
from ..tensors.compare import MOST_8_BIT_LABELS, is_blank, leaves
from ..tensors.spec import Value
from . import likeness
from .likeness import LARGEST_FACTOR, LEAST_CORRELATION, Likeness, factor_of

# A baseline must be this like itself, which is far within the limits, or chance would fail an equal model.
_STEADY_CORRELATION, _STEADY_FACTOR = 0.9, 1.1
_FEWEST_RANDOM_VALUES = 1000
_COMMONEST_OF_VARIED = 0.75


class Scope(Enum):
    """What is left to judge. An output that has become constant always counts."""

    ALL = auto()
    SCALE = auto()
    NOTHING = auto()


class Finding(NamedTuple):
    change: str = ""
    """It follows the output's name."""
    doubt: str = ""
    """Why it could not be judged in full."""
    measured: Likeness | None = None


@dataclass
class Series:
    """One output of one side, for each inference."""

    values: Sequence[Value]

    @cached_property
    def layouts(self) -> list[object]:
        return [[(place, array.shape) for place, array in leaves(value)] for value in self.values]

    @cached_property
    def rows(self) -> list[np.ndarray]:
        return [_flat(value) for value in self.values]

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        return [dtypes.widened(array) for value in self.values for _, array in leaves(value) if array.size]

    @cached_property
    def numbers(self) -> np.ndarray:
        """Without those that only rule out a class."""
        joined = np.concatenate(self.rows)
        return joined[np.isfinite(joined) & ~likeness.is_masked(joined)]

    @property
    def is_text(self) -> bool:
        return any(row.dtype == object for row in self.rows)

    @property
    def has_labels(self) -> bool:
        """Narrow integers that use much of their range are scores, pixels or sound."""
        if self.is_text or not all(array.dtype.kind in "biu" for array in self.arrays):
            return self.is_text
        return all(each.itemsize > 2 or 0 <= each.min() <= each.max() < MOST_8_BIT_LABELS for each in self.arrays)

    @property
    def has_probabilities(self) -> bool:
        def sums_to_one(array: np.ndarray) -> bool:
            axes = [axis for axis, size in enumerate(array.shape) if size > 1]
            return any(np.allclose(array.sum(axis, np.float64), 1, atol=0.02) for axis in axes)

        return all(array.dtype.kind == "f" and sums_to_one(array) for array in self.arrays)

    @property
    def commonest_share(self) -> float:
        """Of the inferences, those that gave its commonest result."""
        keys = [hash(tuple(row)) if row.dtype == object else hash((row + 0.0).tobytes()) for row in self.rows]
        return int(np.unique(keys, return_counts=True)[1].max()) / len(keys)

    @property
    def is_constant(self) -> bool:
        """Apart from rounding, as with a score that is stuck at 1."""
        if self.is_text or any(row.shape != self.rows[0].shape or not np.isfinite(row).all() for row in self.rows):
            return self.commonest_share == 1
        return all(likeness.is_rounding(self.rows[0], row) for row in self.rows)


def _flat(value: Value) -> np.ndarray:
    arrays = [dtypes.widened(array).ravel() for _, array in leaves(value)] or [np.zeros(0)]
    if any(dtypes.name_of(array) == "string" for array in arrays):
        return np.array([str(each) for array in arrays for each in array], object)
    return np.concatenate([array.real for array in arrays], dtype=np.float64)


def _aligned(before: Series, after: Series) -> tuple[np.ndarray, np.ndarray]:
    """The values of the inferences in which both have one shape."""
    places = [place for place, (old, new) in enumerate(zip(before.layouts, after.layouts, strict=True)) if old == new]
    old, new = (np.concatenate([side.rows[place] for place in places] or [np.zeros(0)]) for side in (before, after))
    return old, new


def has_other_form(before: Series, after: Series) -> bool:
    """The number of boxes that a detector finds may differ, since it also differs from input to input."""
    if before.is_text != after.is_text:
        return True
    is_fixed = all(layout == side.layouts[0] for side in (before, after) for layout in side.layouts)
    return is_fixed and before.layouts != after.layouts


def judge(before: Series, after: Series, scope: Scope, repeated: tuple[Series, Series] | None) -> Finding:
    """`repeated` is what the baseline gave for some inputs, and what it gave when it got them again."""
    if change := _degenerate(before, after):
        return Finding(change)
    if scope is Scope.NOTHING:
        return Finding()
    if repeated and not _is_steady(*repeated):
        return _judge_random(before, after, repeated)
    if has_other_form(before, after):
        return Finding("has another shape or type")
    counts = [sum(row.size for row in side.rows) for side in (before, after)]
    if factor_of(max(1, counts[1]) / max(1, counts[0])) > LARGEST_FACTOR:
        return Finding(f"has {counts[1]:,} values in place of {counts[0]:,}")
    old, new = _aligned(before, after)
    if not old.size:
        return Finding(doubt="it is empty, or has another length on each side")
    if before.has_labels:
        if scope is Scope.SCALE or likeness.labels_agree(old, new):
            return Finding()
        return Finding(f"has another label in {np.mean(old != new):.0%} of its places")
    measured = _likeness(before, after)
    masks = "rules out other classes than before" if scope is Scope.ALL and _masks_others(old, new) else ""
    return Finding(_in_words(measured, scope) or masks, measured=measured)


def _masks_others(old: np.ndarray, new: np.ndarray) -> bool:
    before, after = likeness.is_masked(old), likeness.is_masked(new)
    return bool(before.any()) and not likeness.labels_agree(before, after)


def _likeness(before: Series, after: Series) -> Likeness:
    old, new = _aligned(before, after)
    finite = np.isfinite(old) & np.isfinite(new)
    kept = finite & ~likeness.is_masked(old) & ~likeness.is_masked(new)
    if not (likeness.is_masked(old).any() and kept.any()):
        kept = finite
    are_probabilities = before.has_probabilities or after.has_probabilities
    return likeness.likeness(old[kept], new[kept], are_probabilities=are_probabilities)


def _in_words(found: Likeness, scope: Scope) -> str:
    if factor_of(found.size) > LARGEST_FACTOR:
        return f"is {_times(found.size)} as large"
    if scope is Scope.ALL and found.correlation < LEAST_CORRELATION:
        return f"has a correlation of only {found.correlation:.2f} with the baseline's"
    return f"varies {_times(found.spread)} as much" if factor_of(found.spread) > LARGEST_FACTOR else ""


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 10 else f"{ratio:.2g} times"


def _degenerate(before: Series, after: Series) -> str:
    """A change that no retraining explains."""
    if not after.arrays:
        return "is now empty" if before.arrays else ""
    if not (before.is_text or after.is_text):
        old, new = np.concatenate(before.rows), np.concatenate(after.rows)
        if np.isneginf(new).any() and not likeness.is_masked(old).any():
            return "now holds -Inf"
        if old.shape == new.shape and np.isfinite([old, new]).all() and likeness.is_rounding(old, new):
            return ""
        if not new.any() and old.any() and not before.has_labels:
            return "is now all zeros"
    if len(after.rows) > 1 and after.commonest_share == 1 and before.commonest_share <= _COMMONEST_OF_VARIED:
        return "is now the same for every input"
    if all(map(is_blank, after.rows)) and not any(row.size < 2 or is_blank(row) for row in before.rows):
        return "is now one value throughout"
    return ""


def _is_steady(first: Series, again: Series) -> bool:
    if first.layouts != again.layouts:
        return False
    old, new = _aligned(first, again)
    if first.has_labels:
        return bool(np.count_nonzero(old != new) <= old.size // 1000)
    found = _likeness(first, again)
    return found.correlation >= _STEADY_CORRELATION and found.factor <= _STEADY_FACTOR and not _masks_others(old, new)


def _judge_random(before: Series, after: Series, repeated: tuple[Series, Series]) -> Finding:
    """Only the size of many random numbers is steady."""
    doubt = "the baseline gives other values each time"
    if before.has_labels or after.is_text or min(before.numbers.size, after.numbers.size) < _FEWEST_RANDOM_VALUES:
        return Finding(doubt=doubt)
    own, size = (likeness.size_ratio(old.numbers, new.numbers) for old, new in (repeated, (before, after)))
    return Finding(_in_words(Likeness(size=size), Scope.SCALE) if factor_of(own) <= _STEADY_FACTOR else "", doubt)
