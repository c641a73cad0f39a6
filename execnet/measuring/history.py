"""What a steady loop hides: memory over time, the input that raises it, and the cost of a shape's first use.

Inputs are blamed only in the warm-up, between two inferences. The timed part is looked at from another thread.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

from ..results.records import FirstUse, MemoryHistory
from ..stats.samples import Samples
from ..support import clock, system
from ..workload.workload import Workload
from .second_pass import shapes_of

_MOST_POINTS, _MOST_TIMED_POINTS = 200, 40
_FIRST_CHANCES_A_LOOK = 2
# Smaller changes are the noise of the allocators.
_LEAST_MB, _LEAST_SHARE = 4.0, 0.03
_SHARE_OF_A_CAUSE = 0.25
_PARTS = 4
_QUEUES_MB, _INFERENCES_TO_FILL_THEM = 6.0, 30_000


class Point(NamedTuple):
    seconds: float
    held_mb: float
    peak_mb: float
    inferences: int
    """How many had been timed."""


class History:
    """Of one process. Its models are known by their names."""

    def __init__(self) -> None:
        system.release_free_memory()
        self._resident_before = system.resident_memory()
        self._began_ns = 0
        self._untimed: list[Point] = []
        self._timed: list[Point] = []
        self._chances, self._chances_a_look = 0, _FIRST_CHANCES_A_LOOK
        self._progress: Callable[[], tuple[int, int]] | None = None
        self._highest_mb = 0.0
        self._raised_mb: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._times_ns: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

    def _point(self, inferences: int, own_bytes: int) -> Point:
        held_mb = max(0, system.resident_memory() - self._resident_before - own_bytes) / 1e6
        return Point(clock.seconds_since(self._began_ns), held_mb, held_mb, inferences)

    def loaded(self, own_bytes: int = 0) -> None:
        """This too forgets the process's peak."""
        self._began_ns = clock.now_ns()
        self._untimed = [self._point(0, own_bytes)]
        self._raised_mb.clear()
        self._highest_mb = self._untimed[0].held_mb
        system.forget_peak_memory()

    def ran(self, name: str, input_set: int, time_ns: int | None, own_bytes: int) -> None:
        """After an untimed inference. This forgets the process's peak, so the caller notes that first."""
        point = self._point(0, own_bytes)
        peak_mb = max(point.held_mb, (system.peak_memory() - self._resident_before - own_bytes) / 1e6)
        system.forget_peak_memory()
        self._untimed.append(point._replace(peak_mb=peak_mb))
        self._raised_mb[name][input_set] += max(0.0, peak_mb - self._highest_mb)
        self._highest_mb = max(self._highest_mb, peak_mb)
        if time_ns is not None:
            self._times_ns[name][input_set].append(time_ns)

    @contextmanager
    def timing(self, progress: Callable[[], tuple[int, int]]) -> Iterator[None]:
        """`progress` gives the inferences so far, and execnet's own bytes. Of several trials, the last one counts."""
        self._untimed += self._timed
        self._timed, self._chances, self._chances_a_look = [self._point(*progress())], 0, _FIRST_CHANCES_A_LOOK
        self._progress = progress
        try:
            yield
        finally:
            self._progress = None
            self._timed.append(self._point(*progress()))

    def look(self) -> None:
        """For a thread that wakes regularly anyway. It takes few of its chances, and ever fewer in a long run."""
        self._chances += 1
        if (progress := self._progress) and self._chances % self._chances_a_look == 0:
            self._timed.append(self._point(*progress()))
            if len(self._timed) > _MOST_TIMED_POINTS:
                self._timed, self._chances_a_look = self._timed[::2], 2 * self._chances_a_look

    def findings(self, name: str, workload: Workload, samples: Samples) -> dict[str, Any]:
        """Fields of the run."""
        return {
            "memory_history": self._memory(name, workload, samples) if self._untimed and self._timed else None,
            "first_use": _first_use(self._times_ns[name], workload, samples),
        }

    def _memory(self, name: str, workload: Workload, samples: Samples) -> MemoryHistory:
        points, loaded_mb = [*self._untimed, *self._timed], self._untimed[0].held_mb
        highest_mb = max(point.peak_mb for point in points)
        noise_mb = max(_LEAST_MB, _LEAST_SHARE * highest_mb)
        # The lowest, since a look may fall into an inference.
        held_mb = min(point.held_mb for point in self._timed[-max(1, len(self._timed) // _PARTS) :])
        found = MemoryHistory("levels off", _thinned(points), self._timed[0].seconds, held_mb)
        if growth := _growth_mb_per_1000(self._timed, noise_mb + _own_growth_mb(samples)):
            found.trend, found.growth_mb_per_1000 = "keeps growing", growth
        elif highest_mb - held_mb > max(noise_mb, (highest_mb - loaded_mb) / 2):
            found.trend = "is returned"
        raised = dict(self._raised_mb[name])
        if raised and not workload.unit.mix.shapes:  # where all sets have one shape, the first to run pays for all
            del raised[next(iter(raised))]
        cause = max(raised, key=raised.__getitem__, default=None)
        if cause is not None and raised[cause] > max(noise_mb, _SHARE_OF_A_CAUSE * (highest_mb - loaded_mb)):
            found.raised_by, found.raised_mb, found.raised_by_shape = cause, raised[cause], _shape_of(workload, cause)
        return found


def _own_growth_mb(samples: Samples) -> float:
    """What execnet's histograms and queues may have taken as they filled. Each merge leaves as much again behind."""
    every_series = [samples.latency, *samples.groups.values(), *samples.parts.values()]
    histograms_mb = sum(block.counts.nbytes for series in every_series for block in series.blocks) / 1e6
    return 2 * histograms_mb + _QUEUES_MB * min(1.0, samples.count / _INFERENCES_TO_FILL_THEM)


def _growth_mb_per_1000(points: Sequence[Point], noise_mb: float) -> float:
    """Above 0 if each part of the run holds clearly more than the one before. One step is no growth."""
    if len(points) < _PARTS:
        return 0.0
    edges = [len(points) * part // _PARTS for part in range(_PARTS + 1)]
    lows = [min(points[start:end], key=lambda point: point.held_mb) for start, end in pairwise(edges)]
    grown_mb, inferences = lows[-1].held_mb - lows[0].held_mb, lows[-1].inferences - lows[0].inferences
    is_steady = all(later.held_mb - earlier.held_mb > grown_mb / 10 for earlier, later in pairwise(lows))
    return 1000 * grown_mb / inferences if grown_mb > noise_mb and is_steady and inferences > 0 else 0.0


def _thinned(points: Sequence[Point]) -> list[tuple[float, float, float]]:
    """Every peak stays."""
    step = -(-len(points) // _MOST_POINTS)
    parts = [points[:1], *(points[start : start + step] for start in range(1, len(points), step))]
    return [
        (round(part[-1].seconds, 4), round(part[-1].held_mb, 2), round(max(point.peak_mb for point in part), 2))
        for part in parts
    ]


def _first_use(times_ns: dict[int, list[int]], workload: Workload, samples: Samples) -> FirstUse | None:
    """Against the set's timed inferences, if those also ran alone and back to back, and its second use."""
    rows = samples.rows[samples.rows["failed"] == 0]
    are_alike = not samples.queued and not rows["worker"].any()
    services, first_ms, later_ms = rows["end"] - rows["start"], {}, {}
    for input_set, (first, *others) in times_ns.items():
        timed = services[rows["input_set"] == input_set].tolist() if are_alike else []
        if later := [*others, *timed]:
            first_ms[input_set], later_ms[input_set] = first / 1e6, statistics.median_low(later) / 1e6
    if not first_ms:
        return None
    extra_ms = {input_set: first_ms[input_set] - later_ms[input_set] for input_set in first_ms}
    worst = max(extra_ms, key=extra_ms.__getitem__)
    median_ms = statistics.median(extra_ms.values())
    return FirstUse(len(extra_ms), median_ms, worst, _shape_of(workload, worst), first_ms[worst], later_ms[worst])


def _shape_of(workload: Workload, input_set: int) -> str:
    """Its name in the mix, or else the shape of its largest input."""
    mix = workload.unit.mix
    if mix.shapes and not mix.has_ranges:
        return mix.shapes[mix.shape_of_set[input_set]]
    return "x".join(map(str, max(shapes_of(workload, input_set), key=math.prod, default=())))
