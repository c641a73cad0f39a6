"""The files behind -d and --expect, gathered into sets."""

import math
import pickle
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..results.notices import Note
from ..runtimes import model_suffixes
from ..settings import MAX_INPUT_SETS, Inputs
from ..sources.locate import SCHEMES, locate_data
from ..support import files
from ..support.errors import UsageError
from ..support.options import Files, InMemory
from ..support.units import counted
from ..tensors import audio, cells, dtypes, folders, formats, images, suffixes, tables, text
from ..tensors.spec import Spec, Value, Values
from . import columns, user_code
from .lazy import Deferred, outline
from .names import is_pattern, matches, named_paths, unknown

_COMPANION = re.compile(r"output_?[0-9]+\.pb|(readme|license)(\.txt)?", re.IGNORECASE)
_SMALL_FILE_BYTES = 1024


@dataclass(slots=True)
class Datum:
    origin: str
    """What messages call it."""
    value: Value = None
    shaped: bool = True
    """False if the format keeps no shape, so that the model's must be put on it."""
    image: Path | None = None
    """An image is read only once its size is known."""
    sample_rate: int | None = None
    place: str = ""
    """Its file and row, or its folder, where that is not `origin`."""
    deferred: Deferred | None = None
    """If it was not kept. `value` is then only its outline."""
    unevenness: str = ""
    """Which rows of its text differ in length."""

    @property
    def source(self) -> str:
        return self.place or self.origin


DataSet = dict[str, Datum]


def source_of(data: DataSet) -> str:
    return ", ".join(dict.fromkeys(datum.source for datum in data.values()))


def numbered(source: str, count: int, rows: int = 1) -> list[str]:
    """The sources of the `count` sets in one file, each of which takes this many rows."""
    if count == 1:
        return [source]
    if rows == 1:
        return [f"{source}:{row}" for row in range(1, count + 1)]
    return [f"{source}:{at * rows + 1}-{(at + 1) * rows}" for at in range(count)]


def _in_memory(datum: Datum) -> Datum:
    return replace(datum, value=datum.deferred.read(), deferred=None) if datum.deferred else datum


def _placed(data: DataSet, place: str) -> DataSet:
    return {name: replace(datum, place=place) for name, datum in data.items()}


