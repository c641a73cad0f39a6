"""The files behind -d and --expect, gathered into sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..settings import MAX_INPUT_SETS
from ..sources.locate import locate
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import folders, formats, images
from ..tensors.spec import Spec, Value
from .names import named_paths, unknown


@dataclass
class Datum:
    origin: str
    value: Value = None
    shaped: bool = True
    """False if the format keeps no shape, so that the model's must be put on it."""
    image: Path | None = None
    """An image is read only once its size is known."""


DataSet = dict[str, Datum]


class DataReader:
    def __init__(self, specs: Sequence[Spec], order: Sequence[str], role: str, flag: str, note: Callable[[str], None]):
        """`order` is the tensors that unnamed files stand for, and `role` is 'input' or 'output'."""
        self._specs = {spec.name: spec for spec in specs}
        self._order, self._role, self._flag, self._note = order, role, flag, note
        self.ignored: dict[Path, str] = {}
        """Files that lie beside named ones and are named for no tensor, each with the extension of its neighbours."""

    def read(self, texts: Sequence[str]) -> list[DataSet]:
        columns: dict[str, list[Datum]] = {}
        whole_sets: list[DataSet] = []
        unnamed: list[list[Path]] = []
        for name, text in named_paths(texts, self._specs, self._role, self._flag):
            path = locate(text)
            if not path.exists():
                raise UsageError(f"{self._flag}: {path} does not exist. Check the path.")
            if name is not None:
                columns.setdefault(name, []).extend(self._datum(each, name) for each in self._files(path))
            elif (sets := self._sets_in(path)) is not None:
                whole_sets += sets
            else:
                unnamed.append(self._files(path))
        order = [name for name in self._order if name not in columns and not any(name in each for each in whole_sets)]
        if unnamed and (not order or len(unnamed) % len(order)):
            raise UsageError(
                f"{self._flag} has {counted(len(unnamed), 'unnamed file')} for {counted(len(order), self._role)} "
                f"({', '.join(order) or 'all are given'}). Give one for each, or name them: {self._flag} NAME=FILE."
            )
        for index, paths in enumerate(unnamed):
            name = order[index % len(order)]
            columns.setdefault(name, []).extend(self._datum(each, name) for each in paths)
        return self._combined(whole_sets, columns)

    def _combined(self, whole_sets: list[DataSet], columns: dict[str, list[Datum]]) -> list[DataSet]:
        """Side by side. What is given once goes into every set."""
        parts = {name: [{name: datum} for datum in column] for name, column in columns.items()}
        if clash := next((name for name in columns if any(name in each for each in whole_sets)), None):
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

    def _files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        found = [each for each in self._entries(path) if not each.is_dir()]
        pictures = [each for each in found if each.suffix.lower() in images.SUFFIXES]
        if pictures and len(pictures) < len(found):
            self._note(f"{path}: using its {counted(len(pictures), 'image')}, and none of its other files.")
        if not found:
            raise UsageError(f"{self._flag}: the folder {path} holds no data files.")
        return pictures or found

    def _sets_in(self, path: Path) -> list[DataSet] | None:
        """The sets in something that names its tensors; None for bare values."""
        if not path.is_dir():
            named = formats.read_named(path, self._specs)
            return None if named is None else [self.named(values, str(path)) for values in named]
        entries = self._entries(path)
        if by_name := folders.named_files([each for each in entries if not each.is_dir()], [*self._specs], self._role):
            suffix = next(iter(by_name.values())).suffix.lower()
            self.ignored |= {each: suffix for each in entries if not each.is_dir() and each not in by_name.values()}
            return [{name: self._datum(file, name) for name, file in by_name.items()}]
        children = [each for each in entries if each.is_dir()] or entries
        found = [self._sets_in(child) for child in children]
        if not any(found):
            return None
        if None in found:
            raise UsageError(f"{children[found.index(None)]} names none of the model's {self._role}s, as the rest do.")
        return [each for sets in found for each in sets or ()]

    def named(self, values: dict[str, Value], origin: str) -> DataSet:
        for name in values:
            if name not in self._specs:
                raise unknown(name, self._specs, self._role, origin)
        return {
            name: value
            if isinstance(value, Datum)
            else Datum(origin, formats.from_plain(value, self._specs[name], origin))
            for name, value in values.items()
        }

    def _datum(self, path: Path, name: str) -> Datum:
        if path.suffix.lower() in images.SUFFIXES and self._role == "input":
            return Datum(str(path), image=path)
        return Datum(str(path), formats.read_value(path, self._specs[name], self._note), formats.keeps_shape(path))
