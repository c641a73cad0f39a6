"""Measuring input sets that do not fit in memory together. They are read between stretches, and so in no figure."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..schedule.interface import Plan
from ..schedule.traffic import Traffic
from ..stats.samples import Samples
from ..support import clock
from ..workload.lazy import SMALL_BYTES, LazySets

_MOST_PER_WORKER, _FEWEST_PER_WORKER = 256, 2


class Stretches:
    def __init__(self) -> None:
        self._turn = 0
        """How far it has come through the traffic's own cycle."""

    def run(
        self, plan: Plan, sets: LazySets, traffic: Traffic, measure: Callable[[Plan], object], stop: Callable[[], bool]
    ) -> None:
        """The plan's time is that of the stretches alone."""
        cycle, turn = (plan.order, 0) if plan.order else (traffic.order, self._turn)
        fitting = SMALL_BYTES // max(1, sets.largest_bytes * plan.in_flight)
        length = plan.in_flight * min(_MOST_PER_WORKER, max(_FEWEST_PER_WORKER, fitting))
        seconds, left = plan.seconds, plan.count
        while seconds > 0 and left > 0 and not stop():
            order = [cycle[(turn + step) % len(cycle)] for step in range(int(min(length, left)))]
            sets.hold(order)
            first_id, began = traffic.next_id, clock.now_ns()
            # A scheduler enters the order at the id of its next inference.
            stretch = replace(plan, seconds=seconds, count=len(order), order=np.roll(order, first_id).tolist())
            with _without_binding(traffic.samples, min(plan.in_flight, len(traffic.memories), len(order))):
                measure(stretch)
            done = traffic.next_id - first_id
            seconds = seconds - clock.seconds_since(began) if done == len(order) else -math.inf
            left, turn = left - done, turn + done
        if not plan.order:
            self._turn = turn


@contextmanager
def _without_binding(samples: Samples, workers: int) -> Iterator[None]:
    """Each set is bound just before it runs. Only the share of the time in which inferences ran counts."""

    def totals() -> tuple[float, float, float]:
        return samples.latency.mean * samples.count if samples.count else 0, samples.active_ns, samples.cpu_ns or 0

    before = totals()
    yield
    busy_ns, active_ns, cpu_ns = (now - then for now, then in zip(totals(), before, strict=True))
    if 0 < busy_ns < active_ns * workers:
        idle = 1 - busy_ns / (active_ns * workers)
        samples.active_ns -= idle * active_ns
        samples.cpu_ns = before[2] + (1 - idle) * cpu_ns


def close_gaps(rows: np.ndarray) -> float:
    """Likewise for a block: move each worker's rows together. Returns the share of the time that is left."""
    before = after = 0
    for worker in np.unique(rows["worker"]):
        own = np.flatnonzero(rows["worker"] == worker)
        own = own[np.argsort(rows["start"][own])]
        starts, ends = rows["start"][own], rows["end"][own]
        gaps = np.concatenate([[0], np.cumsum(starts[1:] - ends[:-1])])
        for time in ("scheduled", "issued", "start", "end"):
            rows[time][own] -= gaps
        before += int(ends[-1] - starts[0])
        after += int((ends - starts).sum())
    return after / before if before else 1.0
