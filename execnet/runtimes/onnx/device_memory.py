"""Inferences on a provider that has memory of its own. This is where --io-memory gets its meaning.

With `host` and `pinned`, the time runs from inputs in that memory to outputs in it, so it holds both copies. The native
engine makes the same call. With `device`, the tensors stay on the device, and the time ends when it has finished.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...tensors import dtypes
from ...tensors.spec import Values
from .devices import Placement
from .providers import WEBGPU
from .python_memory import Binding, PythonMemory, copied

# Their Run returns only when its own stream has finished. synchronize_outputs would wait for the whole GPU, and hold
# the GIL meanwhile.
_KINDS_THAT_WAIT_IN_RUN = ("cuda",)
# WebGPU runs one inference at a time. It guards that only within a session's Run, and fails if other calls overlap.
_webgpu_lock = threading.Lock()


class _OnDevice(PythonMemory):
    @property
    def _turn(self) -> AbstractContextManager[object]:
        return _webgpu_lock if self._placement.provider == WEBGPU else nullcontext()


@dataclass
class _HostTensors:
    names: list[str]
    inputs: Any
    held: list[Any]
    """The runtime points into their arrays without owning them."""
    outputs: Any
    has_run: bool = False


class CopyingMemory(_OnDevice):
    """It uses no IOBinding, which would copy each input to the device once, before the clock starts."""

    def _vector(self, values: Sequence[Any] = ()) -> Any:
        vector = self._ort.capi._pybind_state.OrtValueVector()
        for value in values:
            vector.push_back(value._ortvalue)
        return vector

    def _bind(self, values: Values) -> _HostTensors:
        held = [self._placed(array) for array in values.values()]
        return _HostTensors(list(values), self._vector(held), held, self._vector())

    def _placed(self, array: np.ndarray) -> Any:
        if self._placement.memory == "host":
            return self._ort_value(array)
        value, data = self._pinned(array.shape, dtypes.NUMBER[dtypes.name_of(array)]), dtypes.packed(array)
        ctypes.memmove(value.data_ptr(), data.ctypes.data, data.nbytes)
        return value

    def _pinned(self, shape: Sequence[int], element_type: int) -> Any:
        memory = self._placement.pinned_memory
        return self._ort.OrtValue.ortvalue_from_shape_and_type(list(shape), element_type, memory_info=memory)

    def _run(self, tensors: _HostTensors) -> tuple[int, int]:
        owner = self._bindings[0] if self._shares_outputs else tensors
        if self._fresh_outputs:
            owner.outputs = self._vector()
        on_host = [Placement().runtime_device()] * len(self._outputs)
        times = self._timed(self._call, tensors.names, tensors.inputs, self._outputs, owner.outputs, on_host)
        if self._placement.memory == "pinned" and not (owner.has_run or self._fresh_outputs):
            owner.outputs = self._vector([self._pinned_copy(value) for value in owner.outputs])
        owner.has_run = True
        return times

    def _call(self, *arguments: Any) -> None:
        with self._turn:
            self._session._sess.run_with_ortvaluevector(self._run_options, *arguments)

    def _pinned_copy(self, value: Any) -> Any:
        """Only a first run shows the outputs' shapes."""
        pinned = self._pinned(value.shape(), value.element_type())
        ctypes.memmove(pinned.data_ptr(), value.data_ptr(), value.tensor_size_in_bytes())
        return pinned

    def _read(self, tensors: _HostTensors) -> Values:
        owner = self._bindings[0] if self._shares_outputs else tensors
        return {name: copied(owner.outputs[index]) for index, name in enumerate(self._outputs)}


class DeviceMemory(_OnDevice):
    _last: Binding | None = None
    _wait_for_queue: Callable[[], None] | None = None

    def _bind(self, values: Values) -> Binding:
        """Binding copies each input to where the session wants it."""
        tensors = Binding(self._session.io_binding(), self._ort_values(values))
        with self._turn:
            for name, value in tensors.inputs.items():
                tensors.binding.bind_ortvalue_input(name, value)
            self._bind_outputs(tensors)
            tensors.binding.synchronize_inputs()
            if self._placement.default_memory is not None:
                self._wait_for_queue = self._wait_for_queue or self._read_back()
                self._wait_for_queue()
        return tensors

    def _read_back(self) -> Callable[[], None]:
        """A plug-in may ignore a request to synchronize, as WebGPU does. A copy from the device waits its turn."""
        make = self._ort.OrtValue
        source = make.ortvalue_from_shape_and_type([4], np.float32, memory_info=self._placement.default_memory)
        target = make.ortvalue_from_numpy(np.zeros(4, np.float32))
        return lambda: self._ort.copy_tensors([source], [target])

    def _bind_outputs(self, tensors: Binding) -> None:
        """This also frees the outputs of the last run."""
        for name in self._outputs:
            tensors.binding._iobinding.bind_output(name, self._placement.runtime_device())

    def _run(self, tensors: Binding) -> tuple[int, int]:
        if self._last is not None and (self._fresh_outputs or (self._shares_outputs and self._last is not tensors)):
            self._release(self._last)
        self._last = tensors
        return self._timed(self._run_to_the_end, tensors.binding._iobinding)

    def _run_to_the_end(self, binding: Any) -> None:
        with self._turn:
            self._session._sess.run_with_iobinding(binding, self._run_options)
            if self._placement.kind not in _KINDS_THAT_WAIT_IN_RUN:
                binding.synchronize_outputs()
            if self._wait_for_queue:
                self._wait_for_queue()

    def _read(self, tensors: Binding) -> Values:
        with self._turn:
            return dict(zip(self._outputs, tensors.binding.copy_outputs_to_cpu(), strict=True))

    def _release(self, tensors: Binding) -> None:
        """The inputs of an input set stay, since it will run again."""
        with self._turn:
            self._bind_outputs(tensors)
            if self._workload.unit.has_state:
                tensors.binding.clear_binding_inputs()

    def close(self) -> None:
        self._last = self._wait_for_queue = None
        super().close()
