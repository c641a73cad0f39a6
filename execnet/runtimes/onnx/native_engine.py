"""The native engine: native.c behind the same seam, on the installed runtime and the same session options."""

import ctypes
import math
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...schedule.engine import NativeCalls, Outcome
from ...settings import Settings
from ...support.errors import ExecnetError, ModelError
from ...tensors import dtypes
from ...tensors.spec import Spec, Values
from ..bound import FAILED, BoundMemory, BoundNetwork, Workload, can_bind
from ..interface import NOT_BUILT
from . import arena, environment, providers, sessions
from .failures import CODES, explained
from .native_batches import DONE, FIRST_ROW, Batch

_MAX_RANK = 64


class _Network(ctypes.Structure):
    _fields_ = tuple((name, c_void_p) for name in ("environment", "session", "run_options", "cpu_memory"))


class _Worker(ctypes.Structure):
    _fields_ = (
        ("input_names", POINTER(c_char_p)),
        ("output_names", POINTER(c_char_p)),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("fresh_outputs", c_int64),
        ("running_since", c_int64),
        ("padding", ctypes.c_char * 128),
    )


class _Binding(ctypes.Structure):
    _fields_ = (("inputs", POINTER(c_void_p)), ("outputs", POINTER(c_void_p)))


class _Context(ctypes.Structure):
    _fields_ = tuple((name, c_void_p) for name in ("network", "worker", "bindings", "output_bits"))


