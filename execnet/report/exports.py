"""Every file that a result can be written as. A new format is a function, and a line in this table."""

import codecs
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..support.errors import UsageError, suggestion

if TYPE_CHECKING:
    from ..results.result import Result


class Export(NamedTuple):
    help: str
    function: str
    """MODULE.NAME in this package, imported only when it is used: it takes a Result, and yields text."""
    needs_samples: bool = False

    def text(self, result: "Result") -> Iterator[str]:
        module, _, name = self.function.partition(".")
        chunks: Iterator[str] = getattr(importlib.import_module(f".{module}", __package__), name)(result)
        return chunks


EXPORTS = {
    "json": Export("Save the result as JSON. With '-', print only that JSON.", "exports.whole"),
    "csv": Export("Write a row for each inference.", "csv_tables.inferences", needs_samples=True),
    "trace": Export("Write a Chrome trace, for ui.perfetto.dev.", "trace.trace", needs_samples=True),
    "html": Export("Write the report as one HTML page.", "html.html"),
    "markdown": Export("Write the report as Markdown.", "markdown.markdown"),
    "junit": Export("Write JUnit XML.", "junit.junit"),
    "bencher": Export("Write Bencher's JSON, for --adapter json_v0.", "trackers.bencher"),
    "github-benchmark": Export(
        "Write JSON for github-action-benchmark's customSmallerIsBetter.", "trackers.smaller_is_better"
    ),
    "github-benchmark-throughput": Export(
        "Write JSON for github-action-benchmark's customBiggerIsBetter.", "trackers.bigger_is_better"
    ),
}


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
    from . import document, plain

    name = name.lower().replace("_", "-")
    if name == "plain":
        return (f"{line}\n" for line in plain.lines(document.blocks(result)))
    if name not in EXPORTS:
        raise UsageError(f"There is no report format '{name}'. {suggestion(name, ['plain', *EXPORTS])}")
    if name == "csv" and not any(run.samples.id for run in result.runs):
        from .csv_tables import main_table

        return main_table(result)
    return EXPORTS[name].text(result)


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS_BY_EXTENSION:
        known = ", ".join(_FORMATS_BY_EXTENSION)
        raise UsageError(
            f"The name {path.name} does not say which report to write. End it in {known}, or give format=."
        )
    return _FORMATS_BY_EXTENSION[path.suffix.lower()]
