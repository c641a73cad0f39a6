"""One round: a new process for each side, and measurements so close together that all sides see the same machine."""

import random
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..measuring.subject import Subject
from ..measuring.survey import cores_of_one_kind, shared_cpu
from ..metrics import Metric
from ..process import launcher
from ..process.child import Child
from ..settings import Settings
from ..support import clock, system
from ..support.errors import ExecnetError, blamed_on
from .blocks import NO_REFILL_ABOVE_NS, Turns, plan_turns
from .readings import Block, Reading
from .side import Side
from .side_process import SideProcess, import_for_rounds

AT_ONCE, IN_TURNS, FRESH_PROCESSES = "at once", "in turns", "fresh processes"
# Shorter inferences fit many times into one short turn, and at once they evict each other from the caches.
_AT_ONCE_ABOVE_NS = 50_000
_LIKE_SIZE_RATIO, _LIKE_SIZE_BYTES = 1.05, 128 * 1024
_MOST_WAITING, _MOST_WAITING_ONCE = 0.01, 0.1
# The children of one server share its address layout. A round on new pages, without a load, counts as half a round.
_ROUNDS_PER_SERVER = 6
_ROUNDS_TO_PREPARE_A_SERVER = 3
# Each load has a small bias of its own, which only more rounds average out. So a round measures for about as long
# as rounds take to start, unless its metric or its input sets need more.
_MEASURING_PER_LOADING = 0.7
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 2.5
_LONGER_FOR_A_TAIL = 5
_MIN_BLOCKS = 3
_SLOW_LOAD_SECONDS = 0.3


def method_for(sides: Sequence[Side], metric: Metric) -> str:
    """At once, the sides share one CPU, and the kernel alternates them within their inferences."""
    if metric.scope == "process":
        return FRESH_PROCESSES
    if not system.LINUX or metric.is_tail or metric.higher_is_better:
        return IN_TURNS
    for side in sides:
        if not side.survey.uses_one_cpu or side.concurrency.streams or side.survey.typical_ns < _AT_ONCE_ABOVE_NS:
            return IN_TURNS
    if _refill_unequally(sides):
        return IN_TURNS
    return AT_ONCE


def _refill_unequally(sides: Sequence[Side]) -> bool:
    """At once, each side must refill the caches in every time slice, which costs the larger model more.

    A turn leaves the refill out, unless one inference is so long that it refills them anyway.
    """
    if all(side.survey.typical_ns >= NO_REFILL_ABOVE_NS for side in sides):
        return False
    sizes = [side.survey.model_bytes for side in sides]
    return max(sizes) > max(_LIKE_SIZE_RATIO * min(sizes), min(sizes) + _LIKE_SIZE_BYTES)


class SideWaits(Exception):
    """A side sleeps or waits during its inferences. The CPU clock misses that, so the sides must take turns."""


def _waits(blocks: Sequence[Block]) -> bool:
    """One short wait can be the system's doing, such as a page fault."""
    waits = [block.waited_ns for block in blocks if block.waited_ns > 0]
    return sum(waits) > (_MOST_WAITING if len(waits) > 1 else _MOST_WAITING_ONCE) * sum(
        block.cpu_ns for block in blocks
    )


class Rounds:
    def __init__(self, subjects: Sequence[Subject], *, keep_going: bool = False) -> None:
        """With `keep_going`, a side that fails gets its error and the others play on."""
        self._launcher = launcher.Launcher(partial(import_for_rounds, sorted({subject.path for subject in subjects})))
        self._keep_going = keep_going
        self._draw = random.Random()
        self._played_on_server = 0.0
        self._longest_seconds = _LONGEST_SECONDS
        self._starts: list[float] = []
        self._processes: _Processes | None = None

    def __enter__(self) -> "Rounds":
        return self

    def __exit__(self, *_: object) -> None:
        self._end_processes()
        self._launcher.close()

    def prepare(self, settings: Settings) -> None:
        """Let the first fork server make its imports while the caller does something else."""
        self._launcher.prepare(settings)

    def play(self, sides: Sequence[Side], metric: Metric, method: str, seconds: float, *, fresh: bool = False) -> None:
        """Give each side one more reading, and measure for at most about `seconds`.

        With `fresh`, the processes are not forked, and load one after the other, so that their own metrics hold.
        """
        if not sides:
            return
        if metric.name == "cold":
            processes = _Processes(self._draw.sample(list(sides), len(sides)), self._draw, self._keep_going)
            processes.start_cold()
        else:
            began = clock.now_ns()
            if method != AT_ONCE:  # by the wall clock, another process's work would show
                self._launcher.wait_until_idle()
            try:
                processes = self._start(sides, fresh=fresh or method == FRESH_PROCESSES)
            finally:  # a file that is half replaced is the better explanation for a failed load
                for side in sides:
                    side.survey.require_same_files()
            if method == AT_ONCE and self._played_on_server > _ROUNDS_PER_SERVER - _ROUNDS_TO_PREPARE_A_SERVER:
                for side in sides:
                    self._launcher.prepare_renewal(side.subject.settings)
            if method != FRESH_PROCESSES:
                if metric.is_tail:  # also past the budget, since a shorter round would give no ratio at all
                    self._longest_seconds = max(self._longest_seconds, _LONGER_FOR_A_TAIL * seconds)
                self._starts.append(clock.seconds_since(began))
                usual = max(_SHORTEST_SECONDS, statistics.fmean(self._starts[-_ROUNDS_PER_SERVER:]))
                if processes.loading_seconds >= _SLOW_LOAD_SECONDS:
                    usual = min(usual, _MEASURING_PER_LOADING * processes.loading_seconds)
                processes.measure(metric, min(usual, seconds), self._longest_seconds, at_once=method == AT_ONCE)
        for side in processes.playing():
            side.survey.require_same_files()
            side.add(processes.readings[side], self._draw)

    def _start(self, sides: Sequence[Side], *, fresh: bool) -> "_Processes":
        if self._played_on_server >= _ROUNDS_PER_SERVER:
            self._end_processes()
            self._launcher.renew()
            self._played_on_server = 0
        if self._processes and not fresh and self._processes.start_again(sides):
            self._played_on_server += 0.5
            return self._processes
        self._played_on_server += 1
        self._end_processes()
        self._processes = _Processes(self._draw.sample(list(sides), len(sides)), self._draw, self._keep_going)
        self._processes.start(self._launcher, fresh=fresh)
        return self._processes

    def _end_processes(self) -> None:
        if self._processes:
            self._processes.close()
        self._processes = None


