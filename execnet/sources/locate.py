"""From what the user calls a model or a data file to a path."""

import glob
import os
from pathlib import Path

from ..support.errors import UsageError, suggestion

SCHEMES = ("example:", "hf:", "git:")
"""What starts the name of a model that is no path."""


def examples_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "models" if (package / "models").is_dir() else package.parent / "models"


def locate(source: str) -> Path:
    """A path for a path, example:NAME, git:REF:PATH or hf:OWNER/REPO[/FILE]."""
    if source.startswith("git:"):
        from . import history

        return history.locate(source)
    if source.startswith("hf:"):
        from . import hub

        return hub.download(source)
    if source.startswith("example:"):
        name = source.removeprefix("example:")
        known = {path.stem if path.suffix == ".onnx" else path.name: path for path in examples_folder().glob("*.*")}
        if name not in known:
            raise UsageError(f"There is no example '{name}'. {suggestion(name, sorted(known))}")
        return known[name]
    return Path(os.path.expanduser(source))


def locate_data(source: str) -> Path:
    """On the hub, a folder or a pattern stands for all its files, and not for one model."""
    if not source.startswith("hf:"):
        return locate(source)
    from . import hub

    return hub.download_data(source)


def locate_from(folder: Path, source: str) -> Path:
    """As if `folder` were the current one."""
    if source.startswith("git:"):
        from . import history

        return history.locate(source, folder)
    return folder / locate(source)


def short_name(source: str) -> str:
    if os.path.isdir(source):
        return Path(source).resolve().name
    if source.startswith("hf:"):
        from ..runtimes import model_suffixes

        if glob.has_magic(source) or not source.endswith(model_suffixes()):
            return source.removeprefix("hf:").strip("/").partition("/")[2] or source
    return Path(source.rpartition(":")[2] if source.startswith(("example:", "git:")) else source).stem or source
