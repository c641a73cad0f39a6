"""What both engines share: a binding for each input set, state that is fed back, and the bookkeeping."""

import abc
import itertools
from typing import Any, Generic, TypeVar

import numpy as np

from ...schedule.engine import Outcome, Request
from ...support import clock
from ...tensors.spec import Values
from ...workload.state import StreamState
from ...workload.workload import Workload
from . import environment

Binding = TypeVar("Binding")
MAX_BINDINGS = 64
FAILED = "The inference failed"
_network_ids = itertools.count()


def can_bind(workload: Workload) -> bool:
    return all(spec.is_numeric_tensor for spec in (*workload.inputs, *workload.outputs))


class BoundMemory(abc.ABC, Generic[Binding]):
    def __init__(self, network_id: int, workload: Workload) -> None:
        self.network_id = network_id
        self._workload = workload
        # Each binding holds its outputs, so very many sets are bound as their turn comes, still off the clock.
        keep = len(workload.sets) <= MAX_BINDINGS and workload.feedback is None
        self._bindings = [self._bind(values) for values in workload.sets] if keep else []

    @abc.abstractmethod
    def _bind(self, values: Values) -> Binding: ...

    @abc.abstractmethod
    def _run(self, binding: Binding) -> tuple[int, int]: ...

    @abc.abstractmethod
    def _read(self, binding: Binding) -> Values:
        """Copies, since the next run overwrites the bound outputs."""

    @abc.abstractmethod
    def running_since_ns(self) -> int:
        """0 when idle."""

    def _release(self, binding: Binding) -> None:
        pass

    def execute(self, request: Request) -> Outcome:
        state: StreamState | None = request.state
        if self._bindings:
            binding = self._bindings[request.input_set]
            start, end = self._run(binding)
            return Outcome(start, end, self._read(binding) if request.keep_outputs else None)
        values = self._workload.sets[request.input_set]
        binding = self._bind(values if state is None else state.inputs(values))
        try:
            start, end = self._run(binding)
            outputs = self._read(binding) if request.keep_outputs or state is not None else {}
        finally:
            self._release(binding)
        if state is not None:
            state.advance(outputs)
        return Outcome(start, end, outputs if request.keep_outputs else None)

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        for index, input_set in enumerate(input_sets.tolist()):
            starts[index], end, _ = self.execute(Request(input_set))
            ends[index] = end
            if end >= deadline_ns:
                return index + 1
        return len(input_sets)

    def close(self) -> None:
        while self._bindings:
            self._release(self._bindings.pop())


class BoundNetwork(abc.ABC):
    """One model's sessions. Worker i uses session i, counted round."""

    engine: str

    def __init__(self, workload: Workload) -> None:
        self.id = next(_network_ids)
        self.workload = workload
        self._memories: list[BoundMemory[Any]] = []
        environment.track(self)

    @abc.abstractmethod
    def _new_memory(self, worker: int) -> BoundMemory[Any]: ...

    @abc.abstractmethod
    def cancel(self) -> None: ...

    def working_memory(self, worker: int) -> BoundMemory[Any]:
        self._memories.append(self._new_memory(worker))
        return self._memories[-1]

    def longest_running_ns(self) -> int:
        starts = [since for memory in list(self._memories) if (since := memory.running_since_ns())]
        return max(1, clock.now_ns() - min(starts)) if starts else 0

    def release_memories(self) -> None:
        while self._memories:
            self._memories.pop().close()

    def close(self) -> None:
        environment.forget(self)
        self.release_memories()
