"""The open loop: requests arrive on a schedule, whether or not the workers keep up."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support import clock, pauses, system
from . import arrivals
from .engine import Outcome
from .interface import Ending, Plan, WorkerSetup
from .loops import NO_DEADLINE
from .threadpool import Threadpool
from .traffic import Ticket, Traffic

_LONGEST_SLEEP_NS = 100_000_000


@dataclass
class _Arrival:
    loop: "OpenLoop"
    index: int
    ticket: Ticket

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        self.loop._finish(self, worker, outcome, error)


class OpenLoop:
    def __init__(self, _mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        self._traffic, self._stop = traffic, stop
        self._overloaded = False
        self._pool = Threadpool(len(traffic[0].memories), on_worker_start)
        self._networks = [self._pool.load_working_memories(each.memories) for each in traffic]
        self._changed = threading.Condition()
        self._pending: dict[tuple[int, int], int] = {}  # scheduled times, oldest first
        self._behind: dict[tuple[int, int], deque[_Arrival]] = {}  # for each busy stream, its waiting steps
        self._longest_service_ns = 0

    def run(self, plan: Plan) -> Ending:
        assert plan.arrivals
        system.sharpen_sleep()
        began = clock.now_ns()
        self._overloaded = False
        next_question = began + arrivals.ASK_EVERY_NS
        for each in self._traffic:
            each.planned_order = plan.order
        chunks = arrivals.planned_arrivals(plan, len(self._traffic))
        for offset, index in (pair for chunk in chunks for pair in zip(*map(np.ndarray.tolist, chunk), strict=True)):
            if plan.enough and clock.now_ns() >= next_question:
                self._flush()
                if plan.enough():
                    break
                next_question = clock.now_ns() + arrivals.ASK_EVERY_NS
            now, due = self._wait_until(began, offset)
            if self._stop.is_set() or any(each.first_error for each in self._traffic) or self._is_swamped(now, due):
                break
            self._issue(index, due)
        self._drain()
        for each in self._traffic:
            each.finish_plan(began)
        return "overloaded" if self._overloaded else "done"

    def _wait_until(self, began: int, offset: int) -> tuple[int, int]:
        """The time now, and the time at which it was due. No request arrives during a pause."""
        while True:
            now = clock.now_ns()
            due = began + offset + pauses.between(began, NO_DEADLINE)
            if now >= due or self._stop.is_set():
                return now, due
            clock.sleep_until(min(due, now + _LONGEST_SLEEP_NS))

    def _is_swamped(self, now: int, due: int) -> bool:
        with self._changed:
            oldest = next(iter(self._pending.values()), due)
            limit = max(arrivals.MAX_DELAY_NS, 20 * self._longest_service_ns)
            too_old = now - oldest > limit and now - oldest - pauses.between(oldest, now) > limit
            # Before the first completion nothing says how long is too long.
            self._overloaded = len(self._pending) >= arrivals.MAX_BACKLOG or (too_old and self._longest_service_ns > 0)
        return self._overloaded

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
            has_failed = any(each.first_error for each in self._traffic)
            if (
                has_failed
                or self._overloaded
                or self._stop.is_set()
                or self._is_swamped(clock.now_ns(), clock.now_ns())
            ):
                self._pool.cancel_queued()
            with self._changed:
                self._changed.wait_for(lambda: not self._pending, 0.02)

    def _flush(self) -> None:
        for each in self._traffic:
            each.flush()

    def close(self) -> None:
        self._pool.terminate()
