"""Reading what --expect names, so that large values are in memory only while they are compared."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..results.notices import Note
from ..tensors import dtypes, formats
from ..tensors.shelf import Shelf
from ..tensors.spec import Spec, Values
from ..workload.data import DataReader, DataSet, Datum


class ExpectedReader(DataReader):
    """Its values need `shelf.fetched`, and last as long as `shelf` does."""

    def __init__(self, specs: Sequence[Spec], shown: Sequence[str], sets: int, note: Note, shelf: Shelf) -> None:
        super().__init__(specs, shown, "output", "--expect", note)
        self._sets, self._shelf = sets, shelf

    def record(self, values: Values, origin: str) -> DataSet:
        return {name: self._shelved(datum) for name, datum in super().record(values, origin).items()}

    def _data_in(self, path: Path | Datum, spec: Spec) -> list[Datum]:
        if isinstance(path, Path) and (stored := formats.large_npy(path)):
            return [Datum(str(path), stored)]
        if isinstance(path, Path) and self._has_raw_bytes_of_all_sets(path, spec):
            spec = replace(spec, shape=(self._sets, *(spec.shape or ())))
        return [self._shelved(datum) for datum in super()._data_in(path, spec)]

    def _has_raw_bytes_of_all_sets(self, path: Path, spec: Spec) -> bool:
        if not (formats.suffix_of(path) in formats.RAW_SUFFIXES and spec.is_static and spec.is_numeric_tensor):
            return False
        size = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
        return path.stat().st_size == dtypes.byte_count(spec.dtype, self._sets * size)

    def _shelved(self, datum: Datum) -> Datum:
        return replace(datum, value=self._shelf.put(datum.value))
