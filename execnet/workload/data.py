"""The files, folders and patterns behind -d and --expect, gathered into sets."""

import pickle
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..runtimes import model_suffixes
from ..settings import MAX_INPUT_SETS, Inputs
from ..support import files
from ..support.errors import UsageError
from ..support.options import Files, InMemory
from ..support.units import counted
from ..tensors import audio, folders, formats, images, tables
from ..tensors.spec import Values
from . import user_code
from .data_files import FileReader, is_media
from .datum import DataSet, Datum, numbered, placed
from .names import is_pattern, matches, named_paths

_COMPANION = re.compile(r"output_?[0-9]+\.pb|(readme|license)(\.txt)?", re.IGNORECASE)
_SMALL_FILE_BYTES = 1024
_Column = Sequence[Path | Datum]
"""What one word of the flag gives for one tensor."""


class DataReader:
    def __init__(self, reader: FileReader, companions: Collection[str] = ()) -> None:
        """`companions` are the names of files that may lie beside the data without being read."""
        self._reader, self._targets, self._companions = reader, reader.targets, companions
        self._flag = "-d" if reader.targets.role == "input" else "--expect"
        self.ignored: dict[Path, str] = {}
        """Files that lie beside named ones and are named for no tensor, each with the extension of its neighbours."""

    def read_inputs(self, options: Inputs, given: Sequence[Values]) -> list[DataSet]:
        """From --inputs, or the sets that the caller already holds, or else from -d."""
        if options.reads_stdin:  # its sets come one by one
            return []
        if options.inputs:
            given = user_code.input_sets(options.inputs)
        origin = str(options.inputs or "the given data")
        if not given:
            return self.read(options.input_tensor_data)
        sets = [self._targets.named(each, origin) for each in given]
        return [*map(placed, sets, numbered(origin, len(sets)))] if options.inputs else sets

    def read(self, sources: Sequence[str | Files | InMemory]) -> list[DataSet]:
        by_name: dict[str, list[Datum]] = {}
        whole_sets: list[DataSet] = []
        unnamed: list[_Column] = []
        pairs = [pair for source in sources for pair in self._with_names(source)]
        self._targets.given_otherwise |= {name for name, _ in pairs if name}
        for name, source in pairs:
            if isinstance(source, InMemory):
                value = pickle.loads(source.pickled)
                if isinstance(value, dict):
                    whole_sets.append(self._targets.record(value, source.text))
                else:
                    unnamed.append([Datum(source.text, value)])
            elif isinstance(source, Files) or is_pattern(source):
                label, paths = self._matching(source)
                if by_stem := {name: self._files_among(label, paths)} if name else self._by_stem(paths):
                    for each, found in by_stem.items():
                        by_name.setdefault(each, []).extend(self._reader.data_in(found, each))
                elif (sets := self._sets_among(label, paths)) is not None:
                    whole_sets += sets
                else:
                    unnamed.append(self._files_among(label, paths))
            elif source == "-":
                raise UsageError(f"{self._flag} cannot take '-' here. Only 'run -d -' reads stdin, for all inputs.")
            elif not (path := self._reader.locate(source)).exists():
                raise UsageError(f"{self._flag}: {path} does not exist. Check the path.")
            elif name is not None and (sets := self._reader.sentences_in(path, self._reader.name_of(path), name)):
                whole_sets += sets
            elif name is not None:
                by_name.setdefault(name, []).extend(self._reader.data_in(self._files(path), name))
            elif (sets := self._sets_in(path)) is not None:
                whole_sets += sets
            else:
                unnamed.append(self._files(path))
        given = {*by_name, *(name for each in whole_sets for name in each)}
        for name, column in self._in_order(unnamed, given):
            by_name.setdefault(name, []).extend(self._reader.data_in(column, name))
        # What is given once goes into every set, so it is kept.
        by_name |= {name: [_in_memory(data[0])] for name, data in by_name.items() if len(data) == 1}
        if len(whole_sets) == 1:
            whole_sets = [{name: _in_memory(datum) for name, datum in whole_sets[0].items()}]
        sets = self._combined(whole_sets, by_name)
        missing = [name for name in self._targets.needed if any(name not in each for each in sets)]
        if self._reader.tables and missing:
            raise UsageError(
                f"{self._reader.tables[0]} has no column for {tables.quoted(missing)}. "
                f"Add it, or give --fill {missing[0]}=VALUE."
            )
        return sets

    def _in_order(self, unnamed: Sequence[_Column], given: Collection[str]) -> Iterator[tuple[str, _Column]]:
        """Each with its tensor, among those that are not `given` by name."""
        order = [name for name in self._targets.order if name not in given]
        if 0 < len(unnamed) < len(order):
            order = self._shorter(order, unnamed)
        if unnamed and (not order or len(unnamed) % len(order)):
            every_file = (path for paths in unnamed for path in paths if isinstance(path, Path))
            if empty := next(filter(_is_blank, every_file), None):
                raise UsageError(f"{self._flag}: {empty} is empty. Check that it is the right file.")
            wanted = counted(len(order), self._targets.role)
            raise UsageError(
                f"{self._flag} has {counted(len(unnamed), 'unnamed file')} for {wanted} "
                f"({', '.join(order) or 'all are given'}). Give one for each, or name them: {self._flag} NAME=FILE."
            )
        for index, column in enumerate(unnamed):
            name = order[index % len(order)]
            if len(column) == 1 and isinstance(column[0], Path):
                self._refuse_a_swap(column[0], name, order)
            yield name, column

    def _shorter(self, order: list[str], unnamed: Sequence[_Column]) -> list[str]:
        """Masks and the like may be left out, if it is clear what the files are for."""
        needed = [name for name in order if name in self._targets.needed]
        paths = [each[0] for each in unnamed if len(each) == 1 and isinstance(each[0], Path)]
        named = {path: name for name, path in folders.named_files(paths, order, self._targets.role).items()}
        if needed and len(named) == len(unnamed) and {*needed} <= {*named.values()}:
            return [named[path] for path in paths]
        return needed if len(needed) == len(unnamed) == 1 and not named else order

    def _refuse_a_swap(self, path: Path, name: str, order: Sequence[str]) -> None:
        named = next(iter(folders.named_files([path], order, self._targets.role)), name)
        if named != name and list(order) == [each for each in self._targets.specs if each in order]:  # else -i chose it
            raise UsageError(
                f"{path} is named for '{named}', but stands in the place of '{name}'. "
                f"Say which it is: {self._flag} {named}={path}."
            )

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
            if path.is_dir() or not (named := folders.named_files([path], [*self._targets.specs], self._targets.role)):
                return {}
            found.setdefault(next(iter(named)), []).append(path)
        return found

    def _with_names(self, source: str | Files | InMemory) -> Sequence[tuple[str | None, str | Files | InMemory]]:
        if not isinstance(source, str):
            return [(None, source)]
        return named_paths(source, self._targets.specs, self._targets.role, self._flag)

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
            if path.stem not in self._companions and not _is_companion(path)
        ]
        if names:
            self._targets.note("ignored-files", f"{folder}: ignored {tables.quoted(names)}.")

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
            return self._reader.sets_in(path)
        entries = self._entries(path)
        plain = [each for each in entries if not each.is_dir()]
        if by_name := self._named_files(plain):
            used, suffix = set(by_name.values()), next(iter(by_name.values())).suffix.lower()
            self.ignored |= {each: suffix for each in plain if each not in used}
            if self._targets.role == "input":
                self._note_ignored(path, [each for each in entries if each not in used])
            sets = self._combined([], {name: self._reader.data_in([file], name) for name, file in by_name.items()})
            return [placed(sets[0], self._reader.name_of(path))] if len(sets) == 1 else sets
        return self._sets_among(path, entries)

    def _named_files(self, paths: Sequence[Path]) -> dict[str, Path]:
        paths = [path for path in paths if path.suffix.lower() not in (*model_suffixes(), ".md")]
        by_name = folders.named_files(paths, [*self._targets.specs], self._targets.role)
        if len(self._targets.specs) == 1 and all(map(is_media, by_name.values())) and sum(map(is_media, paths)) > 1:
            return {}  # one of many pictures happens to have the input's name
        from_the_end = folders.named_files(paths[::-1], [*self._targets.specs], self._targets.role)
        if name := next((name for name in by_name if by_name[name] != from_the_end[name]), None):
            raise UsageError(
                f"Both {from_the_end[name]} and {by_name[name]} are named for '{name}'. "
                f"Remove one, or give {self._flag} {name}=FILE."
            )
        return by_name

    def _sets_among(self, path: Path | str, entries: Sequence[Path]) -> list[DataSet] | None:
        inner = [each for each in entries if each.is_dir()]
        plain = [each for each in entries if not _is_companion(each) and not (inner and each.is_dir())]
        if any(map(is_media, plain)):  # their labels and notes are no data, and may not even be text
            plain = [each for each in plain if is_media(each) or each.suffix.lower() in (".npz", ".npy", ".pb")]
        for children, others in ((plain, inner), (inner, plain)):
            found = [self._sets_in(child) for child in children]
            if any(found):
                if None in found:
                    stray = children[found.index(None)]
                    raise UsageError(f"{stray} names none of the model's {self._targets.role}s, as the rest do.")
                self._note_ignored(path, others)
                return [each for sets in found for each in sets or ()]
        return None


def _in_memory(datum: Datum) -> Datum:
    return replace(datum, value=datum.deferred.read(), deferred=None) if datum.deferred else datum


def _is_companion(path: Path) -> bool:
    """What lies beside inputs in ONNX test data, and in most other folders."""
    return path.suffix.lower() in (*model_suffixes(), ".md") or bool(_COMPANION.fullmatch(path.name))


def _is_blank(path: Path) -> bool:
    is_small = path.is_file() and path.stat().st_size < _SMALL_FILE_BYTES
    return is_small and formats.is_text(path) and not is_media(path) and not files.read_text(path).strip()
