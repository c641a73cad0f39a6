"""Measuring for as long as it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..measuring.measurement import Measurement
from ..metrics import METRICS, Limit
from ..schedule.interface import Arrivals, Ending
from ..settings import Settings
from ..stats import stopping
from ..stats.intervals import is_thin
from ..stats.samples import Samples
from ..support import clock, pauses
from ..support.units import show_percent
from ..workload.units.unit import Unit

TARGET_ERROR = 0.01
MAX_SECONDS, MAX_SECONDS_FOR_INTERVALS = 10.0, 45.0
_SHORTEST_SECONDS = 1.0
_SHORTEST_OPEN_SECONDS = 3.0
_GROWTH = 1.6
_FEW_CYCLES = 50


@dataclass(frozen=True)
class Length:
    seconds: float
    count: float
    target_error: float | None
    """None if the run lasts for its time or its count, whatever it has found."""
    limits: Sequence[Limit]
    until_intervals: bool = False
    """Whether it may run late to give each group an interval."""

    @classmethod
    def of(cls, settings: Settings) -> "Length":
        length, count = settings.length, settings.load.iterations
        target = length.target_error or (None if count or length.duration else TARGET_ERROR)
        seconds = length.duration or (math.inf if count else MAX_SECONDS)
        return cls(seconds, count or math.inf, target, settings.limits.all, not length.duration)

    def is_met(self, measurement: Measurement) -> bool:
        if self.target_error is None or not _has_every_interval(measurement):
            return False
        for model, samples in zip(measurement.models, measurement.samples, strict=True):
            if model.workload.unit.untimed_sets(samples.count_by_set):
                return False
            if not stopping.is_enough(samples, self.target_error, self.limits):
                return False
        return True


def measure_closed(measurement: Measurement, length: Length) -> None:
    """Looks at the samples ever more rarely: each look is a chance to stop on a lucky interval."""
    began = clock.now_ns()
    next_look = _SHORTEST_SECONDS if length.target_error else math.inf
    while not measurement.stop.is_set():
        left = length.count - min(each.count for each in measurement.samples)
        measurement.measure(max(1e-9, min(next_look, length.seconds) - pauses.working_seconds_since(began)), left)
        elapsed = pauses.working_seconds_since(began)
        if elapsed >= length.seconds and length.until_intervals and math.isinf(length.count):
            _run_late(measurement, began, length.limits)
        if elapsed >= length.seconds or measurement.samples[0].count >= length.count:
            return
        if elapsed >= next_look:
            if length.is_met(measurement):
                _even_out(measurement, length.seconds - elapsed)
                return
            next_look = elapsed * _GROWTH


def _has_every_interval(measurement: Measurement) -> bool:
    return all(
        series.count >= model.workload.unit.fewest_per_group
        for model, samples in zip(measurement.models, measurement.samples, strict=True)
        for series in samples.groups.values() or [samples.latency]
    )


def _run_late(measurement: Measurement, began: int, limits: Sequence[Limit]) -> None:
    """Until each group has an interval, and each tail that has a limit has enough inferences beyond it."""

    def has_a_thin_tail() -> bool:
        count = min(each.count for each in measurement.samples)
        return any(is_thin(count, METRICS[limit.metric].quantile or 0) for limit in limits)

    while not measurement.stop.is_set() and (has_a_thin_tail() or not _has_every_interval(measurement)):
        if pauses.working_seconds_since(began) > MAX_SECONDS_FOR_INTERVALS:
            return
        measurement.measure(count=measurement.concurrency.in_flight)


def _even_out(measurement: Measurement, seconds: float) -> None:
    """Run the input sets that have had fewer turns than the others, while that still shows in the figures."""
    unit, turns = measurement.models[0].workload.unit, measurement.samples[0].count_by_set
    if len(measurement.models) == 1 and turns.max() < _FEW_CYCLES and (order := unit.catching_up(turns)):
        measurement.measure(seconds, len(order), order=order)


def measure_open(measurement: Measurement, arrivals: Arrivals, length: Length) -> Ending:
    began = clock.now_ns()

    def enough() -> bool:
        return pauses.working_seconds_since(began) >= _SHORTEST_OPEN_SECONDS and length.is_met(measurement)

    return measurement.measure(length.seconds, length.count, arrivals=arrivals, enough=enough)


def ending(unit: Unit, samples: Samples, length: Length) -> tuple[str, bool | None]:
    """Why the run stopped, and whether it is stable: None if nobody asked it to be."""
    if unit.fewest_per_group:  # its own table shows how well each figure is known
        return "", None
    error = stopping.worst_error(samples)
    known = f"the median is known to ±{error:.1%}" if math.isfinite(error) else "too few inferences for an interval"
    if length.target_error is None:
        return f"{'at the count' if samples.count >= length.count else 'at the time'} asked for; {known}", None
    if error > length.target_error:
        return f"at the limit, unstable: {known}, not {show_percent(length.target_error)}", False
    return f"when precise enough: {known}", True
