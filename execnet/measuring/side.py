"""One side of a comparison, as it lives in its child process."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..graph.model_file import ModelFile
from ..process.supervisor import Supervisor
from ..results import Run
from ..runtimes.onnx.sessions import ThreadPlan
from ..stats.samples import RowsOnly
from ..support import clock, system
from ..support.errors import ModelError, UsageError
from ..tensors.spec import Values
from ..workload.workload import Workload
from . import loops
from .case import Case
from .concurrency import concurrency
from .presentation import Presenter
from .subject import Subject

T = TypeVar("T")
_MAKING_DATA = ("input-tensor-data", "input-tensor-shape", "input-name", "dim", "fill", "input-sets", "inputs")
_CONVERTING_DATA = ("quantize-input", "mean", "std", "items")


class NotComparable(UsageError):
    """The candidate cannot take the baseline's inputs."""


@dataclass
class Survey:
    """What a first, untimed visit has learnt about a side. Its rounds start from this, and read no graph."""

    run: Run
    workload: Workload
    load_path: Path
    files: list[Path]
    threads: ThreadPlan
    typical_ns: float
    can_be_native: bool
    wants_native: bool
    warnings: list[str]
    outputs: list[Values] = field(default_factory=list)


def within_timeout(subject: Subject, work: Callable[[], T]) -> T:
    timeout = subject.settings.session.timeout
    value: T = Supervisor(timeout).run(work) if timeout else work()
    return value


def survey(subject: Subject, shared: Workload | None, with_outputs: bool) -> Survey:
    """`shared` is another side's workload, whose inputs this side must take."""
    return within_timeout(subject, lambda: _survey(subject, shared, with_outputs))


def _survey(subject: Subject, shared: Workload | None, with_outputs: bool) -> Survey:
    case = Case(subject) if shared is None else _case_on(subject, shared)
    presenter = Presenter(case, lenient=True)
    case.configure(concurrency(subject.settings))
    case.start()
    if shared is not None:
        inherited = ("order", "items", "shapes", "shape_of_set", "guesses")
        case.workload = replace(case.workload, **{name: getattr(shared, name) for name in inherited})
        case.workload.sources |= {
            name: source for name, source in shared.sources.items() if name in case.workload.sources
        }
    typical = case.typical_ns()
    wants_native = case.wants_native(typical)
    if case.workload.shapes:
        typical = round(
            np.mean([end - start for start, end, _ in map(case.execute, case.workload.one_set_per_shape())])
        )
    outputs = [presenter.present(index, each) for index, _, each in case.outputs_of_every_set()] if with_outputs else []
    can_be_native = case.settings.session.engine != "python" and case.native_obstacle() is None
    case.note_memory()
    case.save_optimized_model()
    run = case.finish()
    run.settings = subject.settings.changed()
    place = (case.load_path.absolute(), case.model.files)
    return Survey(
        run, case.workload, *place, case.threads, typical, can_be_native, wants_native, case.warnings, outputs
    )


def _case_on(subject: Subject, shared: Workload) -> Case:
    graph = ModelFile.open(subject.source, subject.path).graph
    theirs = [spec.name for spec in shared.inputs]
    ours = [spec.name for spec in graph.inputs] if graph else theirs
    known = {*ours, *(spec.name for spec in (graph.overridable if graph else ()))}
    # Exporters rename inputs; then their order pairs them.
    names = {name: name for name in theirs if name in known}
    if len(names) < len(theirs) == len(ours):
        names = dict(zip(theirs, ours, strict=True))
    if theirs and not names:
        raise NotComparable(
            f"{subject.name} takes other inputs ({', '.join(ours)}) than the baseline ({', '.join(theirs)})."
        )
    bare = subject.with_options(dict.fromkeys((*_MAKING_DATA, *_CONVERTING_DATA)))
    try:
        return Case(replace(bare, given=[{new: values[old] for old, new in names.items()} for values in shared.sets]))
    except UsageError as error:
        raise NotComparable(f"{subject.name} cannot take the baseline's inputs: {error}") from None


class Side:
    """Made in two steps, so that a pair imports at the same time but loads in turn."""

    def __init__(self, subject: Subject, workload: Workload) -> None:
        self._case = Case(subject, workload)
        self._case.configure(concurrency(subject.settings))

    def _guarded(self, work: Callable[[], T]) -> T:
        return within_timeout(self._case.subject, work)

    def start(self, engine: str, cpu: int | None) -> Run:
        """Load, and warm every shape. With `cpu`, stay on it from then on."""
        self._guarded(lambda: self._start(engine))
        if cpu is not None:
            system.pin_thread([cpu], "Pinning")
        case, settings, stop = self._case, self._case.settings, threading.Event()
        self._traffic = case.traffic(RowsOnly(cap=0), endless=True)
        shape = case.concurrency
        if shape.rate:
            self._loop: Any = loops.open_loop(settings, shape.rate, [self._traffic], stop)
        else:
            self._loop = loops.closed_loop(settings, shape, [self._traffic], stop)
        if (warmup := settings.length.warmup) is not None:
            self._guarded(lambda: self._loop.measure(*loops.warm_up_bounds(warmup)))
        return case.run

    def _start(self, engine: str) -> None:
        case = self._case
        case.load(engine)
        case.first_inference()
        for worker in range(case.concurrency.workers):
            for input_set in case.workload.one_set_per_shape():
                case.execute(input_set, worker)
        for _ in case.outputs_of_every_set() if case.workload.feedback else ():
            pass  # a cache reaches its full size only in a whole sequence
        case.note_memory()

    def block(self, dropped: int, count: int) -> np.ndarray:
        """Run `dropped` inferences to refill the caches, and return the rows of `count` more."""
        return self._guarded(lambda: self._block(dropped, count))

    def _block(self, dropped: int, count: int) -> np.ndarray:
        samples = RowsOnly(cap=count)
        if dropped:
            self._traffic.restart(RowsOnly(cap=0))
            self._loop.measure(count=dropped)
        self._traffic.restart(samples)
        began = clock.now_ns()
        self._loop.measure(count=count)
        if getattr(self._loop, "overloaded", False):
            raise ModelError(f"It fell behind the arrivals within {clock.seconds_since(began):.1f} s. Lower the rate.")
        return samples.rows
