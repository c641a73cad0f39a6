"""Taking the binding of inputs and the handling of outputs out of a throughput."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import numpy as np

from ..schedule.traffic import Traffic


@contextmanager
def only_inferences(traffic: Sequence[Traffic], side_by_side: int, *, with_cpu: bool = False) -> Iterator[None]:
    """Of the time that is measured inside, keep what the inferences need without the gaps between them.

    `side_by_side` is how many can run at once at full speed. Where outputs are kept, each worker's time is known, and
    the time is never less than the busiest's. `with_cpu` shortens the CPU time by the same share.
    """
    before = _totals(traffic)
    try:
        yield
    finally:
        busy_ns, active_ns, cpu_ns = (_totals(traffic) - before).T
        busiest_ns = max(map(sum, zip_longest(*(each.busy_ns for each in traffic), fillvalue=0)), default=0)
        needed_ns = max(busiest_ns, busy_ns.sum() / side_by_side)
        idle = 1 - needed_ns / active_ns.max() if 0 < needed_ns < active_ns.max() else 0
        for each, active, cpu in zip(traffic, active_ns, cpu_ns, strict=True):
            each.samples.active_ns -= float(idle * active)
            if with_cpu:
                each.samples.cpu_ns = (each.samples.cpu_ns or 0) - float(idle * cpu)


def _totals(traffic: Sequence[Traffic]) -> np.ndarray:
    """For each: the time inside inferences, the measured time and the CPU time."""
    samples = (each.samples for each in traffic)
    return np.array(
        [(each.count and each.count * each.latency.mean, each.active_ns, each.cpu_ns or 0) for each in samples]
    )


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
