"""The scheduler that is written in Python. It serves every engine, and is the reference for the native one."""

import threading
from collections.abc import Sequence

from .interface import Ending, Plan, WorkerSetup
from .loops import Dispatched
from .open_loop import OpenLoop
from .traffic import Traffic


class PythonScheduler:
    name = "python"

    def __init__(self, mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        self._mode, self._traffic, self._on_worker_start, self._stop = mode, traffic, on_worker_start, stop
        self._loop: OpenLoop | Dispatched | None = None

    def run(self, plan: Plan) -> Ending:
        kind = OpenLoop if plan.arrivals else Dispatched
        # The workers stay from one plan to the next, so that a short block does not time their start.
        if not isinstance(self._loop, kind):
            self.close()
            self._loop = kind(self._mode, self._traffic, self._on_worker_start, self._stop)
        return self._loop.run(plan)

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()
        self._loop = None
