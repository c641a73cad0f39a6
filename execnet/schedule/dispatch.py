"""Keeping N inferences in flight, one request at a time: in turn, on a pool, or through futures."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

from .. import clock
from .callbacks import AsyncCallbackManager
from .engine import Outcome
from .threadpool import Threadpool, attempt
from .traffic import Ticket, Traffic

Completion = tuple[int, Ticket, int, Outcome, BaseException | None]
"""The index of the traffic, the ticket, the worker, and how it went."""
WorkerSetup = Callable[[int], None]


class Dispatcher(Protocol):
    def together(self) -> AbstractContextManager[object]:
        """What is submitted inside starts on leaving."""

    def submit(self, index: int, ticket: Ticket) -> None: ...

    def next_completed(self) -> Completion: ...

    def close(self) -> None: ...


class InTurn:
    """On the calling thread, with no hand-over between inferences."""

    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        on_worker_start(0)
        self._traffic = traffic
        self._waiting: deque[tuple[int, Ticket]] = deque()

    def together(self) -> AbstractContextManager[object]:
        return nullcontext()

    def submit(self, index: int, ticket: Ticket) -> None:
        self._waiting.append((index, ticket))

    def next_completed(self) -> Completion:
        index, ticket = self._waiting.popleft()
        outcome, error = attempt(self._traffic[index].memories[0], ticket.request)
        if len(self._traffic) == 1 and not self._waiting:  # nothing stood before it, so it did not wait
            ticket = ticket._replace(scheduled_ns=outcome.start_ns, issued_ns=outcome.start_ns)
        return index, ticket, 0, outcome, error

    def close(self) -> None:
        self._waiting.clear()


class OnPool:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        self._traffic = traffic
        self._pool = Threadpool(len(traffic[0].memories), on_worker_start)
        self._networks = [self._pool.load_working_memories(each.memories) for each in traffic]
        self._callbacks = AsyncCallbackManager()
        self._tickets: dict[int, tuple[int, Ticket]] = {}

    def together(self) -> AbstractContextManager[object]:
        return self._pool.held()

    def submit(self, index: int, ticket: Ticket) -> None:
        callback = self._callbacks.get_new_callback()
        self._tickets[callback.inference_id] = index, ticket
        self._pool.schedule(self._networks[index], ticket.request, self._traffic[index].priority, callback)

    def next_completed(self) -> Completion:
        done = self._callbacks.get_notified_callback()
        index, ticket = self._tickets.pop(done.inference_id)
        return index, ticket, done.worker, Outcome(done.start_ns, done.end_ns, done.outputs), done.error

    def close(self) -> None:
        self._pool.terminate()


class ThroughFutures:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        from .futures import Futures

        self._memories = [memory for each in traffic for memory in each.memories]
        width = len(traffic[0].memories)
        self._free = [deque(range(index * width, (index + 1) * width)) for index in range(len(traffic))]
        self._futures = Futures(len(self._memories), on_worker_start)
        self._done: SimpleQueue[tuple[int, Ticket, int, Any]] = SimpleQueue()

    @contextmanager
    def together(self) -> Any:
        yield
        self._futures.release()

    def submit(self, index: int, ticket: Ticket) -> None:
        lane = self._free[index].popleft()
        future = self._futures.submit(lane, partial(attempt, self._memories[lane], ticket.request))
        future.add_done_callback(lambda done: self._done.put((index, ticket, lane, done)))

    def next_completed(self) -> Completion:
        index, ticket, lane, future = self._done.get()
        self._free[index].append(lane)
        outcome, error = future.result()
        return index, ticket, lane, outcome, error

    def close(self) -> None:
        self._futures.close()


DISPATCHERS: dict[str, Callable[[Sequence[Traffic], WorkerSetup], Dispatcher]] = {
    "sync": InTurn,
    "pool": OnPool,
    "futures": ThroughFutures,
}


def keep_in_flight(
    dispatcher: Dispatcher, traffic: Sequence[Traffic], in_flight: int, count: float, stopping: Callable[[], bool]
) -> None:
    """Run `count` more inferences of each traffic. Each completion admits the next; a stream has one at a time."""
    limits = [each.next_id + count for each in traffic]
    busy: list[set[int]] = [set() for _ in traffic]
    flying = [0] * len(traffic)

    def admit(index: int) -> bool:
        each = traffic[index]
        stream = each.next_id % each.streams if each.streams else None
        if flying[index] >= in_flight or each.next_id >= limits[index] or stream in busy[index] or stopping():
            return False
        now = clock.now_ns()
        ticket = each.ticket(each.next_id, now, now)
        each.next_id += 1
        flying[index] += 1
        if stream is not None:
            busy[index].add(stream)
        dispatcher.submit(index, ticket)
        return True

    with dispatcher.together():
        while sum(map(admit, range(len(traffic)))):
            pass
    while any(flying):
        index, ticket, worker, outcome, error = dispatcher.next_completed()
        flying[index] -= 1
        busy[index].discard(ticket.stream)
        if error is not None:  # the caller may want to stop here
            traffic[index].finish(ticket, worker, outcome, error)
        while admit(index):
            pass
        if error is None:
            traffic[index].finish(ticket, worker, outcome, None)
    for each in traffic:
        each.flush()
