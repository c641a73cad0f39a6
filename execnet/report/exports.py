"""Every file that a result can be written as. A new format is a function, and a line in this table."""

import codecs
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..support import files
from ..support.errors import UsageError, suggestion

if TYPE_CHECKING:
    from ..results.result import Result


class Export(NamedTuple):
    help: str
    function: str
    """MODULE.NAME in this package, imported only when it is used: it takes a Result, and yields text."""
    recognizer: str
    """The function in recognition.py that tells whether a file is such a report."""
    needs_samples: bool = False

    def text(self, result: "Result") -> Iterator[str]:
        from ..results.privacy import shareable

        module, _, name = self.function.partition(".")
        chunks: Iterator[str] = getattr(importlib.import_module(f".{module}", __package__), name)(shareable(result))
        return chunks


EXPORTS = {
    "json": Export("Save the result as JSON. With '-', print only that JSON.", "exports.whole", "is_json"),
    "csv": Export(
        "Write a row for each inference.",
        "csv_tables.inferences",
        "is_csv",
        needs_samples=True,
    ),
    "trace": Export(
        "Write a Chrome trace, for ui.perfetto.dev.",
        "trace.trace",
        "is_trace",
        needs_samples=True,
    ),
    "html": Export("Write the report as one HTML page.", "html.html", "is_html"),
    "markdown": Export("Write the report as Markdown.", "markdown.markdown", "is_markdown"),
    "junit": Export("Write JUnit XML.", "junit.junit", "is_junit"),
    "bencher": Export("Write Bencher's JSON, for --adapter json_v0.", "trackers.bencher", "is_bencher"),
    "github-benchmark": Export(
        "Write JSON for github-action-benchmark's customSmallerIsBetter.",
        "trackers.smaller_is_better",
        "is_github_benchmark",
    ),
    "github-benchmark-throughput": Export(
        "Write JSON for github-action-benchmark's customBiggerIsBetter.",
        "trackers.bigger_is_better",
        "is_github_benchmark",
    ),
}


def _holds(path: Path, test: str) -> bool:
    from . import recognition

    try:
        with recognition.content_of(path) as content:
            return bool(getattr(recognition, test)(content))
    except (OSError, ValueError):
        return False


def may_replace(name: str, path: Path) -> bool:
    return not files.has_content(path) or _holds(path, EXPORTS[name].recognizer)


def refuse_replacing(name: str, path: Path) -> None:
    """A report replaces only a report of its kind, or an empty file."""
    if not may_replace(name, path):
        raise UsageError(
            f"--{name} would overwrite {path}, which is not a report of that kind. Choose another path, or remove it."
        )


def holds_a_measurement(name: str, path: Path) -> bool:
    """Of an earlier report: whether it is worth more than a new one without figures."""
    if not files.has_content(path):
        return False
    return EXPORTS[name].needs_samples or (name == "json" and _holds(path, "is_only_a_measurement"))


def whole(result: "Result") -> Iterator[str]:
    from ..results.file_format import to_json

    data = memoryview(to_json(result))
    yield from codecs.iterdecode((bytes(data[at : at + 2**20]) for at in range(0, len(data), 2**20)), "utf-8")
    yield "\n"


_FORMATS_BY_EXTENSION = {
    ".json": "json",
    ".md": "markdown",
    ".html": "html",
    ".xml": "junit",
    ".csv": "csv",
    ".txt": "plain",
}


def text_of(result: "Result", name: str) -> Iterator[str]:
    from ..results.privacy import shareable
    from . import document, plain

    if name == "plain":
        return (f"{line}\n" for line in plain.lines(document.blocks(shareable(result))))
    if name not in EXPORTS:
        raise UsageError(f"There is no report format '{name}'. {suggestion(name, ['plain', *EXPORTS])}")
    if name == "csv" and not any(run.samples.id for run in result.runs):
        from .csv_tables import main_table

        return main_table(shareable(result))
    return EXPORTS[name].text(result)


def spelt(name: str) -> str:
    """A format's name, as its flag has it."""
    return name.lower().replace("_", "-")


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS_BY_EXTENSION:
        known = ", ".join(_FORMATS_BY_EXTENSION)
        raise UsageError(
            f"The name {path.name} does not say which report to write. End it in {known}, or give format=."
        )
    return _FORMATS_BY_EXTENSION[path.suffix.lower()]
