"""What all engines share: a binding for each input set, state that is fed back, and the list of open networks."""

import abc
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from ..graph.decoder import Decoder
from ..results.notices import Notice
from ..schedule.engine import NativeCalls, Outcome, Request
from ..support import clock
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Spec, Values
from .traces import Trace

Binding = TypeVar("Binding")
MAX_OWN_OUTPUTS = 64
_MAX_OWN_OUTPUT_BYTES = 256 * 2**20
FAILED = "The inference failed"
_network_ids = itertools.count()
_open_networks: list["BoundNetwork"] = []


class Unit(Protocol):
    has_state: ClassVar[bool]

    @property
    def loop(self) -> Decoder | None: ...


class Workload(Protocol):
    """As much as a runtime needs to know about what a model is fed."""

    inputs: list[Spec]
    outputs: list[Spec]
    repeatable: bool
    subgraph: int
    traits: set[str]
    shown: list[str]
    binds_ahead: bool

    @property
    def sets(self) -> Sequence[Values]: ...

    @property
    def first_set(self) -> int: ...

    @property
    def unit(self) -> Unit: ...


def open_networks() -> list["BoundNetwork"]:
    return list(_open_networks)


def can_bind(workload: Workload) -> bool:
    return all(spec.is_numeric_tensor for spec in (*workload.inputs, *workload.outputs))


def _has_too_many_outputs(workload: Workload) -> bool:
    """Whether outputs of their own would take much memory, so that the sets must share one place for them."""
    sets = len(workload.sets)
    least = sum(
        dtypes.byte_count(spec.dtype, math.prod(dim for dim in spec.shape or () if isinstance(dim, int)))
        for spec in workload.outputs
        if spec.is_numeric_tensor
    )
    return sets > MAX_OWN_OUTPUTS or (sets > 1 and sets * least > _MAX_OWN_OUTPUT_BYTES)


class BoundMemory(abc.ABC, Generic[Binding]):
    _answers_directly = False
    """Whether `answer` has a quicker way of its own than to bind, run and read."""

    def __init__(self, network_id: int, workload: Workload) -> None:
        self.network_id = network_id
        self._workload = workload
        self._binds_ahead = workload.binds_ahead and not workload.unit.has_state
        self._shares_outputs = self._binds_ahead and _has_too_many_outputs(workload)
        # An output that is also an input points at the set that ran first, and the runtime never writes to it.
        inputs = {spec.name for spec in workload.inputs}
        fit_every_set = all(spec.is_static and spec.name not in inputs for spec in workload.outputs)
        self._fresh_outputs = not workload.repeatable or (self._shares_outputs and not fit_every_set)
        """Whether the runtime must allocate the outputs for each inference, as when their shapes may change."""
        self._bindings: list[Binding] = []
        self._since = 0

    def bind_sets(self) -> None:
        """With state, the inputs differ at every step, and are bound as their turn comes."""
        if self._binds_ahead:
            self._bindings = [self._bind_set(index) for index in range(len(self._workload.sets))]

    def _bind_set(self, index: int) -> Binding:
        return self._bind(self._workload.sets[index])

    @abc.abstractmethod
    def _bind(self, values: Values) -> Binding: ...

    @abc.abstractmethod
    def _run(self, binding: Binding) -> tuple[int, int]: ...

    @abc.abstractmethod
    def _read(self, binding: Binding) -> Values:
        """Copies, since the next run overwrites the bound outputs."""

    def running_since_ns(self) -> int:
        """0 when idle."""
        return self._since

    def _release(self, binding: Binding) -> None:
        pass

    def execute(self, request: Request) -> Outcome:
        state = request.state
        if self._bindings and request.inputs is None:
            binding = self._bindings[request.input_set]
            start, end = self._run(binding)
            return Outcome(start, end, self._read(binding) if request.keep_outputs else None)
        if self._answers_directly and request.inputs is not None and request.keep_outputs and state is None:
            return self.answer(request.inputs)
        values = self._workload.sets[request.input_set] if request.inputs is None else request.inputs
        binding = self._bind(values if state is None else state.inputs(values))
        try:
            start, end = self._run(binding)
            outputs = self._read(binding) if request.keep_outputs or state is not None else {}
        finally:
            self._release(binding)
        if state is not None:
            state.advance(outputs)
        return Outcome(start, end, outputs if request.keep_outputs else None)

    def answer(self, values: Values) -> Outcome:
        """Run a set that was not bound ahead, and keep its outputs."""
        return self.execute(Request(keep_outputs=True, inputs=values))

    def answer_all(self, sets: Sequence[Values]) -> list[Outcome | Exception]:
        """A set that fails leaves its error in its place."""
        answers: list[Outcome | Exception] = []
        for values in sets:
            try:
                answers.append(self.answer(values))
            except Exception as error:
                answers.append(error)
        return answers

    def native_calls(self) -> NativeCalls | None:
        return None

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        for index, input_set in enumerate(input_sets.tolist()):
            starts[index], end = self.execute(Request(input_set))[:2]
            ends[index] = end
            if end >= deadline_ns:
                return index + 1
        return len(input_sets)

    def close(self) -> None:
        while self._bindings:
            self._release(self._bindings.pop())


class BoundNetwork(abc.ABC):
    """One model's sessions. The workers use them in turn."""

    engine: str

    def __init__(self, workload: Workload) -> None:
        self.id = next(_network_ids)
        self.workload = workload
        self._memories: list[BoundMemory[Any]] = []
        self.load_ms = 0.0
        self.nodes_by_provider: dict[str, int] = {}
        self.notices: list[Notice] = []
        _open_networks.append(self)

    @abc.abstractmethod
    def _new_memory(self, worker: int) -> BoundMemory[Any]: ...

    @abc.abstractmethod
    def cancel(self) -> None: ...

    def working_memory(self, worker: int) -> BoundMemory[Any]:
        memory = self._new_memory(worker)
        self._memories.append(memory)
        memory.bind_sets()
        return memory

    def check_limits(self) -> None:  # noqa: B027  (most runtimes have no such limit)
        """Raise if a memory limit that was asked for does not hold. Called once the load has been measured."""

    def trace(self) -> Trace:
        """End the profiling that the load asked for."""
        raise UsageError(f"The {self.engine} engine cannot profile this model.")

    def longest_running_ns(self) -> int:
        starts = [since for memory in list(self._memories) if (since := memory.running_since_ns())]
        return max(1, clock.now_ns() - min(starts)) if starts else 0

    def release(self, memory: BoundMemory[Any]) -> None:
        self._memories.remove(memory)
        memory.close()

    def release_memories(self) -> None:
        while self._memories:
            self._memories.pop().close()

    def detach(self) -> None:
        """From now on only its owner cancels and closes it, and another command's time-out or Ctrl-C does not."""
        if self in _open_networks:
            _open_networks.remove(self)

    def close(self) -> None:
        self.detach()
        self.release_memories()
