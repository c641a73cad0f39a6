"""--find-rate: the highest arrival rate at which every limit holds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..metrics import METRICS, Limit
from ..results.records import RateTrial
from ..stats.intervals import SAMPLES_BEYOND_A_TAIL
from ..stats.samples import Samples
from ..support.units import show_ms

RESOLUTION = 1.1
_LOWEST_SHARE = 1 / 32
# A tail rises slowly with the rate, so runs near the boundary go either way. The answer stays this far below it.
_LEAST_ROOM, _MOST_ROOM = 0.88, 0.8
# The first rate gets two trials, because one stall of the machine is enough to break a tail.
_STEPS_DOWN = (1.0, 1.0, 0.93, 0.9, 0.8, 0.6, 0.5, 0.5)


def trial_seconds(rate: float, limits: Sequence[Limit], usual: float) -> float:
    """At a low rate, up to three times the usual, so that each tail has an interval."""
    needed = 1.1 * SAMPLES_BEYOND_A_TAIL / (1 - max(METRICS[limit.metric].quantile or 0.5 for limit in limits))
    return max(usual, min(3 * usual, needed / rate))


def trial_verdict(rate: float, samples: Sequence[Samples], limits: Sequence[Limit], *, overloaded: bool) -> RateTrial:
    if overloaded or not all(each.count for each in samples):
        return RateTrial(rate, False, "overloaded" if overloaded else "no request arrived: raise --duration")
    worst = {limit: max(METRICS[limit.metric].value(each.timings()) or 0.0 for each in samples) for limit in limits}
    detail = ", ".join(f"{limit.metric} {show_ms(ms)}" for limit, ms in worst.items())
    return RateTrial(rate, all(limit.holds(ms) for limit, ms in worst.items()), detail)


class Outcome(NamedTuple):
    held: bool
    service_ns: float
    """The mean time of one inference, which shows how fast the machine was during the trial."""


def highest_rate(capacity: float, trial: Callable[[float], Outcome]) -> float | None:
    """Bisect below the closed loop's `capacity`, leave room for the machine's drift, and confirm with a fresh trial."""
    services: dict[float, float] = {}

    def holds(rate: float) -> bool:
        held, services[rate] = trial(rate)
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
    room = min(_LEAST_ROOM, max(_MOST_ROOM, services[low] / max(1.0, *services.values())))
    rate = math.sqrt(low * high) * room
    for step in _STEPS_DOWN:
        rate = float(f"{rate * step:.3g}")
        if holds(rate):
            return rate
    return None
