"""What a `Pool` puts on its queues. A job is both the request and the callback of the `Threadpool`."""

import abc
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import msgspec

from ..runtimes.bound import BoundMemory
from ..schedule.callbacks import Callback
from ..schedule.engine import Outcome, Request
from ..support import clock
from ..support.errors import Cancelled, UsageError
from ..tensors.spec import Values

T = TypeVar("T")


class Inference(msgspec.Struct, frozen=True, eq=False):
    """One finished inference. Its times are on a monotonic clock, and leave out the wait in the queue."""

    outputs: dict[str, Any]
    start_ns: int
    end_ns: int
    worker: int


class Job(abc.ABC, Generic[T]):
    def __init__(self) -> None:
        self.future: Future[T] = Future()
        self._was_taken = self._has_started = False

    @abc.abstractmethod
    def _run(self, memory: BoundMemory[Any]) -> Outcome: ...

    @abc.abstractmethod
    def _result(self, worker: int, outcome: Outcome) -> T: ...

    def _take(self) -> bool:
        """Whether it may run. Only now do `wait` and `as_completed` learn that a future was cancelled."""
        self._was_taken, self._has_started = True, self.future.set_running_or_notify_cancel()
        return self._has_started

    def run(self, memory: BoundMemory[Any]) -> Outcome:
        if not self._take():
            raise Cancelled("The inference was cancelled.")
        return self._run(memory)

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        if error is None:
            self.future.set_result(self._result(worker, outcome))
        elif self._has_started:
            self.future.set_exception(error)
        elif not self._was_taken:  # the pool is emptying its queues
            self.future.cancel()
            self._take()


class Single(Job[Inference]):
    inputs: Values

    def __init__(self, callback: Callable[[Future[Inference]], object] | Callback | None) -> None:
        super().__init__()
        self._callback: Callback | None = None
        if callable(callback):
            self.future.add_done_callback(callback)
        elif callback is None or hasattr(callback, "notify"):
            self._callback = callback
        else:
            raise UsageError("callback= takes a function, or what an AsyncCallbackManager's get_new_callback() gives.")

    def refuse(self, error: Exception) -> None:
        now = clock.now_ns()
        self._take()
        self.notify(-1, Outcome(now, now), error)

    def _run(self, memory: BoundMemory[Any]) -> Outcome:
        return memory.execute(Request(0, None, True, self.inputs))

    def _result(self, worker: int, outcome: Outcome) -> Inference:
        return Inference(outcome.outputs, outcome.start_ns, outcome.end_ns, worker)

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        super().notify(worker, outcome, error)
        if self._callback:
            self._callback.notify(worker, outcome, error)


class Chunk(Job[list[Inference | Exception]]):
    """Several input sets that one worker runs in a row."""

    def __init__(self, sets: list[Values]) -> None:
        super().__init__()
        self._sets = sets

    def _run(self, memory: BoundMemory[Any]) -> Outcome:
        sets, self._sets = self._sets, []
        return Outcome(0, 0, memory.answer(sets))

    def _result(self, worker: int, outcome: Outcome) -> list[Inference | Exception]:
        return [
            each if isinstance(each, Exception) else Inference(each.outputs, each.start_ns, each.end_ns, worker)
            for each in outcome.outputs
        ]


class Worker:
    """A working memory whose requests are jobs."""

    def __init__(self, memory: BoundMemory[Any]) -> None:
        self.network_id, self._memory = memory.network_id, memory

    def execute(self, job: Job[Any]) -> Outcome:
        return job.run(self._memory)
