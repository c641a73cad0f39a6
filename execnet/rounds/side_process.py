"""One side of a round, as it lives in its child process."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..measuring.concurrency import concurrency
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement
from ..measuring.off_the_clock import close_gaps
from ..measuring.subject import Subject
from ..measuring.survey import import_runtimes
from ..process import layout
from ..process.supervisor import within_timeout
from ..support import clock, system
from ..support.errors import ModelError
from .readings import Block

T = TypeVar("T")
_SMALLEST_MB = 0.1


def import_for_rounds(paths: Sequence[Path]) -> None:
    """For a fork server. Being asked for this function has already made it import this module."""
    import_runtimes(paths)


class SideProcess:
    def __init__(self, subject: Subject, workload_file: Path) -> None:
        with workload_file.open("rb") as file:
            self._model = LoadedModel(subject, pickle.load(file))
        self._measurement = Measurement([self._model], concurrency(subject.settings))
        self._measurement.prepare()
        self._cpus = system.allowed_cpus()

    def _guarded(self, work: Callable[[], T]) -> T:
        return within_timeout(self._model.settings.session.timeout, work)

    def start(self, engine: str, cores: list[int] | None, cpu: int | None, is_fresh: bool) -> dict[str, float]:
        """Load and warm up, and return the process's metrics.

        With `cores`, all threads keep to those. With `cpu`, this thread stays on it after the warm-up.
        """

        def work() -> None:
            self._measurement.load(engine)
            self._measurement.warm_up(memory="judged" if is_fresh else "unused")

        if cores:
            system.pin_thread(cores, "Pinning")
        if system.LINUX and not is_fresh:  # the holes would hide part of a fresh process's memory
            layout.scramble_heap()
        self._guarded(work)
        if cpu is not None:
            system.pin_thread([cpu], "Pinning")
        run = self._model.facts(hashing=False).run
        assert run.memory and run.first_inference_ms is not None
        return {"load": run.load_ms, "first": run.first_inference_ms, "memory": max(_SMALLEST_MB, run.memory.peak_mb)}

    def start_again(self, cpu: int) -> bool:
        """Stand in for a new load, on new physical pages and perhaps another CPU. Returns whether that worked."""
        system.pin_thread(self._cpus, "Pinning")
        moved = layout.move_to_new_pages()
        system.pin_thread([cpu], "Pinning")
        return moved

    def in_turn(self, order: Sequence[int], dropped: int, count: int, seed: int) -> Block:
        """Run `dropped` inferences to refill the caches or the queue, and then measure `count` more."""
        return self._guarded(lambda: self._in_turn(order, dropped, count, seed))

    def _in_turn(self, order: Sequence[int], dropped: int, count: int, seed: int) -> Block:
        measurement = self._measurement
        measurement.read_ahead(order)
        if rate := measurement.concurrency.rate:
            return self._open_loop(rate, order, dropped, count, seed)
        queued_ns = system.queueing()
        self._drop(order, dropped)
        measurement.begin(rows_only=True, cap=count)
        measurement.measure(count=count, order=order)
        queued_ns = (system.queueing() - queued_ns) * count / (dropped + count)
        rows, cpu_ns = measurement.samples[0].rows, measurement.samples[0].cpu_ns or 0.0
        if not self._model.workload.binds_ahead:
            cpu_ns *= close_gaps(rows)
        return Block(rows, cpu_ns, scheduler=self._model.scheduler, queued_ns=queued_ns)

    def _drop(self, order: Sequence[int], count: int) -> None:
        if count:
            self._measurement.begin(rows_only=True, cap=0)
            self._measurement.measure(count=count, order=order)

    def _open_loop(self, rate: float, order: Sequence[int], dropped: int, count: int, seed: int) -> Block:
        """In one stretch, so that the measured requests meet the backlog that the dropped ones have built."""
        measurement, began = self._measurement, clock.now_ns()
        measurement.begin(rows_only=True, cap=dropped + count)
        ending = measurement.measure(count=dropped + count, order=order, arrivals=measurement.arrivals(rate, seed))
        if ending == "overloaded":
            raise ModelError(f"It fell behind the arrivals within {clock.seconds_since(began):.1f} s. Lower the rate.")
        samples = measurement.samples[0]
        cpu_ns = (samples.cpu_ns or 0.0) * count / (dropped + count)
        return Block(samples.rows[samples.rows["id"] >= dropped], cpu_ns, scheduler=self._model.scheduler)

    def by_cpu(self, order: Sequence[int], dropped: int, count: int) -> Block:
        """The same by the CPU clock, so that other processes may share this CPU."""
        return self._guarded(lambda: self._by_cpu(order, dropped, count))

    def _by_cpu(self, order: Sequence[int], dropped: int, count: int) -> Block:
        measurement = self._measurement
        measurement.read_ahead(order)
        self._drop(order, dropped)
        measurement.begin(rows_only=True, cap=count)
        (sleeps, queued_ns), began = system.waiting(), clock.now_ns()
        measurement.measure(count=count, order=order, by_cpu_clock=True)
        wall_ns, (sleeps_now, queued_ns_now) = clock.now_ns() - began, system.waiting()
        samples = measurement.samples[0]
        waited_ns = 0.0
        if sleeps_now > sleeps:
            # Without the kernel's account of the run queue, all the time off the CPU must count as waiting.
            waited_ns = wall_ns - (samples.cpu_ns or 0.0) - ((queued_ns_now or 0) - (queued_ns or 0))
        rows = samples.rows
        latencies = rows["end"] - rows["start"]
        rows["end"] = began + np.cumsum(latencies)  # as they would have run with the CPU to themselves
        rows["scheduled"] = rows["issued"] = rows["start"] = rows["end"] - latencies
        return Block(rows, float(latencies.sum()), waited_ns)
