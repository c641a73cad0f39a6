"""Which Python a new process runs, and with which environment variables."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..settings import RUNTIME_VERSION_KEYS, Settings
from ..support import files, system
from ..support.errors import ModelError, UsageError, WriteError

_withheld: ContextVar[Collection[str]] = ContextVar("withheld", default=())


@contextmanager
def withholding(names: Collection[str]) -> Iterator[None]:
    """Inside, new processes do not inherit these environment variables."""
    token = _withheld.set(names)
    try:
        yield
    finally:
        _withheld.reset(token)


def executable(settings: Settings) -> str:
    asked = settings.session.python
    if asked is None:
        return sys.executable
    import shutil

    path = os.path.expanduser(asked)
    for place in (f"{path}/bin/python", f"{path}/Scripts/python.exe", f"{path}/python.exe", path):
        if found := shutil.which(place):
            return os.path.abspath(found)  # not resolved: a virtual environment's interpreter is a link
    raise UsageError(f"There is no Python at {asked}. Give an interpreter, or the folder of a virtual environment.")


def runtime_folders(settings: Settings) -> list[str]:
    """Where the releases lie that the settings ask for. The first call installs them."""
    asked = {runtime: text for runtime in RUNTIME_VERSION_KEYS if (text := settings[runtime])}
    if not asked:
        return []
    from .releases import Release, folder_of

    folders = (folder_of(Release.named(*each), executable(settings)) for each in asked.items())
    return [str(folder) for folder in folders if folder]


def variables(settings: Settings) -> dict[str, str]:
    added = {"ORT_DISABLE_TELEMETRY": "1"}
    with suppress(WriteError):  # a child that is killed cannot remove its own temporary files
        added[files.SCRATCH_VARIABLE] = str(files.scratch_root())
    if settings.memory.allocator == "mimalloc":
        system.require_linux("--allocator mimalloc")
        added |= system.preloading(_mimalloc(settings.memory.mimalloc_path))
    inherited = {name: value for name, value in os.environ.items() if name not in _withheld.get()}
    if settings.session.python:  # our search path would shadow that environment's packages
        inherited = {name: value for name, value in inherited.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    if folders := runtime_folders(settings):
        added["PYTHONPATH"] = os.pathsep.join(filter(None, (*folders, inherited.get("PYTHONPATH"))))
    return inherited | added


def _mimalloc(given: str | None) -> str:
    if given:
        if not Path(given).is_file():
            raise UsageError(f"--mimalloc-path: {given} does not exist. Give the path of libmimalloc.so.")
        return str(Path(given).resolve())
    from ctypes.util import find_library

    prefixes = filter(None, (os.environ.get("CONDA_PREFIX"), sys.prefix))
    local = (str(path) for prefix in prefixes for path in sorted(Path(prefix, "lib").glob("libmimalloc.so*")))
    if found := next(local, None) or find_library("mimalloc"):
        return found
    raise ModelError(
        "mimalloc is not installed. Get it with 'apt install libmimalloc2.0' or "
        "'conda install -c conda-forge mimalloc', or give --mimalloc-path FILE."
    )
