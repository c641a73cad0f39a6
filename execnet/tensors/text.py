"""Tensors as text and CSV, the way people and spreadsheets save them."""

import csv
import io
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..results.notices import Note
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from . import dtypes
from .spec import Spec

_BOOLEANS = {"true": 1, "false": 0}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
# What spreadsheets and data frames write for a missing value. It is neither a comment nor a heading.
_MISSING = re.compile(r"(#[A-Z][A-Z/0]*[!?]|#{3,}(?=[,;\t])|#?N/?A|(?i:null|none|n/a))(?=[\s,;|]|$)")
_LOOKS_NUMERIC = re.compile(r"[-+.]*\d")
_TIDY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u200b": "", "\ufeff": ""} | dict.fromkeys("[]()", " "))
_CURE = "Save it as .npy instead."


class Numbers(NamedTuple):
    values: np.ndarray
    """Rows by columns where the lines form a table, otherwise flat."""
    heading: list[str]


Rows = list[tuple[int, list[str]]]
"""Each line's number and cells."""


def read_numbers(path: Path, spec: Spec, note: Note) -> Numbers:
    text = files.read_text(path, advice=_CURE)
    if "\0" in text:
        raise UsageError(f"{path} is not text. Name it .bin if it holds raw bytes.")
    lines = [
        (number, tidy)
        for number, line in enumerate(text.split("\n"), 1)
        if (tidy := _tidy(line)).strip(' \t,;|"') and not _is_comment(tidy.lstrip())
    ]
    delimiter = next((mark for mark in ";\t|," if any(mark in line.strip(" ") for _, line in lines[-3:])), " ")
    if delimiter == "\t" and not any("\t" in line.strip() for _, line in lines):  # they only indent or pad
        delimiter = "," if any("," in line for _, line in lines[-3:]) else " "
    rows, heading = _without_headings(path, [(number, _cells(line, delimiter)) for number, line in lines], spec, note)
    if not rows:
        raise UsageError(f"{path} holds no numbers. Check that it is the right file.")
    rows = _without_padding(rows, len(heading) or (spec.shape[-1] if spec.shape and len(spec.shape) > 1 else None))
    wide_axes = [dim for dim in spec.shape or () if dim != 1]
    is_float = dtypes.is_float(spec.dtype)
    refuse_ambiguous_commas(path, rows, delimiter, is_float and len(wide_axes) <= 1 and not spec.is_static)
    table = [_numbers(path, number, cells, is_float) for number, cells in rows]
    if gaps := [number for number, cells in rows for cell in cells if not cell]:
        note("missing-values", f"{path}: read {counted(len(gaps), 'empty cell')} as NaN, the first in line {gaps[0]}.")
    widths = [len(row) for row in table]
    if uneven := next((at for at, width in enumerate(widths) if width != widths[0]), None):
        count = counted(widths[uneven], "value")
        problem = f"{path}: line {rows[uneven][0]} has {count}, and line {rows[0][0]} has {widths[0]}."
        if len(heading) > 1:
            raise UsageError(f"{problem} Give each row a value for each column.")
        if len(wide_axes) > 1 and (uneven < len(widths) - 1 or widths[-1] > widths[0]):
            note("ragged-rows", f"{problem} They were all read as one flat list.")
    flat = [value for row in table for value in row]
    values = np.array(flat)
    if values.dtype.kind != "i" and all(isinstance(value, int) and 0 <= value < 2**64 for value in flat):
        values = np.array(flat, np.uint64)
    elif values.dtype.kind == "O":
        values = np.array([float(str(value)) for value in flat])
    return Numbers(values if uneven else values.reshape(len(table), -1), heading)


def _without_padding(rows: Rows, wanted_width: object) -> Rows:
    """Spreadsheets pad every row to the widest line, and may start at column B. A list may end its lines in a comma."""
    if len({len(cells) for _, cells in rows}) > 1:
        rows = [(number, _trimmed(cells)) for number, cells in rows]
    for edge in (-1, 0):
        while all(len(cells) not in (0, wanted_width) and not cells[edge] for _, cells in rows):
            rows = [(number, cells[:-1] if edge else cells[1:]) for number, cells in rows]
    return rows


