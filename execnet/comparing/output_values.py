"""The check of outputs that needs no configuration: has one become constant, or grossly different?"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..tensors import dtypes
from ..tensors.chunks import chunks, regrouped
from ..tensors.compare import MOST_8_BIT_LABELS, is_blank, leaves, sums_to_one
from ..tensors.spec import Shape, Value
from . import likeness
from .likeness import LARGEST_FACTOR, LEAST_CORRELATION, Likeness, Magnitudes, Pairs, factor_of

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
    is_random: bool = False


@dataclass
class Series:
    """One output of one side, for each inference. Its values may be on a shelf, and are read a chunk at a time."""

    values: Sequence[Value]

    @cached_property
    def layouts(self) -> list[list[tuple[str, Shape]]]:
        return [[(place, array.shape) for place, array in leaves(value)] for value in self.values]

    @cached_property
    def sizes(self) -> list[int]:
        return [sum(math.prod(shape) for _, shape in layout) for layout in self.layouts]

    @cached_property
    def is_text(self) -> bool:
        return any(dtypes.name_of(array) == "string" for value in self.values for _, array in leaves(value))

    def arrays(self) -> Iterator[np.ndarray]:
        return (dtypes.widened(array) for value in self.values for _, array in leaves(value) if array.size)

    def chunks(self, places: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """The values of these inferences in a row, or else of all. Text comes in one piece."""
        values = self.values if places is None else (self.values[place] for place in places)
        pieces = (piece for value in values for _, array in leaves(value) for piece in chunks(array))
        if self.is_text:
            return iter([np.array([str(each) for piece in pieces for each in piece], object)])
        return regrouped(piece.real for piece in pieces)

    def holds(self, test: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Whether any value passes the test."""
        return any(test(chunk).any() for chunk in self.chunks())

    @cached_property
    def is_masking(self) -> bool:
        return self.holds(likeness.is_masked)

    @cached_property
    def numbers(self) -> tuple[int, float]:
        """Their count and their mean magnitude, without those that only rule out a class."""
        count, total = 0, 0.0
        for chunk in self.chunks():
            kept = chunk[np.isfinite(chunk) & ~likeness.is_masked(chunk)]
            count, total = count + kept.size, total + float(np.abs(kept).sum())
        return count, total / max(1, count)

    @cached_property
    def has_labels(self) -> bool:
        """Narrow integers that use much of their range are scores, pixels or sound."""
        if self.is_text or not all(array.dtype.kind in "biu" for array in self.arrays()):
            return self.is_text
        return all(each.itemsize > 2 or 0 <= each.min() <= each.max() < MOST_8_BIT_LABELS for each in self.arrays())

    @property
    def has_probabilities(self) -> bool:
        def has_an_axis_of_them(array: np.ndarray) -> bool:
            return any(sums_to_one(array, axis, 0.02) for axis, size in enumerate(array.shape) if size > 1)

        return all(array.dtype.kind == "f" and has_an_axis_of_them(array) for array in self.arrays())

    def _keys(self, place: int) -> Iterator[int]:
        return (hash(tuple(each) if self.is_text else (each + 0.0).tobytes()) for each in self.chunks([place]))

    @property
    def commonest_share(self) -> float:
        """Of the inferences, those that gave its commonest result."""
        return max(Counter(tuple(self._keys(place)) for place in range(len(self.values))).values()) / len(self.values)

    @property
    def is_one_result(self) -> bool:
        places = range(1, len(self.values))
        return all(old == new for place in places for old, new in zip_longest(self._keys(0), self._keys(place)))

    @property
    def is_constant(self) -> bool:
        """Apart from rounding, as with a score that is stuck at 1."""
        if self.is_text or len(set(self.sizes)) > 1 or self.holds(lambda chunk: ~np.isfinite(chunk)):
            return self.is_one_result
        return all(Magnitudes.of(partial(self._with_first, place)).is_rounding for place in range(1, len(self.values)))

    def _with_first(self, place: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip(self.chunks([0]), self.chunks([place]), strict=True)


def _places_alike(before: Series, after: Series) -> list[int]:
    """The inferences in which both have one shape, and some values."""
    layouts = enumerate(zip(before.layouts, after.layouts, strict=True))
    return [place for place, (old, new) in layouts if old == new and before.sizes[place]]


def _aligned(before: Series, after: Series) -> Pairs:
    places = _places_alike(before, after)
    return lambda: zip(before.chunks(places), after.chunks(places), strict=True)


def has_other_form(before: Series, after: Series) -> bool:
    """The number of boxes that a detector finds may differ, since it also differs from input to input."""
    if before.is_text != after.is_text:
        return True
    is_fixed = all(layout == side.layouts[0] for side in (before, after) for layout in side.layouts)
    return is_fixed and before.layouts != after.layouts


def distance(before: Series, after: Series) -> float:
    """The mean change as a share of the mean magnitude, or the share of the labels that differ."""
    if before.layouts != after.layouts or before.is_text != after.is_text:
        return 1.0
    pairs = _aligned(before, after)
    if before.has_labels:
        differing, size = likeness.count_differing(pairs)
        return differing / max(1, size)
    sums = Magnitudes.of(lambda: ((_unmasked(old), _unmasked(new)) for old, new in pairs()))
    return 0.0 if sums.is_rounding else sums.change / max(sums.before, sums.after)


def _unmasked(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values) & ~likeness.is_masked(values), values, 0)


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
    counts = [sum(side.sizes) for side in (before, after)]
    if factor_of(max(1, counts[1]) / max(1, counts[0])) > LARGEST_FACTOR:
        return Finding(f"has {counts[1]:,} values in place of {counts[0]:,}")
    if not _places_alike(before, after):
        return Finding(doubt="it is empty, or has another length on each side")
    pairs = _aligned(before, after)
    if before.has_labels:
        if scope is Scope.SCALE or likeness.labels_agree(pairs):
            return Finding()
        differing, size = likeness.count_differing(pairs)
        return Finding(f"has another label in {differing / size:.0%} of its places")
    measured = _likeness(before, after)
    masks = "rules out other classes than before" if scope is Scope.ALL and _masks_others(before, after) else ""
    return Finding(_in_words(measured, scope) or masks, measured=measured)


