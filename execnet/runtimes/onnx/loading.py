"""Loading a model's sessions: one, one a device, or one a worker."""

import os
from contextlib import suppress
from pathlib import Path

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...support import clock, files
from ...support.errors import WriteError, reason
from ..bound import BoundNetwork
from ..interface import Loading
from ..threads import ThreadPlan
from . import providers, reader, sessions
from .python_engine import Placement, PythonNetwork
from .sessions import create_session, session_options


def session_devices(settings: Settings, workers: int) -> list[int | None]:
    """The device of each session. Worker i uses session i, counted round."""
    devices: list[int | None] = [*settings.providers.device] or [None]
    return (
        [devices[worker % len(devices)] for worker in range(workers)]
        if settings.threads.session_per_worker
        else devices
    )


def placement(settings: Settings, device: int | None) -> Placement:
    first, options = next(iter(providers.requested(settings).items()))
    number = device if device is not None else int(options.get("device_id", 0))
    return Placement(settings.providers.io_memory, providers.GPU_MEMORY.get(first, "cpu"), number, first)


def load(what: Loading) -> BoundNetwork:
    settings = what.settings
    devices = session_devices(settings, what.workers)
    options = [session_options(settings, what.threads, device) for device in devices]
    executed = None
    if what.tracing:
        options[0].enable_profiling, options[0].profile_file_prefix = True, str(what.tracing.folder / "profile")
        # Nodes that a provider has compiled cannot be saved.
        if what.tracing.with_graph and list(providers.requested(settings)) == [providers.CPU]:
            executed = what.tracing.folder / "executed.onnx"
            options[0].optimized_model_filepath = str(executed)
            options[0].add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    if what.engine == "native":
        from .native_engine import NativeNetwork

        began = clock.now_ns()
        native = NativeNetwork(what.path, options, what.workload, settings)
        native.load_ms = clock.seconds_since(began) * 1e3
        return native
    began = clock.now_ns()
    loaded = [sessions.create_session(what.path, each) for each in options]
    load_ms = clock.seconds_since(began) * 1e3
    nodes, warnings = providers.audit(loaded[0], settings)
    places = [placement(settings, device) for device in devices]
    network = PythonNetwork(list(zip(loaded, places, strict=True)), what.workload, settings)
    network.load_ms, network.nodes_by_provider, network.warnings = load_ms, nodes, warnings
    if executed:
        network.executed = reader.read_graph(executed)
        with suppress(OSError):  # Windows keeps a file that is in use
            executed.with_name("weights").unlink()
    return network


def save_optimized(model: ModelFile, settings: Settings, target: Path) -> None:
    """In a session of its own, so that writing is no part of any figure."""
    partial = target.with_name(f".execnet-{os.urandom(6).hex()}{target.suffix}")
    options = session_options(settings, ThreadPlan(1), session_devices(settings, 1)[0])
    options.optimized_model_filepath = str(partial)
    if len(model.files) > 1 and target.suffix != ".ort":
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{target.name}.data"
        )
    try:
        try:
            create_session(model.load_path, options)
        finally:  # on a full disk the runtime says that it cannot load the model, or says nothing
            for path in (partial, target.with_name(f"{target.name}.data")):
                if path == partial or path.exists():
                    files.require_whole(path, str(target))
        partial.replace(target)
    except OSError as error:
        raise WriteError(f"Cannot write {target}: {reason(error)}.") from None
    finally:
        partial.unlink(missing_ok=True)
