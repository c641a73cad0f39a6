"""What a `Pool` puts on its queues. A job is both the request and the callback of the `Threadpool`.

This runs for every inference, and a call costs as much as a line of work, so it is kept flat.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import msgspec

from ..runtimes.bound import BoundMemory
from ..schedule.callbacks import Callback
from ..schedule.engine import Outcome
from ..support import clock
from ..support.errors import Cancelled, UsageError
from ..tensors.spec import Values


class Inference(msgspec.Struct, frozen=True, eq=False):
    """One finished inference. Its times are on a monotonic clock, and leave out the wait in the queue."""

    outputs: dict[str, Any]
    start_ns: int
    end_ns: int
    worker: int


class Job:
    """One input set. Its future gets an `Inference`."""

    inputs: Any
    is_chunk = False
    has_started: bool | None = None
    """None while it is queued, and False if it had been cancelled when it was taken."""
    _callback: Callback | None = None

    def __init__(self, callback: Callable[[Future[Inference]], object] | Callback | None = None) -> None:
        self.future: Future[Any] = Future()
        if callback is None:
            return
        if callable(callback):
            self.future.add_done_callback(callback)
        elif hasattr(callback, "notify"):
            self._callback = callback
        else:
            raise UsageError("callback= takes a function, or what an AsyncCallbackManager's get_new_callback() gives.")

    def refuse(self, error: Exception) -> None:
        now, self.has_started = clock.now_ns(), True
        self.notify(-1, Outcome(now, now), error)

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        if error is None:
            self.future.set_result(Inference(outcome[2], outcome[0], outcome[1], worker))
        elif self.has_started:
            self.future.set_exception(error)
        elif self.has_started is None:  # the pool is emptying its queues
            self.future.cancel()
            self.future.set_running_or_notify_cancel()  # only this tells `wait` and `as_completed`
        if self._callback:
            self._callback.notify(worker, outcome, error)


class Chunk(Job):
    """Several input sets that one worker runs in a row. Its future gets an `Inference` or an error for each."""

    is_chunk = True

    def __init__(self, sets: list[Values]) -> None:
        super().__init__()
        self.inputs = sets

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        if error is not None:
            return super().notify(worker, outcome, error)
        return self.future.set_result(
            [
                each if isinstance(each, Exception) else Inference(each[2], each[0], each[1], worker)
                for each in outcome[2]
            ]
        )


class Worker:
    """A working memory whose requests are jobs."""

    def __init__(self, memory: BoundMemory[Any]) -> None:
        self.network_id, self._memory = memory.network_id, memory

    def execute(self, job: Job) -> Outcome:
        inputs, job.inputs = job.inputs, None
        job.has_started = job.future.set_running_or_notify_cancel()
        if not job.has_started:
            raise Cancelled("The inference was cancelled.")
        return Outcome(0, 0, self._memory.answer_all(inputs)) if job.is_chunk else self._memory.answer(inputs)
