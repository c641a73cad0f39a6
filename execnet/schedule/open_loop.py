"""The open loop: requests arrive on a schedule, whether or not the workers keep up."""

import heapq
import itertools
import math
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..support import clock, system
from .dispatch import WorkerSetup
from .engine import Outcome
from .loops import deadline_after
from .threadpool import Threadpool
from .traffic import Ticket, Traffic

MAX_BACKLOG = 10_000
_MAX_DELAY_NS = 2_000_000_000
_ASK_EVERY_NS = 500_000_000
_LONGEST_SLEEP_NS = 100_000_000


def arrival_times(kind: str, rate: float, draw: random.Random) -> Iterator[int]:
    """Nanoseconds from the start, for ever."""
    gaps = iter(lambda: draw.expovariate(rate), None) if kind == "poisson" else itertools.repeat(1 / rate)
    return (round(seconds * 1e9) for seconds in itertools.accumulate(gaps, initial=0.0))


@dataclass
class _Arrival:
    loop: "OpenLoop"
    index: int
    ticket: Ticket

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        self.loop._finish(self, worker, outcome, error)


class OpenLoop:
    def __init__(
        self,
        traffic: Sequence[Traffic],
        rate: float,
        arrival: str,
        seed: int,
        on_worker_start: WorkerSetup,
        stop: threading.Event,
    ) -> None:
        self.rate = rate
        self.overloaded = False
        self.enough: Callable[[], bool] = lambda: False
        """Asked twice a second: an open loop cannot pause for its caller to look."""
        self._traffic, self._arrival, self._stop = traffic, arrival, stop
        self._draw = random.Random(seed)
        self._pool = Threadpool(len(traffic[0].memories), on_worker_start)
        self._networks = [self._pool.load_working_memories(each.memories) for each in traffic]
        self._changed = threading.Condition()
        self._pending: dict[tuple[int, int], int] = {}  # scheduled times, oldest first
        self._behind: dict[tuple[int, int], deque[_Arrival]] = {}  # for each busy stream, its waiting steps
        self._longest_service_ns = 0

    def measure(self, seconds: float = math.inf, count: float = math.inf) -> None:
        system.sharpen_sleep()
        began, deadline = clock.now_ns(), deadline_after(seconds)
        self.overloaded = False
        next_question = began + _ASK_EVERY_NS
        for offset, index in heapq.merge(*(self._schedule(index, count) for index in range(len(self._traffic)))):
            due = began + offset
            if due >= deadline:
                break
            if clock.now_ns() >= next_question:
                self._flush()
                if self.enough():
                    break
                next_question = clock.now_ns() + _ASK_EVERY_NS
            while (now := clock.now_ns()) < due and not self._stop.is_set():
                clock.sleep_until(min(due, now + _LONGEST_SLEEP_NS))
            if self._stop.is_set() or any(each.first_error for each in self._traffic) or self._is_swamped(now, due):
                break
            self._issue(index, due)
        self._drain()
        for each in self._traffic:
            each.samples.active_ns += max(0, each.samples.last_end_ns - began)
            if each.first_error:
                raise each.first_error

    def _schedule(self, index: int, count: float) -> Iterator[tuple[int, int]]:
        times = arrival_times(self._arrival, self.rate, self._draw)
        return ((time, index) for time in itertools.islice(times, None if math.isinf(count) else int(count)))

    def _is_swamped(self, now: int, due: int) -> bool:
        with self._changed:
            oldest = next(iter(self._pending.values()), due)
            too_old = now - oldest > max(_MAX_DELAY_NS, 20 * self._longest_service_ns)
            # Before the first completion nothing says how long is too long.
            self.overloaded = len(self._pending) >= MAX_BACKLOG or (too_old and self._longest_service_ns > 0)
        return self.overloaded

    def _issue(self, index: int, due: int) -> None:
        traffic = self._traffic[index]
        arrival = _Arrival(self, index, traffic.ticket(traffic.next_id, due, clock.now_ns()))
        traffic.next_id += 1
        with self._changed:
            self._pending[index, arrival.ticket.id] = due
            if (index, arrival.ticket.stream) in self._behind:
                self._behind[index, arrival.ticket.stream].append(arrival)
                return
            if traffic.streams:
                self._behind[index, arrival.ticket.stream] = deque()
        self._submit(arrival)

    def _submit(self, arrival: _Arrival) -> None:
        index = arrival.index
        self._pool.schedule(self._networks[index], arrival.ticket.request, self._traffic[index].priority, arrival)

    def _finish(self, arrival: _Arrival, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        self._traffic[arrival.index].finish(arrival.ticket, worker, outcome, error)
        stream = (arrival.index, arrival.ticket.stream)
        with self._changed:
            del self._pending[arrival.index, arrival.ticket.id]
            self._longest_service_ns = max(self._longest_service_ns, outcome.end_ns - outcome.start_ns)
            waiting = self._behind.get(stream, deque())
            if waiting and error is None:
                self._submit(waiting.popleft())
            else:  # after a failed or cancelled step, its stream cannot go on
                for dropped in self._behind.pop(stream, ()):
                    del self._pending[dropped.index, dropped.ticket.id]
            if not self._pending:
                self._changed.notify_all()

    def _drain(self) -> None:
        while self._pending:
            if self.overloaded or self._stop.is_set() or self._is_swamped(clock.now_ns(), clock.now_ns()):
                self._pool.cancel_queued()
            with self._changed:
                self._changed.wait_for(lambda: not self._pending, 0.02)
        self._flush()

    def _flush(self) -> None:
        for each in self._traffic:
            each.flush()

    def close(self) -> None:
        self._pool.terminate()