class DataReader:
    def __init__(self, specs: Sequence[Spec], order: Sequence[str], role: str, flag: str, note: Note):
        """`order` is the tensors that unnamed files stand for, and `role` is 'input' or 'output'."""
        self._specs = {spec.name: spec for spec in specs}
        self._order, self._role, self._flag, self.note = order, role, flag, note
        self.ignored: dict[Path, str] = {}
        """Files that lie beside named ones and are named for no tensor, each with the extension of its neighbours."""
        self.given_otherwise: set[str] = set()
        """Tensors that a table need not have."""
        self.companions: set[str] = set()
        """Names of files that may lie beside the data without being read."""
        self.room = math.inf
        """How many more bytes of data to keep. Beyond that, files are read again when they are needed."""
        self.sentences_in: Callable[[Path, str, str | None], list[DataSet] | None] = lambda *_: None
        """The sets for a file of sentences, from its path, its origin and the input that it is named for."""
        self._tables: list[str] = []
        self._typed: dict[Path, str] = {}
        self._again = _Rereader(specs, order, role, flag)

    def read_inputs(self, options: Inputs, given: Sequence[Values]) -> list[DataSet]:
        """From --inputs, or the sets that the caller already holds, or else from -d."""
        if options.reads_stdin:  # its sets come one by one
            return []
        if options.inputs:
            given = user_code.input_sets(options.inputs)
        origin = str(options.inputs or "the given data")
        if not given:
            return self.read(options.input_tensor_data)
        sets = [self._named(each, origin) for each in given]
        return [*map(_placed, sets, numbered(origin, len(sets)))] if options.inputs else sets

    def read(self, sources: Sequence[str | Files | InMemory]) -> list[DataSet]:
        by_name: dict[str, list[Datum]] = {}
        whole_sets: list[DataSet] = []
        unnamed: list[Sequence[Path | Datum]] = []
        pairs = [pair for source in sources for pair in self._with_names(source)]
        self.given_otherwise |= {name for name, _ in pairs if name}
        for name, source in pairs:
            if isinstance(source, InMemory):
                value = pickle.loads(source.pickled)
                if isinstance(value, dict):
                    whole_sets.append(self.record(value, source.text))
                else:
                    unnamed.append([Datum(source.text, value)])
            elif isinstance(source, Files) or is_pattern(source):
                label, paths = self._matching(source)
                if by_stem := {name: self._files_among(label, paths)} if name else self._by_stem(paths):
                    for each, found in by_stem.items():
                        by_name.setdefault(each, []).extend(self._data(found, each))
                elif (sets := self._sets_among(label, paths)) is not None:
                    whole_sets += sets
                else:
                    unnamed.append(self._files_among(label, paths))
            elif source == "-":
                raise UsageError(f"{self._flag} cannot take '-' here. Only 'run -d -' reads stdin, for all inputs.")
            elif not (path := self._locate(source)).exists():
                raise UsageError(f"{self._flag}: {path} does not exist. Check the path.")
            elif name is not None and (sets := self.sentences_in(path, self._name_of(path), name)):
                whole_sets += sets
            elif name is not None:
                by_name.setdefault(name, []).extend(self._data(self._files(path), name))
            elif (sets := self._sets_in(path)) is not None:
                whole_sets += sets
            else:
                unnamed.append(self._files(path))
        order = [name for name in self._order if name not in by_name and not any(name in each for each in whole_sets)]
        if 0 < len(unnamed) < len(order):
            order = self._shorter(order, unnamed)
        if unnamed and (not order or len(unnamed) % len(order)):
            every_file = (path for paths in unnamed for path in paths if isinstance(path, Path))
            if empty := next(filter(_is_blank, every_file), None):
                raise UsageError(f"{self._flag}: {empty} is empty. Check that it is the right file.")
            raise UsageError(
                f"{self._flag} has {counted(len(unnamed), 'unnamed file')} for {counted(len(order), self._role)} "
                f"({', '.join(order) or 'all are given'}). Give one for each, or name them: {self._flag} NAME=FILE."
            )
        for index, column in enumerate(unnamed):
            name = order[index % len(order)]
            if len(column) == 1 and isinstance(column[0], Path):
                self._refuse_a_swap(column[0], name, order)
            by_name.setdefault(name, []).extend(self._data(column, name))
        # What is given once goes into every set, so it is kept.
        by_name |= {name: [_in_memory(data[0])] for name, data in by_name.items() if len(data) == 1}
        if len(whole_sets) == 1:
            whole_sets = [{name: _in_memory(datum) for name, datum in whole_sets[0].items()}]
        sets = self._combined(whole_sets, by_name)
        if self._tables and (missing := [name for name in self._needed if any(name not in each for each in sets)]):
            raise UsageError(
                f"{self._tables[0]} has no column for {tables.quoted(missing)}. "
                f"Add it, or give --fill {missing[0]}=VALUE."
            )
        return sets

    def _shorter(self, order: list[str], unnamed: Sequence[Sequence[Path | Datum]]) -> list[str]:
        """Masks and the like may be left out, if it is clear what the files are for."""
        needed = [name for name in order if name in self._needed]
        paths = [each[0] for each in unnamed if len(each) == 1 and isinstance(each[0], Path)]
        named = {path: name for name, path in folders.named_files(paths, order, self._role).items()}
        if needed and len(named) == len(unnamed) and {*needed} <= {*named.values()}:
            return [named[path] for path in paths]
        return needed if len(needed) == len(unnamed) == 1 and not named else order

    def _refuse_a_swap(self, path: Path, name: str, order: Sequence[str]) -> None:
        named = next(iter(folders.named_files([path], order, self._role)), name)
        if named != name and list(order) == [each for each in self._specs if each in order]:  # else -i chose it
            raise UsageError(
                f"{path} is named for '{named}', but stands in the place of '{name}'. "
                f"Say which it is: {self._flag} {named}={path}."
            )

    def _locate(self, source: str) -> Path:
        path = locate_data(source)
        if source.startswith(SCHEMES):
            self._typed[path] = source
        return path

    def _name_of(self, path: Path) -> str:
        """As the user would write it."""
        return self._typed.get(path) or str(path)

    def _matching(self, source: str | Files) -> tuple[str, list[Path]]:
        """What messages call them, and the paths. Together they count as the entries of one folder."""
        if isinstance(source, Files):
            label, paths = f"{source.paths[0]} ...", [*map(Path, source.paths)]
        else:
            label, paths = source, matches(source)
        if not paths:
            raise UsageError(f"{self._flag}: no file matches {label}. Check the pattern.")
        if len(paths) > MAX_INPUT_SETS:
            raise UsageError(f"{label} is {len(paths):,} files, and the limit is {MAX_INPUT_SETS:,} sets.")
        return label, paths

    def _by_stem(self, paths: Sequence[Path]) -> dict[str, list[Path]]:
        """Empty unless each is a file that is named for a tensor."""
        found: dict[str, list[Path]] = {}
        for path in paths:
            if path.is_dir() or not (named := folders.named_files([path], [*self._specs], self._role)):
                return {}
            found.setdefault(next(iter(named)), []).append(path)
        return found

    def _with_names(self, source: str | Files | InMemory) -> Sequence[tuple[str | None, str | Files | InMemory]]:
        if not isinstance(source, str):
            return [(None, source)]
        return named_paths(source, self._specs, self._role, self._flag)

    def _combined(self, whole_sets: list[DataSet], by_name: dict[str, list[Datum]]) -> list[DataSet]:
        """Side by side. What is given once goes into every set."""
        parts = {name: [{name: datum} for datum in column] for name, column in by_name.items()}
        if clash := next((name for name in by_name if any(name in each for each in whole_sets)), None):
            raise UsageError(f"{self._flag} gives '{clash}' twice. Give it once.")
        parts |= {"whole sets": whole_sets} if whole_sets else {}
        count = max(map(len, parts.values()), default=0)
        if any(len(part) not in (1, count) for part in parts.values()):
            counts = ", ".join(f"{len(part)} for {name}" for name, part in parts.items())
            raise UsageError(f"{self._flag} has unequal numbers of files: {counts}. Give each the same number, or one.")
        return [{k: v for part in parts.values() for k, v in part[i % len(part)].items()} for i in range(count)]

    def _entries(self, folder: Path) -> list[Path]:
        entries = folders.entries(folder)
        if len(entries) > MAX_INPUT_SETS:
            raise UsageError(f"{folder} has {len(entries):,} entries, and the limit is {MAX_INPUT_SETS:,} sets.")
        return entries

    def _note_ignored(self, folder: Path | str, paths: Sequence[Path]) -> None:
        names = [
            f"{path.name}/" if path.is_dir() else path.name
            for path in paths
            if path.stem not in self.companions and not _is_companion(path)
        ]
        if names:
            self.note("ignored-files", f"{folder}: ignored {tables.quoted(names)}.")

    def _files(self, path: Path) -> list[Path]:
        return self._files_among(path, self._entries(path)) if path.is_dir() else [path]

    def _files_among(self, path: Path | str, entries: Sequence[Path]) -> list[Path]:
        found = [each for each in entries if not each.is_dir()]
        if not found:
            place = f"the folder {path}" if isinstance(path, Path) else path
            cure = " For the files in its folders, give a pattern, such as 'FOLDER/**/*.png'." if entries else ""
            raise UsageError(f"{self._flag}: {place} holds no data files.{cure}")
        media = {each for each in found if each.suffix.lower() in (*images.SUFFIXES, *audio.SUFFIXES)}
        used = media or set(found)
        self._note_ignored(path, [each for each in entries if each not in used])
        return [each for each in found if each in used]

    def _sets_in(self, path: Path) -> list[DataSet] | None:
        """The sets in something that names its tensors; None for bare values."""
        if not path.is_dir():
            return self._sets_in_file(path)
        entries = self._entries(path)
        plain = [each for each in entries if not each.is_dir()]
        if by_name := self._named_files(plain):
            used, suffix = set(by_name.values()), next(iter(by_name.values())).suffix.lower()
            self.ignored |= {each: suffix for each in plain if each not in used}
            if self._role == "input":
                self._note_ignored(path, [each for each in entries if each not in used])
            sets = self._combined([], {name: self._data([file], name) for name, file in by_name.items()})
            return [_placed(sets[0], self._name_of(path))] if len(sets) == 1 else sets
        return self._sets_among(path, entries)

    def _named_files(self, paths: Sequence[Path]) -> dict[str, Path]:
        paths = [path for path in paths if path.suffix.lower() not in (*model_suffixes(), ".md")]
        by_name = folders.named_files(paths, [*self._specs], self._role)
        if len(self._specs) == 1 and all(map(_is_media, by_name.values())) and sum(map(_is_media, paths)) > 1:
            return {}  # one of many pictures happens to have the input's name
        from_the_end = folders.named_files(paths[::-1], [*self._specs], self._role)
        if name := next((name for name in by_name if by_name[name] != from_the_end[name]), None):
            raise UsageError(
                f"Both {from_the_end[name]} and {by_name[name]} are named for '{name}'. "
                f"Remove one, or give {self._flag} {name}=FILE."
            )
        return by_name

    def _sets_among(self, path: Path | str, entries: Sequence[Path]) -> list[DataSet] | None:
        inner = [each for each in entries if each.is_dir()]
        plain = [each for each in entries if not _is_companion(each) and not (inner and each.is_dir())]
        if any(map(_is_media, plain)):  # their labels and notes are no data, and may not even be text
            plain = [each for each in plain if _is_media(each) or each.suffix.lower() in (".npz", ".npy", ".pb")]
        for children, others in ((plain, inner), (inner, plain)):
            found = [self._sets_in(child) for child in children]
            if any(found):
                if None in found:
                    stray = children[found.index(None)]
                    raise UsageError(f"{stray} names none of the model's {self._role}s, as the rest do.")
                self._note_ignored(path, others)
                return [each for sets in found for each in sets or ()]
        return None

    def _sets_in_file(self, path: Path) -> list[DataSet] | None:
        if _is_media(path):
            return None
        if sentences := self.sentences_in(path, self._name_of(path), None):
            return sentences
        origin, rows = self._name_of(path), 1
        if path.suffix.lower() in suffixes.JSON_LINES:
            if not 0 < len(records := cells.json_lines_in(path)) <= MAX_INPUT_SETS:
                cure = f"Give 1 to {MAX_INPUT_SETS:,}, or pipe it to 'run -d -'."
                raise UsageError(f"{path} has {counted(len(records), 'record')}. {cure}")
            sets = [self.with_names(record, f"{origin}, {place}") for place, record in records.items()]
        elif batches := columns.read_sets(path, self._specs, self._needed, self.note):
            sets, rows = batches, _rows_in(batches[0])
            self._tables.append(origin)
        elif (named := formats.read_named(path, self._specs)) is not None:
            sets = named
        else:
            return None
        sets = columns.with_text_named(sets, self._specs, self._needed)
        sets = columns.with_columns_joined(sets, self._specs, self._needed)
        places = numbered(origin, len(sets), rows)
        found = [_placed(self.record(values, origin), place) for values, place in zip(sets, places, strict=True)]
        if path.suffix.lower() in suffixes.JSON_LINES:  # a message about one record must say which
            found = [{name: replace(datum, origin=datum.place) for name, datum in each.items()} for each in found]
        for name in self._needed:
            if (
                0
                < len(gaps := [place for each, place in zip(found, places, strict=True) if name not in each])
                < len(found)
            ):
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
        if self.room >= 0 or not path.is_file():  # a pipe can be read only once
            self.room -= datum.value.nbytes
            return datum
        self._again.given_otherwise = self.given_otherwise
        deferred = Deferred(partial(self._again.value, path, name, is_named), (path,))
        return replace(datum, value=outline(datum.value.shape, datum.value.dtype), deferred=deferred)

    def with_names(self, record: object, origin: str) -> Values:
        """Where only one tensor is needed, a record may be its bare value."""
        names = self._order if len(self._order) == 1 else self._needed
        if isinstance(record, Mapping):
            is_a_map = len(names) == 1 and "map" in self._specs[names[0]].containers and names[0] not in record
            if not is_a_map:
                return dict(record)
        if len(names) != 1:
            raise UsageError(f"{origin} does not name its values. Give an object with: {', '.join(self._order)}.")
        return {names[0]: record}

    @property
    def _needed(self) -> list[str]:
        return [name for name in self._order if name not in self.given_otherwise and self._role == "input"]

    def record(self, values: Values, origin: str) -> DataSet:
        """A record may spell the names in its own way, and hold more, as long as it has all that is needed."""
        names = self.names_for(values)
        missing = [name for name in self._needed if name not in names.values()]
        left = [key for key, name in names.items() if name is None]
        if missing and 0 < len(left) < len(names):
            raise UsageError(
                f"{origin} has {tables.quoted(left)}, but no value for {tables.quoted(missing)}. "
                f"Add it, or give --fill {missing[0]}=VALUE."
            )
        if not self._needed or missing:
            return self._named(values, origin)
        self.note_unused(left, origin)
        return self._named({name: values[key] for key, name in names.items() if name is not None}, origin)

    def names_for(self, keys: Collection[str]) -> dict[str, str | None]:
        """The tensor that each of a record's keys stands for."""
        own = {tables.folded(name): name for name in self._specs if name not in keys}
        return {key: key if key in self._specs else own.pop(tables.folded(key), None) for key in keys}

    def note_unused(self, keys: Collection[str], origin: str) -> None:
        tables.note_unused(self.note, origin, keys)

    def _named(self, values: dict[str, Value], origin: str) -> DataSet:
        for name in values:
            if name not in self._specs:
                raise unknown(name, self._specs, self._role, origin)
        return {
            name: value if isinstance(value, Datum) else Datum(origin, self.value(value, self._specs[name], origin))
            for name, value in values.items()
        }

    def value(self, value: Value, spec: Spec, origin: str) -> Value:
        if isinstance(value, str) and spec.is_numeric_tensor and "," not in value:  # a cell, as exporters quote it
            if value.strip().lower() in cells.MISSING:
                value = None
            elif (number := cells.number_in(value.strip())) is not None:
                value = number
        if value is None and tables.width_of(spec) == 1 and (dtypes.is_float(spec.dtype) or spec.dtype == "string"):
            value = "" if spec.dtype == "string" else math.nan
            self.note(
                "missing-values", f"{origin}: read a null in '{spec.name}' as {'empty text' if value == '' else 'NaN'}."
            )
        return formats.from_plain(value, spec, origin)

    def _data(self, paths: Sequence[Path | Datum], name: str) -> list[Datum]:
        data = []
        for path in paths:
            found = self._data_in(path, self._specs[name])
            if len(paths) == len(found) == 1 and self._role == "input" and self.room >= 0:
                found = _taken_apart(found[0], self._specs[name])
            if isinstance(path, Path) and len(found) == 1:
                found = [self._kept(found[0], path, name, is_named=False)]
            data += found
        return data

    def _data_in(self, path: Path | Datum, spec: Spec) -> list[Datum]:
        if isinstance(path, Datum):
            return [path]
        name = self._name_of(path)
        if path.suffix.lower() in images.SUFFIXES and self._role == "input":
            return [Datum(name, image=path)]
        if self.room < 0 and (array := _npy_outline(path)) is not None:
            return [Datum(name, array)]
        if audio.is_audio(path):
            sound = audio.read_sound(path)
            mixed = f", mixed down from {sound.channels} channels" if sound.channels > 1 else ""
            origin = f"{name} ({sound.rate:,} Hz, {sound.samples.size / sound.rate:.3g} s{mixed})"
            return [Datum(origin, sound.samples, shaped=False, sample_rate=sound.rate, place=name)]
        if not formats.is_text(path):
            return [Datum(name, formats.read_value(path, spec, self.note), formats.keeps_shape(path))]
        if path.suffix.lower() in suffixes.JSON_LINES:
            records = DataReader([spec], [spec.name], self._role, self._flag, self.note)._sets_in_file(path) or []
            if not all(records):
                raise UsageError(f"{name} has a record with no value for '{spec.name}'. Add it, or remove that line.")
            return [record[spec.name] for record in records]
        is_input = self._role == "input"
        needed = [spec.name] if is_input and spec.dtype == "string" else []
        sets = columns.read_sets(path, {spec.name: spec}, needed, self.note)
        if sets is None and spec.is_numeric_tensor:
            values, heading, unevenness, doubtful_heading = text.read_numbers(path, spec, self.note)
            if doubtful_heading and is_input:  # an expected value with a row too many fails by itself
                raise UsageError(
                    f"{path}, {doubtful_heading} may be data, or the column numbers that pandas writes. "
                    "If it is a heading, remove it. If it is data, write its 0 as 0.0."
                )
            if len(heading) > 1:
                columns.require_width(path, heading, spec)
            if len(heading) < 2 or len(spec.shape or ()) != 2 or tables.width_of(spec) != len(heading):
                return [Datum(name, values, shaped=False, unevenness=unevenness)]
            sets = columns.in_batches(path, {spec.name: values}, self._specs)
        if sets is None:
            return [Datum(name, formats.read_value(path, spec, self.note), shaped=False)]
        places = numbered(name, len(sets), _rows_in(sets[0]))
        return [Datum(name, each[spec.name], place=place) for each, place in zip(sets, places, strict=True)]


