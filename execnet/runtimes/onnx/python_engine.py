"""The Python engine: the runtime's own bindings, called as directly as they allow."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...graph.structure import Graph
from ...settings import Settings
from ...support import clock
from ...support.errors import ModelError
from ...tensors import dtypes
from ...tensors.spec import Value, Values
from ..bound import FAILED, BoundMemory, BoundNetwork, can_bind
from ..interface import Trace, Workload
from . import arena, environment, profiles
from .failures import explained


@dataclass(frozen=True)
class Placement:
    """Where one session's bound tensors live. It belongs to the session, so no other thread can change it."""

    memory: str = "host"
    kind: str = "cpu"
    device: int = 0
    provider: str = ""


class PythonNetwork(BoundNetwork):
    engine = "python"

    def __init__(self, sessions: Sequence[tuple[Any, Placement]], workload: Workload, settings: Settings) -> None:
        self.sessions, self._settings = list(sessions), settings
        self._run_options = environment.runtime().RunOptions()
        self._run_options.log_severity_level = environment.log_severity(settings)
        self.executed: Graph | None = None
        super().__init__(workload)

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        session, placement = self.sessions[worker % len(self.sessions)]
        if self.workload.decoder:
            from .generation import GeneratingMemory

            return GeneratingMemory(self, session, self._run_options, (placement.kind, placement.device))
        if placement.memory != "host" and not can_bind(self.workload):
            raise ModelError(
                f"--io-memory {placement.memory} needs a model whose inputs and outputs are numeric tensors."
            )
        kind = _BindingMemory if can_bind(self.workload) else _PlainMemory
        return kind(self.id, self.workload, session, self._run_options, placement)

    def check_limits(self) -> None:
        arena.check_limit(self._settings)

    def trace(self) -> Trace:
        return profiles.read_trace(Path(self.sessions[0][0].end_profiling()))._replace(executed=self.executed)

    def cancel(self) -> None:
        self._run_options.terminate = True

    def close(self) -> None:
        super().close()
        self.sessions.clear()


class _PythonMemory(BoundMemory[Any]):
    def __init__(self, network_id: int, workload: Workload, session: Any, run_options: Any, placement: Placement):
        self._ort = environment.runtime()
        self._session, self._run_options, self._placement = session, run_options, placement
        self._outputs = [spec.name for spec in workload.outputs]
        self._since = 0
        super().__init__(network_id, workload)

    def running_since_ns(self) -> int:
        return self._since

    def bind_sets(self) -> None:
        try:
            super().bind_sets()
        except Exception as error:
            raise explained(error, "The inputs could not be bound") from None

    def close(self) -> None:
        super().close()
        self._session = None

    def _ort_value(self, array: np.ndarray) -> Any:
        name = dtypes.name_of(array)
        if not dtypes.is_exotic(name):
            return self._ort.OrtValue.ortvalue_from_numpy(np.require(array, requirements="C"))
        # The runtime takes the shape from the array, and reads only the packed bytes at its start.
        carrier = np.zeros(array.shape, f"u{array.itemsize}")
        data = dtypes.packed(array)
        carrier.reshape(-1).view(np.uint8)[: len(data)] = data
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(carrier, dtypes.NUMBER[name])


@dataclass
class _Binding:
    binding: Any
    inner: Any
    inputs: dict[str, Any]
    """The runtime points into their arrays without owning them."""
    used: bool = False


