"""Watching ONNX Runtime's sessions. Their options are noted under the names of execnet's own."""

from __future__ import annotations

import ctypes
import functools
import json
import math
import time
import weakref
from typing import Any, NamedTuple

import numpy as np

from . import journal

_LEVELS = {"ORT_DISABLE_ALL": "none", "ORT_ENABLE_BASIC": "basic", "ORT_ENABLE_EXTENDED": "extended"}
# The methods of SessionOptions whose effect cannot be read back.
_ENTRIES = {
    "add_session_config_entry": "session-config",
    "add_free_dimension_override_by_name": "fix-dim",
    "add_free_dimension_override_by_denotation": "fix-denotation",
}
_NOT_REPLAYED = {
    "register_custom_ops_library": "custom operators (--custom-ops)",
    "add_initializer": "initializers from memory",
    "add_external_initializers": "initializers from memory",
    "add_provider": "provider options (--provider-option)",
    "add_provider_for_devices": "provider options (--provider-option)",
}
_TYPES = {"float": "float32", "double": "float64"}

_added: Any = weakref.WeakKeyDictionary()
_sessions: Any = weakref.WeakKeyDictionary()
_bound: Any = weakref.WeakKeyDictionary()


class _Session(NamedTuple):
    facts: dict[str, Any]
    description: str
    types: dict[str, str]
    """Of the inputs that are tensors."""


class _Pointer(NamedTuple):
    shape: tuple[int, ...]
    address: int
    """0 if it is on a device."""


def attach(runtime: Any) -> None:
    for method, key in {**_ENTRIES, **_NOT_REPLAYED}.items():
        journal.after(runtime.SessionOptions, method, _adding(key, is_entry=method in _ENTRIES))
    session, binding = runtime.InferenceSession, runtime.IOBinding
    journal.after(session, "__init__", _loaded)
    journal.after(session, "set_providers", _set_providers)
    journal.timed(session, "run", _run)
    journal.timed(session, "run_with_ort_values", _run_with_ort_values)
    journal.timed(session, "run_with_iobinding", _run_with_iobinding)
    if hasattr(session, "run_async"):
        session.run_async = _timed_until_its_callback(session.run_async)
    journal.after(binding, "bind_cpu_input", lambda self, name, arr_on_cpu: _bind(self, name, arr_on_cpu))
    journal.after(binding, "bind_ortvalue_input", lambda self, name, ortvalue: _bind(self, name, ortvalue))
    journal.after(binding, "bind_input", _bind_pointer)
    journal.after(binding, "clear_binding_inputs", lambda self: _bound.pop(self, None))


def _adding(key: str, *, is_entry: bool) -> Any:
    def add(options: Any, *args: Any) -> None:
        _added.setdefault(options, {}).setdefault(key, {}).update([args] if is_entry else [])

    return add


def _loaded(
    session: Any,
    path_or_bytes: Any,
    sess_options: Any = None,
    providers: Any = None,
    provider_options: Any = None,
    **more: Any,
) -> None:
    given = session.get_session_options()
    added = {key: dict(entries) for key, entries in (_added.get(sess_options, {}) if sess_options else {}).items()}
    if disabled := more.get("disabled_optimizers"):
        added.setdefault("session-config", {})["optimization.disable_specified_optimizers"] = ",".join(sorted(disabled))
    is_parallel = given.execution_mode.name == "ORT_PARALLEL"
    options = {
        "threads": max(0, given.intra_op_num_threads),
        "parallel-execution": is_parallel,
        "inter-op-threads": is_parallel and max(0, given.inter_op_num_threads),
        "optimization-level": _LEVELS.get(given.graph_optimization_level.name),
        "allocator": None if given.enable_cpu_mem_arena else "system",
        "memory-pattern": None if given.enable_mem_pattern else "off",
        **{key: [f"{name}={value}" for name, value in added.get(key, {}).items()] for key in _ENTRIES.values()},
    }
    others = [key for key in added if key not in _ENTRIES.values()]
    if not getattr(given, "use_per_session_threads", True):
        others.append("a global thread pool (--global-thread-pool)")
    facts = {
        **journal.current.source(path_or_bytes),
        "runtime": "onnxruntime",
        "outputs": {each.name: len(each.shape or ()) for each in session.get_outputs()},
        "options": options,
        "not_replayed": others,
    }
    inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
    types = {each.name: each.type.rpartition("(")[2].rstrip(")") for each in inputs if _is_tensor(each.type)}
    _sessions[session] = _Session(facts, "", types)
    _set_providers(session, providers, provider_options)


