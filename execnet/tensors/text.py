"""Tensors as text and CSV, the way people and spreadsheets save them."""

import csv
import io
import math
import re
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..results.notices import Note
from ..support.errors import UsageError
from ..support.units import counted
from . import dtypes
from .cells import DECIMAL_COMMA, MISSING, Row, number_in, numbers_in, rows_in, text_in
from .spec import Spec

_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
# What a spreadsheet writes for a formula that failed. It is neither a comment nor a heading.
_ERROR_CELL = re.compile(r"(#[A-Z][A-Z/0]*[!?]|#{3,}(?=[,;\t])|#N/?A)(?=[\s,;|]|$)")
_LOOKS_NUMERIC = re.compile(r"[-+.]*\d")
_TIDY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u200b": "", "\ufeff": ""} | dict.fromkeys("[]()", " "))


class Numbers(NamedTuple):
    values: np.ndarray
    """Rows by columns where the lines form a table, otherwise flat."""
    heading: list[str]
    unevenness: str
    """Which rows differ in length, if the tensor has rows that this puts in doubt."""
    doubtful_heading: str
    """The place of a first row that was read as data, but may be a heading."""


def read_numbers(path: Path, spec: Spec, note: Note) -> Numbers:
    text = text_in(path)
    lines = [_tidy(line) for line in text.split("\n")]
    delimiter = _delimiter_in([line for line in lines if line])
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows = rows_in(path, lines, delimiter, skipinitialspace=True)
    rows = [Row(place, [cell.strip() for cell in cells]) for place, cells in rows]
    skipped = list(takewhile(_is_heading, rows[:10]))
    first = "data" if delimiter == " " and path.suffix.lower() != ".csv" else _first_row(rows[len(skipped) :], spec)
    doubtful_heading = rows[len(skipped)].place if first == "either" else ""
    rows, heading = _without_headings(path, rows, len(skipped) + (first == "heading"), note)
    if not rows:
        raise UsageError(f"{path} holds no numbers. Check that it is the right file.")
    rows = _without_padding(rows, len(heading) or (spec.shape[-1] if spec.shape and len(spec.shape) > 1 else None))
    wide_axes = [dim for dim in spec.shape or () if dim != 1]
    if delimiter == "," and dtypes.is_float(spec.dtype) and len(wide_axes) <= 1 and not spec.is_static:
        _refuse_a_column_with_commas(path, rows)
    rows = [_split_at_spaces(path, row) for row in rows]
    values = numbers_in(path, rows, spec.dtype, note)
    widths = [len(row.cells) for row in rows]
    unevenness = ""
    if uneven := next((at for at, width in enumerate(widths) if width != widths[0]), None):
        count = counted(widths[uneven], "value")
        problem = f"{path}: {rows[uneven].place} has {count}, and {rows[0].place} has {widths[0]}."
        if len(heading) > 1:
            raise UsageError(f"{problem} Give each row a value for each column.")
        if len(wide_axes) > 1 and "[" not in text:  # NumPy wraps long rows, and brackets them
            unevenness = problem
    return Numbers(values if uneven else values.reshape(len(rows), -1), heading, unevenness, doubtful_heading)


def _tidy(line: str) -> str:
    """Empty for a comment, or a row without values."""
    # Brackets, as JSON and NumPy print them, only group. Round a lone number they may be an accountant's minus.
    if not re.search(r"\([\d.]+\)", line):
        line = (line.strip() if "[" in line else line).translate(_TIDY)
    is_comment = line.lstrip().startswith(("#", "sep=")) and not _ERROR_CELL.match(line.lstrip())
    return line if line.strip(' \t,;|"') and not is_comment else ""


def _delimiter_in(lines: list[str]) -> str:
    """By the last lines, since the first may be a title. Tabs that only indent or pad do not count."""
    marks = ";\t|," if any("\t" in line.strip() for line in lines) else ";|,"
    return next((mark for mark in marks if any(mark in line for line in lines[-3:])), " ")


def _without_padding(rows: list[Row], wanted_width: object) -> list[Row]:
    """Spreadsheets pad every row to the widest line, and may start at column B. A list may end its lines in a comma."""
    if len({len(cells) for _, cells in rows}) > 1:
        rows = [Row(place, _trimmed(cells)) for place, cells in rows]
    for edge in (-1, 0):
        while all(len(cells) not in (0, wanted_width) and not cells[edge] for _, cells in rows):
            rows = [Row(place, cells[:-1] if edge else cells[1:]) for place, cells in rows]
    return rows


