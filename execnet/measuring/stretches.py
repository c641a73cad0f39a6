"""Measuring input sets that do not fit in memory together. They are read between stretches, and so in no figure."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..schedule.interface import Plan
from ..schedule.traffic import Traffic
from ..support import clock
from ..workload.lazy import SMALL_BYTES, LazySets
from .off_the_clock import only_inferences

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
            workers = min(plan.in_flight, len(traffic.memories), len(order))
            with only_inferences([traffic], workers, with_cpu=True):  # each set is bound just before it runs
                measure(stretch)
            done = traffic.next_id - first_id
            seconds = seconds - clock.seconds_since(began) if done == len(order) else -math.inf
            left, turn = left - done, turn + done
        if not plan.order:
            self._turn = turn
