"""The verdict on a comparison, from one log-ratio per round. It stays valid however often it is asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..results.records import Verdict

ALPHA = 0.01
MIN_ROUNDS = 4
_ROUNDS_PER_TRIMMED = 6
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
    level = ((_SLACK * alpha) ** 2 * _PRIOR_PRECISION / (count + _PRIOR_PRECISION)) ** (1 / count)
    explained = (1 - level) * (count + _PRIOR_PRECISION) / count
    if len(values) < MIN_ROUNDS or explained >= 1:
        return Estimate(math.exp(centre), 0.0, math.inf)
    variance = float(np.clip(values, kept[0], kept[-1]).var()) * len(values) / count
    radius = min(20.0, math.sqrt(variance * explained / (1 - explained)))
    return Estimate(math.exp(centre), math.exp(centre - radius), math.exp(centre + radius))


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
