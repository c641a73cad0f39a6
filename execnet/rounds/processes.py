"""The processes of a round, as the parent drives them.

A lane is one process for each side. Where the CPU clock is used, a lane needs only one core, so two lanes on two
cores play two rounds in the time of one.
"""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from ..measuring.survey import cores_of_one_kind
from ..metrics import Metric
from ..process import launcher
from ..process.child import Child
from ..support import clock, system
from ..support.errors import ExecnetError, blamed_on
from .blocks import Turns, plan_turns
from .methods import AT_ONCE, Method
from .readings import Block, Reading
from .side import Side
from .side_process import SideProcess

_MIN_BLOCKS = 3
_MOST_WAITING, _MOST_WAITING_ONCE = 0.01, 0.1
Readings = dict[Side, Reading]
"""Those of one round."""


class SideWaits(Exception):
    """A side sleeps or waits during its inferences. The CPU clock misses that, so the wall clock must be used."""


class _Seat(NamedTuple):
    lane: int
    side: Side


def _waits(blocks: Sequence[Block]) -> bool:
    """One short wait can be the system's doing, such as a page fault."""
    waits = [block.waited_ns for block in blocks if block.waited_ns > 0]
    most = _MOST_WAITING if len(waits) > 1 else _MOST_WAITING_ONCE
    return sum(waits) > most * sum(block.cpu_ns for block in blocks)


class Processes:
    def __init__(self, sides: Sequence[Side], draw: random.Random, lanes: int = 1) -> None:
        self._sides, self._draw, self._lanes = draw.sample(list(sides), len(sides)), draw, lanes
        self._children: dict[_Seat, Child] = {}
        self._readings = {seat: seat.side.new_reading() for seat in self._seats()}
        self.loading_seconds = 0.0

    def close(self) -> None:
        with ExitStack() as stack:
            for child in self._children.values():
                stack.callback(child.close)

    def readings(self) -> list[Readings]:
        """For each lane, of the sides that have not failed."""
        self._require_same_files()
        lanes: list[Readings] = [{} for _ in range(self._lanes)]
        for seat in self._seats():
            lanes[seat.lane][seat.side] = self._readings[seat]
        return lanes

    def _playing(self) -> list[Side]:
        return [side for side in self._sides if side.error is None]

    def _seats(self) -> list[_Seat]:
        return [_Seat(lane, side) for lane in range(self._lanes) for side in self._playing()]

    def _attempt(self, side: Side, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except ExecnetError as error:
            side.error = side.error or blamed_on(side.name, error)
            return None

    def _require_same_files(self) -> None:
        for side in self._sides:
            try:
                side.survey.require_same_files()
            except ExecnetError as error:  # a file that is half replaced is also the better cause of a failed load
                side.error = error

    def _ask_together(self, calls: dict[_Seat, tuple[Any, ...]], *, then_suspend: bool) -> dict[_Seat, Any]:
        """An idle process is suspended, since its threads would go on spinning."""
        for seat, call in calls.items():
            self._children[seat].resume()
            self._children[seat].send(*call)
        answers = {}
        for seat in calls:
            answers[seat] = self._attempt(seat.side, self._children[seat].receive)
            if then_suspend:
                self._children[seat].suspend()
        return {seat: answer for seat, answer in answers.items() if seat.side.error is None}

    def _cpus(self) -> Sequence[int | None]:
        """Virtual CPUs differ in speed from moment to moment, so sides that need only one share that of their lane."""
        if system.LINUX and all(side.survey.uses_one_cpu for side in self._sides):
            return self._draw.sample(system.separate_cores(), self._lanes)
        return [None] * self._lanes

    def start_cold(self) -> None:
        for seat in self._seats():
            self._readings[seat].of_process["cold"] = self._attempt(seat.side, seat.side.cold_start)

    def start(self, source: launcher.Launcher, *, fresh: bool) -> None:
        for seat in self._seats():
            if process := self._attempt(seat.side, partial(source.start, seat.side.subject.settings, fresh=fresh)):
                self._children[seat] = process
        creating = {seat: (SideProcess, seat.side.subject, seat.side.workload_file) for seat in self._seats()}
        self._ask_together(creating, then_suspend=fresh)
        began, cores, cpus = clock.now_ns(), cores_of_one_kind([side.survey for side in self._sides]), self._cpus()
        starting = {seat: ("start", seat.side.engine, cores, cpus[seat.lane], fresh) for seat in self._seats()}
        if fresh:
            for seat, call in starting.items():
                self._readings[seat].of_process = self._ask_together({seat: call}, then_suspend=True).get(seat, {})
        else:
            self._ask_together(starting, then_suspend=True)
        self.loading_seconds = clock.seconds_since(began)

    def start_again(self, sides: Sequence[Side], lanes: int) -> bool:
        """Use the same processes for another round, with new pages in place of a slow load.

        Such a model spends its time on large tensors, whose physical pages are what differs from load to load. Threads
        would keep their places on the CPUs, so sides that have any are always loaded again.
        """
        cpus = self._cpus()
        if None in cpus or lanes != self._lanes or not set(sides) <= set(self._playing()):
            return False
        if not all(launcher.can_fork(side.subject.settings) for side in sides):
            return False
        self._sides = list(sides)
        self._readings = {seat: seat.side.new_reading() for seat in self._seats()}
        for seat in self._children.keys() - self._readings.keys():
            self._children.pop(seat).close()
        calls = {seat: ("start_again", cpus[seat.lane]) for seat in self._seats()}
        return all(self._ask_together(calls, then_suspend=True).values())

    def measure(self, metric: Metric, method: Method, seconds: float, longest: float) -> None:
        if not self._playing():
            return
        all_turns = plan_turns(self._playing(), at_once=method == AT_ONCE)
        fewest = 1 if any(side.concurrency.rate for side in self._sides) else _MIN_BLOCKS
        began, blocks = clock.now_ns(), 0
        while turns := [each for each in all_turns if each.side.error is None]:
            self._draw.shuffle(turns)
            for calls in self._calls(turns, method):
                for seat, block in self._ask_together(calls, then_suspend=not method.by_cpu_clock).items():
                    self._readings[seat].blocks.append(block)
            blocks, elapsed = blocks + 1, clock.seconds_since(began)
            slowest = min(turns, key=lambda each: each.count)
            is_enough = blocks >= fewest and elapsed >= seconds and all(each.has_enough_for(metric) for each in turns)
            if (is_enough and slowest.has_whole_cycles) or elapsed >= longest:
                break
        if any(_waits(reading.blocks) for reading in self._readings.values()):
            raise SideWaits
        for each in all_turns:
            each.side.position = each.position + each.measured

    def _calls(self, turns: list[Turns], method: Method) -> list[dict[_Seat, tuple[Any, ...]]]:
        """For one block of each side. The calls of one dictionary run at the same time."""
        seed = self._draw.getrandbits(32)  # all sides get the same arrivals
        calls = []
        for each in turns:
            order, count = each.next_block()
            # Not always as many, or something that happens every nth inference could always fall among them.
            dropped = 0 if method == AT_ONCE else each.dropped * (1 + seed % 2)
            call = (
                ("by_cpu", order, dropped, count) if method.by_cpu_clock else ("in_turn", order, dropped, count, seed)
            )
            calls.append({_Seat(lane, each.side): call for lane in range(self._lanes)})
        return [{seat: call for each in calls for seat, call in each.items()}] if method == AT_ONCE else calls
