"""The sentences in a text file, a table or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..results.notices import Note
from ..support.errors import UsageError
from . import formats, suffixes
from .cells import Row, number_in, rows_in, text_in
from .tables import folded

Sentence = tuple[str, ...]
"""One text, or a pair."""

_PAIRS = (
    ("text", "textpair"), ("sentence1", "sentence2"), ("text1", "text2"), ("texta", "textb"),
    ("premise", "hypothesis"), ("query", "passage"), ("query", "document"), ("query", "text"), ("question", "context"),
    ("question", "sentence"), ("question1", "question2"),
)  # fmt: skip
_SINGLES = {"sentence", "sentences", "review", "comment", "content", "prompt", *(pair[0] for pair in _PAIRS)}
_CURE = "Name the column of sentences 'text' in a heading, and for pairs name the second 'text_pair'."


def read_sentences(path: Path, inputs: Collection[str], note: Note) -> list[Sentence] | None:
    """None if the file holds numbers, or names one of the model's `inputs`."""
    if not path.is_file() or not formats.is_text(path):  # a pipe can be read only once
        return None
    text, suffix = text_in(path), path.suffix.lower()
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines or "\0" in text:
        return None
    rows = _records(path, lines) if suffix in suffixes.JSON_LINES else None
    if suffix in suffixes.JSON_LINES and not rows:
        return None
    delimiter = max(",;\t", key=lines[0].count) if suffix == ".csv" else "\t"
    heading = rows[0].cells if rows else [cell.strip('" ') for cell in lines[0].split(delimiter)]
    if {folded(name).rstrip("0123456789") for name in heading} & {folded(name) for name in inputs}:
        return None
    is_table = suffix in (".csv", ".tsv", *suffixes.JSON_LINES) or len(heading) > 1
    named = _named_columns(heading) if is_table else []
    if not (named or rows) and _are_numbers(lines):
        return None
    if rows is None:
        quoting = csv.QUOTE_MINIMAL if suffix == ".csv" else csv.QUOTE_NONE
        if suffix == ".tsv" and all(re.fullmatch(r'(("([^"]|"")*"|[^"\t][^\t]*|)(\t|$))+', each) for each in lines):
            quoting = csv.QUOTE_MINIMAL
        rows = rows_in(path, io.StringIO(text), delimiter, quoting=quoting, strict=True)
        rows = [row for row in rows if any(cell.strip() for cell in row.cells) or row.cells == [""]]
    return _chosen(path, rows, named, note, needs_heading=is_table and suffix not in (".tsv", ".txt"))


def _records(path: Path, lines: Sequence[str]) -> list[Row] | None:
    """As a table with a heading. None unless they hold text."""
    try:
        first = json.loads(lines[0])
        if not any(isinstance(each, str) for each in (first.values() if isinstance(first, dict) else [first])):
            return None
        records = [each if isinstance(each, dict) else {"text": each} for each in map(json.loads, lines)]
    except (ValueError, RecursionError):  # the reader of records says what is wrong
        return None
    keys = [*records[0]]
    texts = [keys[column] for column in _named_columns(keys)]
    for number, record in enumerate(records, 1):
        if lacking := [key for key in texts if not isinstance(record.get(key), str)]:
            raise UsageError(f"{path}, record {number} has no text for '{lacking[0]}'. Add it, or remove the record.")
    return [Row("", keys), *(Row("", [str(record.get(key, "")) for key in keys]) for record in records)]


def _named_columns(heading: Sequence[str]) -> list[int]:
    names = [folded(name) for name in heading]
    singles = [(name,) for name in names if name in _SINGLES]
    for wanted in (*_PAIRS, ("text",), *(singles if len(singles) == 1 else ())):
        if all(names.count(name) == 1 for name in wanted):
            return [names.index(name) for name in wanted]
    return []


def _are_numbers(lines: Sequence[str]) -> bool:
    """Token ids may have a title, comments or a mistake, and a sentence may be a number."""
    kept = [line for line in lines if not line.lstrip().startswith("#")] or lines
    words = [re.findall(r'[^\s,;|"()[\]]+', line) for line in kept[:1000]]
    counts = [sum(number_in(word) is not None for word in line) for line in words]
    numeric = [2 * count > len(line) for count, line in zip(counts, words, strict=True) if line]
    return 2 * sum(numeric) >= len(numeric) or (len(numeric) < 10 and counts[-1] == len(words[-1]) > 1)


def _chosen(path: Path, rows: list[Row], columns: list[int], note: Note, *, needs_heading: bool) -> list[Sentence]:
    first = rows[0]
    if uneven := next((row for row in rows if len(row.cells) != len(first.cells)), None):
        raise UsageError(
            f"{path}, {uneven.place} has other columns than {first.place}. A tab separates a pair of sentences, and "
            "in a CSV file a sentence with a comma needs quotes."
        )
    has_heading = bool(columns)
    if not columns:
        body = zip(*(row.cells for row in rows[1:] or rows), strict=True)
        numeric = [at for at, cells in enumerate(body) if all(number_in(cell) is not None for cell in cells)]
        columns = [at for at in range(len(first.cells)) if at not in numeric]
        # A word above a column of numbers shows a heading.
        has_heading = any(number_in(first.cells[at]) is None for at in numeric)
        if not 0 < len(columns) <= 2 - has_heading or (needs_heading and not has_heading):
            raise UsageError(f"It is not clear where {path} has its sentences. {_CURE}")
    if len(rows) == has_heading:
        raise UsageError(f"{path} has a heading, but no rows.")
    left = [f"'{cell}'" if has_heading else f"column {at + 1}" for at, cell in enumerate(first.cells)]
    if left := [name for at, name in enumerate(left) if at not in columns and name != "''"]:
        note("unused-data", f"{path}: left out {', '.join(left)}, which the model does not have.")
    return [tuple(row.cells[at] for at in columns) for row in rows[has_heading:]]
