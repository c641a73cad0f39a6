"""When an open loop's requests are due, and when it counts as overloaded. Both schedulers follow this."""

import math
from collections.abc import Iterator

import numpy as np

from .interface import Plan

MAX_BACKLOG = 10_000
MAX_DELAY_NS = 2_000_000_000
ASK_EVERY_NS = 500_000_000
_CHUNK = 4096


def planned_arrivals(plan: Plan, traffic_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In chunks and in order of time: the nanoseconds from the start, and the traffic that each request is for."""
    assert plan.arrivals
    draw, gap = np.random.default_rng(plan.arrivals.seed), 1 / plan.arrivals.rate
    # For each traffic, the times that have been drawn and not yet given out. The last of them always stays.
    drawn, given = [np.zeros(1) for _ in range(traffic_count)], [0] * traffic_count
    size = max(16, int(min(_CHUNK // traffic_count, plan.count)))
    while True:
        for index, times in enumerate(drawn):
            if len(times) <= size:
                gaps = draw.exponential(gap, size) if plan.arrivals.kind == "poisson" else np.full(size, gap)
                drawn[index] = np.concatenate([times, times[-1] + gaps.cumsum()])
        horizon = min(plan.seconds, *(times[-1] for times in drawn))
        parts = []
        for index, times in enumerate(drawn):
            count = int(np.searchsorted(times, horizon - 1e-10))
            parts.append(times[: int(min(count, max(0, plan.count - given[index])))])
            drawn[index], given[index] = times[count:], given[index] + count
        offsets = np.rint(np.concatenate(parts) * 1e9).astype(np.int64)
        traffic = np.repeat(np.arange(traffic_count, dtype=np.int32), [len(part) for part in parts])
        if len(offsets):
            order = offsets.argsort(kind="stable")
            yield offsets[order], traffic[order]
        if horizon >= plan.seconds or (math.isfinite(plan.count) and min(given) >= plan.count):
            return
