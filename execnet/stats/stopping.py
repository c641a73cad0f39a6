"""When to stop warming up, and when to stop measuring."""

import math
from collections.abc import Sequence

from ..metrics import METRICS, Limit
from .intervals import interval, median_error
from .samples import Samples

_FEWEST = 32


def has_settled(medians: Sequence[float]) -> bool:
    """Whether successive blocks have stopped getting faster."""
    return len(medians) >= 3 and min(medians[-2:]) > 0.98 * min(medians[:-2])


def is_decided(samples: Samples, limit: Limit) -> bool:
    """Whether a limit's verdict is the same at both ends of its interval."""
    bounds = interval(samples.latency, limit.metric)
    return bounds is not None and limit.holds(bounds[0] / 1e6) == limit.holds(bounds[1] / 1e6)


def worst_error(samples: Samples) -> float:
    """How well the median is known: for a mix, that of the shape that is known least well."""
    if samples.count < _FEWEST:
        return math.inf
    alike = [samples.groups[name] for name in samples.grouping.recurring if samples.groups[name].count]
    return max(map(median_error, alike or [samples.latency]))


def is_enough(samples: Samples, target_error: float, limits: Sequence[Limit]) -> bool:
    tails = [limit for limit in limits if METRICS[limit.metric].is_tail]
    return worst_error(samples) <= target_error and all(is_decided(samples, limit) for limit in tails)
