"""What one data file holds: whole sets, or values for one tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..settings import MAX_INPUT_SETS
from ..sources.locate import SCHEMES, locate_data
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import audio, cells, formats, images, suffixes, tables, text
from ..tensors.spec import Spec, Value, Values
from . import columns
from .datum import DataSet, Datum, numbered, placed
from .lazy import Deferred, outline
from .targets import Targets

_Sentences = Callable[[Path, str, str | None], list[DataSet] | None]
"""The sets for a file of sentences, from its path, its origin and the input that it is named for."""


class FileReader:
    def __init__(self, targets: Targets, sentences_in: _Sentences = lambda *_: None, room: float = math.inf) -> None:
        """`room` is how many bytes of data to keep. Beyond that, files are read again when they are needed."""
        self.targets, self.sentences_in, self._room = targets, sentences_in, room
        self.tables: list[str] = []
        """The files that were read by their columns."""
        self._typed: dict[Path, str] = {}
        self._again = _Rereader(targets)

    def locate(self, source: str) -> Path:
        path = locate_data(source)
        if source.startswith(SCHEMES):
            self._typed[path] = source
        return path

    def name_of(self, path: Path) -> str:
        """As the user would write it."""
        return self._typed.get(path) or str(path)

    def sets_in(self, path: Path) -> list[DataSet] | None:
        """None unless the file names its tensors."""
        if is_media(path):
            return None
        if sentences := self.sentences_in(path, self.name_of(path), None):
            return sentences
        origin, rows = self.name_of(path), 1
        if path.suffix.lower() in suffixes.JSON_LINES:
            if not 0 < len(records := cells.json_lines_in(path)) <= MAX_INPUT_SETS:
                cure = f"Give 1 to {MAX_INPUT_SETS:,}, or pipe it to 'run -d -'."
                raise UsageError(f"{path} has {counted(len(records), 'record')}. {cure}")
            sets = [self.targets.with_names(record, f"{origin}, {place}") for place, record in records.items()]
        elif batches := columns.read_sets(path, self.targets.specs, self.targets.needed, self.targets.note):
            sets, rows = batches, _rows_in(batches[0])
            self.tables.append(origin)
        elif (named := formats.read_named(path, self.targets.specs)) is not None:
            sets = named
        else:
            return None
        sets = columns.with_text_named(sets, self.targets.specs, self.targets.needed)
        sets = columns.with_columns_joined(sets, self.targets.specs, self.targets.needed)
        places = numbered(origin, len(sets), rows)
        found = [placed(self.targets.record(values, origin), place) for values, place in zip(sets, places, strict=True)]
        if path.suffix.lower() in suffixes.JSON_LINES:  # a message about one record must say which
            found = [{name: replace(datum, origin=datum.place) for name, datum in each.items()} for each in found]
        for name in self.targets.needed:
            gaps = [place for each, place in zip(found, places, strict=True) if name not in each]
            if 0 < len(gaps) < len(found):
                raise UsageError(
                    f"{gaps[0]} has no value for '{name}', but others do. Add it, or give --fill {name}=VALUE."
                )
        if len(found) > 1:
            return found
        return [{name: self._kept(datum, path, name, is_named=True) for name, datum in found[0].items()}]

    def _kept(self, datum: Datum, path: Path, name: str, *, is_named: bool) -> Datum:
        """Only its outline, once the room is used up."""
        if not isinstance(datum.value, np.ndarray) or datum.deferred:
            return datum
        if self._room >= 0 or not path.is_file():  # a pipe can be read only once
            self._room -= datum.value.nbytes
            return datum
        deferred = Deferred(partial(self._again.value, path, name, is_named), (path,))
        return replace(datum, value=outline(datum.value.shape, datum.value.dtype), deferred=deferred)

    def data_in(self, paths: Sequence[Path | Datum], name: str) -> list[Datum]:
        data = []
        for path in paths:
            found = self._read(path, self.targets.specs[name])
            if len(paths) == len(found) == 1 and self.targets.role == "input" and self._room >= 0:
                found = _taken_apart(found[0], self.targets.specs[name])
            if isinstance(path, Path) and len(found) == 1:
                found = [self._kept(found[0], path, name, is_named=False)]
            data += found
        return data

    def _read(self, path: Path | Datum, spec: Spec) -> list[Datum]:
        if isinstance(path, Datum):
            return [path]
        name = self.name_of(path)
        if path.suffix.lower() in images.SUFFIXES and self.targets.role == "input":
            return [Datum(name, image=path)]
        if self._room < 0 and (array := formats.mapped_npy(path)) is not None:
            return [Datum(name, outline(array.shape, array.dtype))]
        if audio.is_audio(path):
            sound = audio.read_sound(path)
            mixed = f", mixed down from {sound.channels} channels" if sound.channels > 1 else ""
            origin = f"{name} ({sound.rate:,} Hz, {sound.samples.size / sound.rate:.3g} s{mixed})"
            return [Datum(origin, sound.samples, shaped=False, sample_rate=sound.rate, place=name)]
        if not formats.is_text(path):
            return [Datum(name, formats.read_value(path, spec, self.targets.note), formats.keeps_shape(path))]
        if path.suffix.lower() in suffixes.JSON_LINES:
            records = (
                FileReader(Targets({spec.name: spec}, [spec.name], self.targets.role, self.targets.note)).sets_in(path)
                or []
            )
            if not all(records):
                raise UsageError(f"{name} has a record with no value for '{spec.name}'. Add it, or remove that line.")
            return [record[spec.name] for record in records]
        is_input = self.targets.role == "input"
        needed = [spec.name] if is_input and spec.dtype == "string" else []
        sets = columns.read_sets(path, {spec.name: spec}, needed, self.targets.note)
        if sets is None and spec.is_numeric_tensor:
            values, heading, unevenness, doubtful_heading = text.read_numbers(path, spec, self.targets.note)
            if doubtful_heading and is_input:  # an expected value with a row too many fails by itself
                raise UsageError(
                    f"{path}, {doubtful_heading} may be data, or the column numbers that pandas writes. "
                    "If it is a heading, remove it. If it is data, write its 0 as 0.0."
                )
            if len(heading) > 1:
                columns.require_width(path, heading, spec)
            if len(heading) < 2 or len(spec.shape or ()) != 2 or tables.width_of(spec) != len(heading):
                return [Datum(name, values, shaped=False, unevenness=unevenness)]
            sets = columns.in_batches(path, {spec.name: values}, self.targets.specs)
        if sets is None:
            return [Datum(name, formats.read_value(path, spec, self.targets.note), shaped=False)]
        places = numbered(name, len(sets), _rows_in(sets[0]))
        return [Datum(name, each[spec.name], place=place) for each, place in zip(sets, places, strict=True)]


class _Rereader:
    """Reads the files that were not kept. It remembers the last, which may hold more inputs or more chunks of sound."""

    def __init__(self, targets: Targets) -> None:
        self._targets = replace(targets, note=_noted_already)
        self._last: tuple[object, DataSet] = (None, {})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": (None, {})}

    def value(self, path: Path, name: str, is_named: bool) -> Value:
        key, last = (path, is_named or name), self._last
        if last[0] != key:
            reader = FileReader(self._targets)
            sets = reader.sets_in(path) if is_named else [{name: reader.data_in([path], name)[0]}]
            last = self._last = (key, sets[0] if sets else {})
        return last[1][name].value if name in last[1] else None


def _noted_already(_code: str, _text: str) -> None:
    """The first reading gave the warnings."""


def _taken_apart(datum: Datum, spec: Spec) -> list[Datum]:
    """Several values of an input's fixed shape, joined as -w joins them, are a set each."""
    array, shape = datum.value, tuple(dim for dim in spec.shape or () if isinstance(dim, int))
    size = math.prod(shape)
    if not (isinstance(array, np.ndarray) and array.ndim > 1 and spec.is_static and size):
        return [datum]
    count, rest = divmod(array.size, size)
    if rest or not 1 < count <= MAX_INPUT_SETS or array.shape[1:] not in (shape, shape[1:] or shape):
        return [datum]
    parts, places = array.reshape(count, *shape), numbered(datum.source, count, len(array) // count)
    return [replace(datum, value=parts[at, ...], place=place) for at, place in enumerate(places)]


def _rows_in(batch: Values) -> int:
    return max(len(array) if array.ndim else 1 for array in batch.values())


def is_media(path: Path) -> bool:
    return path.suffix.lower() in images.SUFFIXES or audio.is_audio(path)
