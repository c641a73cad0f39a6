"""The verdict on a comparison, from one log-ratio per round. It stays valid however often it is asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..results.records import Verdict

ALPHA = 0.01
MIN_ROUNDS = 4
_ROUNDS_PER_TRIMMED = 6
_USUAL_ROUNDS, _MOST_ROUNDS = 12, 10**6
_PRIOR_PRECISION = 0.1
# The martingale's bound allows for infinitely many looks, and over real numbers of rounds it is crossed far less often
# than it allows. This factor takes up that slack. Simulations in the tests hold the error rates that result.
_SLACK = 2.5


@dataclass(frozen=True)
class Estimate:
    """A ratio and its interval. With too few rounds the interval runs from 0 to infinity."""

    ratio: float
    low: float
    high: float

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high)


def estimate(log_ratios: Sequence[float], alpha: float = ALPHA, *, trim: bool = True) -> Estimate:
    """A confidence sequence for the trimmed mean.

    The bound inverts the scale-invariant t-test martingale with a Gaussian mixture (Lai; Wang and Ramdas). Trimming,
    with Yuen's winsorized variance, keeps disturbed rounds from holding up the verdict.
    """
    values = np.sort(np.array(log_ratios, float))
    cut = max(0, len(values) - MIN_ROUNDS) // _ROUNDS_PER_TRIMMED if trim else 0
    kept = values[cut : len(values) - cut]
    centre, count = float(kept.mean()), len(kept)
    variance = float(np.clip(values, kept[0], kept[-1]).var()) * len(values) / count
    if len(values) < MIN_ROUNDS or math.isinf(factor := _radius_per_deviation(count, alpha)):
        return Estimate(math.exp(centre), 0.0, math.inf)
    radius = min(20.0, math.sqrt(variance) * factor)
    return Estimate(math.exp(centre), math.exp(centre - radius), math.exp(centre + radius))


def _radius_per_deviation(count: int, alpha: float) -> float:
    level = ((_SLACK * alpha) ** 2 * _PRIOR_PRECISION / (count + _PRIOR_PRECISION)) ** (1 / count)
    explained = (1 - level) * (count + _PRIOR_PRECISION) / count
    return math.sqrt(explained / (1 - explained)) if explained < 1 else math.inf


def rounds_to_decide(log_ratios: Sequence[float], alpha: float, tolerance: float) -> int:
    """Until the interval is narrow enough for a verdict, if the ratio is no nearer to the tolerance than half of it."""
    if len(log_ratios) < 2:
        return _USUAL_ROUNDS
    limit, size = math.log1p(tolerance), abs(float(np.median(log_ratios)))
    radius = max(limit / 2, limit - size if size <= limit else size - limit / 2)
    deviation, count = float(np.std(log_ratios, ddof=1)), max(_USUAL_ROUNDS, len(log_ratios) + 1)
    while deviation * _radius_per_deviation(count, alpha) > radius and count < _MOST_ROUNDS:
        count = math.ceil(count * 1.1)
    return count


def verdict(found: Estimate, tolerance: float) -> Verdict:
    """A slowdown must be sure to exceed half the tolerance, so that smaller ones are false alarms only at `alpha`."""
    limit, half = 1 + tolerance, 1 + tolerance / 2
    if 1 / limit <= found.low and found.high <= limit:
        return "same"
    if found.low > half and found.ratio > limit:
        return "slower"
    if found.high < 1 / half and found.ratio < 1 / limit:
        return "faster"
    return "inconclusive"


def detectable(found: Estimate, tolerance: float) -> float | None:
    """The smallest slowdown that an interval this wide would have called `slower`."""
    return max(tolerance, found.high / found.ratio * (1 + tolerance / 2) - 1) if found.bounded else None
