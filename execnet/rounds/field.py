"""Any number of sides, measured in the same rounds. `compare`, `gate`, `sweep` and `bench` all use it."""

import math
from collections.abc import Collection, Iterator, Sequence

from ..metrics import METRICS, Metric
from ..support import clock, system
from .methods import FRESH_PROCESSES, IN_TURNS, method_for
from .processes import Readings, SideWaits
from .readings import Reading, log_ratio
from .rounds import Rounds, Step
from .side import Side

_SIDES_AT_A_TIME = 8
_LANES = 2
_SHARE_OF_MEMORY = 0.5
_PROCESS_BYTES = 100e6
_STARVED_ABOVE = 0.2


def _bytes_of(side: Side) -> float:
    """Moving to new pages takes a second copy for a moment."""
    memory = side.survey.facts.run.memory
    return _PROCESS_BYTES + 2e6 * (memory.peak_mb if memory else 0) + side.workload_file.stat().st_size


class Field:
    def __init__(self, sides: Sequence[Side], metric: Metric, also: Collection[str] = ()) -> None:
        """`also` names further metrics that the rounds must give, as the wall clock has them."""
        self.metric, self._also = metric, [METRICS[name] for name in also]
        self.method = method_for(sides, metric)
        if self.method.by_cpu_clock and also:
            self.method = IN_TURNS
        self._sides = list(sides)
        self._room = _SHARE_OF_MEMORY * system.available_memory()
        self._rounds: list[dict[Side, tuple[Reading, Reading]]] = []
        """For each side that played: the anchor's reading beside it, and its own."""
        self.seconds = 0.0
        self.last_seconds = 0.0
        """What the latest call of `play` took."""

    @property
    def played(self) -> int:
        return len(self._rounds)

    def play(self, rounds: Rounds, sides: Sequence[Side], seconds: float, *, most: float = math.inf) -> None:
        """Play one round or more, but not over `most`. The first side is the anchor, which meets every other."""
        began = clock.now_ns()
        sides = list(dict.fromkeys(sides))
        try:
            self._rounds += self._in_groups(rounds, sides, seconds, most)
        except SideWaits:
            for side in self._sides:
                side.forget()
            self.method = IN_TURNS
            self._rounds = self._in_groups(rounds, sides, seconds, most)
        self.last_seconds = clock.seconds_since(began)
        self.seconds += self.last_seconds

    def _in_groups(
        self, rounds: Rounds, sides: list[Side], seconds: float, most: float
    ) -> list[dict[Side, tuple[Reading, Reading]]]:
        anchor, others = sides[0], rounds.draw.sample(sides[1:], len(sides) - 1)
        lanes = self._lanes(sides) if most >= _LANES else 1
        played: list[dict[Side, tuple[Reading, Reading]]] = [{} for _ in range(lanes)]
        for group in self._groups(anchor, others):
            lanes_readings: list[Readings] = []
            for step in self._steps():
                if playing := [side for side in group if side.error is None]:
                    lanes_readings = rounds.play(playing, step, seconds * len(group) / 2, lanes)
            if anchor.error:
                break
            for one_round, readings in zip(played, lanes_readings, strict=True):
                one_round |= {side: (readings[anchor], reading) for side, reading in readings.items()}
        return played

    def _groups(self, anchor: Side, others: list[Side]) -> Iterator[list[Side]]:
        """As many as fit in memory together, and at least two."""
        group = [anchor]
        for side in others:
            if len(group) >= _SIDES_AT_A_TIME or (len(group) > 1 and sum(map(_bytes_of, [*group, side])) > self._room):
                yield group
                group = [anchor]
            group.append(side)
        yield group

    def _lanes(self, sides: Sequence[Side]) -> int:
        if not self.method.by_cpu_clock or _LANES * sum(map(_bytes_of, sides)) > self._room:
            return 1
        return min(_LANES, system.usable_cpus(), len(system.separate_cores()))

    def _steps(self) -> list[Step]:
        """The field's own metric comes last, and gives the readings."""
        cold, needed = METRICS["cold"], [self.metric, *self._also]
        steps = []
        if warm := [metric for metric in needed if metric != cold]:
            fresh = any(metric.scope == "process" for metric in warm)
            if self.metric.scope == "inference":
                steps.append(Step(self.metric, self.method, fresh))
            elif any(metric.scope == "inference" for metric in warm):
                steps.append(Step(METRICS["p50"], IN_TURNS, fresh))
            else:
                steps.append(Step(warm[0], FRESH_PROCESSES))
        if cold in needed:
            steps.insert(len(steps) if self.metric == cold else 0, Step(cold, FRESH_PROCESSES))
        return steps

    def readings(self, side: Side) -> list[tuple[Reading, Reading]]:
        """For each of its rounds: the anchor's reading, and its own."""
        return [each[side] for each in self._rounds if side in each]

    def gaps(self, side: Side, other: Side, metric: Metric | None = None) -> list[float]:
        """For each round that both played, a log-ratio that is above zero if `side` was worse."""
        metric, found = metric or self.metric, []
        for each in self._rounds:
            if side not in each or other not in each:
                continue
            if each[side][0] is each[other][0]:
                gap = log_ratio(each[other][1], each[side][1], metric)
            else:  # they were in different groups
                own, theirs = log_ratio(*each[side], metric), log_ratio(*each[other], metric)
                gap = None if own is None or theirs is None else own - theirs
            if gap is not None:
                found.append(gap)
        return found

    def is_held_back(self, side: Side, other: Side) -> bool:
        """Whether it wants more CPUs than the other, and other work kept it from having them."""
        wanted = side.survey.most_threads
        if self.metric.scope != "inference" or not other.survey.most_threads < wanted <= system.usable_cpus():
            return False
        return side.queued_share > _STARVED_ABOVE
