"""One network's share of a schedule: what its requests are, and where their results go."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..stats.samples import ROW, Samples
from ..support.errors import Cancelled
from .engine import Outcome, Request, WorkingMemory
from .threadpool import Priority

_FLUSH_EVERY = 512


class Ticket(NamedTuple):
    """An inference that has been asked for."""

    id: int
    request: Request
    stream: int
    step: int
    scheduled_ns: int
    issued_ns: int


@dataclass
class Traffic:
    memories: Sequence[WorkingMemory]
    """One per worker."""
    samples: Samples
    order: Sequence[int] = (0,)
    """The cycle of input sets."""
    items: Sequence[float] = ()
    """For each input set, if items are counted."""
    priority: Priority = Priority.MEDIUM
    streams: int = 0
    """With N streams, inference i belongs to stream i mod N, and each stream walks the cycle on its own."""
    steps: int | None = None
    new_state: Callable[[], Any] | None = None
    keep: Callable[[Ticket, Any], int] | None = None
    """Takes an inference's outputs, and returns the number by which they can be found."""
    keep_first: float = math.inf
    """Only the inferences below this id are shown to `keep`."""
    tell: Callable[[Ticket, int, Outcome, BaseException | None], None] | None = None
    """Told of each inference and its worker soon after it ends, and right after `keep`."""
    busy_ns: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """For each worker, the time that it spent inside inferences that succeeded."""
    marked: dict[int, Outcome] = field(default_factory=dict)
    """By id: the inferences that have marks, and whose outputs got a number."""
    first_error: BaseException | None = None
    next_id: int = 0
    _states: dict[int, Any] = field(default_factory=dict)
    _rows: list[tuple[float, ...]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def next_ticket(
        self, planned_order: Sequence[int] | None, scheduled_ns: int, issued_ns: int, inputs: Any = None
    ) -> Ticket:
        inference_id = self.next_id
        turn, stream = divmod(inference_id, self.streams) if self.streams else (inference_id, -1)
        step, state = 0, None
        if self.new_state is not None:
            step = turn % self.steps if self.steps else turn
            if step == 0 or stream not in self._states:
                self._states[stream] = self.new_state()
            state = self._states[stream]
        order = planned_order or self.order
        request = Request(order[turn % len(order)], state, bool(self.keep) and inference_id < self.keep_first, inputs)
        self.next_id += 1
        return Ticket(inference_id, request, stream, step, scheduled_ns, issued_ns)

    def finish(self, ticket: Ticket, worker: int, outcome: Outcome, error: BaseException | None) -> None:
        if isinstance(error, Cancelled):
            return
        output = self.keep(ticket, outcome.outputs) if self.keep and outcome.outputs is not None else -1
        times = (ticket.scheduled_ns, ticket.issued_ns, outcome.start_ns, outcome.end_ns)
        request, items = ticket.request, 0.0
        if self.items and error is None:
            items = self.items[request.input_set] if request.state is None else request.state.items_fed()
        place = (worker, request.input_set, ticket.stream)
        marks = [mark - outcome.start_ns for mark in (*outcome.marks, outcome.end_ns)[:2]] if outcome.marks else (0, 0)
        with self._lock:
            self.first_error = self.first_error or error
            self._rows.append((ticket.id, *times, items, ticket.step, output, *place, error is not None, *marks))
            if outcome.marks and output >= 0:
                self.marked[ticket.id] = outcome
        if len(self._rows) >= _FLUSH_EVERY:
            self.flush()
        if self.tell:
            self.tell(ticket, worker, outcome, error)

    def flush(self) -> None:
        with self._lock:
            rows, self._rows = self._rows, []
        self.add(np.array(rows, ROW))

    def add(self, rows: np.ndarray) -> None:
        self.samples.add(rows)
        if self.keep:
            ran = rows[rows["failed"] == 0] if self.first_error else rows
            busy = np.bincount(ran["worker"], ran["end"] - ran["start"], len(self.busy_ns)).astype(float)
            with self._lock:
                busy[: len(self.busy_ns)] += self.busy_ns
                self.busy_ns = busy

    @property
    def finished(self) -> int:
        return self.samples.count + self.samples.failed + self.samples.paused + len(self._rows)

    def is_hopeless(self) -> bool:
        """After a failure: a failed step breaks its stream, and otherwise each input set gets its try."""
        self.flush()
        return self.new_state is not None or (not self.samples.count and self.finished >= len(self.order))

    def finish_plan(self, began_ns: int, *, raising: bool = True) -> None:
        self.flush()
        self.samples.active_ns += max(0, self.samples.last_end_ns - max(began_ns, self.samples.first_start_ns))
        if raising and self.first_error:
            raise self.first_error

    def restart(self, samples: Samples) -> None:
        """Begin a new measurement, with ids from 0 and fresh state."""
        self.samples, self.next_id, self._states, self.first_error = samples, 0, {}, None
        self.busy_ns = np.zeros(0)
