"""The ways in which a round can time its sides, and which of them suits."""

from collections.abc import Sequence
from typing import NamedTuple

from ..metrics import Metric
from ..support import system
from .blocks import NO_REFILL_ABOVE_NS
from .side import Side

# Shorter inferences fit many times into one short turn, and at once they evict each other from the caches.
_BY_CPU_CLOCK_ABOVE_NS = 50_000
_LIKE_SIZE_RATIO, _LIKE_SIZE_BYTES = 1.05, 128 * 1024


class Method(NamedTuple):
    name: str
    by_cpu_clock: bool = False
    """Then the sides share one CPU, and other processes do not count."""


AT_ONCE = Method("at once", by_cpu_clock=True)
IN_TURNS_BY_CPU = Method("in turns by CPU time", by_cpu_clock=True)
IN_TURNS = Method("in turns")
FRESH_PROCESSES = Method("fresh processes")


def method_for(sides: Sequence[Side], metric: Metric) -> Method:
    """At once, the kernel alternates the sides within their inferences."""
    if metric.scope == "process":
        return FRESH_PROCESSES
    if not system.LINUX or metric.is_tail or metric.higher_is_better:
        return IN_TURNS
    for side in sides:
        if not side.survey.uses_one_cpu or side.concurrency.streams or side.survey.typical_ns < _BY_CPU_CLOCK_ABOVE_NS:
            return IN_TURNS
    return IN_TURNS_BY_CPU if _refill_unequally(sides) else AT_ONCE


def _refill_unequally(sides: Sequence[Side]) -> bool:
    """At once, each side must refill the caches in every time slice, which costs the larger model more.

    A turn leaves the refill out, unless one inference is so long that it refills them anyway.
    """
    if all(side.survey.typical_ns >= NO_REFILL_ABOVE_NS for side in sides):
        return False
    sizes = [side.survey.model_bytes for side in sides]
    return max(sizes) > max(_LIKE_SIZE_RATIO * min(sizes), min(sizes) + _LIKE_SIZE_BYTES)
