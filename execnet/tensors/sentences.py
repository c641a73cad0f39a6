"""Which part of a file or a record is its text, for a tokenizer or for an input of strings."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..results.notices import Note
from ..support.errors import UsageError
from . import formats, suffixes, tables
from .cells import json_lines_in, number_in, text_in
from .spec import Spec
from .tables import Table, folded

Sentence = tuple[str, ...]
"""One text, or a pair."""

_PAIRS = (
    ("text", "textpair"), ("sentence1", "sentence2"), ("text1", "text2"), ("texta", "textb"),
    ("premise", "hypothesis"), ("query", "passage"), ("query", "document"), ("query", "text"), ("question", "context"),
    ("question", "sentence"), ("question1", "question2"),
)  # fmt: skip
_SINGLES = {"sentence", "sentences", "review", "comment", "content", "prompt", *(pair[0] for pair in _PAIRS)}
_CURE = "Name the column of sentences 'text', and for pairs name the second 'text_pair'."


def read_sentences(path: Path, inputs: Collection[str], note: Note) -> list[Sentence] | None:
    """None if the file holds numbers, or names one of the model's `inputs`."""
    if not path.is_file():  # a pipe can be read only once
        return None
    if formats.suffix_of(path) in (".json", *suffixes.JSON_LINES):
        return _from_json(path, inputs, note)
    if not formats.is_text(path):
        return None
    lines, is_csv = [line for line in text_in(path).split("\n") if line.strip()], tables.is_csv(path)
    if not lines or _names_any(re.split("[,;\t]" if is_csv else "\t", lines[0]), inputs):
        return None
    has_columns = is_csv or "\t" in lines[0].strip()
    table = _named_table(path) if has_columns else None
    if table is None and _are_numbers(lines):
        return None
    if table is None and not is_csv and not any("\t" in line.strip() for line in lines):
        return [(line,) for line in lines]
    table = table or tables.read_unnamed(path, _CURE)
    columns = _named_columns(table.names) or tables.text_columns(table)
    if not 0 < len(columns) <= (2 if _named_columns(table.names) or not table.names else 1):
        raise UsageError(f"It is not clear where {path} has its sentences. {_CURE}")
    names = table.names or [f"column {at + 1}" for at in range(len(table.rows[0].cells))]
    tables.note_unused(note, path, [name for at, name in enumerate(names) if at not in columns and name])
    return [tuple(row.cells[at] for at in columns) for row in table.rows]


def read_text_column(path: Path, spec: Spec) -> Table | None:
    """For one string per row, from a CSV file that does not name it. None if each cell is simply a string."""
    if not (tables.is_csv(path) and path.is_file()):
        return None
    cure = f"Give it a heading in which the column for the model is named {spec.name}."
    rows, size = tables.cells_in(path), (spec.shape or (1,))[0]
    is_whole = len(rows) < 2 or (size != 1 and size in (len(rows[0].cells), sum(len(row.cells) for row in rows)))
    if is_whole and not (rows and _named_columns(rows[0].cells)):
        return None
    table = _named_table(path) or tables.read_unnamed(path, cure)
    width = len(table.rows[0].cells)
    columns = [at for at, name in enumerate(table.names) if folded(name) == "text" or width == 1]
    columns = columns or tables.text_columns(table)
    if len(columns) != 1 or not table.names:
        raise UsageError(f"{path} has {width} columns, but '{spec.name}' takes one string from each row. {cure}")
    table.names[columns[0]] = spec.name
    return table


def holds_text(record: object, inputs: Collection[str]) -> bool:
    if isinstance(record, Mapping):
        is_text = any(isinstance(each, str) for each in record.values()) or _named_columns([*map(str, record)])
        return bool(is_text) and not _names_any([*map(str, record)], inputs)
    return isinstance(record[0] if isinstance(record, list | tuple) and record else record, str)


def fields_of(record: object, origin: str) -> dict[str, str]:
    """The sentence or the pair in a record, by the names that it has there."""
    if isinstance(record, str):
        return {"text": record}
    if not isinstance(record, Mapping):  # a list may be a batch or a pair
        raise UsageError(
            f'{origin} is not one sentence. Give a string, or a pair as {{"text": ..., "text_pair": ...}}.'
        )
    keys = [*record]
    chosen = [keys[at] for at in _named_columns([*map(str, keys)])]
    if not chosen and len(chosen := [key for key in keys if isinstance(record[key], str)]) != 1:
        raise UsageError(f"{origin} does not show which field is its text. {_CURE}")
    if lacking := [key for key in chosen if not isinstance(record[key], str)]:
        raise UsageError(f"{origin} has no text for '{lacking[0]}'. Add it, or remove the record.")
    return {key: record[key] for key in chosen}


def _from_json(path: Path, inputs: Collection[str], note: Note) -> list[Sentence] | None:
    if path.suffix.lower() in suffixes.JSON_LINES:
        records = json_lines_in(path)
    else:
        document = formats.load_json(path)
        if (table := tables.from_json(path, document)) and _named_columns(table.names):
            document = [dict(zip(table.names, row.cells, strict=True)) for row in table.rows]
        listed = document if isinstance(document, list) else [document]
        records = {f"record {number}": each for number, each in enumerate(listed, 1)}
    if not records or not holds_text(first := next(iter(records.values())), inputs):
        return None
    found = {place: fields_of(record, f"{path}, {place}") for place, record in records.items()}
    used = [*next(iter(found.values()))]
    for place, fields in found.items():
        if [*map(folded, fields)] != [*map(folded, used)]:
            raise UsageError(f"{path}, {place} has its text in other fields than the first record. {_CURE}")
    tables.note_unused(note, path, [key for key in first if key not in used] if isinstance(first, dict) else [])
    return [tuple(fields.values()) for fields in found.values()]


def _named_table(path: Path) -> Table | None:
    return tables.read_csv(path, lambda names: len(_named_columns(names)), is_text=True)


def _names_any(names: Sequence[str], inputs: Collection[str]) -> bool:
    return bool({folded(name).rstrip("0123456789") for name in names} & {folded(name) for name in inputs})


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
