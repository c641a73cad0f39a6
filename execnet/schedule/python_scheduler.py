"""The scheduler that is written in Python. It serves every runtime and every kind of tensor."""

import threading
from collections.abc import Sequence
from typing import Protocol

from .interface import Ending, Plan, WorkerSetup
from .loops import BackToBack, Dispatched
from .open_loop import OpenLoop
from .traffic import Traffic


class _Loop(Protocol):
    def run(self, plan: Plan) -> Ending: ...

    def close(self) -> None: ...


class PythonScheduler:
    name = "python"

    def __init__(self, mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        self._mode, self._traffic, self._on_worker_start, self._stop = mode, traffic, on_worker_start, stop
        self._loop: _Loop | None = None

    def run(self, plan: Plan) -> Ending:
        kind = self._kind_for(plan)
        # The workers stay from one plan to the next, so that a short block does not time their start.
        if not isinstance(self._loop, kind):
            self.close()
            self._loop = kind(self._mode, self._traffic, self._on_worker_start, self._stop)
        return self._loop.run(plan)

    def _kind_for(self, plan: Plan) -> type[OpenLoop] | type[BackToBack] | type[Dispatched]:
        if plan.arrivals:
            return OpenLoop
        return Dispatched if needs_a_queue(plan, self._traffic) else BackToBack

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()
        self._loop = None


def needs_a_queue(plan: Plan, traffic: Sequence[Traffic]) -> bool:
    """Without one, each worker can simply repeat its inference inside the engine."""
    first = traffic[0]
    return bool(plan.as_requests or len(traffic) > 1 or first.streams or plan.in_flight != len(first.memories))
