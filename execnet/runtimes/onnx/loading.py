"""Loading a model's sessions: one in all, one per device, or one per worker."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...support import clock, files
from ...support.errors import WriteError, reason
from ..bound import BoundNetwork
from ..interface import Loading
from ..threads import ThreadPlan
from . import providers, reader, sessions
from .devices import placement, refuse_unsafe_graph_capture, session_devices
from .python_engine import PythonNetwork
from .sessions import create_session, session_options


def load(what: Loading) -> BoundNetwork:
    settings = what.settings
    refuse_unsafe_graph_capture(what)
    devices = session_devices(settings, what.workers)
    options = [session_options(settings, what.threads, device, what.path) for device in devices]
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
    parts = [_other_parts(what, device) for device in devices]
    load_ms = clock.seconds_since(began) * 1e3
    nodes, notices = providers.audit(loaded[0], settings)
    for part in parts[0].values():
        more, its_notices = providers.audit(part, settings)
        nodes, notices = dict(Counter(nodes) + Counter(more)), [*notices, *its_notices]
    places = [placement(settings, device) for device in devices]
    network = PythonNetwork(list(zip(loaded, places, strict=True)), what.workload, settings)
    network.parts = parts
    network.load_ms, network.nodes_by_provider, network.notices = load_ms, nodes, notices
    if executed:
        network.executed = reader.read_graph(executed)
        with suppress(OSError):  # Windows keeps a file that is in use
            executed.with_name("weights").unlink()
    return network


def _other_parts(what: Loading, device: int | None) -> dict[str, Any]:
    """The sessions of a model's files beside its decoder, by role."""
    loop, found = what.workload.unit.loop, {}
    for role, path in loop.parts.items() if loop else ():
        options = session_options(what.settings, what.threads, device, path)
        if what.tracing:
            options.enable_profiling, options.profile_file_prefix = True, str(what.tracing.folder / role)
        found[role] = sessions.create_session(path, options)
    return found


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