def _has_masks(before: Series, after: Series) -> bool:
    """Whether the baseline rules out a class, in an inference that can be compared."""
    return before.is_masking and any(
        likeness.is_masked(old).any() for old in before.chunks(_places_alike(before, after))
    )


def _masks_others(before: Series, after: Series) -> bool:
    pairs = _aligned(before, after)
    return _has_masks(before, after) and not likeness.labels_agree(
        lambda: ((likeness.is_masked(old), likeness.is_masked(new)) for old, new in pairs())
    )


def _likeness(before: Series, after: Series) -> Likeness:
    pairs = _aligned(before, after)

    def kept(*, without_masks: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for old, new in pairs():
            counts = np.isfinite(old) & np.isfinite(new)
            if without_masks:
                counts &= ~likeness.is_masked(old) & ~likeness.is_masked(new)
            yield (old, new) if counts.all() else (old[counts], new[counts])

    without_masks = _has_masks(before, after) and any(old.size for old, _ in kept(without_masks=True))
    are_probabilities = before.has_probabilities or after.has_probabilities
    return likeness.likeness(partial(kept, without_masks=without_masks), are_probabilities=are_probabilities)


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
    if not any(after.sizes):
        return "is now empty" if any(before.sizes) else ""
    if not (before.is_text or after.is_text):
        if after.is_masking and after.holds(np.isneginf) and not before.is_masking:
            return "now holds -Inf"
        is_as_long = sum(before.sizes) == sum(after.sizes)
        if is_as_long and Magnitudes.of(lambda: zip(before.chunks(), after.chunks(), strict=True)).is_rounding:
            return ""
        if not after.holds(np.asarray) and before.holds(np.asarray) and not before.has_labels:
            return "is now all zeros"
    if len(after.values) > 1 and after.is_one_result and before.commonest_share <= _COMMONEST_OF_VARIED:
        return "is now the same for every input"
    if all(map(is_blank, after.values)) and min(before.sizes) > 1 and not any(map(is_blank, before.values)):
        return "is now one value throughout"
    return ""


def _is_steady(first: Series, again: Series) -> bool:
    if first.layouts != again.layouts:
        return False
    if first.has_labels:
        differing, size = likeness.count_differing(_aligned(first, again))
        return differing <= size // 1000
    return _likeness(first, again).is_close and not _masks_others(first, again)


def _judge_random(before: Series, after: Series, repeated: tuple[Series, Series]) -> Finding:
    """Only the size of many random numbers is steady."""
    doubt = "the baseline gives other values each time"
    if before.has_labels or after.is_text or min(before.numbers[0], after.numbers[0]) < _FEWEST_RANDOM_VALUES:
        return Finding(doubt=doubt, is_random=True)
    own, size = (likeness.size_ratio(old.numbers[1], new.numbers[1]) for old, new in (repeated, (before, after)))
    change = _in_words(Likeness(size=size), Scope.SCALE) if Likeness(size=own).is_close else ""
    return Finding(change, doubt, is_random=True)