class _BindingMemory(_PythonMemory):
    _shared: _Binding | None = None

    def _bind_set(self, index: int) -> _Binding:
        values = self._workload.sets[index]
        if not self._shares_outputs:
            return self._bind(values)
        self._shared = self._shared or self._bind(values)
        return _Binding(self._shared.binding, self._shared.inner, self._all_placed(values), used=index > 0)

    def _bind(self, values: Values) -> _Binding:
        binding, inputs = self._session.io_binding(), self._all_placed(values)
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        self._bind_outputs(binding)
        binding.synchronize_inputs()
        return _Binding(binding, binding._iobinding, inputs)

    def close(self) -> None:
        self._shared = None
        super().close()

    def _all_placed(self, values: Values) -> dict[str, Any]:
        return {name: self._placed(value) for name, value in values.items()}

    def _placed(self, array: np.ndarray) -> Any:
        place = self._placement
        if place.memory == "device":
            return self._ort.OrtValue.ortvalue_from_numpy(array, place.kind, place.device)
        if place.memory == "pinned":
            value = self._pinned(array.shape, dtypes.NUMBER[dtypes.name_of(array)])
            data = dtypes.packed(array)
            ctypes.memmove(value.data_ptr(), data.ctypes.data, data.nbytes)
            return value
        return self._ort_value(array)

    def _pinned(self, shape: Sequence[int], element_type: int) -> Any:
        place = self._placement
        devices = [each for each in self._ort.get_ep_devices() if each.ep_name == place.provider][place.device :]
        memory = devices[0].memory_info(self._ort.OrtDeviceMemoryType.HOST_ACCESSIBLE) if devices else None
        if memory is None or not hasattr(
            self._ort.capi._pybind_state.OrtValue, "ortvalue_from_shape_and_type_for_memory_info"
        ):
            raise ModelError(f"This onnxruntime offers no pinned memory for {place.provider}. Use --io-memory host.")
        return self._ort.OrtValue.ortvalue_from_shape_and_type(list(shape), element_type, memory_info=memory)

    def _bind_outputs(self, binding: Any) -> None:
        for name in self._outputs:
            binding._iobinding.bind_output(name, self._output_device)

    @cached_property
    def _output_device(self) -> Any:
        place = self._placement
        kind, number = (place.kind, place.device) if place.memory == "device" else ("cpu", 0)
        return self._ort.OrtDevice.make(kind, number)._get_c_device()

    def _run(self, bound: _Binding) -> tuple[int, int]:
        if self._shares_outputs:
            for name, value in bound.inputs.items():
                bound.inner.bind_ortvalue_input(name, value._ortvalue)
            if self._placement.kind != "cpu":
                bound.binding.synchronize_inputs()
        if self._fresh_outputs:
            self._bind_outputs(bound.binding)
        # The inner call, since the Python wrapper around it costs as much as a small model.
        run, inner, options, now = self._session._sess.run_with_iobinding, bound.inner, self._run_options, clock.now_ns
        on_device = self._placement.kind != "cpu"
        try:
            self._since = start = now()
            run(inner, options)
            if on_device:
                inner.synchronize_outputs()
            end = now()
        except Exception as error:
            raise explained(error, FAILED) from None
        finally:
            self._since = 0
        if not bound.used:
            bound.used = True
            if self._placement.memory == "pinned" and not self._fresh_outputs:
                self._pin_outputs(bound)
        return start, end

    def _pin_outputs(self, bound: _Binding) -> None:
        """The first run has shown the outputs' shapes."""
        for name, value in zip(self._outputs, list(bound.binding.get_outputs()), strict=True):
            pinned = self._pinned(value.shape(), value.element_type())
            ctypes.memmove(pinned.data_ptr(), value.data_ptr(), value.tensor_size_in_bytes())
            bound.binding.bind_ortvalue_output(name, pinned)

    def _read(self, bound: _Binding) -> Values:
        if self._placement.memory == "device":
            return dict(zip(self._outputs, bound.binding.copy_outputs_to_cpu(), strict=True))
        return {name: _copied(value) for name, value in zip(self._outputs, bound.inner.get_outputs(), strict=True)}


def _copied(value: Any) -> np.ndarray:
    size = value.tensor_size_in_bytes()
    data = (ctypes.c_char * size).from_address(value.data_ptr()) if size else b""
    return dtypes.unpacked(data, dtypes.BY_NUMBER[value.element_type()], tuple(value.shape()))


class _PlainMemory(_PythonMemory):
    """For strings, sequences, maps and optionals, which cannot be bound safely."""

    def _bind(self, values: Values) -> list[Any]:
        def fed(value: Value) -> Any:
            exotic = isinstance(value, np.ndarray) and dtypes.is_exotic(dtypes.name_of(value))
            return self._ort_value(value) if exotic else value

        return [{name: fed(value) for name, value in values.items() if value is not None}, None]

    def _run(self, bound: list[Any]) -> tuple[int, int]:
        run, feeds, now = self._session._sess.run, bound[0], clock.now_ns
        bound[1] = None  # freed before the clock starts
        try:
            self._since = start = now()
            outputs = run(self._outputs, feeds, self._run_options)
            end = now()
        except Exception as error:
            raise explained(error, FAILED) from None
        finally:
            self._since = 0
        bound[1] = outputs
        return start, end

    def _read(self, bound: list[Any]) -> Values:
        return dict(zip(self._outputs, bound[1], strict=True))
