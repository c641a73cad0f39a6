"""Closed loops: each worker starts its next inference as soon as the last has ended."""

import math
import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..stats.samples import ROW
from ..support import clock
from .futures import Futures, wait
from .interface import Ending, Plan, WorkerSetup, deadline_after
from .traffic import Traffic

_CHUNK = 8192
_LOOK_UP_EVERY_NS = 100_000_000
_STRETCH_NS = 2_000_000


def _take_out(lost_ns: int, starts: np.ndarray, ends: np.ndarray) -> None:
    """Shorten the inferences that other processes cut into, which are the longest ones, by the time that was lost."""
    durations = ends - starts
    shortest = int(durations.min()) if len(durations) > 1 else 1
    for index in np.argsort(-durations).tolist():
        taken = min(lost_ns, int(durations[index]) - shortest)
        ends[index] -= taken
        lost_ns -= taken
        if lost_ns <= shortest:  # what is left fell between two inferences
            return


class BackToBack:
    """Workers repeat inside the engine, with no queue and no callbacks in between."""

    name = "back to back"

    def __init__(self, _mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        (self._traffic,) = traffic
        self._stop = stop
        self._on_worker_start = on_worker_start
        workers = len(self._traffic.memories)
        self._times = np.zeros((workers, 2, _CHUNK), np.int64)
        self._items = np.array(self._traffic.items)
        self._turns = [worker * len(self._traffic.order) // workers for worker in range(workers)]
        self._lock = threading.Lock()
        self._futures = Futures(workers, on_worker_start) if workers > 1 else None

    def run(self, plan: Plan) -> Ending:
        workers = len(self._turns)
        order = np.array(plan.order or self._traffic.order, np.int32)
        self._cycle = np.tile(order, 2 + int(min(_CHUNK, plan.count)) // len(order))
        self._cycle_length, self._by_cpu_clock = len(order), plan.by_cpu_clock
        shares: list[float] = [math.inf] * workers
        if math.isfinite(plan.count):
            # Each worker takes the next stretch of the cycle, so that together they run every set equally often.
            shares = [(plan.count + workers - 1 - worker) // workers for worker in range(workers)]
            self._turns = [self._traffic.next_id + int(sum(shares[:worker])) for worker in range(workers)]
        began, deadline = clock.now_ns(), deadline_after(plan.seconds)
        spans = self._run_workers(deadline, shares)
        done = sum(made for made, _ in spans)
        if done and math.isinf(plan.count):
            # Each worker at its own rate: waiting for the others' last inference is not part of the load.
            self._traffic.samples.active_ns += done / sum(made / max(1, end - began) for made, end in spans if made)
        elif done:
            self._traffic.samples.active_ns += max(end for _, end in spans) - began
        return "done"

    def _run_workers(self, deadline: int, shares: Sequence[float]) -> list[tuple[int, int]]:
        """How many each worker ran, and when its last one ended."""
        if self._futures is None:
            self._on_worker_start(0)
            return [self._repeat(0, deadline, shares[0])]
        futures = [
            self._futures.submit(worker, partial(self._repeat, worker, deadline, share))
            for worker, share in enumerate(shares)
        ]
        self._futures.release()
        wait(futures)  # for all of them, before the error of any is raised
        return [future.result() for future in futures]

    def _repeat(self, worker: int, deadline: int, count: float) -> tuple[int, int]:
        starts, ends = self._times[worker]
        repeat = self._repeat_by_cpu_clock if self._by_cpu_clock else self._traffic.memories[worker].repeat
        done = last_end = 0
        while done < count and last_end < deadline and not self._stop.is_set():
            sets = self._cycle[self._turns[worker] % self._cycle_length :][: int(min(_CHUNK, count - done))]
            made = repeat(sets, starts, ends, min(deadline, clock.now_ns() + _LOOK_UP_EVERY_NS))
            if not made:
                break
            done, last_end = done + made, clock.now_ns() if self._by_cpu_clock else int(ends[made - 1])
            self._turns[worker] += made
            self._record(worker, sets[:made], starts[:made], ends[:made])
        return done, last_end

    def _repeat_by_cpu_clock(self, sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        """The clock is read around stretches of about one time slice, since reading it disturbs short inferences."""
        memory, done = self._traffic.memories[0], 0
        while done < len(sets):
            places, until = (sets[done:], starts[done:], ends[done:]), clock.now_ns() + _STRETCH_NS
            before = clock.cpu_ns()
            made = memory.repeat(*places, until)
            cpu_ns, wall_end = clock.cpu_ns() - before, int(ends[done + made - 1])
            # The CPU clock also counts our own call, so the wall time stands wherever nothing intervened.
            if (lost_ns := wall_end - int(starts[done]) - cpu_ns) > 0:
                _take_out(lost_ns, starts[done : done + made], ends[done : done + made])
            done += made
            if wall_end >= deadline_ns:
                break
        return done

    def _record(self, worker: int, sets: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
        rows = np.zeros(len(sets), ROW)
        rows["scheduled"] = rows["issued"] = rows["start"] = starts
        rows["end"], rows["worker"], rows["input_set"] = ends, worker, sets
        rows["stream"] = rows["output"] = -1
        if len(self._items):
            rows["items"] = self._items[sets]
        with self._lock:
            rows["id"] = np.arange(self._traffic.next_id, self._traffic.next_id + len(rows))
            self._traffic.next_id += len(rows)
            self._traffic.samples.add(rows)

    def close(self) -> None:
        if self._futures is not None:
            self._futures.close()
