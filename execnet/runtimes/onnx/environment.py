"""The one ONNX Runtime environment of this process: configured once, under a lock, and released in order."""

import atexit
import os
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from ...settings import LOG_SEVERITIES, Settings
from ...support import system
from ...support.errors import ModelError, UsageError
from ..bound import open_networks
from . import plugins

OLDEST_RUNTIME = (1, 17)
_FATAL_ONLY = 4
_lock = threading.RLock()
_configuration: object = None


@cache
def runtime() -> Any:
    """The onnxruntime module."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelError(
            f"{sys.executable} cannot import onnxruntime ({error}). Install it with: pip install onnxruntime "
            "(or onnxruntime-gpu, onnxruntime-openvino, ...)"
        ) from None
    if _release(onnxruntime) < OLDEST_RUNTIME:
        raise ModelError(f"onnxruntime {onnxruntime.__version__} is too old. Install 1.17 or later.")
    onnxruntime.disable_telemetry_events()
    atexit.register(shutdown)  # after the runtime's own exit handlers, so it runs before them
    return onnxruntime


def _release(ort: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in ort.__version__.split(".")[:2])


def is_at_least(major: int, minor: int) -> bool:
    return _release(runtime()) >= (major, minor)


def require(major: int, minor: int, feature: str) -> None:
    if not is_at_least(major, minor):
        raise UsageError(
            f"{feature} needs onnxruntime {major}.{minor} or later, and this is {runtime().__version__}. "
            "Leave it out, or use a newer version."
        )


def provider_devices() -> list[Any]:
    return list(runtime().get_ep_devices()) if is_at_least(1, 23) else []


def log_severity(settings: Settings) -> int:
    """Silent unless asked: every failure is also raised, and the user should see it once."""
    chosen = settings.session.log_severity
    return _FATAL_ONLY if chosen is None else LOG_SEVERITIES.index(chosen)


def arena_options(settings: Settings) -> dict[str, int] | None:
    """The configuration of an arena shared by all sessions, if there is to be one."""
    memory = settings.memory
    strategy = None if memory.arena_extend is None else int(memory.arena_extend == "same-as-requested")
    given = {
        "max_mem": memory.arena_max_mem,
        "initial_chunk_size_bytes": memory.arena_initial_chunk,
        "max_dead_bytes_per_chunk": memory.arena_max_dead_bytes,
        "arena_extend_strategy": strategy,
    }
    options = {key: value for key, value in given.items() if value is not None}
    return options if memory.shares_arena else None


def configure(settings: Settings, threads: int) -> None:
    """Apply what holds for the whole process. `threads` sizes the global pool."""
    global _configuration
    ort = runtime()
    if settings.session.litert:
        raise UsageError(
            "--litert means nothing for an ONNX model. Leave it out. In a comparison, give it to the .tflite side "
            "alone, with --baseline or --candidate."
        )
    if settings.threads.global_thread_pool:
        require(1, 23, "--global-thread-pool")
    if settings.providers.dynamic_backends_path:
        require(1, 24, "-b")
    pool = (threads, settings.threads.inter_op_threads or 1) if settings.threads.global_thread_pool else None
    arena = arena_options(settings)
    wanted = (pool, arena, settings.providers.dynamic_backends_path)
    with _lock:
        ort.set_default_logger_severity(log_severity(settings))
        if settings.session.log_verbosity:
            ort.set_default_logger_verbosity(settings.session.log_verbosity)
        if settings.memory.allocator == "mimalloc" and not system.malloc_is_mimalloc():
            raise ModelError("The library was preloaded, but malloc is not mimalloc's. Give another --mimalloc-path.")
        if _configuration not in (None, wanted):
            raise ModelError("The global pool, the shared arena and plug-ins are fixed for the life of a process.")
        if _configuration is None:
            if pool:
                ort.set_global_thread_pool_sizes(*pool)
            if arena is not None:
                place = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
                ort.create_and_register_allocator(place, ort.OrtArenaCfg(arena))
            for path in settings.providers.dynamic_backends_path:
                plugins.register_path(ort, Path(path))
            _configuration = wanted


def shutdown() -> None:
    """Sessions, then plug-ins. The runtime releases the environment itself, when the interpreter ends."""
    for network in open_networks():
        network.cancel()
    if any(network.longest_running_ns() for network in open_networks()):
        return  # a worker is inside a node, and must not have its session freed under it
    for network in open_networks():
        network.close()
    plugins.unregister_all(runtime())


def versions() -> dict[str, str]:
    import numpy

    return {
        "onnxruntime": runtime().__version__,
        "python": ".".join(map(str, sys.version_info[:3])),
        "numpy": numpy.__version__,
    }
