"""A change to the project's pinned runtime, which makes every case a comparison of the two versions."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..process import interpreter, releases
from ..settings import Settings
from ..sources import git, pins
from ..sources.history import Snapshot
from ..sources.pins import Pin
from ..support import files
from ..support.errors import UsageError

_NAMES = {"onnxruntime": pins.ONNXRUNTIME, "litert": pins.LITERT}
_MAY_HOLD_PINS = ("*.txt", "*.in", "*.lock", "*.toml", *(f"*{each}" for each in pins.LOOSE_FILES))
Read = Callable[[Path], str | None]


class Upgrade(NamedTuple):
    before: Pin
    now: Pin


def on_its_pin(settings: Settings, runtime: str, pin: Pin) -> Settings:
    """One side's settings. The release is installed now, so that it takes nothing from the case's time."""
    try:
        release = releases.Release(runtime, pin.name, _version_of(pin, interpreter.executable(settings)))
        pinned = settings.updated({runtime: release.text})
        interpreter.runtime_folders(pinned)
    except UsageError as error:
        raise UsageError(
            f"{error} The gate needs it, because the project's pin has changed. "
            f"To choose the versions yourself, set {runtime} in baseline-options and candidate-options."
        ) from None
    return pinned


@cache
def _version_of(pin: Pin, python: str) -> str:
    """A range stands for what a fresh install would get. Nothing of a pin but its version ever reaches uv."""
    try:
        wanted = SpecifierSet(pin.versions)
        for each in wanted:
            if each.operator in ("==", "===") and "*" not in each.version:
                version = Version(each.version)
                return str(version) + ".0" * (3 - len(version.release))
    except ValueError:
        raise UsageError(f"The pin {str(pin)[:200]} names no release, and the gate installs nothing else.") from None
    if found := releases.newest(pin.name, str(wanted), python):
        return found
    raise UsageError(f"No release of {pin} can be installed for this Python.")


class Pins:
    """The project's pins in one commit, and in the working tree."""

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        """`folder` is the gate file's."""
        self._snapshot, self._folder = snapshot, folder
        self._then, self._now = cache(self._read_then), cache(self._read_now)
        self.upgrade = cache(self._upgrade)
        top, commit = snapshot.top, str(snapshot.commit)
        listings = ("diff", "--name-only", "--no-renames", commit), ("ls-files", "--others", "--exclude-standard")
        names = "".join(git.git(top, *listing, "-z", "--", *_MAY_HOLD_PINS) or "" for listing in listings)
        self._changed = [top / name for name in names.split("\0") if name]

    def _read_then(self, path: Path) -> str | None:
        if path not in self._changed and not path.is_symlink():
            return self._now(path)
        if copy := self._snapshot.copy_of(path):
            with suppress(UsageError):  # or the change that mends the file could never pass
                text = files.read_text(copy)
                pins.in_file(path.name, {path.name: text}.get)
                return text
        return None

    def _read_now(self, path: Path) -> str | None:
        """A file that git ignores, as some projects do their lock file, is no part of any change."""
        return files.read_text(path) if path.is_file() and not git.is_ignored(path) else None

    def _upgrade(self, runtime: str) -> Upgrade | None:
        """Of the pin that counts for the gate's folder. Failing that, of an exact one in any other file of pins."""
        if not self._changed:
            return None
        names, top = _NAMES[runtime], self._snapshot.top
        folders = [each for each in (self._folder, *self._folder.parents) if each.is_relative_to(top)]
        before, now = (
            _for_this_system(pins.nearest(names, [partial(_within, read, each) for each in folders]))
            for read in (self._then, self._now)
        )
        if before and now and before != now:
            return Upgrade(before, now)
        found: dict[Upgrade, Path] = {}
        for path in self._changed:
            is_ours = path.parent in folders or path.is_relative_to(self._folder)
            if is_ours and pins.is_file_of_pins(path) and _mentions(path, runtime):
                before, now = (
                    _for_this_system(pins.pinned(names, partial(_within, read, path.parent), [path.name]))
                    for read in (self._then, self._now)
                )
                if before and now and before != now and before.is_exact and now.is_exact:
                    found.setdefault(Upgrade(before, now), path.relative_to(top))
        if len(found) > 1:
            raise UsageError(
                f"{' and '.join(map(str, found.values()))} change the pin of {runtime} in different ways. "
                f"Make them agree, or set {runtime} in baseline-options and candidate-options."
            )
        return next(iter(found), None)


def _mentions(path: Path, runtime: str) -> bool:
    """Other files are not parsed, so that a template or a broken example stops no gate."""
    return path.is_file() and runtime.encode() in path.read_bytes().lower().replace(b"\0", b"")


def _within(read: Read, folder: Path, name: str) -> str | None:
    return read(Path(os.path.normpath(folder / name)))


def _for_this_system(found: list[Pin]) -> Pin | None:
    for pin in found:
        try:
            if not pin.marker or Marker(pin.marker).evaluate():
                return Pin(pin.name, pin.versions)
        except (ValueError, LookupError):
            raise UsageError(f"Cannot tell which systems the pin '{str(pin)[:200]}' is for. Repair it.") from None
    return None
