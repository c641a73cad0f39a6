"""Whether two series of values are grossly different. scripts/check_outputs.py holds the limits against real models."""

import math
from dataclasses import dataclass

import numpy as np

LEAST_CORRELATION = 0.5
LARGEST_FACTOR = 1.6
_MASKED_BELOW = -1e4
_FEWEST_TO_CORRELATE, _SLACK_OF_FEWER = 8, 0.25
_FLOAT32_ROUNDING, _FLOAT16_ROUNDING = 1e-5, 1e-3
_COARSEST_PROBABILITY, _FINEST_PROBABILITY = 1 / 256, 1e-12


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


def factor_of(ratio: float) -> float:
    """How far from 1 it is, in either direction."""
    return max(ratio, 1 / ratio) if ratio else math.inf


def is_masked(values: np.ndarray) -> np.ndarray:
    """Models rule out a class with -Inf or a huge negative number, which would drown all the others."""
    return values <= _MASKED_BELOW


def is_rounding(before: np.ndarray, after: np.ndarray) -> bool:
    """A score that is stuck near 1 varies by less than float16 can hold, so up to 1 that precision is enough."""
    size = _magnitude(before)
    return _magnitude(after - before) <= max(_FLOAT32_ROUNDING * size, _FLOAT16_ROUNDING * min(size, 1))


def likeness(before: np.ndarray, after: np.ndarray, *, are_probabilities: bool) -> Likeness:
    """Both are flat, finite and of one length."""
    if not before.size or is_rounding(before, after):
        return Likeness()
    if before.size < _FEWEST_TO_CORRELATE and _magnitude(after - before) <= _SLACK_OF_FEWER * _magnitude(before):
        return Likeness()
    size = size_ratio(before, after)
    if are_probabilities and min(before.min(), after.min()) >= 0:
        before, after = _logarithms(before, after)
    cosine = _cosine(before, after)
    if before.std() <= _FLOAT32_ROUNDING * _magnitude(before):
        return Likeness(cosine, size)
    correlation = _cosine(before - before.mean(), after - after.mean())
    return Likeness(min(cosine, correlation), size, float(after.std() / before.std()))


def size_ratio(before: np.ndarray, after: np.ndarray) -> float:
    return _magnitude(after) / _magnitude(before) if before.any() else math.inf if after.any() else 1.0


def _magnitude(values: np.ndarray) -> float:
    return float(np.abs(values).mean()) if values.size else 0.0


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    norms = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(first @ second) / norms if norms else 0.0


def _logarithms(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rounding moves the few large probabilities far, and the logits only a little.

    Where a side has rounded some to zero, both are cut off at the smallest that it could hold.
    """
    floors = [each[each > 0].min(initial=_COARSEST_PROBABILITY) for each in (before, after) if not each.all()]
    floor = max([_FINEST_PROBABILITY, *floors])
    return np.log(np.maximum(before, floor)), np.log(np.maximum(after, floor))


def labels_agree(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether they differ at most half as often as unrelated labels would. A few may always differ."""
    kinds, places = np.unique(np.concatenate([before, after]), return_inverse=True)
    old, new = (np.bincount(side, minlength=len(kinds)) / before.size for side in np.split(places, 2))
    few = max(min(4, before.size // 8), before.size // 100)
    return bool(int(np.count_nonzero(before != after)) <= max(few, (1 - float(old @ new)) * before.size / 2))