def _is_tensor(kind: str) -> bool:
    return kind.startswith(("tensor(", "optional(tensor("))


def _set_providers(session: Any, providers: Any = None, provider_options: Any = None) -> None:
    """Those that the session has, which may be fewer than it asked for."""
    known = _sessions[session]
    used = [name for name in session.get_providers() if name != "AzureExecutionProvider"]
    used = used[: used.index("CPUExecutionProvider") + 1] if "CPUExecutionProvider" in used else used
    asked = [each if isinstance(each, tuple) else (each, {}) for each in providers or ()]
    asked += [(asked[at][0], values) for at, values in enumerate(provider_options or ())]
    options = {
        **known.facts["options"],
        "compute": used if used != ["CPUExecutionProvider"] else None,
        "provider-option": [
            f"{name}:{key}={value}"
            for name, values in asked
            for key, value in values.items()
            if name in used and name != "CPUExecutionProvider"
        ],
    }
    facts = {**known.facts, "options": {key: value for key, value in options.items() if value}}
    _sessions[session] = known._replace(description=json.dumps(facts))


def _bind(binding: Any, name: str, value: Any) -> None:
    _bound.setdefault(binding, {})[name] = value


def _bind_pointer(
    binding: Any, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
) -> None:
    _bind(binding, name, _Pointer(tuple(map(int, shape)), buffer_ptr if device_type == "cpu" else 0))


def _run(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
    known = _sessions[session]
    feed = [(name, value) for name, value in input_feed.items() if value is not None]
    shapes = tuple([(name, _shape(value) if name in known.types else None) for name, value in feed])

    def read() -> dict[str, Any]:
        copies = {name: _copy(value, known.types[name]) for name, value in feed if name in known.types}
        return {name: copy for name, copy in copies.items() if copy is not None}

    return journal.current.begin(known.description, shapes, read)


def _run_with_ort_values(session: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None) -> Any:
    return _run(session, output_names, input_dict_ort_values)


def _run_with_iobinding(session: Any, iobinding: Any, run_options: Any = None) -> Any:
    return _run(session, None, _bound.get(iobinding, {}))


def _timed_until_its_callback(method: Any) -> Any:
    @functools.wraps(method)
    def run_async(self: Any, output_names: Any, input_feed: Any, callback: Any, *args: Any, **kwargs: Any) -> Any:
        end, start_ns = journal.safely(_run, self, output_names, input_feed), time.perf_counter_ns()

        def ended(outputs: Any, user_data: Any, error: str) -> Any:
            if end and not error:
                journal.safely(end, start_ns, time.perf_counter_ns())
            return callback(outputs, user_data, error)

        return method(self, output_names, input_feed, ended, *args, **kwargs)

    return run_async


def _shape(value: Any) -> tuple[int, ...]:
    shape = np.shape(value)
    return tuple(shape() if callable(shape) else shape)  # an OrtValue has a method


def _copy(value: Any, kind: str) -> Any:
    """None for a value that is on a device, or of a type that NumPy lacks."""
    if kind.startswith(("bfloat", "float8", "float4", "float6")) or kind.endswith(("int4", "int2")):
        return None
    if not isinstance(value, _Pointer):
        return journal.storable(value.numpy() if hasattr(value, "is_tensor") else value)
    if not value.address or kind == "string":
        return None
    dtype = np.dtype(_TYPES.get(kind, kind))
    content = ctypes.string_at(value.address, math.prod(value.shape) * dtype.itemsize)
    return np.frombuffer(content, dtype).reshape(value.shape)
