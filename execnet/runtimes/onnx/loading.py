"""Loading a model's sessions: one, one a device, or one a worker."""

import os
from pathlib import Path
from typing import Any

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...support.errors import UsageError, WriteError, reason
from . import environment, providers
from .python_engine import Placement
from .sessions import ThreadPlan, create_session, session_options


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


def profiled_session(path: Path, settings: Settings, threads: ThreadPlan, folder: Path) -> tuple[Any, Placement]:
    device = session_devices(settings, 1)[0]
    options = session_options(settings, threads, device)
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    return create_session(path, options), placement(settings, device)


def save_optimized_alone(path: Path, settings: Settings, target: Path) -> None:
    """Where no case has prepared the process."""
    environment.configure(settings, 1)
    save_optimized(ModelFile.open(str(path), path), settings, target)


def save_optimized(model: ModelFile, settings: Settings, target: Path) -> None:
    """In a session of its own, so that writing is no part of any figure."""
    if target.exists() and target.samefile(model.path):
        raise UsageError(f"--save-optimized-model would overwrite the model {target}. Choose another path.")
    partial = target.with_name(f".execnet-{os.urandom(6).hex()}{target.suffix}")
    options = session_options(settings, ThreadPlan(1), session_devices(settings, 1)[0])
    options.optimized_model_filepath = str(partial)
    if len(model.files) > 1 and target.suffix != ".ort":
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{target.name}.data"
        )
    try:
        create_session(model.load_path, options)
        partial.replace(target)
    except OSError as error:
        raise WriteError(f"Cannot write {target}: {reason(error)}.") from None
    finally:
        partial.unlink(missing_ok=True)
