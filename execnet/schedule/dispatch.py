"""Keeping N inferences in flight, one request at a time: in turn, on a pool, or through futures."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from ..support import clock
from .callbacks import AsyncCallbackManager, AsyncExecutionCallback
from .engine import Outcome
from .interface import WorkerSetup
from .threadpool import Threadpool, attempt
from .traffic import Ticket, Traffic

Completion = tuple[int, Ticket, int, Outcome, BaseException | None]
"""The index of the traffic, the ticket, the worker, and how it went."""


class Dispatcher(Protocol):
    def together(self, on_completion: Callable[[], None]) -> Any:
        """A context manager: what is submitted inside starts on leaving. Each inference's thread then calls back."""

    def submit(self, index: int, ticket: Ticket) -> None: ...

    def next_completed(self) -> Completion:
        """For `on_completion` to call, once."""

    def close(self) -> None: ...


class InTurn:
    """On the calling thread, with no hand-over between inferences."""

    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        on_worker_start(0)
        self._traffic = traffic
        self._waiting: deque[tuple[int, Ticket]] = deque()

    @contextmanager
    def together(self, on_completion: Callable[[], None]) -> Iterator[None]:
        yield
        while self._waiting:
            on_completion()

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


class _Relay(NamedTuple):
    callback: AsyncExecutionCallback
    then: Callable[[], None]

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        self.callback.notify(worker, outcome, error)
        self.then()


class OnPool:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        self._traffic = traffic
        self._pool = Threadpool(len(traffic[0].memories), on_worker_start)
        self._networks = [self._pool.load_working_memories(each.memories) for each in traffic]
        self._callbacks = AsyncCallbackManager()
        self._tickets: dict[int, tuple[int, Ticket]] = {}

    def together(self, on_completion: Callable[[], None]) -> Any:
        self._on_completion = on_completion
        return self._pool.held()

    def submit(self, index: int, ticket: Ticket) -> None:
        callback = self._callbacks.get_new_callback()
        self._tickets[callback.inference_id] = index, ticket
        relay = _Relay(callback, self._on_completion)
        self._pool.schedule(self._networks[index], ticket.request, self._traffic[index].priority, relay)

    def next_completed(self) -> Completion:
        done = self._callbacks.get_notified_callback()
        index, ticket = self._tickets.pop(done.inference_id)
        outcome = Outcome(done.start_ns, done.end_ns, done.outputs, done.marks)
        return index, ticket, done.worker, outcome, done.error

    def close(self) -> None:
        self._pool.terminate()


class ThroughFutures:
    def __init__(self, traffic: Sequence[Traffic], on_worker_start: WorkerSetup) -> None:
        from .futures import Futures

        self._memories = [memory for each in traffic for memory in each.memories]
        width = len(traffic[0].memories)
        self._free = [deque(range(index * width, (index + 1) * width)) for index in range(len(traffic))]
        self._futures = Futures(len(self._memories), on_worker_start)
        self._done: deque[tuple[int, Ticket, int, Any]] = deque()

    @contextmanager
    def together(self, on_completion: Callable[[], None]) -> Iterator[None]:
        self._on_completion = on_completion
        yield
        self._futures.release()

    def submit(self, index: int, ticket: Ticket) -> None:
        def completed(future: Any) -> None:
            self._done.append((index, ticket, lane, future))
            self._on_completion()

        lane = self._free[index].popleft()
        self._futures.submit(lane, partial(attempt, self._memories[lane], ticket.request), completed)

    def next_completed(self) -> Completion:
        index, ticket, lane, future = self._done.popleft()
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
    """Run `count` more inferences of each traffic. A stream has one at a time.

    The thread that completes one admits the next: with every CPU busy, another thread would wake milliseconds late.
    """
    limits = [each.next_id + count for each in traffic]
    busy: list[set[int]] = [set() for _ in traffic]
    running = [0] * len(traffic)
    lock, all_ended = threading.Lock(), threading.Event()
    faults: list[BaseException] = []

    def admit(index: int) -> bool:
        each = traffic[index]
        stream = each.next_id % each.streams if each.streams else None
        if (
            running[index] >= in_flight
            or each.next_id >= limits[index]
            or stream in busy[index]
            or faults
            or stopping()
        ):
            return False
        now = clock.now_ns()
        dispatcher.submit(index, each.ticket(each.next_id, now, now))
        each.next_id += 1
        running[index] += 1
        if stream is not None:
            busy[index].add(stream)
        return True

    def on_completion() -> None:
        with lock:
            index, ticket, worker, outcome, error = dispatcher.next_completed()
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

    with dispatcher.together(on_completion), lock:
        while sum(map(admit, range(len(traffic)))):
            pass
        if not any(running):
            all_ended.set()
    all_ended.wait()
    for each in traffic:
        each.flush()
    if faults:
        raise faults[0]
