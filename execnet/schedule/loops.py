"""Closed loops: each worker starts its next inference as soon as the last has ended."""

import math
import threading
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from ..stats.samples import ROW
from ..support import clock
from .dispatch import DISPATCHERS, WorkerSetup, keep_in_flight
from .futures import Futures
from .traffic import Traffic

_CHUNK = 8192
_LOOK_UP_EVERY_NS = 100_000_000
NO_DEADLINE = 2**62


class Loop(Protocol):
    def measure(self, seconds: float = math.inf, count: float = math.inf) -> None:
        """Add to each traffic's samples until either bound is reached. Raises if an inference fails."""

    def close(self) -> None: ...


def deadline_after(seconds: float) -> int:
    return NO_DEADLINE if math.isinf(seconds) else clock.now_ns() + round(seconds * 1e9)


class BackToBack:
    """Workers repeat inside the engine, with no queue and no callbacks in between."""

    def __init__(self, traffic: Traffic, on_worker_start: WorkerSetup, stop: threading.Event) -> None:
        self._traffic = traffic
        self._stop = stop
        self._on_worker_start = on_worker_start
        workers = len(traffic.memories)
        self._times = np.zeros((workers, 2, _CHUNK), np.int64)
        self._turns = [worker * len(traffic.order) // workers for worker in range(workers)]
        self._cycle = np.resize(np.array(traffic.order, np.int32), len(traffic.order) + _CHUNK)
        self._lock = threading.Lock()
        self._futures = Futures(workers, on_worker_start) if workers > 1 else None

    def measure(self, seconds: float = math.inf, count: float = math.inf) -> None:
        workers = len(self._turns)
        began, deadline = clock.now_ns(), deadline_after(seconds)
        if self._futures is None:
            self._on_worker_start(0)
            spans = [self._repeat(0, deadline, count)]
        else:
            shares = [count if math.isinf(count) else (count + workers - 1 - w) // workers for w in range(workers)]
            futures = [self._futures.submit(w, partial(self._repeat, w, deadline, shares[w])) for w in range(workers)]
            self._futures.release()
            errors = [error for future in futures if (error := future.exception())]
            if errors:
                raise errors[0]
            spans = [future.result() for future in futures]
        done = sum(made for made, _ in spans)
        if done and math.isinf(count):
            # Each worker at its own rate: waiting for the others' last inference is not part of the load.
            self._traffic.samples.active_ns += done / sum(made / max(1, end - began) for made, end in spans if made)
        elif done:
            self._traffic.samples.active_ns += max(end for _, end in spans) - began

    def _repeat(self, worker: int, deadline: int, count: float) -> tuple[int, int]:
        starts, ends = self._times[worker]
        done = last_end = 0
        while done < count and last_end < deadline and not self._stop.is_set():
            sets = self._cycle[self._turns[worker] :][: int(min(_CHUNK, count - done))]
            until = min(deadline, clock.now_ns() + _LOOK_UP_EVERY_NS)
            made = self._traffic.memories[worker].repeat(sets, starts, ends, until)
            if not made:
                break
            done, last_end = done + made, int(ends[made - 1])
            self._turns[worker] = (self._turns[worker] + made) % len(self._traffic.order)
            self._record(worker, sets[:made], starts[:made], ends[:made])
        return done, last_end

    def _record(self, worker: int, sets: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
        rows = np.zeros(len(sets), ROW)
        rows["scheduled"] = rows["issued"] = rows["start"] = starts
        rows["end"], rows["worker"], rows["input_set"] = ends, worker, sets
        rows["stream"] = rows["output"] = -1
        with self._lock:
            rows["id"] = np.arange(self._traffic.next_id, self._traffic.next_id + len(rows))
            self._traffic.next_id += len(rows)
            self._traffic.samples.add(rows)

    def close(self) -> None:
        if self._futures is not None:
            self._futures.close()


class Dispatched:
    """A closed loop for what needs a queue or an order: several networks, streams, more in flight than workers."""

    def __init__(
        self,
        mode: str,
        traffic: Sequence[Traffic],
        in_flight: int,
        on_worker_start: WorkerSetup,
        stop: threading.Event,
    ) -> None:
        self._traffic, self._in_flight, self._stop = traffic, in_flight, stop
        self._dispatcher = DISPATCHERS[mode](traffic, on_worker_start)

    def measure(self, seconds: float = math.inf, count: float = math.inf) -> None:
        began, deadline = clock.now_ns(), deadline_after(seconds)
        first_ids = [each.next_id for each in self._traffic]

        def stopping() -> bool:
            if self._stop.is_set() or any(each.first_error for each in self._traffic):
                return True
            started = all(each.next_id > first for each, first in zip(self._traffic, first_ids, strict=True))
            return started and clock.now_ns() >= deadline

        keep_in_flight(self._dispatcher, self._traffic, self._in_flight, count, stopping)
        for each in self._traffic:
            each.samples.active_ns += max(0, each.samples.last_end_ns - began)
            if each.first_error:
                raise each.first_error

    def close(self) -> None:
        self._dispatcher.close()
