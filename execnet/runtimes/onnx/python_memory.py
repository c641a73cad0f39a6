"""The Python engine's working memories: the runtime's own bindings, called as directly as they allow."""

import ctypes
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from ...schedule.engine import Outcome
from ...support import clock
from ...tensors import dtypes
from ...tensors.spec import Value, Values
from ..bound import FAILED, BoundMemory, Workload
from . import environment
from .devices import Placement
from .failures import explained


class PythonMemory(BoundMemory[Any]):
    def __init__(self, network_id: int, workload: Workload, session: Any, run_options: Any, placement: Placement):
        self._ort = environment.runtime()
        self._session, self._run_options, self._placement = session, run_options, placement
        self._outputs = [spec.name for spec in workload.outputs]
        super().__init__(network_id, workload)

    def bind_sets(self) -> None:
        try:
            super().bind_sets()
        except Exception as error:
            raise explained(error, "The inputs could not be bound") from None

    def close(self) -> None:
        super().close()
        self._session = None

    def _timed(self, run: Callable[..., object], *arguments: object) -> tuple[int, int]:
        now = clock.now_ns
        try:
            self._since = start = now()
            run(*arguments)
            return start, now()
        except Exception as error:
            raise explained(error, FAILED) from None
        finally:
            self._since = 0

    def _ort_values(self, values: Values) -> dict[str, Any]:
        return {name: self._ort_value(value) for name, value in values.items()}

    def _ort_value(self, array: np.ndarray) -> Any:
        name = dtypes.name_of(array)
        if not dtypes.is_exotic(name):
            return self._ort.OrtValue.ortvalue_from_numpy(np.require(array, requirements="C"))
        environment.require(1, 20, f"An input of type {name}")
        # The runtime takes the shape from the array, and reads only the packed bytes at its start.
        carrier = np.zeros(array.shape, f"u{array.itemsize}")
        data = dtypes.packed(array)
        carrier.reshape(-1).view(np.uint8)[: len(data)] = data
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(carrier, dtypes.NUMBER[name])


class Binding(Struct):
    binding: Any
    inputs: dict[str, Any]
    """The runtime points into their arrays without owning them."""


class BindingMemory(PythonMemory):
    """For the CPU provider."""

    _shared: Binding | None = None

    def __init__(self, network_id: int, workload: Workload, session: Any, run_options: Any, placement: Placement):
        super().__init__(network_id, workload, session, run_options, placement)
        self._answers_directly = not any(dtypes.is_exotic(each.dtype) for each in (*workload.inputs, *workload.outputs))

    def _bind_set(self, index: int) -> Binding:
        values = self._workload.sets[index]
        if not self._shares_outputs:
            return self._bind(values)
        self._shared = self._shared or self._bind(values)
        return Binding(self._shared.binding, self._ort_values(values))

    def _bind(self, values: Values) -> Binding:
        binding, inputs = self._session.io_binding(), self._ort_values(values)
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        self._bind_outputs(binding._iobinding)
        return Binding(binding._iobinding, inputs)

    def answer(self, values: Values) -> Outcome:
        """A binding that is used only once costs several times as much as a small inference."""
        if not self._answers_directly:
            return super().answer(values)
        outputs: list[np.ndarray] = []
        run, arguments = self._session._sess.run, (self._outputs, values, self._run_options)
        start, end = self._timed(lambda: outputs.extend(run(*arguments)))
        # Copies, since the caller may keep them for long, and these lie in the runtime's arena.
        return Outcome(start, end, {name: array.copy() for name, array in zip(self._outputs, outputs, strict=True)})

    def close(self) -> None:
        self._shared = None
        super().close()

    def _bind_outputs(self, binding: Any) -> None:
        for name in self._outputs:
            binding.bind_output(name, self._host)

    @cached_property
    def _host(self) -> Any:
        return self._placement.runtime_device()

    def _run(self, bound: Binding) -> tuple[int, int]:
        binding = bound.binding
        if self._shares_outputs:
            for name, value in bound.inputs.items():
                binding.bind_ortvalue_input(name, value._ortvalue)
        if self._fresh_outputs:
            self._bind_outputs(binding)
        # The inner call, since the Python wrapper around it costs as much as a small model.
        return self._timed(self._session._sess.run_with_iobinding, binding, self._run_options)

    def _read(self, bound: Binding) -> Values:
        return {name: copied(value) for name, value in zip(self._outputs, bound.binding.get_outputs(), strict=True)}


def copied(value: Any) -> np.ndarray:
    name, shape = dtypes.BY_NUMBER[value.element_type()], tuple(value.shape())
    size = dtypes.byte_count(name, math.prod(shape))
    data = (ctypes.c_char * size).from_address(value.data_ptr()) if size else b""
    return dtypes.unpacked(data, name, shape)


class PlainMemory(PythonMemory):
    """For strings, sequences, maps and optionals, which cannot be bound safely."""

    def _bind(self, values: Values) -> list[Any]:
        def fed(value: Value) -> Any:
            exotic = isinstance(value, np.ndarray) and dtypes.is_exotic(dtypes.name_of(value))
            return self._ort_value(value) if exotic else value

        return [{name: fed(value) for name, value in values.items() if value is not None}, None]

    def _run(self, bound: list[Any]) -> tuple[int, int]:
        bound[1] = None  # freed before the clock starts

        def run() -> None:
            bound[1] = self._session._sess.run(self._outputs, bound[0], self._run_options)

        return self._timed(run)

    def _read(self, bound: list[Any]) -> Values:
        return dict(zip(self._outputs, bound[1], strict=True))
