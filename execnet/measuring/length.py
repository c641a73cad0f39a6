"""Warming up and measuring for as long as it takes, on any loop."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from ..schedule.loops import Loop
from ..schedule.open_loop import OpenLoop
from ..schedule.traffic import Traffic
from ..settings import Settings
from ..stats import stopping
from ..stats.samples import Samples
from ..support import clock
from ..support.units import Limit, counted, show_percent
from .loops import warm_up_bounds

TARGET_ERROR = 0.01
MAX_SECONDS = 10.0
_SHORTEST_SECONDS = 1.0
_SHORTEST_OPEN_SECONDS = 3.0
_GROWTH = 1.6
_WARM_UP_BLOCK_SECONDS = 0.05
_MAX_WARM_UP_SECONDS = 2.0


@dataclass(frozen=True)
class Length:
    seconds: float
    count: float
    target_error: float | None
    """None if the run lasts for its time or its count, whatever it has found."""
    limits: Sequence[Limit] = ()

    @classmethod
    def of(cls, settings: Settings, limits: Sequence[Limit] = ()) -> "Length":
        length, count = settings.length, settings.load.iterations
        target = length.target_error or (None if count or length.duration else TARGET_ERROR)
        return cls(length.duration or (math.inf if count else MAX_SECONDS), count or math.inf, target, limits)

    def is_met(self, traffic: Sequence[Traffic]) -> bool:
        target = self.target_error
        return target is not None and all(stopping.is_enough(each.samples, target, self.limits) for each in traffic)


def warm_up(loop: Loop, traffic: Sequence[Traffic], asked: str | None, stop: threading.Event) -> str:
    """Returns how it ended."""
    began, total = clock.now_ns(), 0
    medians: list[float] = []
    while not stop.is_set():
        for each in traffic:
            each.samples = Samples(each.samples.grouping, cap=0)
        if asked is None:
            loop.measure(_WARM_UP_BLOCK_SECONDS)
        elif asked != "0":
            loop.measure(*warm_up_bounds(asked))
        total += traffic[0].samples.count
        if asked is not None:
            return f"{counted(total, 'inference')}, as asked"
        # The quickest shape stands for a mix, whose median would jump with the draw.
        medians.append(
            sum(min(each.histogram().quantile(0.5) for each in t.samples.alike) for t in traffic if t.samples.count)
        )
        if stopping.has_settled(medians):
            return f"{counted(total, 'inference')}, until timing settled"
        if clock.seconds_since(began) >= _MAX_WARM_UP_SECONDS:
            break
    return f"{counted(total, 'inference')}, until its time was up"


def measure_closed(loop: Loop, traffic: Sequence[Traffic], length: Length, stop: threading.Event) -> None:
    """Looks at the samples ever more rarely: each look is a chance to stop on a lucky interval."""
    began = clock.now_ns()
    next_look = _SHORTEST_SECONDS if length.target_error else math.inf
    while not stop.is_set():
        left = length.count - min(each.samples.count for each in traffic)
        loop.measure(max(1e-9, min(next_look, length.seconds) - clock.seconds_since(began)), left)
        elapsed = clock.seconds_since(began)
        if elapsed >= length.seconds or traffic[0].samples.count >= length.count or length.is_met(traffic):
            return
        next_look = elapsed * _GROWTH


def measure_open(loop: OpenLoop, traffic: Sequence[Traffic], length: Length) -> None:
    began = clock.now_ns()
    loop.enough = lambda: clock.seconds_since(began) >= _SHORTEST_OPEN_SECONDS and length.is_met(traffic)
    loop.measure(length.seconds, length.count)


def ending(samples: Samples, length: Length) -> tuple[str, bool | None]:
    """Why the run stopped, and whether it is stable: None if nobody asked it to be."""
    error = stopping.worst_error(samples)
    known = f"the median is known to ±{error:.1%}" if math.isfinite(error) else "too few inferences for an interval"
    if length.target_error is None:
        return f"{'at the count' if samples.count >= length.count else 'at the time'} asked for; {known}", None
    if error > length.target_error:
        return f"at the limit, unstable: {known}, not {show_percent(length.target_error)}", False
    return f"when precise enough: {known}", True
