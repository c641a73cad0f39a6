"""--find-rate: the highest arrival rate at which every limit holds."""

import math
from collections.abc import Callable, Sequence

from ..results import RateTrial
from ..stats import stopping
from ..stats.samples import Samples
from ..stats.summary import summary_of
from ..units import Limit, show_ms

RESOLUTION = 1.1
_LOWEST_SHARE = 1 / 32
_MARGIN = 0.92
_CONFIRMATIONS = 4


def trial_verdict(rate: float, samples: Sequence[Samples], limits: Sequence[Limit], overloaded: bool) -> RateTrial:
    """A limit holds only if it does at the bad end of its interval, so that a fresh run will agree."""
    if overloaded or not all(each.count for each in samples):
        return RateTrial(rate, False, "overloaded" if overloaded else "no request arrived: raise --duration")
    worst: dict[Limit, float] = {}
    for each in samples:
        summary = summary_of(each)
        for limit in limits:
            # A tail with no interval has few samples beyond it, and the largest stands in.
            bounds = stopping.bounds_ms(each, limit.metric)
            value = (
                bounds[1]
                if bounds
                else getattr(summary, "max_ms" if limit.metric in summary.thin else f"{limit.metric}_ms")
            )
            worst[limit] = max(worst.get(limit, 0.0), value)
    detail = ", ".join(f"{limit.metric} up to {show_ms(value)}" for limit, value in worst.items())
    return RateTrial(rate, all(limit.holds(value) for limit, value in worst.items()), detail)


def highest_rate(capacity: float, holds: Callable[[float], bool]) -> float | None:
    """Bisect below the closed loop's `capacity`, and then confirm with a fresh trial a little lower."""
    low, high = None, capacity
    rate = capacity * 0.6
    while low is None or high / low > RESOLUTION:
        if holds(rate):
            low = rate
        else:
            high = rate
        rate = high / 2 if low is None else math.sqrt(low * high)
        if rate < capacity * _LOWEST_SHARE:
            return None
    for attempt in range(_CONFIRMATIONS):
        low *= _MARGIN if attempt == 0 else _MARGIN**2
        if holds(low := float(f"{low:.3g}")):
            return low
    return None
