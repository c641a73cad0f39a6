"""Tables whose columns have names, from CSV or JSON, and the tensors that those names stand for."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..results.notices import Note
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from . import dtypes, text
from .spec import Spec

_DELIMITERS = ",;\t| "
_LINES_BEFORE_A_HEADING = 30
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
_NUMBERED = re.compile(r"(.+?)[\W_]*([0-9]+)\W*")
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass
class Table:
    path: Path
    names: list[str]
    rows: list[list[Any]]
    places: list[str]
    """For messages: where each row stands."""
    delimiter: str = ""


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
    lines = io.StringIO(files.read_text(path, advice="Save it as .npy instead.").replace("\0", "\ufffd"))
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
    try:
        return _table(path, lines, number, delimiter)
    except csv.Error as error:
        raise UsageError(f"{path} is not readable as CSV: {error}. Check its quotes.") from None


def _table(path: Path, lines: Iterator[str], skipped: int, delimiter: str) -> Table:
    heading = next(lines)
    is_spaced = delimiter == " " or bool(re.search(rf" {re.escape(delimiter)}|{re.escape(delimiter)} ", heading))
    names = next(csv.reader([heading], delimiter=delimiter, skipinitialspace=is_spaced))
    table = Table(path, [name.strip() for name in names], [], [], delimiter)
    if len(names) == 1:  # then a comma is part of its cell
        table.delimiter = delimiter = "\0"
    is_verbatim = len(names) == 1 and path.suffix.lower() not in (".csv", ".tsv")
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=is_spaced,
        quotechar=None if is_verbatim else '"',
        strict=not is_spaced,
    )
    named = max(at for at, name in enumerate(table.names) if name) + 1
    for cells in reader:
        place = f"line {skipped + 1 + reader.line_num}"
        is_blank = not any(cell.strip() for cell in cells) and cells != [""]  # pandas writes "" for one missing value
        if is_blank or (len(names) > 1 and cells == names):
            continue
        if len(cells) < named or any(cell.strip() for cell in cells[named:]):
            raise UsageError(
                f"{path}, {place}: it has {counted(len(cells), 'cell')}, but the heading has {named}. "
                "Correct or remove that line. A cell that holds the separator needs quotes."
            )
        table.rows.append([cell.strip() if is_spaced else cell for cell in cells[:named]])
        table.places.append(place)
    del table.names[named:]
    if not table.rows:
        raise UsageError(f"{path} has a heading, but no rows.")
    if len(table.rows) > 1 and _TOTALS.fullmatch(label := next(filter(None, table.rows[-1]), "").strip()) and named > 1:
        raise UsageError(
            f"{path}, {table.places[-1]}: the row '{label}' looks like a summary, not a sample. Remove it."
        )
    return table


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
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table(path, list(document), rows, [f"row {number + 1}" for number in range(len(rows))])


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
    cells = [[row[column] for column in columns] for row in table.rows]
    if spec.dtype == "string":
        array = np.array([["" if cell is None else str(cell) for cell in row] for row in cells], object)
    else:
        array = np.stack([_numbers(table, column, spec, note) for column in columns], axis=1)
    return array.reshape(len(cells), *(dim for dim in (spec.shape or ())[1:] if isinstance(dim, int)))


def _numbers(table: Table, column: int, spec: Spec, note: Note) -> np.ndarray:
    cells = [row[column].strip() if isinstance(row[column], str) else row[column] for row in table.rows]
    name, is_float = table.names[column], dtypes.is_float(spec.dtype)
    if table.delimiter:
        numbered = [(int(place.split()[1]), [cell]) for place, cell in zip(table.places, cells, strict=True)]
        text.refuse_ambiguous_commas(table.path, numbered, "", False)
    values: list[int | float] = []
    gaps = []
    for place, cell in zip(table.places, cells, strict=True):
        is_missing = cell is None or (isinstance(cell, str) and cell.lower() in _MISSING)
        value = math.nan if is_missing else text.number_in(cell) if isinstance(cell, str) else cell
        if is_missing and not is_float:
            raise UsageError(f"{table.path}, {place}: '{name}' has no value, and {spec.dtype} has no NaN. Fill it in.")
        if value is None:
            raise UsageError(f"{table.path}, {place}: '{cell[:40]}' in '{name}' is not a number. Correct it.")
        if is_missing:
            gaps.append(place)
        values.append(value)
    if gaps:
        note(
            "missing-values",
            f"{table.path}: read {counted(len(gaps), 'missing value')} of '{name}' as NaN, the first in {gaps[0]}.",
        )
    try:
        whole = not is_float and all(isinstance(value, int) for value in values)
        return np.array(values, (np.uint64 if spec.dtype == "uint64" else np.int64) if whole else np.float64)
    except OverflowError:
        raise UsageError(f"{table.path}: '{name}' holds a number that {spec.dtype} cannot hold.") from None
