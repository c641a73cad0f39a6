"""`run --format jsonl` and `csv`: one line for each inference, with its times and its whole outputs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from ..results.records import Output
from ..running.listing import Columns, Row
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Value
from . import csv_tables

_RANK_FIELDS = ("class", "label", "value")


def _plain(value: Value) -> Any:
    """As nested lists. NaN and the infinities are strings, as in a saved result, since JSON has no such numbers."""
    if isinstance(value, np.ndarray | np.generic):
        array = dtypes.widened(np.asarray(value))
        is_plain = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all())
        return array.tolist() if is_plain else _plain(array.tolist())
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return _encodable(value) if isinstance(value, str) else value


def _encodable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.encode(errors="replace").decode()


def _ranks(outputs: Sequence[Output]) -> Iterator[dict[str, Any]]:
    for output in outputs:
        classes = output.shape[-1] if output.shape and output.shape[-1] > 1 else None
        for index, label, value in output.top:
            place = index % classes if classes else index
            yield {"output": output.name, "class": place, "label": label or None, "value": value}


class JsonLines:
    def begin(self, columns: Columns) -> None:
        self._columns = columns
        self._last: tuple[object, msgspec.Raw] = (None, msgspec.Raw(b"null"))

    def text(self, row: Row) -> bytes:
        fields: dict[str, Any] = {"run": _encodable(row.run), "id": row.id, "worker": row.worker}
        if row.stream >= 0:
            fields |= {"stream": row.stream, "step": row.step}
        fields |= {"start_ns": row.start_ns, "end_ns": row.end_ns, "status": "ok" if row.error is None else "failed"}
        fields["source"] = row.source and _encodable(row.source)
        if row.error is not None:
            fields["error"] = _encodable(row.error)
        if self._columns.is_ranked:
            fields["top"] = list(_ranks(row.ranked))
        if self._columns.outputs != []:
            if row.outputs is not self._last[0]:
                self._last = row.outputs, msgspec.Raw(msgspec.json.encode(_plain(row.outputs)))
            fields["outputs"] = self._last[1]
        return msgspec.json.encode(fields) + b"\n"

    def end(self) -> bytes:
        return b""


class CsvRows:
    """A cell that holds one value is that value. One that holds several, or unsafe text, is JSON."""

    def begin(self, columns: Columns) -> None:
        self._columns, self._names = columns, columns.outputs
        self._has_heading = False
        self._waiting: list[Row] = []
        self._next_ids: dict[str, int] = {}
        self._early: dict[tuple[str, int], Row] = {}

    def text(self, row: Row) -> bytes:
        self._waiting += self._due(row) if self._columns.in_order_of_ids else [row]
        if self._names is None and row.outputs is not None:
            self._names = list(row.outputs)
        return b"" if self._names is None else self._written()

    def end(self) -> bytes:
        self._waiting += [self._early[key] for key in sorted(self._early)]
        return self._written() if self._waiting else b""

    def _due(self, row: Row) -> Iterator[Row]:
        self._early[row.run, row.id] = row
        while (due := self._early.pop((row.run, self._next_ids.get(row.run, 0)), None)) is not None:
            self._next_ids[row.run] = due.id + 1
            yield due

    def _written(self) -> bytes:
        lines = [] if self._has_heading else [self._heading()]
        lines += map(self._cells, self._waiting)
        self._has_heading, self._waiting = True, []
        return "".join(csv_tables.written(lines)).encode(errors="replace")

    def _heading(self) -> list[object]:
        ranks = [f"top.{name}" for name in _RANK_FIELDS if self._columns.is_ranked]
        return [*csv_tables.INFERENCE_COLUMNS, "error", *ranks, *(f"outputs.{name}" for name in self._names or ())]

    def _cells(self, row: Row) -> list[object]:
        status, times = "ok" if row.error is None else "failed", (row.scheduled_ns, row.start_ns, row.end_ns)
        cells = [row.run, row.id, row.worker, row.input_set, status, *times, row.end_ns - row.start_ns]
        cells += [row.source or "", row.error or ""]
        if self._columns.is_ranked:
            ranks = list(_ranks(row.ranked))
            cells += [_cell([each[name] for each in ranks] or None) for name in _RANK_FIELDS]
        outputs, names = row.outputs or {}, self._names or []
        if new := next((name for name in outputs if name not in names), None):
            raise UsageError(f"Inference {row.id} has the output '{new}', which has no column. Use --format jsonl.")
        return [*cells, *(_cell(_plain(outputs.get(name))) for name in names)]


def _cell(plain: Any) -> object:
    single = plain
    while isinstance(single, list) and len(single) == 1:
        single = single[0]
    if single == "-inf":
        return -math.inf  # as text it would be taken for a formula
    if isinstance(single, list | dict):
        return msgspec.json.encode(plain).decode()
    if isinstance(single, str) and (csv_tables.cell(single) != single or single.startswith(("[", "{"))):
        return msgspec.json.encode([single]).decode()  # so that it can be read back as it was
    return single


FORMATS: dict[str, type[JsonLines | CsvRows]] = {"jsonl": JsonLines, "csv": CsvRows}
