"""Tables whose columns have names, from CSV or JSON, and the tensors that those names stand for."""

import csv
import io
import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from ..results.notices import Note
from ..support.errors import UsageError
from ..support.units import counted
from . import dtypes
from .cells import MISSING, Row, number_in, numbers_in, rows_in, text_in
from .spec import Spec

_DELIMITERS = ",;\t| "
_LINES_BEFORE_A_HEADING = 30
_NUMBERED = re.compile(r"(.+?)[\W_]*([0-9]+)\W*")
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)


class Table(Struct):
    path: Path
    names: list[str]
    rows: list[Row]


def folded(name: str) -> str:
    """Exporters replace spaces and brackets in a column's name, and people change its case."""
    return "".join(each for each in name.casefold() if each.isalnum())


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


def read_csv(path: Path, specs: Collection[Spec]) -> Table | None:
    """None unless one of its first lines names some of these tensors. That line also shows the separator."""
    if not path.is_file():  # a pipe can be read only once
        return None
    lines = io.StringIO(text_in(path).replace("\0", "\ufffd"))
    best = (0, 0, 0, "")
    for number, line in enumerate(islice(lines, _LINES_BEFORE_A_HEADING)):
        if len(line) < csv.field_size_limit():
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line.strip("\n")], delimiter=delimiter, skipinitialspace=True), [])
                matched = len(match_columns(cells, specs))
                # Any sentence could hold the name of an input, so a line that is split at spaces must be all names.
                if matched > best[0] and (delimiter != " " or matched == len(list(filter(None, cells))) > 1):
                    best = (matched, number, len(cells), delimiter)
    matched, number, width, delimiter = best
    lines.seek(0)
    skipped = [line for line in islice(lines, number) if line.strip()]
    if not matched or (skipped and width == 1 and path.suffix.lower() not in (".csv", ".tsv")):
        return None
    return _table(path, list(lines), number + 1, delimiter)


def read_text_column(path: Path, spec: Spec) -> Table | None:
    """For one string per row, from a CSV file that does not name it. None if each cell is simply a string."""
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return None
    lines = io.StringIO(text_in(path).replace("\0", "\ufffd")).readlines()
    splits = {mark: rows_in(path, lines, mark) for mark in _DELIMITERS.strip()}
    even = (mark for mark, rows in splits.items() if rows and min(len(row.cells) for row in rows) > 1)
    delimiter = next(even, "\t" if path.suffix.lower() == ".tsv" else ",")
    rows = [row for row in splits[delimiter] if any(row.cells)]
    width = max((len(row.cells) for row in rows), default=0)
    if len(rows) < 2 or (width > 1 and spec.shape == (width,)):
        return None
    cure = f"Give it a heading in which the column for the model is named {spec.name}."
    if width == 1:
        if rows[0].cells[0].isidentifier() and sum(" " in row.cells[0] for row in rows) > (len(rows) - 1) / 2:
            raise UsageError(f"{path}, {rows[0].place} may be a heading or a sample. {cure}")
        return None
    if all(len(row.cells) == width for row in rows) and all(number_in(cell) is None for cell in rows[0].cells):
        texts = [at for at in range(width) if any(_is_text(row.cells[at]) for row in rows[1:])]
        are_numbers = (number_in(cell) is not None for row in rows[1:] for cell in row.cells)
        if len(texts) == 1 and any(are_numbers):  # words above numbers are a heading
            names = [spec.name if at == texts[0] else name for at, name in enumerate(rows[0].cells)]
            return Table(path, names, [row for row in rows[1:] if row.cells != rows[0].cells])
    raise UsageError(f"{path} has {width} columns, but '{spec.name}' takes one string from each row. {cure}")


def _is_text(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and number_in(cell.strip()) is None


def _table(path: Path, lines: list[str], first_line: int, delimiter: str) -> Table:
    heading, *body = lines
    is_spaced = delimiter == " " or f" {delimiter}" in heading or f"{delimiter} " in heading
    names = rows_in(path, [heading], delimiter, skipinitialspace=is_spaced)[0].cells
    dialect: dict[str, Any] = {"skipinitialspace": is_spaced, "strict": not is_spaced}
    if len(names) == 1:  # then a comma is part of its cell, and outside a CSV file so is a quote
        delimiter = "\0"
        dialect["quotechar"] = '"' if path.suffix.lower() in (".csv", ".tsv") else None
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
            listed = " and ".join(f"'{table.names[column]}'" for column in several)
            raise UsageError(f"{table.path}: it is not clear whether '{name}' is meant by {listed}. Rename a column.")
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
