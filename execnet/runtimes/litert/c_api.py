"""LiteRT's C API, through ctypes: compiled models, their buffers and their profiler."""

import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...support.errors import ModelError
from . import library
from .options import REFERENCE, Kernels

# Its functions have changed their arguments between releases, and a wrong call would crash.
KNOWN_RELEASES = ("2.4.",)
MAX_RANK = 8
ALIGNMENT = 64
_ON_THE_CPU = 1
_OWN_OPERATOR, _DELEGATES_OPERATORS, _END_OF_SUBGRAPH = 2, (4, 8), 32
_MOST_EVENTS = 2**19
# By the number of an element type. Any other is given the most that one can need.
_ELEMENT_BYTES = {1: 4, 2: 4, 3: 1, 4: 8, 6: 1, 7: 2, 9: 1, 10: 2}
_KEEP_PAYLOAD = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)


class _Layout(ctypes.Structure):
    _fields_ = (("rank", c_uint32), ("sizes", c_int32 * MAX_RANK), ("strides", c_uint32 * MAX_RANK))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[: self.rank & 0x7F])


class _TensorType(ctypes.Structure):
    _fields_ = (("element_type", c_int), ("layout", _Layout))


class _Event(ctypes.Structure):
    _fields_ = (
        *(("tag", c_char_p), ("kind", c_int), ("start_us", c_uint64), ("duration_us", c_uint64)),
        *(("memory", c_size_t * 6), ("node", c_uint64), ("subgraph", c_uint64), ("source", c_int)),
    )


class Operation(NamedTuple):
    """One execution of an operator. One that a delegate ran has no node, and an empty one ends its subgraph."""

    operator: str
    subgraph: int
    node: int | None
    duration_us: int


def _path() -> Path:
    name = "libLiteRt.dylib" if sys.platform == "darwin" else "libLiteRt.so"
    return Path(library.interpreter_module().__file__).with_name(name)


def is_known() -> bool:
    return library.version().startswith(KNOWN_RELEASES) and _path().is_file()


@cache
def _api() -> ctypes.CDLL:
    return ctypes.CDLL(str(_path()))


def function(name: str) -> Any:
    return getattr(_api(), f"LiteRt{name}")


def _call(name: str, *arguments: Any) -> None:
    if status := function(name)(*arguments):
        raise RuntimeError(f"LiteRt{name} gave the status {status}.")


