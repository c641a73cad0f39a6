"""A folder of earlier models. It may mirror the whole project, or the gate file's folder, or hold only the models."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...graph.parts import folders_among, is_model_folder
from ...runtimes import model_suffixes
from ...sources.locate import SCHEMES
from ...support.errors import UsageError
from ..patterns import matches
from ..succession import Succession, succession
from ..suite import Entry
from .baseline import Baseline, refuse_a_link_to_itself


class InFolder:
    def __init__(self, name: str, folder: Path) -> None:
        """`folder` is the gate file's."""
        self._name, self._folder, self._root = name, folder, folder / name
        self._paths: dict[str, Path] = {}
        """By the name of the earlier case."""

    def holds(self, model: str) -> bool:
        """Whether a model is itself one of the earlier models, as when a wide pattern has matched it."""
        root = self._root.resolve()
        if self._folder.is_relative_to(root) or model.startswith(SCHEMES):
            return False
        return (self._folder / model).parent.resolve().is_relative_to(root)

    def _models(self) -> list[Path]:
        folders = folders_among(self._root.rglob("*"))
        paths = (path for path in self._root.rglob("*") if path.suffix.lower() in model_suffixes())
        return sorted([*folders, *(path for path in paths if not any(map(path.is_relative_to, folders)))])

    def _place_of(self, model: str) -> Path | None:
        path = Path(os.path.normpath(model))
        if path.is_absolute():
            parts = path.relative_to(self._folder).parts if path.is_relative_to(self._folder) else path.parts[1:]
        else:
            parts = tuple(part for part in path.parts if part != "..")
        places = [self._root.joinpath(*parts[start:]) for start in range(len(parts))]
        if ".." in path.parts and not _is_same_place(self._root / model, self._folder / model):
            places.insert(0, self._root / model)
        return next((place for place in places if place.is_file() or is_model_folder(place)), None)

    def succession(self, entries: Sequence[Entry]) -> Succession:
        self._paths = {entry.name: path for entry in entries if (path := self._place_of(entry.model))}
        before = [entry for entry in entries if entry.name in self._paths]
        patterns = {pattern for entry in entries for pattern in entry.patterns}
        prefixes = sorted({prefix for entry in entries for prefix in Path(entry.model).parents})
        names = [path.relative_to(self._root) for path in self._models()]
        names += [Path(name) for each in patterns if ".." in each for name in glob.glob(each, root_dir=self._root)]
        taken = {path.resolve() for path in self._paths.values()}
        for name in names:
            spellings = [(prefix / name).as_posix() for prefix in prefixes]
            if (self._root / name).resolve() not in taken and not any(
                (self._folder / each).exists() for each in spellings
            ):
                matched = [each for each in spellings if any(matches(each, pattern) for pattern in patterns)]
                model = (matched or [name.as_posix()])[0]
                self._paths[model] = self._root / name
                before.append(replace(entries[0], name=model, model=model, patterns=tuple(matched)))
        found = succession(entries, before, lambda _: None)
        found.gone = [entry for entry in found.gone if entry.patterns]  # the others may never have been cases
        return found

    def find(self, entry: Entry, earlier: Entry | None, own: Path) -> Baseline:
        if earlier is None and not (self._paths or self._models()):
            raise UsageError(f"The baseline {self._name} holds no model. Put the earlier models there.")
        if earlier is None:
            return Baseline(self._name, None)
        path = self._paths[earlier.name]
        if _is_same_place(path, own):
            raise UsageError(f"The baseline {self._name} holds this very file. Give a folder of the earlier models.")
        refuse_a_link_to_itself(path, own)
        return Baseline(self._name, path, entry.settings)


def _is_same_place(first: Path, second: Path) -> bool:
    return first.parent.resolve() / first.name == second.parent.resolve() / second.name