def _trimmed(cells: list[str]) -> list[str]:
    filled = [at for at, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []


def _first_row(rows: list[Row], spec: Spec) -> Literal["data", "heading", "either"]:
    """Above columns that have no names, pandas writes their numbers."""
    if len(rows) < 2 or not _is_column_numbers(first := _trimmed(rows[0].cells)):
        return "data"
    if not first[0]:
        return "heading"
    size = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
    rest = [cell for _, cells in rows[1:] for cell in _trimmed(cells)]
    if spec.is_static and size == len(first) + len(rest):
        return "data"
    are_floats = all(cell.lower() in MISSING or not cell.lstrip("+-").isdecimal() for cell in rest)
    if len(first) == 1:
        return "either" if are_floats else "data"
    return "heading" if are_floats or (spec.is_static and size == len(rest) > len(first)) else "either"


def _without_headings(path: Path, rows: list[Row], count: int, note: Note) -> tuple[list[Row], list[str]]:
    """The rows of data, and the names of their columns if they have any."""
    skipped, body = rows[:count], rows[count:]
    if not (skipped and body):
        return body, []
    note("heading-skipped", f"{path}: read {', '.join(row.place for row in skipped)} as a heading, not as data.")
    heading = _trimmed(skipped[-1].cells)
    if heading[:1] == [""] and all(cells[:1] != [""] for _, cells in body):  # the row labels that pandas writes
        heading, body = heading[1:], [Row(place, cells[1:]) for place, cells in body]
    heading = [name for name in heading if name]
    is_of_columns = any(len(heading) in (len(cells), len(_trimmed(cells)), sum(map(bool, cells))) for _, cells in body)
    return body, heading if is_of_columns else []


def _is_heading(row: Row) -> bool:
    """'Report for 2024' is a title, but 'x 1 2' is data with a bad token."""
    are_words = [_is_word(cell) for cell in row.cells if cell]
    return all(are_words) or (len(are_words) > 2 and are_words[0] and are_words[1])


def _is_word(cell: str) -> bool:
    is_a_value = _LOOKS_NUMERIC.match(cell) or _ERROR_CELL.fullmatch(cell) or cell.lower() in MISSING
    return not is_a_value and number_in(cell) is None


def _is_column_numbers(cells: list[str]) -> bool:
    numbers = cells[1:] if cells[:1] == [""] else cells
    return bool(numbers) and numbers == [str(at) for at in range(len(numbers))]


def _refuse_a_column_with_commas(path: Path, rows: list[Row]) -> None:
    commas = [(place, ",".join(cells)) for place, cells in rows if "," in ",".join(cells)]
    if len(rows) > 1 and commas and all(DECIMAL_COMMA.fullmatch(line) for _, line in commas):
        place, line = commas[0]
        raise UsageError(f"{path}, {place}: '{line}' may be one number or two. Use a decimal point.")


def _split_at_spaces(path: Path, row: Row) -> Row:
    if len(row.cells) > 1 and (spaced := next(filter(_SPACED_THOUSANDS.fullmatch, row.cells), None)):
        raise UsageError(f"{path}, {row.place}: '{spaced}' may be one number or two. Remove the space.")
    return Row(row.place, [word for cell in row.cells for word in cell.split() or [""]])


def read_strings(path: Path) -> np.ndarray:
    """A CSV file's cells, or else one string per line."""
    text = text_in(path)
    if not text.strip():
        raise UsageError(f"{path} holds no strings. For an empty tensor, give [] in a .json file.")
    if path.suffix.lower() not in (".csv", ".tsv"):
        return np.array(text.rstrip("\n").split("\n"), object)
    rows = [row.cells for row in rows_in(path, io.StringIO(text), _delimiter(path))]
    flat = np.array([cell for row in rows for cell in row], object)
    return flat.reshape(len(rows), -1) if len({len(row) for row in rows}) == 1 else flat


def _delimiter(path: Path) -> str:
    return {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")


def to_text(array: np.ndarray, path: Path) -> str:
    """A line for each run along the last axis, with the fewest digits that read back exactly."""
    rows = dtypes.widened(array).reshape(-1, array.shape[-1] if array.ndim and array.size else 1)
    if dtypes.name_of(array) != "string":
        rows = rows.astype(np.uint8) if rows.dtype == bool else rows
        return "".join(_delimiter(path).join(map(str, row)) + "\n" for row in rows)
    if _delimiter(path) == " ":
        if any(not each.strip() or "\n" in each or "\r" in each for each in array.flat):
            raise UsageError(f"{path} cannot hold blank strings or line breaks. Write .json or .pb instead.")
        return "".join(f"{each}\n" for each in array.flat)
    if any(each.startswith(("=", "+", "-", "@", "\t")) or "\r" in each for each in array.flat):
        raise UsageError(
            f"{path} would hold a string that a spreadsheet runs as a formula. Write .json or .pb instead."
        )
    text = io.StringIO()
    csv.writer(text, delimiter=_delimiter(path), lineterminator="\n").writerows(rows.tolist())
    return text.getvalue()
