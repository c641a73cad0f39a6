"""The native engine for LiteRT: one compiled model for each worker, run from native.c."""

import ctypes
import math
from collections import Counter, defaultdict
from ctypes import byref, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...graph.structure import VARIABLES
from ...schedule.engine import NativeCalls
from ...settings import Settings
from ...support import clock
from ...support.errors import Cancelled, ExecnetError, ModelError
from ...tensors.spec import Values
from ..bound import FAILED, BoundMemory, BoundNetwork, Workload, can_bind
from ..interface import NOT_BUILT, Loading
from ..traces import Kernel, Trace
from . import c_api, dynamic_shapes, library, reader
from .options import XNNPACK, kernels_of


class _Worker(ctypes.Structure):
    _fields_ = (
        *(("run", c_void_p), ("model", c_void_p)),
        *((name, c_size_t) for name in ("signature", "input_count", "output_count")),
        *((name, c_void_p) for name in ("buffers", "output_data")),
        *((name, c_int64) for name in ("output_bytes", "running_since", "cancelled")),
        ("padding", ctypes.c_char * 128),
    )


def library_path() -> Path | None:
    return next(Path(__file__).parent.glob("_native*.so"), None)


@cache
def _library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    loaded.execnet_repeat.restype = c_void_p
    loaded.execnet_repeat.argtypes = [c_void_p, c_void_p, c_int64, c_int64, c_void_p, c_void_p, c_void_p]
    loaded.execnet_forget.argtypes = [c_void_p]
    return loaded


def obstacle(workload: Workload | None = None, settings: Settings | None = None) -> str | None:
    if library_path() is None:
        return NOT_BUILT
    if not c_api.is_known():
        return f"it has not been tested with the C API of LiteRT {library.version()}"
    if settings and settings.providers.dynamic_backends_path:
        return "LiteRT's C API takes no external delegate"
    if workload is None:
        return None
    if not can_bind(workload) or any(len(spec.shape or ()) > c_api.MAX_RANK for spec in workload.inputs):
        return f"it takes only numeric tensors with up to {c_api.MAX_RANK} axes"
    if not workload.binds_ahead:
        return "it binds its inputs once, and these are read as they are needed"
    shapes = {tuple(values[spec.name].shape for spec in workload.inputs) for values in workload.sets}
    if len(shapes) > 1 or workload.unit.has_state:
        return "it binds its inputs once, and these change their shape or carry state"
    if workload.subgraph and settings and (settings.session.signature or "").isdecimal():
        return "LiteRT's C API runs a subgraph only through its signature"
    return None


def obstacle_to_outputs(path: Path, workload: Workload, settings: Settings) -> str | None:
    """These would make an output wrong. A profile reads none."""
    if VARIABLES in workload.traits:
        return "the model has variables"
    if dynamic_shapes.has_late_outputs(path, workload, settings):
        return "the shape of an output is known only at run time"
    return None