def library_path() -> Path | None:
    return next(Path(__file__).parent.glob("_native*.so"), None)


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path()))
    pointer = c_void_p
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "take_status": (c_int, [pointer, c_char_p, c_size_t]),
        "open": (pointer, [pointer, c_char_p, c_int]),
        "close": (None, [pointer]),
        "cancel": (pointer, [pointer]),
        "wrap": (pointer, [pointer, pointer, c_size_t, pointer, c_size_t, c_int, pointer]),
        "view": (pointer, [pointer] * 5),
        "release": (None, [pointer, c_size_t]),
        "forget": (None, [pointer]),
        "answer": (pointer, [pointer]),
        "repeat": (pointer, [*[pointer] * 4, c_int64, c_int64, *[pointer] * 3]),
    }
    holding_the_gil = ctypes.PyDLL(str(library_path()))
    for name in ("execnet_wrap", "execnet_view", "execnet_release"):  # too short to be worth waiting for it again
        setattr(library, name, getattr(holding_the_gil, name))
    for name, (result, arguments) in signatures.items():
        function = getattr(library, f"execnet_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _error_of(status: int, doing: str = FAILED) -> ExecnetError:
    """This also releases the status."""
    message = ctypes.create_string_buffer(16384)
    code = _library().execnet_take_status(status, message, len(message))
    text = message.value.decode(errors="replace")
    return explained(Exception(text), doing, CODES[code] if code < len(CODES) else str(code))


def _check(status: int | None, doing: str) -> None:
    if status:
        raise _error_of(status, doing)


def obstacle(workload: Workload | None = None, settings: Settings | None = None) -> str | None:
    """Why the native engine cannot serve, if it cannot."""
    if library_path() is None:
        return NOT_BUILT
    if workload and workload.unit.loop:
        return "it does not generate tokens"
    if workload and not can_bind(workload):
        return "it takes only numeric tensors, and this model has strings, sequences, maps or optionals"
    if settings and settings.providers.io_memory != "host":
        return "it works only with --io-memory host"
    if settings and providers.WEBGPU in providers.requested(settings):
        # Only the Python engine can keep several sessions from calling WebGPU at once.
        has_several_sessions = settings.threads.session_per_worker or len(settings.providers.device) > 1
        if has_several_sessions or settings.session.engine != "native":
            return "WebGPU allows it only one session"
    return None


def _address_of(session: Any) -> int:
    """Before 1.23, the C API cannot make an environment beside Python's, and so no session. It borrows Python's.

    Those releases will never change. In each, pybind11 keeps its C++ object after the Python header, and that object
    points to the session after its virtual table and a shared pointer. The compiler's type names confirm both steps.
    """

    def word(address: int, index: int) -> int:
        return c_void_p.from_address(address + index * ctypes.sizeof(c_void_p)).value or 0

    def is_a(address: int, name: bytes) -> bool:
        type_name = word(word(word(address, 0), -1), 1) & (2**63 - 1)  # on Apple's Arm the top bit is a flag
        return ctypes.string_at(type_name).endswith(name)

    wrapper = word(id(session._sess) + object.__basicsize__, 0)
    if not (is_a(wrapper, b"18PyInferenceSessionE") and is_a(word(wrapper, 3), b"16InferenceSessionE")):
        raise ModelError("The native engine cannot use this build of onnxruntime. Add --engine python.")
    return word(wrapper, 3)


class NativeNetwork(BoundNetwork):
    engine = "native"

    def __init__(self, path: Path, options: Sequence[Any], workload: Workload, settings: Settings) -> None:
        """One session for each of `options`."""
        self._settings = settings
        self._options = list(options)  # they keep custom operator libraries loaded
        self._networks: list[_Network] = []
        self._lent_sessions: list[Any] = []
        self._inputs: list[_Inputs] = []
        super().__init__(workload)
        try:
            for each in options:
                network, library = _Network(), _library()
                each.register_custom_ops_library(str(library_path()))
                if not environment.is_at_least(1, 23):
                    self._lent_sessions.append(sessions.create_session(path, each))
                    network.session = _address_of(self._lent_sessions[-1])
                status = library.execnet_open(byref(network), os.fsencode(path), environment.log_severity(settings))
                _check(status, f"Cannot load {path}")
                self._networks.append(network)
                for key, value in arena.run_entries(settings).items():
                    library.execnet_configure_runs.restype = c_void_p
                    status = library.execnet_configure_runs(byref(network), key.encode(), value.encode())
                    _check(status, f"Cannot set {key}")
        except BaseException:
            self.close()
            raise

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        return _NativeMemory(self.id, self.workload, self._networks[worker % len(self._networks)], self._inputs)

    def release_memories(self) -> None:
        super().release_memories()
        while self._inputs:
            self._inputs.pop().release()

    def check_limits(self) -> None:
        arena.check_limit(self._settings)

    def cancel(self) -> None:
        for network in self._networks:
            _check(_library().execnet_cancel(byref(network)), "The inference could not be stopped")

    def close(self) -> None:
        super().close()
        while self._networks:
            _library().execnet_close(byref(self._networks.pop()))
        self._lent_sessions.clear()
        self._options.clear()


class _Inputs:
    """One input set as the runtime's values. Inferences only read them, so all workers can share them."""

    def __init__(self, network: int, specs: Sequence[Spec], values: Values) -> None:
        self.values = (c_void_p * len(specs))()
        # The runtime points into these arrays without owning them.
        self._held = [dtypes.packed(values[spec.name]) for spec in specs]
        for index, (spec, data) in enumerate(zip(specs, self._held, strict=True)):
            array = values[spec.name]
            shape = (c_int64 * array.ndim)(*array.shape)
            place = byref(self.values, index * ctypes.sizeof(c_void_p))
            kind = dtypes.NUMBER[dtypes.name_of(array)]
            status = _library().execnet_wrap(network, data.ctypes.data, data.nbytes, shape, array.ndim, kind, place)
            _check(status, "The inputs could not be bound")

    def release(self) -> None:
        _library().execnet_release(self.values, len(self.values))


@dataclass
class _Bound:
    struct: _Binding
    own_inputs: _Inputs | None = None


class _NativeMemory(BoundMemory[_Bound]):
    _answers_directly = True

    def __init__(self, network_id: int, workload: Workload, network: _Network, shared_inputs: list[_Inputs]) -> None:
        super().__init__(network_id, workload)
        self._library = _library()
        self._network, self._shared_inputs = ctypes.addressof(network), shared_inputs
        names = [
            (c_char_p * len(specs))(*(spec.name.encode() for spec in specs))
            for specs in (workload.inputs, workload.outputs)
        ]
        self._worker = _Worker(*names, len(workload.inputs), len(workload.outputs), self._fresh_outputs)
        self._times = (c_int64 * 4)()  # start, end, how many ran, and a zero for the order
        self._shared_outputs = self._new_outputs()
        self._passing = _Bound(_Binding((c_void_p * len(workload.inputs))(), self._new_outputs()))
        addresses = self._network, ctypes.addressof(self._worker), ctypes.addressof(self._passing.struct)
        self._batch = Batch(addresses, workload.inputs, workload.outputs)

    def running_since_ns(self) -> int:
        return int(self._worker.running_since)

    def _new_outputs(self) -> Any:
        return (c_void_p * self._worker.output_count)()

    def bind_sets(self) -> None:
        super().bind_sets()
        self._table = (_Binding * len(self._bindings))(*(bound.struct for bound in self._bindings))

    def _bind_set(self, index: int) -> _Bound:
        if index == len(self._shared_inputs):
            self._shared_inputs.append(_Inputs(self._network, self._workload.inputs, self._workload.sets[index]))
        outputs = self._shared_outputs if self._shares_outputs else self._new_outputs()
        return _Bound(_Binding(self._shared_inputs[index].values, outputs))

    def _bind(self, values: Values) -> _Bound:
        inputs = _Inputs(self._network, self._workload.inputs, values)
        return _Bound(_Binding(inputs.values, self._new_outputs()), inputs)

    def _release(self, binding: _Bound) -> None:
        if binding.own_inputs:
            binding.own_inputs.release()
        self._library.execnet_release(binding.struct.outputs, self._worker.output_count)

    def _run(self, binding: _Bound) -> tuple[int, int]:
        at = ctypes.addressof(self._times)
        worker, bound = byref(self._worker), byref(binding.struct)
        _check(self._library.execnet_repeat(self._network, worker, bound, at + 24, 1, 0, at, at + 8, at + 16), FAILED)
        return self._times[0], self._times[1]

    def answer(self, values: Values) -> Outcome:
        batch = self._batch
        room, words = batch.begin(values), batch.words
        status = self._library.execnet_answer(batch.address)
        return Outcome(words[FIRST_ROW], words[FIRST_ROW + 1], room if words[DONE] else self._unexpected(status))

    def answer_all(self, sets: Sequence[Values]) -> list[Outcome | Exception]:
        answers: list[Outcome | Exception] = []
        while len(answers) < len(sets):
            try:
                self._answer_some(sets[len(answers) :], answers)
            except Exception as error:
                answers.append(error)
        return answers

    def _answer_some(self, sets: Sequence[Values], answers: list[Outcome | Exception]) -> None:
        """The first sets that have the same forms, in one call without the GIL. Raises the error of one that fails."""
        batch, row = self._batch, FIRST_ROW
        rooms, words = batch.lay_out(sets), batch.words
        status = self._library.execnet_answer(batch.address)
        for room in rooms[: words[DONE]]:
            answers.append(Outcome(words[row], words[row + 1], room))
            row += batch.row_length
        if words[DONE] < len(rooms):
            answers.append(Outcome(words[row], words[row + 1], self._unexpected(status)))

    def _unexpected(self, status: int | None) -> Values:
        """The outputs at which execnet_answer stopped, unless it stopped at a failure."""
        try:
            _check(status, FAILED)
            outputs = self._read(self._passing)
        finally:
            self._release(self._passing)
        self._batch.expect(outputs)
        return outputs

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        if not self._bindings:
            return super().repeat(input_sets, starts, ends, deadline_ns)
        order = np.ascontiguousarray(input_sets, np.int32)
        count, done = min(len(order), len(starts), len(ends)), c_int64()
        places = (starts.ctypes.data, ends.ctypes.data, byref(done))
        status = self._library.execnet_repeat(
            self._network, byref(self._worker), self._table, order.ctypes.data, count, deadline_ns, *places
        )
        _check(status, FAILED)
        return done.value

    def native_calls(self) -> NativeCalls | None:
        if not self._bindings:
            return None
        bits = [dtypes.byte_count(spec.dtype, 8) for spec in self._workload.outputs]
        self._output_bits = (c_int64 * len(bits))(*bits)
        parts = (self._worker, self._table, self._output_bits)
        self._context = _Context(self._network, *map(ctypes.addressof, parts))
        functions = (self._library.execnet_run, self._library.execnet_keep)
        run, keep = (ctypes.cast(function, c_void_p).value or 0 for function in functions)
        context = ctypes.addressof(self._context)
        return NativeCalls(run, keep, context, self._read_copy, self._library.execnet_forget, _error_of)

    def _read_copy(self, copy: int) -> Values:
        """What execnet_keep made."""
        values, at = {}, copy
        for spec in self._workload.outputs:
            kind, rank, size = (c_int64 * 3).from_address(at)
            shape = tuple((c_int64 * rank).from_address(at + 24))
            at += 8 * (3 + rank)
            values[spec.name] = dtypes.unpacked((ctypes.c_char * size).from_address(at), dtypes.BY_NUMBER[kind], shape)
            at += -(-size // 8) * 8
        return values

    def _read(self, binding: _Bound) -> Values:
        values = {}
        data, shape, rank, kind = c_void_p(), (c_int64 * _MAX_RANK)(), c_size_t(), c_int()
        for index, spec in enumerate(self._workload.outputs):
            status = self._library.execnet_view(
                binding.struct.outputs[index], byref(data), shape, byref(rank), byref(kind)
            )
            _check(status, "An output could not be read")
            name, sizes = dtypes.BY_NUMBER[kind.value], tuple(shape[: rank.value])
            size = dtypes.byte_count(name, math.prod(sizes))
            raw = (ctypes.c_char * size).from_address(data.value or 0) if size else b""
            values[spec.name] = dtypes.unpacked(raw, name, sizes)
        return values
