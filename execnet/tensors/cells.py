"""The one reader of data as text: its rows or JSON lines, and the numbers in their cells."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..results.notices import Note
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from . import dtypes

MISSING = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none", "\\n"}
"""What spreadsheets, data frames and databases write for a missing number, in lower case."""
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((\.\d{3})+,\d+|([\u00a0\u202f]\d{3})+(,\d+)?)")
"""Thousands as spreadsheets write them where the comma marks decimals."""
_BOOLEANS = {"true": 1, "false": 0}


class Row(NamedTuple):
    place: str
    """For messages, as in 'line 3'."""
    cells: list[str]


def text_in(path: Path, advice: str = "Large or binary data belongs in a .npy or .bin file.") -> str:
    text = files.read_text(path, advice=advice)
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise UsageError(f"{path} is not text: line {line} has a NUL. Remove it, or name a file of raw bytes .bin.")
    return text


def json_in(line: str | bytes, origin: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise UsageError(f"{origin} is not JSON ({cause}). Write each input set on one line.") from None


def json_lines_in(path: Path) -> dict[str, Any]:
    """Each record, by its place."""
    lines = enumerate(text_in(path, "Pipe it to 'run -d -' instead.").split("\n"), 1)
    return {f"line {number}": json_in(line, f"{path}, line {number}") for number, line in lines if line.strip()}


def rows_in(path: Path, lines: Iterable[str], delimiter: str, first_line: int = 1, **dialect: Any) -> list[Row]:
    """Without the empty lines."""
    reader = csv.reader(lines, delimiter=delimiter, **dialect)
    try:
        return [Row(f"line {first_line - 1 + reader.line_num}", cells) for cells in reader if cells]
    except csv.Error as error:
        raise UsageError(f"{path} is not readable as CSV: {error}. Check its quotes.") from None


def numbers_in(path: Path, rows: Sequence[Row], dtype: str, note: Note, heading: str = "") -> np.ndarray:
    """All cells as one flat array, not yet cast to `dtype`. `heading` is given if they are those of one column."""
    _refuse_ambiguous_commas(path, rows)
    values: list[int | float] = []
    gaps, within = [], f" in '{heading}'" if heading else ""
    for place, cells in rows:
        for column, cell in enumerate(cells, 1):
            is_missing = cell.lower() in MISSING
            if is_missing and not dtypes.is_float(dtype):
                name = f"'{heading}'" if heading else f"column {column}"
                raise UsageError(f"{path}, {place}: {name} has no value, and {dtype} has no NaN. Fill it in.")
            value = math.nan if is_missing else number_in(cell)
            if value is None:
                raise UsageError(f"{path}, {place}: '{cell[:40]}'{within} is not a number. Correct or remove it.")
            if is_missing:
                gaps.append(place)
            values.append(value)
    if gaps:
        count = counted(len(gaps), "missing value")
        note("missing-values", f"{path}: read {count}{within} as NaN, the first in {gaps[0]}.")
    return _exact_array(values)


def number_in(cell: str) -> int | float | None:
    word = cell.replace("\u2212", "-")
    word = re.sub(r"[.\s]", "", word) if _GROUPED.fullmatch(word) else word
    word = word.replace(",", ".") if DECIMAL_COMMA.fullmatch(word) else word
    word = word.replace(",", "") if "." in word and _THOUSANDS.fullmatch(word) else word
    if "_" in word or len(word) > 400:
        return None
    try:
        return int(word) if word.lstrip("+-").isdecimal() and word != "-0" else float(word)
    except ValueError:
        return _BOOLEANS.get(word.lower())


def _refuse_ambiguous_commas(path: Path, rows: Sequence[Row]) -> None:
    commas = [(place, cell) for place, cells in rows for cell in cells if "," in cell]
    points = any("." in cell and not _GROUPED.fullmatch(cell) for _, cells in rows for cell in cells)
    decimals = [(place, cell) for place, cell in commas if DECIMAL_COMMA.fullmatch(cell) or _GROUPED.fullmatch(cell)]
    if decimals and (points or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        place, cell = decimals[0]
        raise UsageError(
            f"{path}, {place}: the comma in '{cell}' may mark decimals or thousands. "
            "Save it with a decimal point and no thousands separator."
        )


def _exact_array(values: list[int | float]) -> np.ndarray:
    """NumPy makes floats of a mix of small and very large integers, and objects of those beyond 64 bits."""
    array = np.array(values)
    if array.dtype.kind != "i" and all(isinstance(value, int) and 0 <= value < 2**64 for value in values):
        return np.array(values, np.uint64)
    return np.array([float(str(value)) for value in values]) if array.dtype.kind == "O" else array