class NativeNetwork(BoundNetwork):
    engine = "native"

    def __init__(self, what: Loading) -> None:
        self._what, self._kernels = what, kernels_of(what.settings)
        self._models: list[c_api.CompiledModel] = []
        self._inputs: list[Values] = []
        self._trace = Trace([], [], has_numbered_kernels=self._kernels.has_xnnpack)
        path = what.path
        if what.tracing:
            self._node_names = cache(reader.read(path, what.settings.session.signature).node_names)
            if dynamic_shapes.has_late_outputs(path, what.workload, what.settings):
                path = dynamic_shapes.without_outputs(path, what.workload.subgraph, what.tracing.folder)
        super().__init__(what.workload)
        details = self._kernels, what.threads.count, what.workload.subgraph
        try:
            with library.loading(f"Cannot load {what.path}", what.settings):
                began = clock.now_ns()
                for _ in range(what.workers):
                    self._models.append(c_api.CompiledModel(path, *details, profiled=bool(what.tracing)))
                self.load_ms = clock.seconds_since(began) * 1e3
        except BaseException:
            self.close()
            raise

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        if not self._inputs:  # inferences only read them, so all workers can share them
            self._inputs = [{name: _aligned_copy(value) for name, value in each.items()} for each in self.workload.sets]
        kind = _ProfiledMemory if self._what.tracing else _Memory
        with library.loading("The inputs could not be bound", self._what.settings):
            return kind(self, self._models[worker], self._inputs)

    def cancel(self) -> None:
        for memory in self._memories:
            assert isinstance(memory, _Memory)
            memory.worker.cancelled = 1

    def note_events(self, model: c_api.CompiledModel, start_ns: int, end_ns: int) -> None:
        """XNNPACK gives its operators neither a name nor a start, so they are numbered, and all are laid end to end.

        A subgraph's operators lie within the node that calls it.
        """
        at, ends, seen = start_ns // 1000, Counter[int](), defaultdict[int, Counter[str]](Counter)
        self._trace.inferences.append((at, (end_ns - start_ns) // 1000))
        for operator, subgraph, node, duration in model.operator_events():
            at = max(at, ends[subgraph])
            if not operator:
                seen[subgraph].clear()
                continue
            seen[subgraph][operator] += 1
            if node is None:
                place = "" if subgraph == self.workload.subgraph else f"subgraph {subgraph}/"
                name, provider = f"{place}{operator} #{seen[subgraph][operator]}", XNNPACK
            elif node < len(self._node_names(subgraph)):
                name, provider = self._node_names(subgraph)[node], self._kernels.own
            else:
                continue  # a delegate's own node, whose operators are listed too
            self._trace.kernels.append(Kernel(name, operator, provider, "", 0, at, duration))
            ends[subgraph] = at + duration

    def trace(self) -> Trace:
        return self._trace

    def close(self) -> None:
        while self._models:  # before the memory that they point into
            self._models.pop().close()
        super().close()
        self._inputs = []


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = c_api.aligned(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class _Memory(BoundMemory[int]):
    def __init__(self, network: NativeNetwork, model: c_api.CompiledModel, sets: list[Values]) -> None:
        super().__init__(network.id, network.workload)
        self._network, self._model, self._sets = network, model, sets
        names = {spec.index: spec.name for spec in network.workload.inputs}
        inputs = model.tensors("Input")
        outputs = self._output_buffers(model.resize([sets[0][names[index]].shape for index, _ in inputs]))
        buffers = []
        for values in sets:
            arrays = {index: values[names[index]] for index, _ in inputs}
            own = {index: model.buffer(tensor, arrays[index].shape, arrays[index]) for index, tensor in inputs}
            # A tensor has one place, so an input that is also an output must get the same buffer as both.
            buffers += [own[index] for index, _ in inputs] + [own.get(index, buffer) for index, buffer in outputs]
        self._buffers = (c_void_p * len(buffers))(*buffers)
        run = ctypes.cast(c_api.function("RunCompiledModel"), c_void_p)
        places = ctypes.addressof(self._buffers), self._block.ctypes.data
        counts = len(inputs), len(outputs)
        self.worker = _Worker(run, model.handle, model.signature, *counts, *places, len(self._block))
        model.ask_whether_cancelled(_library().execnet_is_cancelled, byref(self.worker))
        self._times = (c_int64 * 3)()  # start, end, and how many ran

    def _output_buffers(self, shapes: list[tuple[int, ...]]) -> list[tuple[int, c_void_p]]:
        """In one block, in which each starts aligned and has room after it."""
        outputs, spans, end = self._model.tensors("Output"), [], 0
        self._places = {}
        for (index, tensor), shape in zip(outputs, shapes, strict=True):
            size = math.prod(shape) * self._model.element_bytes(tensor)
            self._places[index] = end, shape
            spans.append((index, tensor, shape, slice(end, end + size)))
            end += size + -size % c_api.ALIGNMENT + c_api.ALIGNMENT
        self._block = c_api.aligned(end)
        return [(index, self._model.buffer(tensor, shape, self._block[span])) for index, tensor, shape, span in spans]

    def _bind_set(self, index: int) -> int:
        return index

    def _bind(self, values: Values) -> int:
        raise ModelError("The native engine binds its inputs once. Use --engine python.")

    def _run(self, input_set: int) -> tuple[int, int]:
        order, at = ctypes.c_int32(input_set), ctypes.addressof(self._times)
        self._check(_library().execnet_repeat(byref(self.worker), byref(order), 1, 0, at, at + 8, at + 16))
        return self._times[0], self._times[1]

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        order = np.ascontiguousarray(input_sets, np.int32)
        count, done = min(len(order), len(starts), len(ends)), c_int64()
        places = starts.ctypes.data, ends.ctypes.data, byref(done)
        self._check(_library().execnet_repeat(byref(self.worker), order.ctypes.data, count, deadline_ns, *places))
        return done.value

    def _check(self, status: int | None) -> None:
        if status:
            raise self._error_of(status)

    def _error_of(self, status: int) -> ExecnetError:
        if self.worker.cancelled:
            return Cancelled("The inference was stopped.")
        return ModelError(f"{FAILED} with LiteRT's status {status}. For the cause, add --engine python.")

    def native_calls(self) -> NativeCalls | None:
        functions = _library().execnet_run, _library().execnet_keep
        run, keep = (ctypes.cast(each, c_void_p).value or 0 for each in functions)
        context = ctypes.addressof(self.worker)
        return NativeCalls(run, keep, context, self._read_copy, _library().execnet_forget, self._error_of)

    def _read_copy(self, copy: int) -> Values:
        block = (ctypes.c_char * len(self._block)).from_address(copy + ctypes.sizeof(c_int64))
        return self._outputs_in(block, c_int64.from_address(copy).value)

    def _read(self, input_set: int) -> Values:
        return self._outputs_in(self._block, input_set)

    def _outputs_in(self, block: Any, input_set: int) -> Values:
        values = {}
        for spec in self._workload.outputs if self._places else ():  # a profile may run a copy that has none
            start, shape = self._places[spec.index]
            in_block = np.frombuffer(block, spec.dtype, math.prod(shape), start).reshape(shape)
            values[spec.name] = self._sets[input_set].get(spec.name, in_block).copy()
        return values

    def running_since_ns(self) -> int:
        return int(self.worker.running_since)


class _ProfiledMemory(_Memory):
    """The profiler's buffer is small, so it is emptied after each inference."""

    def _run(self, input_set: int) -> tuple[int, int]:
        self._model.start_profiler()
        start, end = super()._run(input_set)
        self._network.note_events(self._model, start, end)
        return start, end

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        return BoundMemory.repeat(self, input_sets, starts, ends, deadline_ns)

    def native_calls(self) -> NativeCalls | None:
        return None
