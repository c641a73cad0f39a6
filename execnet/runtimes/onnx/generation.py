"""Greedy decoding on bound tensors. One inference is one whole sequence, and the cache is never copied."""

import ctypes
from typing import Any

import numpy as np

from ...graph.decoder import LOGITS, SHARED_BUFFER, TOKENS
from ...graph.state import later_values
from ...schedule.engine import Outcome, Request
from ...support import clock
from ...support.errors import ModelError
from ...tensors import dtypes
from ...tensors.spec import Values
from ..bound import FAILED, Workload
from .devices import Placement
from .failures import explained
from .python_memory import PythonMemory

_CACHE_AXIS = -2


class _Steps:
    """All that can be made ahead for the later steps after a prompt of one length."""

    def __init__(self, memory: "GeneratingMemory", first: Values) -> None:
        decoder, wrap = memory.decoder, memory.wrapped
        self.length = length = first[decoder.tokens].shape[1]
        self.token = np.zeros((1, 1), first[decoder.tokens].dtype)
        self.token_value = wrap(self.token)
        count = decoder.new_tokens - 1
        later = {name: later_values(kind, first[name], count) for name, kind in decoder.followers.items()}
        self.followers = [[(name, wrap(values[step])) for name, values in later.items()] for step in range(count)]
        self.buffers = {}
        if decoder.binding == SHARED_BUFFER:
            for name in decoder.caches:
                shape = list(first[name].shape)
                shape[_CACHE_AXIS] = length + decoder.new_tokens
                self.buffers[name] = memory.on_device(np.zeros(shape, first[name].dtype))


class GeneratingMemory(PythonMemory):
    def __init__(self, network_id: int, workload: Workload, session: Any, run_options: Any, placement: Placement):
        super().__init__(network_id, workload, session, run_options, placement)
        assert workload.unit.loop
        self.decoder = workload.unit.loop
        self._host, self._cache_device = Placement().runtime_device(), placement.runtime_device()
        self._steps: _Steps | None = None

    def wrapped(self, array: np.ndarray) -> Any:
        """The runtime's value keeps the array alive, and sees what is written to it."""
        return self._ort.OrtValue.ortvalue_from_numpy(array)

    def on_device(self, array: np.ndarray) -> Any:
        place, make = self._placement, self._ort.OrtValue
        if place.default_memory is None:
            return make.ortvalue_from_numpy(array, place.kind, place.device)
        value = make.ortvalue_from_shape_and_type(list(array.shape), array.dtype.type, memory_info=place.default_memory)
        self._ort.copy_tensors([self.wrapped(array)], [value])
        return value

    def execute(self, request: Request) -> Outcome:
        first = self._workload.sets[request.input_set]
        forced = self.decoder.forced.get(request.input_set)
        logits: list[np.ndarray] | None = [] if request.keep_outputs and LOGITS in self._workload.shown else None
        try:
            if self._steps is None or self._steps.length != first[self.decoder.tokens].shape[1]:
                self._steps = None  # so that there are never two caches
                self._steps = _Steps(self, first)
            start, tokens, times = self._generate(first, self._steps, forced, logits)
        except Exception as error:
            raise explained(error, FAILED) from None
        finally:
            self._since = 0
        outputs = None
        if request.keep_outputs:
            outputs = {TOKENS: np.array(tokens, np.int64)} | ({LOGITS: np.stack(logits)} if logits else {})
        return Outcome(start, times[-1], outputs, times)

    def _generate(
        self, first: Values, steps: _Steps, forced: list[int] | None, logits: list[np.ndarray] | None
    ) -> tuple[int, list[int], list[int]]:
        """Returns the start, the chosen tokens, and when each was chosen. Our own work is inside those times."""
        decoder, options, now = self.decoder, self._run_options, clock.now_ns
        run = self._session._sess.run_with_iobinding
        wrapper = self._session.io_binding()
        binding, held = wrapper._iobinding, {name: self.wrapped(value) for name, value in first.items()} | steps.buffers
        binding.bind_output(decoder.logits, self._host)
        for name, buffer in steps.buffers.items():
            binding.bind_ortvalue_output(decoder.caches[name], buffer._ortvalue)
        chained = {} if steps.buffers else decoder.caches
        tokens, times, start = list[int](), list[int](), now()
        for name, value in held.items():  # on the clock, since this copies the prompt to a device
            binding.bind_ortvalue_input(name, value._ortvalue)
        for step in range(decoder.new_tokens):
            for name in chained.values():  # each step's cache is larger, so the runtime must allocate it
                binding.bind_output(name, self._cache_device)
            self._since = now()
            run(binding, options)
            outputs = binding.get_outputs()
            row = _last_row(outputs[0])
            tokens.append(int(row.argmax()))
            times.append(now())
            if np.isnan(row[tokens[-1]]):
                raise ModelError(f"The logits of step {step + 1} hold NaN, so no token can be chosen.")
            if logits is not None:
                logits.append(row.astype(np.float32))
            if step == decoder.new_tokens - 1:
                break
            for place, name in enumerate(chained, 1):
                binding.bind_ortvalue_input(name, outputs[place])
            steps.token[0, 0] = forced[step] if forced else tokens[-1]
            for name, value in ((decoder.tokens, steps.token_value), *steps.followers[step]):
                binding.bind_ortvalue_input(name, value._ortvalue)
            if step == 0:  # the prompt's logits have another shape. From here on one buffer serves.
                binding.bind_output(decoder.logits, self._host)
        return start, tokens, times

    def _bind(self, values: Values) -> Values:
        return values

    def _run(self, values: Values) -> tuple[int, int]:
        raise NotImplementedError("A sequence is run as a whole, by execute.")

    def _read(self, values: Values) -> Values:
        raise NotImplementedError("A sequence is run as a whole, by execute.")

    def close(self) -> None:
        super().close()
        self._steps = None


def _last_row(logits: Any) -> np.ndarray:
    """A view. A long prompt's logits can take hundreds of megabytes, and only its last token's are needed."""
    kind, width = dtypes.numpy_type(dtypes.BY_NUMBER[logits.element_type()]), logits.shape()[-1]
    size = width * kind.itemsize
    address = logits.data_ptr() + logits.tensor_size_in_bytes() - size
    return np.frombuffer((ctypes.c_char * size).from_address(address), kind)
