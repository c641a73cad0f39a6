"""The open loop: requests arrive on a schedule, whether or not the workers keep up."""

import threading
from collections import deque
from collections.abc import Sequence

import numpy as np

from ..support import clock, pauses, system
from . import arrivals
from .dispatch import Completion, OnPool
from .interface import NO_DEADLINE, Ending, Plan, WorkerSetup
from .traffic import Ticket, Traffic

_LONGEST_SLEEP_NS = 100_000_000


class OpenLoop:
    name = "python"

    def __init__(self, _mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        self._traffic, self._stop = traffic, stop
        self._overloaded = False
        self._workers = OnPool(traffic, on_worker_start)
        self._changed = threading.Condition()
        self._pending: dict[tuple[int, int], int] = {}  # scheduled times, oldest first
        self._behind: dict[tuple[int, int], deque[Ticket]] = {}  # for each busy stream, its waiting steps
        self._longest_service_ns = 0

    def run(self, plan: Plan) -> Ending:
        assert plan.arrivals
        system.sharpen_sleep()
        began = clock.now_ns()
        self._overloaded = False
        next_question = began + arrivals.ASK_EVERY_NS
        chunks = arrivals.planned_arrivals(plan, len(self._traffic))
        for offset, index in (pair for chunk in chunks for pair in zip(*map(np.ndarray.tolist, chunk), strict=True)):
            if plan.enough and clock.now_ns() >= next_question:
                for each in self._traffic:
                    each.flush()
                if plan.enough():
                    break
                next_question = clock.now_ns() + arrivals.ASK_EVERY_NS
            now, due = self._wait_until(began, offset)
            if self._must_end(now, due):
                break
            self._issue(index, self._traffic[index].next_ticket(plan.order, due, clock.now_ns()))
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

    def _must_end(self, now: int, due: int) -> bool:
        return self._stop.is_set() or any(each.first_error for each in self._traffic) or self._is_swamped(now, due)

    def _is_swamped(self, now: int, due: int) -> bool:
        with self._changed:
            oldest = next(iter(self._pending.values()), due)
            limit = max(arrivals.MAX_DELAY_NS, 20 * self._longest_service_ns)
            too_old = now - oldest > limit and now - oldest - pauses.between(oldest, now) > limit
            # Before the first completion nothing says how long is too long.
            self._overloaded = len(self._pending) >= arrivals.MAX_BACKLOG or (too_old and self._longest_service_ns > 0)
        return self._overloaded

    def _issue(self, index: int, ticket: Ticket) -> None:
        with self._changed:
            self._pending[index, ticket.id] = ticket.scheduled_ns
            if (index, ticket.stream) in self._behind:
                self._behind[index, ticket.stream].append(ticket)
                return
            if self._traffic[index].streams:
                self._behind[index, ticket.stream] = deque()
        self._workers.submit(index, ticket, self._finish)

    def _finish(self, completion: Completion) -> None:
        index, ticket, worker, outcome, error = completion
        self._traffic[index].finish(ticket, worker, outcome, error)
        with self._changed:
            del self._pending[index, ticket.id]
            self._longest_service_ns = max(self._longest_service_ns, outcome.end_ns - outcome.start_ns)
            waiting = self._behind.get((index, ticket.stream))
            if waiting and error is None:
                self._workers.submit(index, waiting.popleft(), self._finish)
            else:  # after a failed or cancelled step, its stream cannot go on
                for dropped in self._behind.pop((index, ticket.stream), ()):
                    del self._pending[index, dropped.id]
            if not self._pending:
                self._changed.notify_all()

    def _drain(self) -> None:
        while self._pending:
            if self._overloaded or self._must_end(clock.now_ns(), clock.now_ns()):
                self._workers.pool.cancel_queued()
            with self._changed:
                self._changed.wait_for(lambda: not self._pending, 0.02)

    def close(self) -> None:
        self._workers.close()
