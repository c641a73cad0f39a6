"""Callbacks for asynchronous inferences, and the manager that returns them in completion order."""

import enum
import itertools
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from .engine import Outcome


class Status(enum.Enum):
    SUCCESS = "ok"
    FAILURE = "failed"


class Callback(Protocol):
    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        """Called once, on the worker's thread."""


class AsyncExecutionCallback:
    def __init__(self, inference_id: int, manager: "AsyncCallbackManager") -> None:
        self.inference_id = inference_id
        self.status = Status.FAILURE
        self.worker = -1
        self.start_ns = 0
        self.end_ns = 0
        self.marks: Sequence[int] = ()
        self.outputs: Any = None
        self.error: BaseException | None = None
        self._manager: AsyncCallbackManager | None = manager

    def notify(self, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        manager, self._manager = self._manager, None
        if manager is None:
            raise RuntimeError(f"The callback of inference {self.inference_id} was notified twice.")
        self.worker, self.error = worker, error
        self.start_ns, self.end_ns, self.outputs, self.marks = outcome
        self.status = Status.SUCCESS if error is None else Status.FAILURE
        manager._deliver(self)


class AsyncCallbackManager:
    """Hands out callbacks with ids from 0. Safe to use from any thread."""

    def __init__(self) -> None:
        self._ids = itertools.count()
        self._outstanding = 0
        self._notified: deque[AsyncExecutionCallback] = deque()
        self._changed = threading.Condition(threading.Lock())

    def get_new_callback(self) -> AsyncExecutionCallback:
        with self._changed:
            self._outstanding += 1
            return AsyncExecutionCallback(next(self._ids), self)

    def get_notified_callback(self, timeout: float | None = None) -> AsyncExecutionCallback:
        """The next to complete. Raises LookupError rather than wait for ever if none is outstanding."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._notified or not self._outstanding, timeout):
                raise TimeoutError("No inference completed in time.")
            if not self._notified:
                raise LookupError("No callback is outstanding.")
            self._outstanding -= 1
            return self._notified.popleft()

    def _deliver(self, callback: AsyncExecutionCallback) -> None:
        with self._changed:
            self._notified.append(callback)
            self._changed.notify_all()
