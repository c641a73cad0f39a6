"""Feeding a table with named columns: which tensor takes what, and how its rows become input sets."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from ..results.notices import Note
from ..settings import MAX_INPUT_SETS
from ..support.errors import UsageError, suggestion
from ..support.units import counted
from ..tensors import formats, sentences, tables
from ..tensors.spec import Spec, Values, show_shape
from ..tensors.tables import quoted


def read_sets(path: Path, specs: Mapping[str, Spec], needed: Collection[str], note: Note) -> list[Values] | None:
    """None unless the file is a table whose names say what it holds. `needed` is what nothing else supplies."""
    table = _table_in(path, specs)
    if table is None and (text := only_text(specs, needed)):
        table = sentences.read_text_column(path, text)
    if table is None:
        return None
    arrays, left = tables.tensors_in(table, specs, note)
    if not arrays:
        if len(needed) != 1 or (tables.width_of(spec := specs[next(iter(needed))]) or 0) < 2:
            return None
        require_width(path, table.names, spec)
        arrays, left = {spec.name: tables.array_of(table, range(len(table.names)), spec, note)}, []
    missing = [name for name in needed if name not in arrays]
    if missing and left:
        raise UsageError(
            f"{path} has no column for {quoted(missing)}. {suggestion(missing[0], left)} "
            f"Rename the column, or give --fill {missing[0]}=VALUE."
        )
    tables.note_unused(note, path, left)
    return in_batches(path, arrays, specs)


def only_text(specs: Mapping[str, Spec], needed: Collection[str]) -> Spec | None:
    """The one tensor that is needed, if it takes a string from each row or record."""
    spec = specs[next(iter(needed))] if len(needed) == 1 else None
    return spec if spec and spec.dtype == "string" and tables.width_of(spec) == 1 else None


def with_text_named(records: list[Values], specs: Mapping[str, Spec], needed: Collection[str]) -> list[Values]:
    """Records that do not name such a tensor give it their only field of text."""
    spec = only_text(specs, needed)
    if not spec or any(tables.folded(key) == tables.folded(spec.name) for each in records for key in each):
        return records
    texts = {key for each in records for key, value in each.items() if isinstance(value, str)}
    if len(texts) != 1 or texts & specs.keys():
        return records
    return [{spec.name if key in texts else key: value for key, value in each.items()} for each in records]


def with_columns_joined(records: list[Values], specs: Mapping[str, Spec], needed: Collection[str]) -> list[Values]:
    """Records with a number for each column of the only input are a table's rows. The first gives the order."""
    spec, first = specs[next(iter(needed))] if len(needed) == 1 else None, records[0]
    if not spec or not 1 < len(first) == tables.width_of(spec) or first.keys() & specs.keys():
        return records
    are_numbers = all(isinstance(cell, int | float | None) for each in records for cell in each.values())
    if not are_numbers or any(each.keys() != first.keys() for each in records):
        return records
    keys = [*first]
    keys = [keys[at] for at, *_ in tables.match_columns(keys, [spec]).get(spec.name, ())] or keys
    return [{spec.name: [math.nan if each[key] is None else each[key] for key in keys]} for each in records]


def _table_in(path: Path, specs: Mapping[str, Spec]) -> tables.Table | None:
    if formats.is_text(path):
        return tables.read_csv(path, lambda names: len(tables.match_columns(names, specs.values())))
    if formats.suffix_of(path) != ".json" or any(spec.containers for spec in specs.values()):
        return None
    table = tables.from_json(path, formats.load_json(path))
    if table and any(name in specs and tables.width_of(specs[name]) != 1 for name in table.names):
        return None  # its lists are whole tensors, not columns
    return table


def require_width(path: Path, heading: Collection[str], spec: Spec) -> None:
    """A table with a heading is never reshaped."""
    sizes = [dim for dim in spec.shape or () if dim != 1]
    width = tables.width_of(spec) if len(spec.shape or ()) > 1 else sizes[0] if sizes else None
    if not isinstance(width, int) or len(heading) in (1, width, *sizes[-1:]):
        return
    cure = f"Keep only its columns, or name them {spec.name}_0 to {spec.name}_{width - 1}."
    raise UsageError(
        f"{path} has {counted(len(heading), 'column')} ({quoted(heading)}), but '{spec.name}' "
        f"{show_shape(spec.shape)} takes {width:,}. {cure if width > 1 else f'Name its column {spec.name}.'}"
    )


def in_batches(path: Path, arrays: dict[str, np.ndarray], specs: Mapping[str, Spec]) -> list[Values]:
    """All rows are one batch, unless the model fixes the size of a batch."""
    rows = len(next(iter(arrays.values())))
    firsts = [(specs[name].shape or (1,))[0] for name in arrays]
    batch = next((size for size in firsts if isinstance(size, int)), rows)
    if not batch or rows % batch:
        raise UsageError(f"{path} has {counted(rows, 'row')}, but the model takes {batch} at a time. Give a multiple.")
    if rows // batch > MAX_INPUT_SETS:
        raise UsageError(
            f"{path} makes {rows // batch:,} input sets, and the limit is {MAX_INPUT_SETS:,}. Give fewer rows."
        )
    return [
        {name: array[at : at + batch] if specs[name].shape else array[at, ...] for name, array in arrays.items()}
        for at in range(0, rows, batch)
    ]
