"""CI uploads reports, so each is made from a copy of its result that holds nothing private."""

import dataclasses
import getpass
import os
import platform
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from .private_values import digest, hidden, in_options, options_among, without_quoted_data
from .records import Machine
from .result import CaseResult, Result

T = TypeVar("T")
R = TypeVar("R", bound=Result)

# Fields that hold only figures, execnet's own words, the graph's names, or the outputs that `run` was asked for.
_KEPT = {"samples", "outputs", "generation", "profile", "operators", "nodes", "tensors", "histogram", "timeline"}
_KEPT |= {"kind", "verdict", "role", "status", "metric", "code", "side", "engine", "mode", "dtype", "versions", "node"}
_MESSAGES = {"message", "raw", "text", "note", "detail", "reason"}
_HASHED_HOST = re.compile(r"host-[0-9a-f]{8}")
_DISTINCTIVE = 6  # a shorter text may also be an ordinary word

_PATH_START = r"(?:(?<![\w./\\~>-])|(?<=file://))"
_PATH_END = r"(?![\w-]|\.\w)"
_ANY_HOME = re.compile(rf"{_PATH_START}(?:/home|/Users|[A-Za-z]:\\+Users)[/\\]+[\w.@-]*\w")
_OUTER_PATH = re.compile(rf"{_PATH_START}(?:[A-Za-z]:|\.\.|~|<tmp>)?[/\\][^\s'\"]+")
_SCRATCH = re.compile(r"(?:<tmp>|/tmp)(?:[/\\]+execnet-\w{8})+(?![\w-])")
_URL = re.compile(r"\b([a-z][a-z0-9+]{0,20})://([^\s/]*@)?([^\s'\"?]*[^\s'\"?.,:;)])(\?[^\s'\"]*[^\s'\".,:;)])?")
_PATHS_OF_A_SCRIPT = re.compile(r"^(?:source, target|ranges) = .*", re.MULTILINE)
_CLUSTER_SCHEMES = ("tcp", "tls", "ucx", "ws", "wss")


def shareable(result: R) -> R:
    """A copy without host names, home folders, secrets or the user's text. A copy of that copy is equal to it."""
    options = [*result.unsaved_options, *options_among(result.command), *(run.settings for run in result.runs)]
    options += [case.options for case in result.sweep.cases] if result.sweep else []
    values = {value for each in options for value in in_options(each)}
    machines = (result.machine, *(run.machine for run in result.runs))
    cleaner = _Cleaner(values, {each.name for each in machines if each})
    copy = cleaner.copy(msgspec.structs.replace(result, by_case={}, unsaved_options=[]))
    for case in map(cleaner.copy, result.by_case.values()):  # two names may have become one, and neither is lost
        copy.by_case.setdefault(case.name, CaseResult(name=case.name)).absorb(case)
    return copy


def shareable_findings(found: T) -> T:
    """The same for what `inspect` and `doctor` find."""
    return _Cleaner(set(), set()).copy(found)


def _host(name: str) -> str:
    return name if _HASHED_HOST.fullmatch(name) else f"host-{digest(name)}"


class _Cleaner:
    def __init__(self, values: set[str], hosts: set[str]) -> None:
        # A snippet of Python holds a value with its escapes.
        masks = {form: hidden(value) for value in values for form in (value, repr(value)[1:-1])}
        self._values = _Replacer(masks)
        self._hosts = _Replacer({name: _host(name) for name in {*hosts, platform.node()} if len(name) >= _DISTINCTIVE})
        self._folders = list(_folders())
        self._user = _user()

    def copy(self, value: T, field: str = "") -> T:
        copied: Any = value
        if isinstance(value, str):
            copied = self._text(value, field)
        elif isinstance(value, Machine):
            copied = msgspec.structs.replace(value, name=_host(value.name))
        elif isinstance(value, msgspec.Struct):
            copied = msgspec.structs.replace(value, **self._fields(value, value.__struct_fields__))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            copied = dataclasses.replace(value, **self._fields(value, tuple(vars(value))))
        elif isinstance(value, dict):
            copied = {self.copy(key): self.copy(each) for key, each in value.items()}
        elif isinstance(value, list | tuple):
            copied = type(value)(self.copy(each, field) for each in value)
        return copied

    def _fields(self, record: object, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: self.copy(getattr(record, name), name) for name in names if name not in _KEPT}

    def _text(self, text: str, field: str) -> str:
        if field == "script":  # apart from its paths, it holds only code and the graph's names
            return _PATHS_OF_A_SCRIPT.sub(lambda line: self._text(line[0], ""), text)
        text = self._values.replace(text)
        if field in _MESSAGES:
            text = self._hosts.replace(without_quoted_data(text))
        if "/" not in text and "\\" not in text:
            return text
        text = _URL.sub(_without_credentials, text)
        for folder, short in self._folders:
            text = folder.sub(short, text)
        text = _ANY_HOME.sub("~", _SCRATCH.sub("<tmp>", text))
        if self._user and self._user in text:
            name = re.compile(rf"(?<![^\W_]|<){re.escape(self._user)}(?![^\W_])")
            text = _OUTER_PATH.sub(lambda path: name.sub("<user>", path[0]), text)
        return text


class _Replacer:
    """Replaces whole words, the longest first. A short one counts only where it stands as an option's value does."""

    def __init__(self, masks: dict[str, str]) -> None:
        self._masks = masks
        self._pattern = re.compile("|".join(map(self._pattern_of, sorted(masks, key=len, reverse=True))))

    @staticmethod
    def _pattern_of(text: str) -> str:
        start = r"(?<![^\W_])" if len(text) >= _DISTINCTIVE else r"(?:^|(?<=[=,;'\"])|(?<=from )|(?<=to ))"
        return rf"{start}{re.escape(text)}(?![^\W_])"

    def replace(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._masks[match[0]], text) if self._masks else text


def _without_credentials(url: re.Match[str]) -> str:
    scheme, login, rest, query = url.groups()
    if scheme in _CLUSTER_SCHEMES:
        return hidden(url[0])
    return f"{scheme}://{rest}{'?...' if query else ''}" if login or query else url[0]


def _folders() -> Iterator[tuple[re.Pattern[str], str]]:
    """Patterns for the folders whose paths say who the user is, each with what stands for it. The deepest first."""
    names = {os.path.expanduser("~"): "~"}
    with suppress(OSError):
        names[tempfile.gettempdir()] = "<tmp>"
    names.pop("/tmp", None)  # it is the same for everyone
    with suppress(OSError):
        names[os.getcwd()] = "."
    names = {os.path.realpath(path): short for path, short in names.items()} | names
    for path in sorted((each for each in names if os.path.dirname(each) != each), key=len, reverse=True):
        spelt = r"[/\\]+".join(map(re.escape, re.split(r"[/\\]", path)))
        if names[path] == ".":
            yield re.compile(rf"{_PATH_START}{spelt}[/\\]+(?=[^\s'\"])"), ""
        yield re.compile(f"{_PATH_START}{spelt}{_PATH_END}"), names[path]


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # a container's user may have no name
        return ""
