"""One round: fresh processes take turns in short blocks, so that the machine's moods fall on all of them alike."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..measuring.cold import ColdStarter
from ..measuring.concurrency import concurrency
from ..measuring.side import Side, Survey, survey
from ..measuring.subject import Subject
from ..process.child import Child
from ..results import Run
from ..stats.intervals import QUANTILES
from ..stats.readings import Reading
from ..stats.samples import Samples
from ..stats.summary import record
from ..support import clock, system
from ..support.errors import ExecnetError, blamed_on
from ..workload.workload import Workload

_BLOCK_NS = 4_000_000
_REFILL_NS = 1_000_000
_NO_REFILL_ABOVE_NS = 10_000_000
# Each process has a small bias of its own, which only more rounds average out; so a round measures about as long as
# it took to start.
_MEASURING_PER_STARTING = 1.2
_MIN_BLOCKS = 3
_BEYOND_A_TAIL = 6
_LONGEST_ROUND_NS = 2_500_000_000


@dataclass(eq=False)
class Contender:
    subject: Subject
    survey: Survey
    engine: str = "python"
    readings: list[Reading] = field(default_factory=list)
    error: ExecnetError | None = None
    _cold: ColdStarter | None = None

    @classmethod
    def meet(cls, subject: Subject, shared: Workload | None = None, *, with_outputs: bool = False) -> "Contender":
        with Child(subject.settings) as child:
            return cls(subject, child.call(survey, subject, shared, with_outputs))

    def __post_init__(self) -> None:
        self.shape = concurrency(self.subject.settings)
        self._samples = Samples(self.survey.workload.grouping(), queued=bool(self.shape.rate))
        self._pace_ns = self.survey.typical_ns / min(self.shape.workers, system.usable_cpus())

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def pace_ns(self) -> float:
        """From one completion to the next."""
        return 1e9 / self.shape.rate if self.shape.rate else self._pace_ns

    @property
    def uses_one_cpu(self) -> bool:
        threads = self.subject.settings.threads
        alone = self.survey.threads.count == 1 and not (threads.parallel_execution or threads.inter_op_threads)
        on_cpu = self.survey.run.providers == ["CPUExecutionProvider"]
        return alone and on_cpu and self.shape.mode == "sync" and not (threads.cpus or threads.pin_workers)

    def block_counts(self, pace_ns: float) -> tuple[int, int]:
        """How many inferences to drop and to measure. A block holds every shape, worker and step equally often."""
        workload, shape = self.survey.workload, self.shape
        unit = max(shape.in_flight, shape.streams) * (1 if workload.feedback else len(workload.shapes) or 1)
        dropped = unit * math.ceil(_REFILL_NS / pace_ns / unit) if pace_ns < _NO_REFILL_ABOVE_NS else 0
        if workload.feedback:
            unit *= workload.steps or 2
            dropped = min(dropped, unit)
        elif shape.workers > 1 or shape.rate:
            unit *= 3 if not shape.rate else 16
        return dropped, unit * max(1, round(_BLOCK_NS / pace_ns / unit))

    def cold_start(self) -> float:
        found = self.survey
        self._cold = self._cold or ColdStarter(
            self.subject.settings, found.files, found.workload, found.threads, found.run.providers
        )
        return self._cold.once()

    def take(self, reading: Reading, draw: random.Random) -> None:
        self.readings.append(reading)
        if not reading.blocks:
            return
        rows = np.concatenate(reading.blocks)
        self._pace_ns = float(np.median([reading.span_ns(block) / len(block) for block in reading.blocks]))
        weights = np.array(reading.weights)
        if self.survey.workload.shapes and not self.survey.workload.feedback:  # back from equal shares to the mix's own
            chance = np.random.default_rng(draw.getrandbits(32)).random(len(rows))
            rows = rows[chance * weights.max() < weights[reading.grouping.of(rows)]]
        rows["id"] = np.arange(self._samples.count, self._samples.count + len(rows))
        self._samples.active_ns += len(rows) * (reading.time_per_inference_ns() or 0.0)
        self._samples.add(rows)

    def run(self) -> Run:
        """Its figures over all its rounds. Rows are left out: blocks from many processes make no one timeline."""
        run, samples = self.survey.run, self._samples
        record(run, samples, samples.first_start_ns, self.survey.workload.items, rows=False)
        if run.summary:
            run.summary.intervals_ms = {}  # they would hold for one load only
        if loaded := [reading for reading in self.readings if reading.load_ms]:
            run.engine = self.engine
            run.load_ms = float(np.median([reading.load_ms for reading in loaded]))
            run.first_inference_ms = float(np.median([reading.first_ms for reading in loaded]))
            assert run.memory
            run.memory.peak_mb = float(np.median([reading.memory_mb for reading in loaded]))
        run.cold = self._cold.summary() if self._cold else None
        return run


def agree_on_engine(contenders: Sequence[Contender]) -> None:
    """The same for all, unless their settings say otherwise."""
    free = [each for each in contenders if each.subject.settings.session.engine == "auto"]
    native = any(each.survey.wants_native for each in contenders) and all(
        each.survey.can_be_native for each in contenders
    )
    for each in contenders:
        each.engine = ("native" if native else "python") if each in free else each.subject.settings.session.engine


def shared_cpu(contenders: Sequence[Contender], draw: random.Random) -> int | None:
    """Virtual CPUs differ in speed from moment to moment, so sides that need only one share the same one."""
    return (
        draw.choice(system.allowed_cpus()) if system.LINUX and all(each.uses_one_cpu for each in contenders) else None
    )


def play(contenders: Sequence[Contender], metric: str, draw: random.Random, *, forgiving: bool = False) -> None:
    """Give each contender one more reading. With `forgiving`, one that fails gets its error and the rest play on."""
    order = draw.sample(list(contenders), len(contenders))
    readings = {each.name: _blank_reading(each) for each in order}
    with ExitStack() as stack:
        table = _Table(order, forgiving, stack)
        if metric == "cold":
            for each in order:
                readings[each.name].cold_ms = table.attempt(each, each.cold_start)
        else:
            table.seat(draw, readings)
            if metric not in ("load", "memory") or forgiving:
                table.take_turns(metric, draw, readings)
    for each in table.playing():
        each.take(readings[each.name], draw)


def _blank_reading(contender: Contender) -> Reading:
    workload = contender.survey.workload
    items = float(np.mean([workload.items[index] for index in workload.order])) if workload.items else 1.0
    return Reading(workload.grouping(), workload.group_weights(), bool(contender.shape.rate), items)


class _Table:
    """The processes of one round. All but the one that is asked are suspended."""

    def __init__(self, contenders: list[Contender], forgiving: bool, stack: ExitStack) -> None:
        self._contenders, self._forgiving, self._stack = contenders, forgiving, stack
        self._children: dict[str, Child] = {}

    def playing(self) -> list[Contender]:
        return [each for each in self._contenders if each.error is None]

    def attempt(self, contender: Contender, action: Callable[..., Any], *arguments: object) -> Any:
        try:
            return action(*arguments)
        except ExecnetError as error:
            if not self._forgiving:
                raise blamed_on(contender.name, error) from None
            contender.error = error
            return None

    def ask(self, contender: Contender, method: str, *arguments: object) -> Any:
        child = self._children[contender.name]
        child.resume()
        answer = self.attempt(contender, child.call, method, *arguments)
        child.suspend()
        return answer

    def seat(self, draw: random.Random, readings: dict[str, Reading]) -> None:
        seed, began = draw.getrandbits(32), clock.now_ns()
        for each in self._contenders:
            child = self._children[each.name] = Child(each.subject.settings)
            self._stack.callback(child.close)
            subject = replace(each.subject, path=each.survey.load_path, given=())
            if each.shape.rate:  # the same arrivals for all, and others in the next round
                subject = subject.with_options({"seed": seed})
            child.send(Side, subject, each.survey.workload.balanced(seed))
        for each in self._contenders:
            self.attempt(each, self._children[each.name].receive)
            self._children[each.name].suspend()
        cpu = shared_cpu(self._contenders, draw)
        for each in self.playing():
            if run := self.ask(each, "start", each.engine, cpu):
                reading = readings[each.name]
                reading.load_ms, reading.first_ms, reading.memory_mb = (
                    run.load_ms,
                    run.first_inference_ms,
                    run.memory.peak_mb,
                )
        self._starting_ns = clock.now_ns() - began

    def take_turns(self, metric: str, draw: random.Random, readings: dict[str, Reading]) -> None:
        slowest = max(each.pace_ns for each in self._contenders)
        # Sides of like speed run the very same inferences.
        paces = {each.name: slowest if slowest < 3 * each.pace_ns else each.pace_ns for each in self._contenders}
        counts = {each.name: each.block_counts(paces[each.name]) for each in self._contenders}
        block_ns = max(sum(counts[name]) * pace for name, pace in paces.items())
        blocks = max(_MIN_BLOCKS, round(self._starting_ns * _MEASURING_PER_STARTING / block_ns / len(paces)))
        if QUANTILES.get(metric, 0.5) > 0.5:
            groups = len(self._contenders[0].survey.workload.shapes) or 1
            needed = math.ceil(
                groups * _BEYOND_A_TAIL / (1 - QUANTILES[metric]) / min(count for _, count in counts.values())
            )
            blocks = max(blocks, min(needed, round(_LONGEST_ROUND_NS / block_ns)))
        # The first turn only warms up.
        for turn in range(-1 if block_ns < 10 * _NO_REFILL_ABOVE_NS else 0, blocks):
            playing = self.playing()
            for each in draw.sample(playing, len(playing)):
                rows = self.ask(each, "block", *counts[each.name])
                readings[each.name].blocks += [rows] if turn >= 0 and rows is not None else []
