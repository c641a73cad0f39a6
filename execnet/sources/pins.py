"""The versions of packages that a project pins, in its lock file, requirements file or pyproject.toml."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Any, NamedTuple

from ..support.errors import UsageError

Read = Callable[[str], str | None]
"""Gives the text of a file of the project, or None if there is none. The project may be a folder or a commit."""

# Each of these installs the module onnxruntime. Other packages of that name, such as -extensions, only add to it.
ONNXRUNTIME = ("onnxruntime", *(f"onnxruntime-{each}" for each in ("gpu", "openvino", "directml", "rocm", "migraphx")))
LITERT = ("ai-edge-litert",)
LOOSE_FILES = ("setup.py", "setup.cfg", "Pipfile", "environment*.y*ml", "Dockerfile*")
"""Those in which only an exact version is looked for."""
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "constraints.txt", "requirements-dev.txt")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[.*?\])?\s*(@\s*\S+|[^;]*?)\s*(?:;\s*(.*))?")
_EXACT = re.compile(r"([A-Za-z][\w-]*)(?:\[[\w,]*\])?(?: = \")? ?==? ?(\d+\.\d+[\w.]*)")
_USUAL = (*_LOCKS, *_REQUIREMENTS, "pyproject.toml")
_INCLUSION = re.compile(r"(?:-r|-c|--requirement|--constraint)[\s=]*(\S+)")


class Pin(NamedTuple):
    name: str
    versions: str = ""
    """As pip takes them, such as '==1.24.1' or '>=1.24,<2'."""
    marker: str = ""
    """The systems and Pythons that it is for. Empty for all."""
    extras: str = ""

    @property
    def is_exact(self) -> bool:
        return self.versions.startswith(("==", "@")) and "*" not in self.versions

    def __str__(self) -> str:
        """One line, whatever the file held, so that it can name no second package to pip."""
        return " ".join(f"{self.name}{self.extras}{self.versions}{f' ; {self.marker}' if self.marker else ''}".split())


def is_file_of_pins(path: PurePath) -> bool:
    is_list = path.suffix in (".txt", ".in", ".lock") and re.search(
        "requirements|constraints", path.parent.name + path.name
    )
    return bool(is_list) or any(fnmatch(path.name, each) for each in (*_USUAL, "pylock.*.toml", *LOOSE_FILES))


def nearest(names: tuple[str, ...], folders: Sequence[Read]) -> list[Pin]:
    """The nearest exact version, since a workspace has its one lock file at the top. Otherwise the nearest range."""
    found = [each for read in folders if (each := pinned(names, read))]
    return min(found, key=lambda each: not each[0].is_exact, default=[])


def pinned(names: tuple[str, ...], read: Read, files: Sequence[str] = _USUAL) -> list[Pin]:
    """What the project asks of one package, which goes by any of `names`. There are several only for several systems.

    The first file with an exact version counts, or else the first that names the package.
    """
    found = [pins for file in files if (pins := [pin for pin in in_file(file, read) if pin.name in names])]
    pins = next((each for each in found if any(pin.is_exact for pin in each)), found[0] if found else [])
    if all(pin.marker for pin in pins):
        return list(dict.fromkeys(pins))
    # Two builds must never be installed over each other.
    return [min(pins, key=lambda pin: (bool(pin.marker), not pin.is_exact, names.index(pin.name)))]


def in_file(file: str, read: Read) -> list[Pin]:
    if any(fnmatch(file, each) for each in LOOSE_FILES):
        exact = _EXACT.findall(re.sub("#.*", "", read(file) or ""))
        return [Pin(_normal(name), f"=={version}") for name, version in exact]
    if file not in _LOCKS and not file.endswith(".toml"):
        return list(_in_requirements(file, read, set()))
    if (text := read(file)) is None:
        return []
    try:
        if file == "Pipfile.lock":
            return list(_in_pipfile_lock(json.loads(text)))
        return list((_in_pyproject if file == "pyproject.toml" else _in_lock)(tomllib.loads(text)))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UsageError(f"Cannot read the versions in {file} ({error}). Repair that file.") from None


def _parsed(requirement: str) -> Iterator[Pin]:
    if match := _REQUIREMENT.fullmatch(requirement.strip()):
        name, extras, versions, marker = match.groups("")
        yield Pin(_normal(name), versions.strip("()").replace(" ", ""), marker, extras)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _in_requirements(file: str, read: Read, seen: set[str]) -> Iterator[Pin]:
    seen.add(file)
    for line in (read(file) or "").replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash.*", "", line).strip()
        if not (included := _INCLUSION.fullmatch(line)):
            yield from _parsed(line)
        elif (other := posixpath.normpath(posixpath.join(posixpath.dirname(file), included[1]))) not in seen:
            yield from _in_requirements(other, read, seen)


def _in_lock(document: dict[str, Any]) -> Iterator[Pin]:
    for package in document.get("package", document.get("packages", [])):
        marker = package.get("markers") or package.get("marker") or package.get("resolution-markers", [])
        if not isinstance(marker, str):  # uv has a list, and Poetry may have one for each group
            marker = " or ".join(f"({each})" for each in (marker.values() if isinstance(marker, dict) else marker))
        if "version" in package:
            is_for_pip = not re.search(r"extra|dependency_groups", marker)
            yield Pin(_normal(package["name"]), f"=={package['version']}", marker if is_for_pip else "")


def _in_pipfile_lock(document: dict[str, Any]) -> Iterator[Pin]:
    for name, package in (document.get("develop", {}) | document.get("default", {})).items():
        yield Pin(_normal(name), package.get("version", ""), package.get("markers", ""))


def _in_pyproject(document: dict[str, Any]) -> Iterator[Pin]:
    project = document.get("project", {})
    groups = [*project.get("optional-dependencies", {}).values(), *document.get("dependency-groups", {}).values()]
    for requirement in (each for group in (project.get("dependencies", []), *groups) for each in group):
        if isinstance(requirement, str):
            yield from _parsed(requirement)
    for name, wanted in document.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        version = wanted.get("version") if isinstance(wanted, dict) else wanted
        if exact := re.fullmatch(r"=*(\d[\w.]*)", str(version)):  # Poetry's ranges are settled in its lock file
            yield Pin(_normal(name), f"=={exact[1]}")
