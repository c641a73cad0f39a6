"""The one measuring path: prepare, load, warm up, measure a block, finish.

`run`, `bench`, `profile` and each side of `compare`, `gate` and `sweep` all go through it, so they cannot disagree
about what a time or a memory figure is.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from ..results.notices import Notice
from ..schedule.choice import scheduler_for
from ..schedule.interface import Arrivals, Ending, Plan, Scheduler, WorkerSetup
from ..schedule.threadpool import Priority
from ..schedule.traffic import Traffic
from ..settings import Settings
from ..stats import stopping
from ..stats.samples import ROW, RowsOnly, Samples
from ..support import clock, interrupts, pauses, system
from ..support.errors import Cancelled, UsageError
from ..support.units import counted, show_ms
from ..workload.lazy import LazySets, Reading
from .concurrency import Concurrency, arrival_kind, deadline_ns
from .loaded_model import LoadedModel
from .second_pass import second_pass, shapes_of
from .stretches import Stretches

if TYPE_CHECKING:
    from .history import History

WARM_UP_BLOCK_SECONDS = 0.05
MAX_WARM_UP_SECONDS = 2.0
_ROWS_IN_PASSING = 8192
MemoryFigure = Literal["unused", "shown", "judged"]
_SECOND_PASS_SECONDS = {"shown": 0.1, "judged": 0.5}


class Measurement:
    """Some models that share one set of workers. Usually there is one."""

    def __init__(self, models: Sequence[LoadedModel], concurrency: Concurrency, stop: threading.Event | None = None):
        self.models, self.concurrency = list(models), concurrency
        self.settings = models[0].settings
        self.stop = stop or threading.Event()
        self.traffic: list[Traffic] = []
        self._scheduler: Scheduler | None = None
        self._kind_of_plan = (True, False, True)
        self._stretches = Stretches()
        self.history: History | None = None
        """If it is set before loading, it is told of each load and of the untimed inferences."""
        self._kept_bytes = 0
        self._first_sets: dict[LoadedModel, int] = {}

    @property
    def samples(self) -> list[Samples]:
        return [each.samples for each in self.traffic]

    def check(self) -> None:
        if self.stop.is_set():
            raise Cancelled("The work was stopped.")

    def prepare(self) -> None:
        """Plan the threads, and set up the runtime."""
        concurrency = self.concurrency
        callers = len(self.models) * concurrency.in_flight
        if concurrency.rate:
            callers = concurrency.workers
        elif concurrency.mode != "futures":  # futures have threads of their own for each model
            callers = min(callers, concurrency.workers)
        for index, model in enumerate(self.models):
            if self.settings.load.priority:
                model.priority = self.settings.load.priority[index]
            model.prepare(concurrency, callers)

    def load(self, engine: str = "python") -> None:
        """Load each model, and run it once."""
        for model in self.models:
            model.load(engine)
            self._note_load()
            model.first_inference()
            self._first_sets[model] = model.workload.first_set
            self._note_untimed(model, model.workload.first_set)
            self.check()

    def switch_to_native(self, model: LoadedModel) -> None:
        """An application loads once, so the memory figure goes on from that of the first load."""
        with self.own_work():
            model.switch_to_native()
        self._note_load()

    def _note_load(self) -> None:
        if self.history:
            self.note_memory()
            self.history.loaded(self.own_bytes())

    def _note_untimed(self, model: LoadedModel, input_set: int, time_ns: int | None = None) -> None:
        if self.history:
            self.note_memory()
            self.history.ran(model.name, input_set, time_ns, self.own_bytes())

    def warm_up(self, *, until_settled: bool = False, memory: MemoryFigure = "shown") -> str:
        """Run every shape on every worker, and then all workers together. Returns how it ended.

        `memory` is what becomes of the memory figure, which takes more inferences to get right.
        """
        asked = self.settings.length.warmup
        if not (until_settled and asked and not (asked.count or asked.seconds)):
            self._touch_every_shape(memory, whole_sequence=not until_settled)
        if asked is None and until_settled:
            ended = self._until_settled()
        else:
            self.begin(cap=0)
            together = self.models[0].workload.unit.warm_ups_together
            if asked is None and self.concurrency.workers > 1 and together:
                self.measure(count=together * max(self.concurrency.workers, self.concurrency.in_flight))
            elif asked and asked.seconds:
                self.measure(seconds=asked.seconds)
            elif asked and asked.count:
                self.measure(count=asked.count)
            ended = f"{counted(self.samples[0].count, 'inference')}, as asked"
        self.note_memory()
        return ended

    def _touch_every_shape(self, memory: MemoryFigure, *, whole_sequence: bool) -> None:
        for model in self.models:
            workload, unit, workers = model.workload, model.workload.unit, self.concurrency.workers
            first = self._first_sets.get(model, workload.first_set)
            first = first if first < len(workload.sets) else workload.first_set
            first_shapes = shapes_of(workload, first)
            new = [each for each in workload.one_set_per_shape() if shapes_of(workload, each) != first_shapes]
            for input_set, worker in unit.warm_up([first, *new], workers):
                self._run_untimed(model, input_set, worker, is_new_shape=input_set != first)
            if memory == "judged" or (memory == "shown" and not unit.is_long):
                began = clock.now_ns()
                for input_set in second_pass(workload, [first, *new], with_other_sets=memory == "judged"):
                    for worker in range(workers):
                        self._run_untimed(model, input_set, worker, is_new_shape=input_set in new)
                    if clock.seconds_since(began) > _SECOND_PASS_SECONDS[memory]:
                        break
            if whole_sequence and unit.has_state:  # only then does a cache reach its full size
                for _ in model.outputs_of_every_set():
                    self.check()

    def _run_untimed(self, model: LoadedModel, input_set: int, worker: int, *, is_new_shape: bool) -> None:
        start, end, _, _ = model.execute(input_set, worker)
        self._note_untimed(model, input_set, end - start if is_new_shape and not worker else None)
        self.check()

    def _until_settled(self) -> str:
        began, total = clock.now_ns(), 0
        medians: list[float] = []
        while not self.stop.is_set() and pauses.working_seconds_since(began) < MAX_WARM_UP_SECONDS:
            self.begin(cap=0, keep_state=True)
            self.measure(WARM_UP_BLOCK_SECONDS)
            total += self.samples[0].count
            medians.append(sum(_quickest_median(samples) for samples in self.samples if samples.count))
            if stopping.has_settled(medians):
                return f"{counted(total, 'inference')}, until timing settled"
        return f"{counted(total, 'inference')}, until its time was up"

    def begin(self, *, rows_only: bool = False, keep_state: bool = False, endless: bool = True, **details: Any) -> None:
        """Start new samples, with these details. With `endless`, state that grows must have a length."""
        is_current = [each.memories for each in self.traffic] == [model.memories for model in self.models]
        if not is_current:  # a model has been loaded since
            self._end_scheduler()
            self.traffic = [self._traffic_of(model, endless=endless) for model in self.models]
        for model, traffic in zip(self.models, self.traffic, strict=True):
            kind = RowsOnly if rows_only else Samples
            samples = kind(model.workload.unit.grouping(), deadline_ns=deadline_ns(self.settings), **details)
            if keep_state:
                traffic.samples = samples
            else:
                traffic.restart(samples)

    def _traffic_of(self, model: LoadedModel, *, endless: bool) -> Traffic:
        traffic = model.workload.unit.traffic(model.memories, endless=endless)
        traffic.streams = self.concurrency.streams
        if model.priority:
            traffic.priority = Priority[model.priority.upper()]
        return traffic

    def arrivals(self, rate: float, seed: int) -> Arrivals:
        return Arrivals(arrival_kind(self.settings), rate, seed)

    def measure(self, seconds: float = math.inf, count: float = math.inf, **details: Any) -> Ending:
        """Add one block to the samples. `details` are further fields of the plan."""
        concurrency = self.concurrency
        in_flight = concurrency.workers if concurrency.rate and not concurrency.streams else concurrency.in_flight
        plan = Plan(seconds, count, in_flight, **details)
        lazy = self._lazy_sets()
        if not lazy or plan.as_requests or (plan.order and lazy[0].holds(plan.order)):
            return self._carry_out(plan)
        if lazy[0].reading is Reading.IN_TURN:  # a warm-up, which a set that cannot be read must not end
            return self._carry_out(replace(plan, order=[self.models[0].workload.first_set]))
        if plan.arrivals or len(self.models) > 1:
            raise UsageError(
                "The input sets do not fit in memory together, and a rate or a shared pool cannot wait for them to be "
                "read. Give fewer input sets."
            )
        self._stretches.run(plan, lazy[0], self.traffic[0], self._carry_out, self.stop.is_set)
        return "done"

    def _lazy_sets(self) -> list[LazySets]:
        return [model.workload.sets for model in self.models if isinstance(model.workload.sets, LazySets)]

    def read_ahead(self, input_sets: Sequence[int]) -> None:
        """So that a short block of these sets runs without a pause."""
        for sets in self._lazy_sets():
            sets.hold(input_sets)

    def _carry_out(self, plan: Plan) -> Ending:
        scheduler = self._scheduler_for(plan)
        began, cpu_before = clock.now_ns(), clock.cpu_ns()
        ending = scheduler.run(plan)
        cpu_ns = clock.cpu_ns() - cpu_before
        for samples in self.samples:
            samples.active_ns -= pauses.between(began, samples.last_end_ns)
            if len(self.models) == 1:  # the process's CPU time cannot be divided among several
                samples.cpu_ns = (samples.cpu_ns or 0) + cpu_ns
        return ending

    def _scheduler_for(self, plan: Plan) -> Scheduler:
        """The workers stay from one plan to the next of its kind, so that a short block does not time their start."""
        kind_of_plan = (plan.arrivals is None, plan.as_requests, plan.inputs is None)
        if self._scheduler is None or kind_of_plan != self._kind_of_plan:
            self._end_scheduler()
            kind = scheduler_for(plan, self.concurrency.mode, self.traffic)
            self._scheduler = kind(self.concurrency.mode, self.traffic, worker_setup(self.settings), self.stop)
            self._kind_of_plan = kind_of_plan
            for model in self.models:
                model.scheduler = self._scheduler.name
        return self._scheduler

    def own_bytes(self) -> int:
        """What execnet itself holds: the rows that it keeps, those on their way, and the sets that it has read."""
        most_in_passing = _ROWS_IN_PASSING * max(4, self.concurrency.workers)
        rows = sum(len(each.rows) + 2 * min(each.count, most_in_passing) for each in self.samples)
        return self._kept_bytes + rows * ROW.itemsize + sum(sets.most_held_bytes for sets in self._lazy_sets())

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """For work between two blocks. What it takes, and what it keeps, are left out of the model's memory."""
        self.note_memory()
        before = system.resident_memory()
        yield
        system.forget_peak_memory()
        self._kept_bytes += system.resident_memory() - before

    def progress(self) -> tuple[int, int]:
        return sum(each.count for each in self.samples), self.own_bytes()

    def note_memory(self) -> None:
        """The peak so far, without execnet's own."""
        for model in self.models:
            model.note_memory(self.own_bytes())

    def _end_scheduler(self) -> None:
        if self._scheduler is not None:
            self._scheduler.close()
        self._scheduler = None

    def finish(self) -> None:
        """End the workers and release the models, unless one of them is stuck inside the runtime."""
        for traffic in self.traffic:
            traffic.flush()
        if interrupts.has_stuck_work():
            return
        self._end_scheduler()
        for model in self.models:
            if model.network is not None:
                with model.phase("shutdown"):
                    model.close()


def _quickest_median(samples: Samples) -> float:
    """The quickest shape stands for a mix, whose own median would jump with the draw."""
    return min(series.histogram().quantile(0.5) for series in samples.alike)


def worker_setup(settings: Settings) -> WorkerSetup:
    if not settings.threads.pin_workers:
        return lambda _: None
    cpus = system.allowed_cpus()
    return lambda worker: system.pin_thread([cpus[worker % len(cpus)]], "--pin-workers")


def pause_notices(samples: Samples, began_ns: int) -> list[Notice]:
    paused_ns = pauses.between(began_ns, clock.now_ns())
    if not paused_ns:
        return []
    text = (
        f"The process was paused for {show_ms(paused_ns / 1e6)}, as by Ctrl-Z. The figures leave out that pause and "
        f"the {counted(samples.paused, 'inference')} that it touched."
    )
    return [Notice("paused", text)]


def untimed_notices(untimed: int, sets: int, cure: str) -> list[Notice]:
    if not untimed:
        return []
    text = f"{untimed:,} of the {counted(sets, 'input set')} {'was' if untimed == 1 else 'were'} not timed. {cure}"
    return [Notice("untimed-sets", text)]
