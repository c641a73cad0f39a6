"""Telling an earlier report from any other file, since only a report may be replaced by one."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

Content = bytes | mmap.mmap
_ENDS = 2**20
_MEASURING = ("run", "bench", "profile", "sweep")


@contextmanager
def content_of(path: Path) -> Iterator[Content]:
    """Mapped, because a path that was given by mistake may be a model of many gigabytes."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _decoded(content: Content, shape: Any) -> Any:
    """None unless it is JSON of that shape."""
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def _starts(content: Content, pattern: bytes) -> bool:
    return bool(re.match(pattern, content[:_ENDS], re.DOTALL))


def is_csv(content: Content) -> bool:
    return _starts(content, rb"run,(id,worker|count|node,operator),|case,(status,ratio|baseline,candidate),")


def is_trace(content: Content) -> bool:
    return _starts(content, rb'{"displayTimeUnit": "ms", "traceEvents"')


def is_html(content: Content) -> bool:
    return _starts(content, rb"<!doc.*?<title>execnet ")


def is_junit(content: Content) -> bool:
    return _starts(content, rb'<\?xml.{,99}<testsuite name="execnet ')


def is_json(content: Content) -> bool:
    """A result, or what `inspect` or `doctor` found."""
    fields = set(_decoded(content, dict[str, msgspec.Raw]) or ())
    return any(fields >= own for own in ({"format", "runs"}, {"sha256", "opsets"}, {"findings", "can_run"}))


def is_markdown(content: Content) -> bool:
    """By its last section. A page into which a report was pasted has a title, or goes on after it."""
    ending = rb"### Machine\n\n(- .*\n)*- \*\*measured\*\*:.*\s*(`{3,}sh\n.*\n`{3,}\s*)?(</details>\s*)?\Z"
    return content[:1] != b"#" and bool(re.search(ending, content[-_ENDS:].replace(b"\r", b"")))


class _Measure(msgspec.Struct):
    value: float | None


class _Entry(_Measure):
    name: str
    unit: str


def is_bencher(content: Content) -> bool:
    return _decoded(content, dict[str, dict[str, _Measure]]) is not None


def is_github_benchmark(content: Content) -> bool:
    return _decoded(content, list[_Entry]) is not None


class _Saved(msgspec.Struct):
    kind: str = ""
    command: list[str] = []
    runs: list[msgspec.Raw] = []
    checks: list[msgspec.Raw] = []


def is_only_a_measurement(content: Content) -> bool:
    """Of a saved result: it has figures, and nothing that could be read as a pass."""
    saved = _decoded(content, _Saved)
    return bool(
        saved and saved.kind in _MEASURING and saved.runs and not (saved.checks or "--require" in saved.command)
    )
