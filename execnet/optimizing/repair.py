"""From a fast candidate that breaks a limit to one that holds it, by returning the most harmful nodes to float."""

import shutil
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ..settings import Judging
from ..support import clock, files
from ..support.errors import ExecnetError
from . import harm, limits, making
from .crew import Call, Crew, OutOfTime
from .harm import Group
from .making import Job, Made

_SHARE_FOR_PROBES = 0.6
_SECONDS_ON_A_PROBE_S_INPUTS, _MOST_PROBED_SETS = 0.3, 16


def _values(results: list[Any]) -> list[Any]:
    """None for those that ran out of time."""
    for each in results:
        if isinstance(each, ExecnetError) and not isinstance(each, OutOfTime):
            raise each
    return [None if isinstance(each, OutOfTime) else each for each in results]


class Repair:
    """It remembers the harm of one candidate's nodes, so that a safer model can be made quickly."""

    def __init__(self, job: Job, made: Made, judging: Judging, *, for_size: bool) -> None:
        self._job, self._made, self._for_size = job, made, for_size
        self._limits = limits.with_room(judging)
        self._harms: dict[Group, float] = {}
        self._order: list[Group] = []

    def holding(self, crew: Crew, seconds: float, sets: int, per_set: float, unlike: Made | None = None) -> Made | None:
        """A model that holds the limits with some room. It has at most half the harm of one that it is `unlike`."""
        began = clock.now_ns()
        if not self._harms:
            probed = tuple(range(min(sets, _MOST_PROBED_SETS, max(1, int(_SECONDS_ON_A_PROBE_S_INPUTS / per_set)))))
            self._measure(crew, _SHARE_FOR_PROBES * seconds, probed)
        made: dict[int, Made] = {}

        def holds(counts: Sequence[int]) -> list[bool | None]:
            calls = [self._first(count) for count in counts]
            results = _values(crew.map(calls, seconds - clock.seconds_since(began)))
            made.update({count: each[0] for count, each in zip(counts, results, strict=True) if each})
            return [each and not limits.breach(each[1], self._limits) for each in results]

        best = made.pop(harm.most_that_hold(self._most(unlike), holds, crew.size), None)
        for each in made.values():
            shutil.rmtree(each.path.parent, ignore_errors=True)
        if best is None and clock.seconds_since(began) >= seconds:
            raise OutOfTime("The budget ended before it was done.")
        return best

    def _measure(self, crew: Crew, seconds: float, sets: tuple[int, ...]) -> None:
        began, made, nodes = clock.now_ns(), self._made, list(self._made.nodes)

        def probe(group: Group) -> Call:
            return Call(
                f"probing node {nodes.index(group[0]) + 1} of {len(nodes)}", making.harm, (self._job, made, group, sets)
            )

        def measure(groups: Sequence[Group]) -> list[float | None]:
            return _values(crew.map([*map(probe, groups)], seconds - clock.seconds_since(began)))

        # Each process loads its libraries in the first probe, so the second tells how long the others will take.
        starting = [Call("profiling", making.profile, (self._job, made.prepared)), *[probe((nodes[0],))] * crew.size]
        profile = _values(crew.map(starting, seconds))[0]
        second = clock.now_ns()
        measure([(nodes[0],)] * crew.size)
        probes = int(crew.size * (seconds - clock.seconds_since(began)) / max(1e-3, clock.seconds_since(second)))
        self._harms = harm.harm_by_group(nodes, measure, probes, crew.size)
        gains = made.nodes if self._for_size or not profile else {each.name: each.ms for each in profile.nodes}
        self._order = harm.by_worth(self._harms, gains)

    def _most(self, unlike: Made | None) -> int:
        if unlike is None:
            return len(self._order) - 1
        before = [group for group in self._order if group[0] not in unlike.keep]
        sums = list(accumulate(self._harms[group] for group in before))
        return min(len(before) - 1, sum(each <= sums[-1] / 2 for each in sums))

    def _first(self, count: int) -> Call:
        quantized = {name for group in self._order[:count] for name in group}
        keep = [name for name in self._made.nodes if name not in quantized]
        arguments = (self._job, self._made, keep, files.scratch_folder())
        return Call(f"trying {len(keep)} in float", making.partly_in_float, arguments)
