"""One round: a new process for each side, and measurements so close together that all sides see the same machine."""

import random
import statistics
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..measuring.subject import Subject
from ..metrics import Metric
from ..process import launcher
from ..settings import Settings
from ..support import clock
from .methods import FRESH_PROCESSES, Method
from .processes import Processes, Readings
from .side import Side
from .side_process import import_for_rounds

# The children of one server share its address layout. A round on new pages, without a load, counts as half a round.
_ROUNDS_PER_SERVER = 6
_ROUNDS_TO_PREPARE_A_SERVER = 3
# Each load has a small bias of its own, which only more rounds average out. So a round measures for about as long
# as rounds take to start, unless its metric or its input sets need more.
_MEASURING_PER_LOADING = 0.7
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 2.5
_LONGER_FOR_A_TAIL = 5
_SLOW_LOAD_SECONDS = 0.3


class Step(NamedTuple):
    """What a round measures, and how."""

    metric: Metric
    method: Method
    fresh: bool = False
    """The processes are not forked, and load one after the other, so that their own metrics hold."""


class Rounds:
    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._launcher = launcher.Launcher(partial(import_for_rounds, sorted({subject.path for subject in subjects})))
        self.draw = random.Random()
        self._played_on_server = 0.0
        self._starts: list[float] = []
        self._processes: Processes | None = None

    def __enter__(self) -> "Rounds":
        return self

    def __exit__(self, *_: object) -> None:
        self._end_processes()
        self._launcher.close()

    def prepare(self, settings: Settings) -> None:
        """Let the first fork server make its imports while the caller does something else."""
        self._launcher.prepare(settings)

    def play(self, sides: Sequence[Side], step: Step, seconds: float, lanes: int = 1) -> list[Readings]:
        """Play a round in each lane, and measure for at most about `seconds`.

        A side that fails gets its error, and the others play on.
        """
        if step.metric.name == "cold":
            processes = Processes(sides, self.draw)
            processes.start_cold()
        else:
            began = clock.now_ns()
            if not step.method.by_cpu_clock:  # by the wall clock, another process's work would show
                self._launcher.wait_until_idle()
            processes = self._start(sides, lanes, fresh=step.fresh or step.method == FRESH_PROCESSES)
            if step.method.by_cpu_clock and self._played_on_server > _ROUNDS_PER_SERVER - _ROUNDS_TO_PREPARE_A_SERVER:
                for side in sides:
                    self._launcher.prepare_renewal(side.subject.settings)
            if step.method != FRESH_PROCESSES:
                self._starts.append(clock.seconds_since(began))
                processes.measure(step.metric, step.method, *self._length(processes, step.metric, seconds))
        played = processes.readings()
        for readings in played:
            for side, reading in readings.items():
                side.add(reading, self.draw)
        return played

    def _length(self, processes: Processes, metric: Metric, seconds: float) -> tuple[float, float]:
        """How long to measure, and how long at most if the metric or the input sets need more."""
        usual = max(_SHORTEST_SECONDS, statistics.fmean(self._starts[-_ROUNDS_PER_SERVER:]))
        if processes.loading_seconds >= _SLOW_LOAD_SECONDS:
            usual = min(usual, _MEASURING_PER_LOADING * processes.loading_seconds)
        if metric.is_tail:  # a shorter round would give no ratio at all
            return min(usual, seconds), max(_LONGEST_SECONDS, _LONGER_FOR_A_TAIL * seconds)
        return min(usual, seconds), min(_LONGEST_SECONDS, 2 * seconds)

    def _start(self, sides: Sequence[Side], lanes: int, *, fresh: bool) -> Processes:
        if self._played_on_server >= _ROUNDS_PER_SERVER:
            self._end_processes()
            self._launcher.renew()
            self._played_on_server = 0
        kept = self._processes
        if kept and not fresh and kept.loading_seconds >= _SLOW_LOAD_SECONDS and kept.start_again(sides, lanes):
            self._played_on_server += 0.5
            return kept
        self._played_on_server += 1
        self._end_processes()
        self._processes = Processes(sides, self.draw, lanes)
        self._processes.start(self._launcher, fresh=fresh)
        return self._processes

    def _end_processes(self) -> None:
        if self._processes:
            self._processes.close()
        self._processes = None
