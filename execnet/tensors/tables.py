"""Tables whose columns have names, from CSV or JSON, and the tensors that those names stand for."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from ..results.notices import Note
from ..support.errors import UsageError
from ..support.units import counted, listed
from . import dtypes
from .cells import MISSING, Row, number_in, numbers_in, rows_in, text_in
from .spec import Spec

_DELIMITERS = ",;\t| "
_LINES_BEFORE_A_HEADING = 30
_LISTED = 8
_NUMBERED = re.compile(r"(.+?)[\W_]*([0-9]+)\W*")
_QUOTED_WELL = re.compile(r'(("([^"]|"")*"|[^"\t][^\t]*|)(\t|$))+')
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)


class Table(Struct):
    path: Path
    names: list[str]
    """Empty if it has no heading."""
    rows: list[Row]


def folded(name: str) -> str:
    """Exporters replace spaces and brackets in a column's name, and people change its case."""
    return "".join(each for each in name.casefold() if each.isalnum())


def quoted(names: Collection[str]) -> str:
    return listed([f"'{name}'" for name in names], _LISTED)


def note_unused(note: Note, origin: object, names: Collection[str]) -> None:
    if names:
        note("unused-data", f"{origin}: left out {quoted(names)}, which the model does not have.")


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def width_of(spec: Spec) -> int | None:
    """How many columns of a table a tensor takes, if it can take any."""
    if spec.containers or spec.shape is None or not all(isinstance(dim, int) for dim in spec.shape[1:]):
        return None
    return math.prod(dim for dim in spec.shape[1:] if isinstance(dim, int))


