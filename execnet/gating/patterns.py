"""Patterns such as models/*.onnx, on the disk and on paths that are no longer there."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..runtimes import is_function
from ..sources.locate import SCHEMES


def matches_on_disk(folder: Path, pattern: str) -> list[str]:
    if (folder / pattern).exists() or is_function(folder / pattern):
        return [pattern]
    found = glob.glob(pattern.replace("\\", "/"), root_dir=folder, recursive=True) if "\0" not in pattern else []
    return sorted(Path(each).as_posix() for each in found)


def is_plain_path(model: str) -> bool:
    return not (glob.has_magic(model) or model.startswith((*SCHEMES, "~")) or Path(model).is_absolute())


def matches(path: str | Path, pattern: str | Path) -> bool:
    return _matches(Path(path).parts, _parts(pattern))


def may_lie_in(folder: Path, pattern: Path) -> bool:
    """Whether the pattern could match something inside this folder."""
    parts = _parts(pattern)
    return any(_matches(folder.parts, parts[:count]) for count in range(len(parts)))


def _parts(pattern: str | Path) -> tuple[str, ...]:
    return Path(str(pattern).replace("\\", "/")).parts


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As glob does, whose wildcards pass over hidden names."""
    if pattern and pattern[0] == "**":
        goes_deeper = bool(parts) and not parts[0].startswith(".")
        return _matches(parts, pattern[1:]) or (goes_deeper and _matches(parts[1:], pattern))
    if not pattern or not parts:
        return not pattern and not parts
    is_match = parts[0] == pattern[0] or (fnmatchcase(parts[0], pattern[0]) and not parts[0].startswith("."))
    return is_match and _matches(parts[1:], pattern[1:])