class _Processes:
    """One for each side."""

    def __init__(self, sides: list[Side], draw: random.Random, keep_going: bool) -> None:
        self._sides, self._draw, self._keep_going = sides, draw, keep_going
        self._children: dict[Side, Child] = {}
        self.readings: dict[Side, Reading] = {side: side.new_reading() for side in sides}
        self.loading_seconds = 0.0

    def close(self) -> None:
        with ExitStack() as stack:
            for child in self._children.values():
                stack.callback(child.close)

    def playing(self) -> list[Side]:
        return [side for side in self._sides if side.error is None]

    def _attempt(self, side: Side, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except ExecnetError as error:
            if not self._keep_going:
                raise blamed_on(side.name, error) from None
            side.error = error
            return None

    def _ask_together(self, calls: dict[Side, tuple[Any, ...]], *, then_suspend: bool) -> dict[Side, Any]:
        """An idle process is suspended, since its threads would go on spinning."""
        for side, call in calls.items():
            self._children[side].resume()
            self._children[side].send(*call)
        answers = {}
        for side in calls:
            answers[side] = self._attempt(side, self._children[side].receive)
            if then_suspend:
                self._children[side].suspend()
        return {side: answer for side, answer in answers.items() if side.error is None}

    def start_cold(self) -> None:
        for side in self._sides:
            self.readings[side].of_process["cold"] = self._attempt(side, side.cold_start)

    def start(self, source: launcher.Launcher, *, fresh: bool) -> None:
        for side in self._sides:
            if process := self._attempt(side, partial(source.start, side.subject.settings, fresh=fresh)):
                self._children[side] = process
        creating = {side: (SideProcess, side.subject, side.workload_file) for side in self.playing()}
        self._ask_together(creating, then_suspend=fresh)
        surveys, began = [side.survey for side in self._sides], clock.now_ns()
        cpus = (cores_of_one_kind(surveys), shared_cpu(surveys, self._draw))
        starting = {side: ("start", side.engine, *cpus, fresh) for side in self.playing()}
        if fresh:
            for side, call in starting.items():
                self.readings[side].of_process = self._ask_together({side: call}, then_suspend=True).get(side, {})
        else:
            self._ask_together(starting, then_suspend=True)
        self.loading_seconds = clock.seconds_since(began)

    def start_again(self, sides: Sequence[Side]) -> bool:
        """Use the same processes for another round, where a load is slow and new pages can stand in for it.

        Such a model spends its time on large tensors, whose physical pages are what differs from load to load. Threads
        would keep their places on the CPUs, so sides that have any are always loaded again.
        """
        cpu = shared_cpu([side.survey for side in sides], self._draw)
        if cpu is None or self.loading_seconds < _SLOW_LOAD_SECONDS or set(sides) != set(self.playing()):
            return False
        if not all(launcher.can_fork(side.subject.settings) for side in sides):
            return False
        self.readings = {side: side.new_reading() for side in sides}
        return all(self._ask_together(dict.fromkeys(sides, ("start_again", cpu)), then_suspend=True).values())

    def measure(self, metric: Metric, seconds: float, longest: float, *, at_once: bool) -> None:
        if not self.playing():
            return
        all_turns = plan_turns(self.playing(), at_once=at_once)
        fewest = 1 if any(side.concurrency.rate for side in self._sides) else _MIN_BLOCKS
        began, blocks = clock.now_ns(), 0
        while turns := [each for each in all_turns if each.side.error is None]:
            self._draw.shuffle(turns)
            for side, block in (self._at_once(turns) if at_once else self._in_turn(turns)).items():
                self.readings[side].blocks.append(block)
            blocks, elapsed = blocks + 1, clock.seconds_since(began)
            slowest = min(turns, key=lambda each: each.count)
            is_enough = blocks >= fewest and elapsed >= seconds and all(each.has_enough_for(metric) for each in turns)
            if (is_enough and (slowest.has_whole_cycles or not seconds)) or elapsed >= longest:
                break
        for each in all_turns:
            if _waits(self.readings[each.side].blocks):
                raise SideWaits(each.side.name)
        for each in all_turns:
            each.side.position = each.position + each.measured

    def _at_once(self, turns: list[Turns]) -> dict[Side, Block]:
        return self._ask_together({each.side: ("at_once", *each.next_block()) for each in turns}, then_suspend=False)

    def _in_turn(self, turns: list[Turns]) -> dict[Side, Block]:
        blocks: dict[Side, Block] = {}
        seed = self._draw.getrandbits(32)  # all sides get the same arrivals
        for each in turns:
            order, count = each.next_block()
            # Not always as many, or something that happens every nth inference could always fall among them.
            dropped = each.dropped * (1 + seed % 2)
            blocks |= self._ask_together({each.side: ("in_turn", order, dropped, count, seed)}, then_suspend=True)
        return blocks