def _got(name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
    _call(name, *arguments, byref(result := kind()))
    return result


@cache
def _environment() -> Any:
    return _got("CreateEnvironment", 0, None)


def aligned(size: int) -> np.ndarray:
    """Zeroed bytes, with room after them, since XNNPACK reads a little past the end."""
    block = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


class CompiledModel:
    def __init__(self, file: Path, kernels: Kernels, threads: int, subgraph: int, *, profiled: bool) -> None:
        self._buffers: list[c_void_p] = []
        mode = "xnnpack" if kernels.has_xnnpack else "reference" if kernels.own == REFERENCE else "builtin"
        self._payloads = {
            b"cpu_options": f'num_threads = {threads}\nkernel_mode = "{mode}"\n'.encode(),
            b"runtime_options_string": f"enable_profiling = {str(profiled).lower()}\n".encode(),
        }
        with ExitStack() as self._cleanup:
            self._model = self._owned("Model", "CreateModelFromFile", _environment(), os.fsencode(file))
            options = self._owned("Options", "CreateOptions")
            _call("SetOptionsHardwareAccelerators", options, _ON_THE_CPU)
            for name, payload in self._payloads.items():
                _call("AddOpaqueOptions", options, _got("CreateOpaqueOptions", name, payload, _KEEP_PAYLOAD))
            self.handle = self._owned("CompiledModel", "CreateCompiledModel", _environment(), self._model, options)
            self.signature, self._signature = self._signature_of(subgraph)
            self._cleanup = self._cleanup.pop_all()

    def _owned(self, kind: str, name: str, *arguments: Any) -> c_void_p:
        handle: c_void_p = _got(name, *arguments)
        self._cleanup.callback(function(f"Destroy{kind}"), handle)
        return handle

    def _signature_of(self, subgraph: int) -> tuple[int, c_void_p]:
        wanted = _got("GetModelSubgraph", self._model, c_size_t(subgraph)).value
        for index in range(_got("GetNumModelSignatures", self._model, kind=c_size_t).value):
            signature = _got("GetModelSignature", self._model, c_size_t(index))
            if _got("GetSignatureSubgraph", signature).value == wanted:
                return index, signature
        raise RuntimeError(f"Subgraph {subgraph} has no signature. Use --engine python.")

    def tensors(self, side: str) -> list[tuple[int, c_void_p]]:
        """The number and the handle of each 'Input' or 'Output', in the order in which a run takes them."""
        count = _got(f"GetNumSignature{side}s", self._signature, kind=c_size_t).value
        handles = [_got(f"GetSignature{side}TensorByIndex", self._signature, c_size_t(at)) for at in range(count)]
        return [(_got("GetTensorIndex", handle, kind=c_uint32).value, handle) for handle in handles]

    def resize(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Takes the shapes of the inputs, and gives those of the outputs."""
        model = self.handle, c_size_t(self.signature)
        for at, shape in enumerate(shapes):
            if _got("GetCompiledModelInputTensorLayout", *model, c_size_t(at), kind=_Layout).shape != shape:
                sizes = (c_int * len(shape))(*shape)
                _call("CompiledModelResizeInputTensorNonStrict", *model, c_size_t(at), sizes, c_size_t(len(shape)))
        layouts = (_Layout * len(self.tensors("Output")))()
        if layouts:
            _call("GetCompiledModelOutputTensorLayouts", *model, c_size_t(len(layouts)), layouts, True)
        return [layout.shape for layout in layouts]

    def element_bytes(self, tensor: c_void_p) -> int:
        return _ELEMENT_BYTES.get(_got("GetRankedTensorType", tensor, kind=_TensorType).element_type, 16)

    def buffer(self, tensor: c_void_p, shape: tuple[int, ...], data: np.ndarray) -> c_void_p:
        """Around `data`, which must come from `aligned` and outlive the model."""
        described = _got("GetRankedTensorType", tensor, kind=_TensorType)
        described.layout = _Layout(len(shape), (c_int32 * MAX_RANK)(*shape))
        place = c_void_p(data.ctypes.data), c_size_t(data.nbytes + ALIGNMENT)
        self._buffers.append(_got("CreateTensorBufferFromHostMemory", byref(described), *place, None))
        return self._buffers[-1]

    def ask_whether_cancelled(self, ask: Any, data: Any) -> None:
        _call("SetCompiledModelCancellationFunction", self.handle, data, ask)

    def start_profiler(self) -> None:
        profiler = _got("CompiledModelGetProfiler", self.handle)
        _call("ResetProfiler", profiler)
        _call("StartProfiler", profiler)

    def operator_events(self) -> Iterator[Operation]:
        """Since the profiler was started."""
        profiler = _got("CompiledModelGetProfiler", self.handle)
        _call("StopProfiler", profiler)
        events = (_Event * _got("GetNumProfilerEvents", profiler, kind=c_int).value)()
        if len(events) >= _MOST_EVENTS:
            raise ModelError("One inference runs more operators than LiteRT's profiler can hold. Use smaller inputs.")
        if len(events):
            _call("GetProfilerEvents", profiler, len(events), events)
        for each in events:
            if each.kind == _OWN_OPERATOR or each.kind in _DELEGATES_OPERATORS:
                node = each.node if each.kind == _OWN_OPERATOR else None
                yield Operation(each.tag.decode(errors="replace"), each.subgraph, node, each.duration_us)
            elif each.kind == _END_OF_SUBGRAPH and each.tag == b"Invoke":
                yield Operation("", each.subgraph, None, 0)

    def close(self) -> None:
        self._cleanup.close()
        while self._buffers:
            function("DestroyTensorBuffer")(self._buffers.pop())
