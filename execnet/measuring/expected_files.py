"""Reading what --expect names, so that large values are in memory only while they are compared."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..results.notices import Note
from ..tensors import dtypes, formats
from ..tensors.shelf import Shelf
from ..tensors.spec import Spec
from ..workload.data_files import FileReader
from ..workload.datum import DataSet, Datum
from ..workload.targets import Targets


class ExpectedReader(FileReader):
    """Its values need `shelf.fetched`, and last as long as `shelf` does."""

    def __init__(self, specs: Sequence[Spec], shown: Sequence[str], sets: int, note: Note, shelf: Shelf) -> None:
        super().__init__(Targets({spec.name: spec for spec in specs}, shown, "output", note))
        self._sets, self._shelf = sets, shelf

    def sets_in(self, path: Path) -> list[DataSet] | None:
        sets = super().sets_in(path)
        return sets and [{name: self._shelved(datum) for name, datum in each.items()} for each in sets]

    def _read(self, path: Path | Datum, spec: Spec) -> list[Datum]:
        if isinstance(path, Path) and (stored := formats.large_npy(path)):
            return [Datum(str(path), stored)]
        if isinstance(path, Path) and self._has_raw_bytes_of_all_sets(path, spec):
            spec = replace(spec, shape=(self._sets, *(spec.shape or ())))
        return [self._shelved(datum) for datum in super()._read(path, spec)]

    def _has_raw_bytes_of_all_sets(self, path: Path, spec: Spec) -> bool:
        if not (formats.suffix_of(path) in formats.RAW_SUFFIXES and spec.is_static and spec.is_numeric_tensor):
            return False
        size = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
        return path.stat().st_size == dtypes.byte_count(spec.dtype, self._sets * size)

    def _shelved(self, datum: Datum) -> Datum:
        return replace(datum, value=self._shelf.put(datum.value))
