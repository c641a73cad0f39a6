"""--find-rate: the highest arrival rate at which a new run will hold every limit.

A real trial gives only a yes or a no, and by chance. So its requests are replayed through a simulated queue, on a
machine as slow as this one may become, and the next real trial checks the rate that comes out.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from ..metrics import METRICS, Limit
from ..results.records import RateTrial
from ..stats.samples import Samples
from ..support.units import show_ms
from .queue_replay import Replay

RESOLUTION = 1.1
FEWEST_TRIALS = 3
# A search that has not settled by then takes the next rate that holds.
_TRIALS_UNTIL_LATE, _LATE_STEP = 6, 0.7
_FIRST_SHARE, _LOWEST_SHARE = 0.4, 1 / 32
_REQUESTS_BEYOND_A_TAIL = 3
_PARTS_OF_A_TRIAL, _FEWEST_IN_A_PART = 3, 10
# These were tuned on the drifting machines of scripts/simulate_rate_search.py.
_DEVIATIONS, _LEAST_DRIFT, _MOST_DRIFT = 1.4, 0.06, 0.4
_BELOW_A_FAILURE, _BELOW_A_SUCCESS = 0.85, 0.5


def trial_seconds(rate: float, limits: Sequence[Limit], usual: float) -> float:
    """At a low rate, up to three times the usual, so that each tail is more than one request."""
    needed = _REQUESTS_BEYOND_A_TAIL / (1 - max(METRICS[limit.metric].quantile or 0.5 for limit in limits))
    return max(usual, min(3 * usual, needed / rate))


def trial_verdict(rate: float, samples: Sequence[Samples], limits: Sequence[Limit], *, overloaded: bool) -> RateTrial:
    if overloaded or not all(each.count for each in samples):
        return RateTrial(rate, False, "overloaded" if overloaded else "no request arrived: raise --duration")
    worst = {limit: max(METRICS[limit.metric].value(each.timings()) or 0.0 for each in samples) for limit in limits}
    detail = ", ".join(f"{limit.metric} {show_ms(ms)}" for limit, ms in worst.items())
    return RateTrial(rate, all(limit.holds(ms) for limit, ms in worst.items()), detail)


class Outcome(NamedTuple):
    held: bool
    samples: Sequence[Samples]
    """Of each model in the pool."""


class _Trial:
    def __init__(self, rate: float, held: bool, samples: Sequence[Samples], workers: int) -> None:
        self.rate, self.held = rate, held
        has_requests = all(each.count for each in samples)
        self.replay = Replay(rate, samples, workers) if has_requests else None
        first = samples[0]
        self.groups = first.grouping.of(first.rows)
        self.log_services = np.log(np.maximum(1, first.rows["end"] - first.rows["start"]))


def highest_rate(
    capacity: float,
    limits: Sequence[Limit],
    workers: int,
    trial: Callable[[float], Outcome],
    between_trials: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> float | None:
    """`capacity` is the closed loop's throughput. The last trial has held, at the answer or above it."""
    trials: list[_Trial] = []
    rate, lowest = capacity * _FIRST_SHARE, capacity * _LOWEST_SHARE
    while rate >= lowest:
        rate = _rounded(rate)
        held, samples = trial(rate)
        with between_trials():
            trials.append(_Trial(rate, held, samples, workers))
            safe = _safe_rate(trials, limits, capacity)
        del samples  # or their rows would outlast the next trial
        is_late = len(trials) >= _TRIALS_UNTIL_LATE
        if held and (is_late or (len(trials) >= FEWEST_TRIALS and safe < rate * RESOLUTION)):
            return min(rate, _rounded(safe))
        if held:
            rate = max(safe, lowest)
        elif safe:
            rate = min(safe, rate * _LATE_STEP) if is_late else safe
        elif len(trials) > 1:  # the first rate gets two trials, because one stall is enough to break a tail
            rate /= 2
    return None


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def _safe_rate(trials: Sequence[_Trial], limits: Sequence[Limit], capacity: float) -> float:
    """What the trials say together, or 0. A real failure outweighs any replay."""
    rates, ceiling = [], math.inf
    floor = _BELOW_A_SUCCESS * max((each.rate for each in trials if each.held), default=0.0)
    for trial, slowdown in zip(trials, _slowdowns(trials), strict=True):
        rate = trial.replay.highest_rate(limits, slowdown, capacity * _LOWEST_SHARE, capacity) if trial.replay else 0.0
        if trial.held:
            rates.append(max(rate, floor))
        elif rate:  # otherwise a stall broke it, which no lower rate would have helped
            rates.append(rate)
            ceiling = min(ceiling, _BELOW_A_FAILURE * trial.rate)
    if not rates:
        return 0.0
    failed = [each.rate for each in trials if not each.held]
    if len(failed) > 1:  # but only one of two failures can be such an accident, and none of three
        ceiling = min(ceiling, _BELOW_A_FAILURE * (max(failed) if len(failed) == 2 else min(failed)))
    return min(ceiling, statistics.median_low(rates))


def _slowdowns(trials: Sequence[_Trial]) -> list[float]:
    """For each trial: how much slower than then the machine may be in a new run, by how its speed has varied."""
    groups = np.concatenate([each.groups for each in trials])
    logs = np.concatenate([each.log_services for each in trials])
    usual = np.bincount(groups, logs) / np.maximum(1, np.bincount(groups))
    excesses = [each.log_services - usual[each.groups] for each in trials]
    levels = [
        float(part.mean())
        for excess in excesses
        if len(excess)
        for part in np.array_split(excess, min(_PARTS_OF_A_TRIAL, math.ceil(len(excess) / _FEWEST_IN_A_PART)))
    ] or [0.0]
    slow = statistics.mean(levels) + min(_MOST_DRIFT, _LEAST_DRIFT + _DEVIATIONS * statistics.pstdev(levels))
    return [math.exp(slow - excess.mean()) if len(excess) else 1.0 for excess in excesses]