class _Rereader:
    """Reads the files that were not kept. It remembers the last, which may hold more inputs or more chunks of sound."""

    def __init__(self, specs: Sequence[Spec], order: Sequence[str], role: str, flag: str) -> None:
        self._setup = (specs, order, role, flag)
        self.given_otherwise: set[str] = set()
        self._last: tuple[object, DataSet] = (None, {})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": (None, {})}

    def value(self, path: Path, name: str, is_named: bool) -> Value:
        key, last = (path, is_named or name), self._last
        if last[0] != key:
            reader = DataReader(*self._setup, note=lambda _code, _text: None)  # the first reading gave the warnings
            reader.given_otherwise = self.given_otherwise
            sets = reader._sets_in_file(path) if is_named else [{name: reader._data([path], name)[0]}]
            last = self._last = (key, sets[0] if sets else {})
        return last[1][name].value if name in last[1] else None


def _npy_outline(path: Path) -> np.ndarray | None:
    """From its header alone. None unless it is a whole NumPy file of numbers."""
    if path.suffix.lower() != ".npy" or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            if np.lib.format.read_magic(file) != (1, 0):
                return None
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            is_whole = math.prod(shape) * dtype.itemsize <= path.stat().st_size - file.tell()
        return outline(shape, dtype) if is_whole and dtype.kind in "biuf" else None
    except (OSError, ValueError, EOFError, SyntaxError):  # reading it in full says what is wrong
        return None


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


def _is_companion(path: Path) -> bool:
    """What lies beside inputs in ONNX test data, and in most other folders."""
    return path.suffix.lower() in (*model_suffixes(), ".md") or bool(_COMPANION.fullmatch(path.name))


def _is_blank(path: Path) -> bool:
    is_small = path.is_file() and path.stat().st_size < _SMALL_FILE_BYTES
    return is_small and formats.is_text(path) and not _is_media(path) and not files.read_text(path).strip()


def _is_media(path: Path) -> bool:
    return path.suffix.lower() in images.SUFFIXES or audio.is_audio(path)
