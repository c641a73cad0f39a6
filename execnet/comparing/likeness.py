"""Whether two series of values are grossly different. scripts/check_outputs.py holds the limits against real models."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

LEAST_CORRELATION = 0.5
LARGEST_FACTOR = 1.6
_CLOSE_CORRELATION, _CLOSE_FACTOR = 0.9, 1.1
_MASKED_BELOW = -1e4
_FEWEST_TO_CORRELATE, _SLACK_OF_FEWER = 8, 0.25
_FLOAT32_ROUNDING, _FLOAT16_ROUNDING = 1e-5, 1e-3
_COARSEST_PROBABILITY, _FINEST_PROBABILITY = 1 / 256, 1e-12
Pairs = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]
"""Each call goes through the baseline's and the candidate's values anew, in flat chunks of equal lengths."""


@dataclass(frozen=True)
class Likeness:
    """Of the candidate's numbers to the baseline's."""

    correlation: float = 1.0
    """Or the cosine, if that is lower."""
    size: float = 1.0
    """The ratio of their mean magnitudes."""
    spread: float = 1.0
    """The ratio of their standard deviations, which a large common offset does not hide."""

    @property
    def factor(self) -> float:
        return max(factor_of(self.size), factor_of(self.spread))

    @property
    def is_close(self) -> bool:
        """So far within the limits that chance cannot take other inputs beyond them."""
        return self.correlation >= _CLOSE_CORRELATION and self.factor <= _CLOSE_FACTOR


def factor_of(ratio: float) -> float:
    """How far from 1 it is, in either direction."""
    return max(ratio, 1 / ratio) if ratio else math.inf


def is_masked(values: np.ndarray) -> np.ndarray:
    """Models rule out a class with -Inf or a huge negative number, which would drown all the others."""
    return values <= _MASKED_BELOW


@dataclass
class Magnitudes:
    """The sums of the absolute values."""

    count: int = 0
    before: float = 0.0
    after: float = 0.0
    change: float = 0.0

    @classmethod
    def of(cls, pairs: Pairs) -> "Magnitudes":
        found = cls()
        for before, after in pairs():
            found.count += before.size
            found.before += float(np.abs(before).sum())
            found.after += float(np.abs(after).sum())
            with np.errstate(invalid="ignore"):
                found.change += float(np.abs(after - before).sum())
        return found

    @property
    def is_rounding(self) -> bool:
        """A score that is stuck near 1 varies by less than float16 can hold, so up to 1 that precision is enough."""
        most = max(_FLOAT32_ROUNDING * self.before, _FLOAT16_ROUNDING * min(self.before, self.count))
        return math.isfinite(self.change) and self.change <= most


def likeness(pairs: Pairs, *, are_probabilities: bool) -> Likeness:
    """All the values are finite."""
    sums = Magnitudes.of(pairs)
    if sums.is_rounding or (sums.count < _FEWEST_TO_CORRELATE and sums.change <= _SLACK_OF_FEWER * sums.before):
        return Likeness()
    size = size_ratio(sums.before, sums.after)
    if are_probabilities and all(each.min(initial=0) >= 0 for pair in pairs() for each in pair):
        pairs = _logarithms(pairs)
        sums = Magnitudes.of(pairs)
    means = np.sum([[each.sum() for each in pair] for pair in pairs()], axis=0) / sums.count
    plain, centred = np.zeros(3), np.zeros(3)
    for before, after in pairs():
        plain += _products(before, after)
        centred += _products(before - means[0], after - means[1])
    spreads = np.sqrt(centred[1:] / sums.count)
    if spreads[0] <= _FLOAT32_ROUNDING * sums.before / sums.count:
        return Likeness(_cosine(plain), size)
    return Likeness(min(_cosine(plain), _cosine(centred)), size, float(spreads[1] / spreads[0]))


def size_ratio(before: float, after: float) -> float:
    return after / before if before else math.inf if after else 1.0


def _products(first: np.ndarray, second: np.ndarray) -> list[float]:
    # Not by BLAS, whose threads cost more than they save on a chunk.
    return [np.einsum("i,i", *pair) for pair in ((first, second), (first, first), (second, second))]


def _cosine(products: np.ndarray) -> float:
    norms = math.sqrt(products[1]) * math.sqrt(products[2])
    return float(products[0]) / norms if norms else 0.0


def _logarithms(pairs: Pairs) -> Pairs:
    """Rounding moves the few large probabilities far, and the logits only a little.

    Where a side has rounded some to zero, both are cut off at the smallest that it could hold.
    """
    smallest, has_zero = [_COARSEST_PROBABILITY] * 2, [False] * 2
    for pair in pairs():
        for side, each in enumerate(pair):
            smallest[side] = float(each.min(initial=smallest[side], where=each > 0))
            has_zero[side] |= not each.all()
    floor = max([_FINEST_PROBABILITY, *compress(smallest, has_zero)])
    return lambda: ((np.log(np.maximum(old, floor)), np.log(np.maximum(new, floor))) for old, new in pairs())


def count_differing(pairs: Pairs) -> tuple[int, int]:
    """How many places differ, and how many there are."""
    counts = [(int(np.count_nonzero(before != after)), before.size) for before, after in pairs()]
    return sum(differing for differing, _ in counts), sum(size for _, size in counts)


def labels_agree(pairs: Pairs) -> bool:
    """Whether they differ at most half as often as unrelated labels would. A few may always differ."""
    differing, size = count_differing(pairs)
    if differing <= max(min(4, size // 8), size // 100):
        return True
    if differing > size / 2:
        return False
    old, new = tallies = Counter[object](), Counter[object]()
    for pair in pairs():
        for tally, labels in zip(tallies, pair, strict=True):
            kinds, counts = np.unique(labels, return_counts=True)
            tally.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))
    by_chance = sum(count * new[kind] for kind, count in old.items()) / size**2
    return differing <= (1 - by_chance) * size / 2
