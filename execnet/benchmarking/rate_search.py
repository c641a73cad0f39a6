"""--find-rate: the highest arrival rate at which every limit holds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..metrics import METRICS, Limit
from ..results import RateTrial
from ..stats import stopping
from ..stats.intervals import SAMPLES_BEYOND_A_TAIL, is_thin
from ..stats.samples import Samples
from ..support.units import show_ms

RESOLUTION = 1.1
_LOWEST_SHARE = 1 / 32
_MOST_ROOM = 0.85
_STEPS_DOWN = (0.88, 0.92, 0.85, 0.8, 0.6, 0.5, 0.5)


def trial_seconds(rate: float, limits: Sequence[Limit], usual: float) -> float:
    """At a low rate, up to three times the usual, so that each tail has an interval."""
    needed = 1.1 * SAMPLES_BEYOND_A_TAIL / (1 - max(METRICS[limit.metric].quantile or 0.5 for limit in limits))
    return max(usual, min(3 * usual, needed / rate))


def trial_verdict(
    rate: float, samples: Sequence[Samples], limits: Sequence[Limit], *, overloaded: bool, confirming: bool
) -> RateTrial:
    """When `confirming`, a limit must hold at the bad end of its interval, so that a fresh run will agree."""
    if overloaded or not all(each.count for each in samples):
        return RateTrial(rate, False, "overloaded" if overloaded else "no request arrived: raise --duration")

    def value(each: Samples, metric: str) -> float:
        if confirming and (bounds := stopping.bounds_ms(each, metric)):
            return bounds[1]
        # A tail with no interval has few samples beyond it, and the largest stands in.
        if confirming and is_thin(each.count, METRICS[metric].quantile or 0.5):
            metric = "max"
        return METRICS[metric].value(each.timings()) or 0.0

    worst = {limit: max(value(each, limit.metric) for each in samples) for limit in limits}
    detail = ", ".join(f"{limit.metric} {'up to ' * confirming}{show_ms(ms)}" for limit, ms in worst.items())
    return RateTrial(rate, all(limit.holds(ms) for limit, ms in worst.items()), detail)


class Outcome(NamedTuple):
    held: bool
    service_ns: float
    """The mean time of one inference, which shows how fast the machine was during the trial."""


def highest_rate(capacity: float, trial: Callable[[float, bool], Outcome]) -> float | None:
    """Bisect below the closed loop's `capacity`, leave room for the machine's drift, and confirm with a fresh trial."""
    services: dict[float, float] = {}

    def holds(rate: float, confirming: bool = False) -> bool:
        held, services[rate] = trial(rate, confirming)
        return held

    low, high = None, capacity
    rate = capacity * 0.6
    while low is None or high / low > RESOLUTION:
        # Until one holds, a failure halves the rate: too much to stake on one stall of the machine.
        if holds(rate) or (high == capacity and low is None and holds(rate)):
            low = rate
        else:
            high = rate
        rate = high / 2 if low is None else math.sqrt(low * high)
        if rate < capacity * _LOWEST_SHARE:
            return None
    # The rate that held would load the workers more whenever the machine is as slow as the search has seen it.
    low *= max(_MOST_ROOM, services[low] / max(1.0, *services.values()))
    for step in _STEPS_DOWN:
        if holds(low := float(f"{low * step:.3g}"), confirming=True):
            return low
    return None
