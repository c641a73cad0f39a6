"""Splitting flags that hold tensor names. Names may hold ':', '=' and ',', so the known ones decide where to cut."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from ..settings import Settings
from ..sources.locate import SCHEMES
from ..support import files
from ..support.errors import UsageError, suggestion
from ..support.options import Files, InMemory
from ..tensors.spec import Spec

_NAMING_TENSORS = ("input-tensor-data", "input-tensor-shape", "input-name", "output-name", "fill", "feed", "expect")


def unknown(name: str, known: Collection[str], what: str, flag: str) -> UsageError:
    return UsageError(f"{flag}: the model has no {what} '{name}'. {suggestion(name, known)}")


def with_short_names(settings: Settings, specs: Sequence[Spec]) -> Settings:
    """A tensor that a signature names may be given by its own name too."""
    taken = {spec.name for spec in specs}
    names = {spec.alias: spec.name for spec in specs if spec.alias and spec.alias not in taken}
    if not names:
        return settings
    pattern = re.compile(f"(?<![^,= ])({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?![^,=])")

    def renamed(value: object) -> object:
        if isinstance(value, Files | InMemory) or not pattern.search(str(value)):
            return value
        return pattern.sub(lambda match: names[match[1]], str(value))

    return settings.updated({key: [*map(renamed, settings[key])] for key in _NAMING_TENSORS if settings[key]})


def _name_at(text: str, known: Collection[str], followers: tuple[str, ...]) -> str | None:
    """The longest known name that starts `text` and is followed by one of these characters ('' for the end)."""
    fitting = (name for name in known if text.startswith(name) and text[len(name) : len(name) + 1] in followers)
    return max(fitting, key=len, default=None)


def name_list(texts: Sequence[str], known: Collection[str], what: str, flag: str) -> list[str]:
    names = []
    for text in texts:
        while text.strip(", "):
            name = _name_at(text, known, (",", "")) or text.partition(",")[0]
            text = text[len(name) + 1 :]
            name = name if name in known else name.strip()
            if name in names:
                raise UsageError(f"{flag} names '{name}' twice.")
            if name and name not in known:
                raise unknown(name, known, what, flag)
            if name:
                names.append(name)
    return names


def assignments(texts: Sequence[str], known: Collection[str], what: str, flag: str) -> list[tuple[str | None, str]]:
    """(name, value) pairs from NAME=VALUE or NAME=VALUE,NAME=VALUE. A bare value has no name."""
    pairs: list[tuple[str | None, str]] = []
    for text in texts:
        while text:
            name = _name_at(text, known, ("=",))
            if name is None and "=" in text:
                raise unknown(text.partition("=")[0], known, what, flag)
            text = text if name is None else text[len(name) + 1 :]
            cuts = (m for m in re.finditer(r",\s*", text) if _name_at(text[m.end() :], known, ("=",)))
            cut = next(cuts, None)
            value, text = (text, "") if cut is None else (text[: cut.start()], text[cut.end() :])
            if stray := re.search(r",\s*([^,=]+)=", value):
                raise unknown(stray[1], known, what, flag)
            pairs.append((name, value))
    return pairs


def is_pattern(text: str, folder: Path = Path()) -> bool:
    """A file that exists is that file, whatever its name holds."""
    return (
        glob.has_magic(text) and not text.startswith(SCHEMES) and not os.path.exists(folder / os.path.expanduser(text))
    )


def matches(pattern: str, folder: Path = Path()) -> list[Path]:
    """In the order that people count."""
    found = glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True) if "\0" not in pattern else []
    by_part = cache(lambda part: files.natural_order(Path(part)))
    return sorted((folder / each for each in sorted(set(found))), key=lambda path: [*map(by_part, path.parts)])


def _is_there(text: str) -> bool:
    return bool(matches(text)) if is_pattern(text) else os.path.exists(text)


def named_paths(text: str, known: Collection[str], what: str, flag: str) -> list[tuple[str | None, str]]:
    """From [NAME=]PATH,... A path that exists keeps its commas and equals signs."""
    pairs: list[tuple[str | None, str]] = []
    while text := text.lstrip(", "):
        name = None if os.path.exists(text) else _name_at(text, known, ("=",))
        text = text if name is None else text[len(name) + 1 :]
        parts = text.split(",", 16)
        joined = (",".join(parts[:count]) for count in range(len(parts), 0, -1))
        path = next(filter(os.path.exists, joined), parts[0])
        text = text[len(path) :]
        if name is None and "=" in path and not _is_there(path) and _is_there(path.rpartition("=")[2]):
            raise unknown(path.rpartition("=")[0], known, what, flag)
        pairs.append((name, path if os.path.exists(path) else path.strip()))
    return pairs
