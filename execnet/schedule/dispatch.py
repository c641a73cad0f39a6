"""Keeping N inferences in flight, one request at a time: in turn, on a pool, or through futures."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from ..support import clock
from .engine import Outcome
from .futures import Futures
from .interface import NO_DEADLINE, Ending, Plan, WorkerSetup, deadline_after
from .threadpool import Threadpool, attempt
from .traffic import Ticket, Traffic

Completion = tuple[int, Ticket, int, Outcome, BaseException | None]
"""The index of the traffic, the ticket, the worker, and how it went."""
Report = Callable[[Completion], None]
"""Called once for each inference, on the thread that ran it."""


class InTurn:
    """On the calling thread, with no hand-over between inferences."""

    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        on_worker_start(0)
        self._traffic = traffic
        self._waiting: deque[tuple[int, Ticket, Report]] = deque()

    @contextmanager
    def together(self) -> Iterator[None]:
        yield
        while self._waiting:
            index, ticket, report = self._waiting.popleft()
            outcome, error = attempt(self._traffic[index].memories[0], ticket.request)
            if len(self._traffic) == 1 and not self._waiting:  # nothing stood before it, so it did not wait
                ticket = ticket._replace(scheduled_ns=outcome.start_ns, issued_ns=outcome.start_ns)
            report((index, ticket, 0, outcome, error))

    def submit(self, index: int, ticket: Ticket, report: Report) -> None:
        self._waiting.append((index, ticket, report))

    def close(self) -> None:
        self._waiting.clear()


class _Callback(NamedTuple):
    traffic: int
    ticket: Ticket
    report: Report

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        self.report((self.traffic, self.ticket, worker, outcome, error))


class OnPool:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        self._traffic = traffic
        self.pool = Threadpool(len(traffic[0].memories), on_worker_start)
        self._networks = [self.pool.load_working_memories(each.memories) for each in traffic]

    def together(self) -> AbstractContextManager[object]:
        return self.pool.held()

    def submit(self, index: int, ticket: Ticket, report: Report) -> None:
        callback = _Callback(index, ticket, report)
        self.pool.schedule(self._networks[index], ticket.request, self._traffic[index].priority, callback)

    def close(self) -> None:
        self.pool.terminate()


class ThroughFutures:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        self._memories = [memory for each in traffic for memory in each.memories]
        width = len(traffic[0].memories)
        self._free = [deque(range(index * width, (index + 1) * width)) for index in range(len(traffic))]
        self._futures = Futures(len(self._memories), on_worker_start)

    @contextmanager
    def together(self) -> Iterator[None]:
        yield
        self._futures.release()

    def submit(self, index: int, ticket: Ticket, report: Report) -> None:
        def work() -> None:
            outcome, error = attempt(self._memories[lane], ticket.request)
            self._free[index].append(lane)
            report((index, ticket, lane, outcome, error))

        lane = self._free[index].popleft()
        self._futures.submit(lane, work)

    def close(self) -> None:
        self._futures.close()


# With each, what is submitted inside `together` starts on leaving it.
DISPATCHERS: dict[str, type[InTurn | OnPool | ThroughFutures]] = {
    "sync": InTurn,
    "pool": OnPool,
    "futures": ThroughFutures,
}


class Dispatched:
    """A closed loop for what needs a queue or an order: several networks, streams, more in flight than workers."""

    name = "python"

    def __init__(self, mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        self._traffic, self._stop = traffic, stop
        self._dispatcher = DISPATCHERS[mode](traffic, on_worker_start)

    def run(self, plan: Plan) -> Ending:
        began, deadline = clock.now_ns(), deadline_after(plan.seconds)
        first_ids = [each.next_id for each in self._traffic]

        def stopping() -> bool:
            for each in self._traffic:
                if each.first_error and (not plan.as_requests or each.is_hopeless()):
                    return True
            if self._stop.is_set():
                return True
            if deadline == NO_DEADLINE or clock.now_ns() < deadline:
                return False
            return all(each.next_id > first for each, first in zip(self._traffic, first_ids, strict=True))

        self._keep_in_flight(plan, stopping)
        for each in self._traffic:
            each.finish_plan(began, raising=not plan.as_requests)
        return "done"

    def _keep_in_flight(self, plan: Plan, stopping: Callable[[], bool]) -> None:
        """Run the plan's count of each traffic. A stream has one inference at a time.

        The thread that completes one admits the next: with every CPU busy, another would wake milliseconds late.
        """
        traffic = self._traffic
        limits = [each.next_id + plan.count for each in traffic]
        busy: list[set[int]] = [set() for _ in traffic]
        running = [0] * len(traffic)
        lock, all_ended = threading.Lock(), threading.Event()
        completed: deque[Completion] = deque()
        faults: list[BaseException] = []

        def admit(index: int) -> bool:
            each = traffic[index]
            stream = each.next_id % each.streams if each.streams else None
            has_room = running[index] < plan.in_flight and stream not in busy[index]
            if not has_room or each.next_id >= limits[index] or faults or stopping():
                return False
            now = clock.now_ns()
            self._dispatcher.submit(index, each.next_ticket(plan.order, now, now), on_completion)
            running[index] += 1
            if stream is not None:
                busy[index].add(stream)
            return True

        def on_completion(completion: Completion) -> None:
            completed.append(completion)  # threads may get the lock in another order than they ended
            with lock:
                index, ticket, worker, outcome, error = completed.popleft()
                running[index] -= 1
                busy[index].discard(ticket.stream)
                try:
                    traffic[index].finish(ticket, worker, outcome, error)
                    while admit(index):
                        pass
                except BaseException as fault:  # the caller's to raise, once the rest have ended
                    faults.append(fault)
                if not any(running):
                    all_ended.set()

        with self._dispatcher.together(), lock:
            while sum(map(admit, range(len(traffic)))):
                pass
            if not any(running):
                all_ended.set()
        all_ended.wait()
        for each in traffic:
            each.flush()
        if faults:
            raise faults[0]

    def close(self) -> None:
        self._dispatcher.close()
