"""Benchmark ONNX models on ONNX Runtime. The names in `__all__` are the public API; see docs/python.md."""

from .version import __version__ as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api.commands import Interrupted, compare, gate, inspect, measure, optimize, profile, run, sweep
    from .api.pool import Pool
    from .api.pool_jobs import Inference
    from .api.result import Result, load_result
    from .schedule.callbacks import AsyncCallbackManager, Status
    from .schedule.threadpool import Priority, Threadpool
    from .settings import Settings
    from .support.errors import CheckFailed, ExecnetError, Failure, ModelError, UsageError, WriteError

__all__ = [
    "AsyncCallbackManager",
    "CheckFailed",
    "ExecnetError",
    "Failure",
    "Inference",
    "Interrupted",
    "ModelError",
    "Pool",
    "Priority",
    "Result",
    "Settings",
    "Status",
    "Threadpool",
    "UsageError",
    "WriteError",
    "compare",
    "gate",
    "inspect",
    "load_result",
    "measure",
    "optimize",
    "profile",
    "run",
    "sweep",
]


def __getattr__(name: str) -> object:
    """Imported on first use, so that `--help` and child processes start quickly."""
    import importlib

    if name in __all__:
        light = ("support.errors", "settings", "api.result", "schedule.callbacks", "schedule.threadpool")
        for module in (*light, "api.commands", "api.pool"):
            if hasattr(found := importlib.import_module(f".{module}", __name__), name):
                return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