def match_columns(names: Sequence[str], specs: Collection[Spec]) -> dict[str, list[list[int]]]:
    """For each tensor that these names cover, the columns that could fill each of its places.

    A tensor of one column has its own name, and a wider one has numbered columns, as x_0 and x_1.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    numbered: dict[str, dict[int, list[int]]] = {}
    own_names = {spec.name for spec in specs}
    for column, name in enumerate(each.strip() for each in names):
        exact.setdefault(name, []).append(column)
        if name not in own_names:
            loose.setdefault(folded(name), []).append(column)
        if match := _NUMBERED.fullmatch(name[:200]):
            numbered.setdefault(folded(match[1]), {}).setdefault(int(match[2]), []).append(column)
    found = {}
    for spec in specs:
        width, key = width_of(spec), folded(spec.name)
        if width == 1 and (columns := exact.get(spec.name) or (key and loose.get(key))):
            found[spec.name] = [columns]
        elif width and width > 1 and len(numbered.get(key, ())) == width:
            found[spec.name] = [numbered[key][number] for number in sorted(numbered[key])]
    return found


def read_csv(path: Path, count_known: Callable[[Sequence[str]], int], *, is_text: bool = False) -> Table | None:
    """None unless one of its first lines has known names. That line also shows the separator.

    With `is_text`, the rows are words too, so any of them could look like a heading.
    """
    if not path.is_file():  # a pipe can be read only once
        return None
    lines = io.StringIO(text_in(path)).readlines()
    best = (0, 0, 0, "")
    has_tabs = path.suffix.lower() != ".csv" and any("\t" in line for line in lines)
    marks = _DELIMITERS if not is_text else "\t" if has_tabs else _DELIMITERS.strip()
    for number, line in enumerate(lines[:_LINES_BEFORE_A_HEADING]):
        if len(line) < csv.field_size_limit() and not (is_text and best[0]):
            for delimiter in marks:
                cells = _split(line, delimiter)
                matched = count_known(cells)
                # Any sentence could hold the name of an input, so a line that is split at spaces must be all names.
                if matched > best[0] and (delimiter != " " or matched == len(list(filter(None, cells))) > 1):
                    best = (matched, number, len(cells), delimiter)
    matched, number, width, delimiter = best
    if not matched or (any(map(str.strip, lines[:number])) and width == 1 and not is_csv(path)):
        return None
    if is_text and number and not lines[number - 1].startswith(("#", "sep=")):
        above, heading = (sum(map(bool, _split(line, delimiter))) for line in lines[number - 1 : number + 1])
        if above >= heading:
            return None
    return _table(path, lines[number:], number + 1, delimiter)


def cells_in(path: Path) -> list[Row]:
    """The rows that are not blank, split at the first separator that they all have."""
    lines = io.StringIO(text_in(path)).readlines()
    marks = _DELIMITERS.strip() if path.suffix.lower() == ".csv" else "\t"
    splits = ((mark, rows_in(path, lines, mark, **_quoting(path, lines, mark))) for mark in marks)
    even = (mark for mark, rows in splits if rows and min(len(row.cells) for row in rows) > 1)
    delimiter = next(even, marks[0])
    rows = rows_in(path, lines, delimiter, strict=True, **_quoting(path, lines, delimiter))
    return [row for row in rows if any(map(str.strip, row.cells))]


def read_unnamed(path: Path, cure: str) -> Table:
    """Text under no known name. Words above numbers are a heading, and only tabs may do without one."""
    rows = cells_in(path)
    if not rows:
        raise UsageError(f"{path} holds no text. Check that it is the right file.")
    first, *body = rows
    if uneven := next((row for row in body if len(row.cells) != len(first.cells)), None):
        raise UsageError(
            f"{path}, {uneven.place} has other columns than {first.place}. "
            f"A tab separates columns, and in a CSV file text with a comma needs quotes. {cure}"
        )
    texts = text_columns(Table(path, [], body))
    has_numbers = len(texts) < len(first.cells) and any(number_in(cell) is not None for r in body for cell in r.cells)
    if has_numbers and all(number_in(cell) is None for cell in first.cells):
        return Table(path, [*first.cells], [row for row in body if row.cells != first.cells])
    is_terse = all(map(str.isidentifier, first.cells)) and 2 * sum(" " in "".join(r.cells) for r in body) > len(body)
    is_title = any(not first.cells[at].strip() for at in texts)
    if is_terse or is_title or path.suffix.lower() == ".csv" or len(first.cells) == 1:
        raise UsageError(f"{path}, {first.place} may be a heading or a sample. {cure}")
    return Table(path, [], rows)


def text_columns(table: Table) -> list[int]:
    columns = zip(*(row.cells for row in table.rows), strict=True)
    return [at for at, cells in enumerate(columns) if any(map(_is_text, cells))]


def _split(line: str, delimiter: str) -> list[str]:
    return next(
        csv.reader([line[: csv.field_size_limit()].strip("\n")], delimiter=delimiter, skipinitialspace=True), []
    )


def _quoting(path: Path, lines: Sequence[str], delimiter: str) -> dict[str, Any]:
    """Many programs write tabs without quoting, so that a quote is part of the text."""
    if delimiter != "\t" or all(_QUOTED_WELL.fullmatch(line.strip("\n")) for line in lines if '"' in line):
        return {}
    is_even = len({line.count("\t") for line in lines if line.strip()}) == 1
    return {"quoting": csv.QUOTE_NONE} if is_even or not is_csv(path) else {}


def _is_text(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and number_in(cell.strip()) is None


def _table(path: Path, lines: list[str], first_line: int, delimiter: str) -> Table:
    heading, *body = lines
    is_spaced = delimiter == " " or f" {delimiter}" in heading or f"{delimiter} " in heading
    names = rows_in(path, [heading], delimiter, skipinitialspace=is_spaced)[0].cells
    dialect: dict[str, Any] = {
        "skipinitialspace": is_spaced,
        "strict": not is_spaced,
        **_quoting(path, body, delimiter),
    }
    if len(names) == 1:  # then a comma is part of its cell, and outside a CSV file so is a quote
        delimiter = "\0"
        dialect["quotechar"] = '"' if is_csv(path) else None
    named = max(at for at, name in enumerate(names) if name.strip()) + 1
    rows = []
    for place, cells in rows_in(path, body, delimiter, first_line + 1, **dialect):
        is_blank = not any(cell.strip() for cell in cells) and cells != [""]  # pandas writes "" for one missing value
        if is_blank or (len(names) > 1 and cells == names):
            continue
        if len(cells) < named or any(cell.strip() for cell in cells[named:]):
            raise UsageError(
                f"{path}, {place}: it has {counted(len(cells), 'cell')}, but the heading has {named}. "
                "Correct or remove that line. A cell that holds the separator needs quotes."
            )
        rows.append(Row(place, [cell.strip() if is_spaced else cell for cell in cells[:named]]))
    if not rows:
        raise UsageError(f"{path} has a heading, but no rows.")
    if len(rows) > 1 and named > 1 and _TOTALS.fullmatch(label := next(filter(None, rows[-1].cells), "").strip()):
        raise UsageError(f"{path}, {rows[-1].place}: the row '{label}' looks like a summary, not a sample. Remove it.")
    return Table(path, [name.strip() for name in names[:named]], rows)


def from_json(path: Path, document: Any) -> Table | None:
    """An object of equally long lists, or of objects by row label as pandas writes them."""
    if not isinstance(document, dict) or not document:
        return None
    first = next(iter(document.values()))
    if all(isinstance(each, dict) and each.keys() == first.keys() for each in document.values()):
        document = {name: [column[label] for label in first] for name, column in document.items()}
    columns = list(document.values())
    if not all(isinstance(each, list) and each and len(each) == len(columns[0]) for each in columns):
        return None
    if any(isinstance(cell, list | dict) for each in columns for cell in each):
        return None
    texts = (["" if cell is None else str(cell) for cell in row] for row in zip(*columns, strict=True))
    return Table(path, list(document), [Row(f"row {number}", cells) for number, cells in enumerate(texts, 1)])


def tensors_in(table: Table, specs: Mapping[str, Spec], note: Note) -> tuple[dict[str, np.ndarray], list[str]]:
    """An array of rows for each tensor that the table has, and the names of the columns that are left."""
    arrays = {}
    used: set[int] = set()
    for name, places in match_columns(table.names, specs.values()).items():
        if several := next((columns for columns in places if len(columns) > 1 or columns[0] in used), None):
            both = " and ".join(f"'{table.names[column]}'" for column in several)
            raise UsageError(f"{table.path}: it is not clear whether '{name}' is meant by {both}. Rename a column.")
        arrays[name] = array_of(table, [columns[0] for columns in places], specs[name], note)
        used.update(columns[0] for columns in places)
    return arrays, [name for column, name in enumerate(table.names) if column not in used and name]


def array_of(table: Table, columns: Sequence[int], spec: Spec, note: Note) -> np.ndarray:
    array = np.stack([_column(table, column, spec.dtype, note) for column in columns], axis=1)
    return array.reshape(len(array), *(dim for dim in (spec.shape or ())[1:] if isinstance(dim, int)))


def _column(table: Table, column: int, dtype: str, note: Note) -> np.ndarray:
    if dtype == "string":
        return np.array([row.cells[column] for row in table.rows], object)
    rows = [Row(place, [cells[column].strip()]) for place, cells in table.rows]
    values = numbers_in(table.path, rows, dtype, note, table.names[column])
    # Whole numbers may be rounded in a column of floats. Those of uint64 must not become floats beside other columns.
    if dtypes.is_float(dtype):
        return values.astype(np.float64)
    return dtypes.cast(values, dtype, str(table.path)) if dtype == "uint64" else values
