"""Requests that come from outside, each submitted as soon as it has come and there is room for it."""

import threading
from collections.abc import Sequence

from ..support import clock
from .dispatch import DISPATCHERS, Completion
from .engine import Outcome
from .interface import Ending, Plan, WorkerSetup
from .traffic import Traffic


class OnDemand:
    name = "python"

    def __init__(self, mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        (self._traffic,) = traffic
        self._stop = stop
        self._dispatcher = DISPATCHERS[mode](traffic, on_worker_start)
        self._changed = threading.Condition()
        self._flying: list[int] = []
        """The stream of each inference in flight."""
        self._faults: list[BaseException] = []

    def run(self, plan: Plan) -> Ending:
        began = clock.now_ns()
        try:
            for inputs in plan.inputs or ():
                self._submit(plan, inputs)
                if self._faults or self._stop.is_set():
                    break
        finally:
            with self._changed:
                self._changed.wait_for(lambda: not self._flying)
        if self._faults:
            raise self._faults[0]
        self._traffic.finish_plan(began, raising=False)
        return "done"

    def _submit(self, plan: Plan, inputs: object) -> None:
        traffic = self._traffic
        stream = traffic.next_id % traffic.streams if traffic.streams else None
        with self._changed:
            while len(self._flying) >= plan.in_flight or stream in self._flying:
                self._changed.wait()
            now = clock.now_ns()
            ticket = traffic.next_ticket(None, now, now, inputs)
            if isinstance(inputs, BaseException):
                traffic.finish(ticket, -1, Outcome(now, now), inputs)
                return
            self._flying.append(ticket.stream)
        with self._dispatcher.together():
            self._dispatcher.submit(0, ticket, self._on_completion)

    def _on_completion(self, completion: Completion) -> None:
        _, ticket, worker, outcome, error = completion
        with self._changed:
            try:
                self._traffic.finish(ticket, worker, outcome, error)
            except BaseException as fault:  # the caller's to raise, once the rest have ended
                self._faults.append(fault)
            self._flying.remove(ticket.stream)
            self._changed.notify()

    def close(self) -> None:
        self._dispatcher.close()