def _trimmed(cells: list[str]) -> list[str]:
    filled = [at for at, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []


def _is_comment(line: str) -> bool:
    return line.startswith("sep=") or (line.startswith("#") and not _MISSING.match(line))


def _tidy(line: str) -> str:
    """Brackets, as JSON and NumPy print them, only group. Round a lone number they may be an accountant's minus."""
    if re.search(r"\([\d.]+\)", line):
        return line
    return (line.strip() if "[" in line else line).translate(_TIDY)


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
        cells = cells if len(line) <= csv.field_size_limit() else line.replace('"', "").split(delimiter)
    else:
        cells = line.split(None if delimiter == " " else delimiter)
    return [cell.strip() for cell in cells]


def _without_headings(path: Path, rows: Rows, spec: Spec, note: Note) -> tuple[Rows, list[str]]:
    """The rows of data, and the names of their columns if they have any."""

    def is_word(cell: str) -> bool:
        return not (_LOOKS_NUMERIC.match(cell) or _MISSING.fullmatch(cell)) and _number(cell) is None

    skipped = []
    for number, cells in rows[:10]:
        filled = [cell for cell in cells if cell]
        # "Report for 2024" is a title; "x 1 2" is data with a bad token.
        if not all(map(is_word, filled)) and not (len(filled) > 2 and is_word(filled[0]) and is_word(filled[1])):
            break
        skipped.append(number)
    body = rows[len(skipped) :]
    if len(body) > 1 and _is_column_numbers(_trimmed(body[0][1])):
        size = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
        is_needed = spec.is_static and size == sum(len(_trimmed(cells)) for _, cells in body)
        if not body[0][1][0] or (not is_needed and any("." in cell for _, cells in body[1:] for cell in cells)):
            skipped.append(body.pop(0)[0])
        elif not is_needed:
            note(
                "doubtful-heading",
                f"{path}: line {body[0][0]} looks like the column numbers that pandas writes, but was read as data.",
            )
    if not (skipped and body):
        return body, []
    note("heading-skipped", f"{path}: read line {', '.join(map(str, skipped))} as a heading, not as data.")
    heading = _trimmed(rows[len(skipped) - 1][1])
    if heading[:1] == [""] and all(cells[:1] != [""] for _, cells in body):  # the row labels that pandas writes
        heading, body = heading[1:], [(number, cells[1:]) for number, cells in body]
    heading = [name for name in heading if name]
    is_of_columns = any(len(heading) in (len(cells), len(_trimmed(cells)), sum(map(bool, cells))) for _, cells in body)
    return body, heading if is_of_columns else []


def _is_column_numbers(cells: list[str]) -> bool:
    """What pandas writes above columns that have no names."""
    numbers = cells[1:] if cells[:1] == [""] else cells
    return len(cells) > 1 and numbers == [str(at) for at in range(len(numbers))]


def refuse_ambiguous_commas(path: Path, rows: Rows, delimiter: str, one_column_wanted: bool) -> None:
    if delimiter == "," and one_column_wanted and len(rows) > 1:
        joined = [(number, ",".join(cells)) for number, cells in rows]
        commas = [(number, line) for number, line in joined if "," in line]
        if commas and all(_DECIMAL_COMMA.fullmatch(line) for _, line in commas):
            number, line = commas[0]
            raise UsageError(f"{path}, line {number}: '{line}' may be one number or two. Use a decimal point.")
    commas = [(number, cell) for number, cells in rows for cell in cells if "," in cell]
    points = any("." in cell for _, cells in rows for cell in cells)
    decimals = [(number, cell) for number, cell in commas if _DECIMAL_COMMA.fullmatch(cell)]
    if decimals and (points or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        number, cell = decimals[0]
        raise UsageError(
            f"{path}, line {number}: the comma in '{cell}' may mark decimals or thousands. "
            "Save it with a decimal point and no thousands separator."
        )


def _numbers(path: Path, line: int, cells: list[str], is_float: bool) -> list[int | float]:
    values: list[int | float] = []
    for column, cell in enumerate(cells, 1):
        if not cell and is_float:
            values.append(math.nan)
        elif not cell:
            raise UsageError(f"{path}, line {line}: column {column} is empty. Fill in the missing value.")
        if _SPACED_THOUSANDS.fullmatch(cell) and len(cells) > 1:
            raise UsageError(f"{path}, line {line}: '{cell}' may be one number or two. Remove the space.")
        for word in cell.split():
            value = number_in(word)
            if value is None:
                raise UsageError(f"{path}, line {line}: '{cell[:40]}' is not a number. Correct or remove it.")
            values.append(value)
    return values


def number_in(word: str) -> int | float | None:
    """With a decimal comma, if `refuse_ambiguous_commas` has let that pass."""
    word = word.replace("\u2212", "-")
    return _number(word.replace(",", ".") if _DECIMAL_COMMA.fullmatch(word) else word)


def _number(word: str) -> int | float | None:
    if "_" in word or len(word) > 400:
        return None
    try:
        return int(word) if word.lstrip("+-").isdecimal() and word != "-0" else float(word)
    except ValueError:
        return _BOOLEANS.get(word.lower())


def read_strings(path: Path) -> np.ndarray:
    """A CSV file's cells, or else one string per line."""
    text = files.read_text(path, advice=_CURE)
    if not text.strip():
        raise UsageError(f"{path} holds no strings. For an empty tensor, give [] in a .json file.")
    if path.suffix.lower() not in (".csv", ".tsv"):
        return np.array([line for line in text.split("\n") if line.strip()], object)
    try:
        rows = [row for row in csv.reader(io.StringIO(text), delimiter=_delimiter(path)) if row]
    except csv.Error as error:
        raise UsageError(f"{path} is not readable as CSV: {error}. Save the strings as JSON.") from None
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


def read_labels(path: Path) -> list[str]:
    """One name per line, a JSON list, or a JSON object by class number (a model's config.json will do)."""
    import json

    text = files.read_text(path, 64 * 2**20)
    if not text.strip():
        raise UsageError(f"{path} holds no labels. Give one name per line.")
    if path.suffix.lower() != ".json":
        return [line.strip() for line in text.strip("\n").split("\n")]
    try:
        names = json.loads(text)
        if isinstance(names, dict):
            by_number = {int(key): name for key, name in names.get("id2label", names).items()}
            names = [by_number[number] for number in range(len(by_number))]
        return [str(name[-1] if isinstance(name, list) else name) for name in names]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise UsageError(f"{path} is not a list of labels, or an object of them numbered from 0.") from None
