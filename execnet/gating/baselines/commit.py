"""A git commit: its gate file, its models wherever they are kept, and the files beside them."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from ...graph import config, parts
from ...runtimes import is_function, open_model
from ...settings import Settings
from ...sources import dvc, git
from ...sources.history import Resolve, Snapshot
from ...sources.locate import SCHEMES, locate, locate_from
from ...support.errors import UsageError
from .. import gate_file, patterns
from ..fetching import Fetcher
from ..succession import Succession, succession
from ..suite import Entry, Suite
from ..upgrades import Pins
from .baseline import WAYS_TO_NAME_A_BASELINE, Baseline, have_same_files

_LIBRARIES = ("custom-ops", "dynamic-backends-path")


class InCommit:
    def __init__(self, ref: str, suite: Suite, resolve: Resolve, fetcher: Fetcher) -> None:
        self.ref, self._suite, self._resolve, self._fetcher = ref, suite, resolve, fetcher
        self._folder = suite.folder.resolve()
        self._snapshots: dict[Path, Snapshot] = {}
        self.unreadable = ""
        """Why the commit's gate file could not be used, if it could not."""

    def snapshot(self, path: Path) -> Snapshot:
        if path.parent not in self._snapshots:
            found = Snapshot.seen_from(self._folder, self.ref, path, self._resolve)
            self._snapshots[path.parent] = next(
                (each for each in self._snapshots.values() if each.top == found.top), found
            )
        return self._snapshots[path.parent]

    @cached_property
    def gate_text(self) -> str | None:
        """The gate file as the commit had it."""
        name = self._suite.path.name
        with suppress(git.NoHistory):  # the models may still have one, and otherwise their cases say so
            for path in (self._folder / each for each in (name, *(gate_file.NAMES if name in gate_file.NAMES else ()))):
                if (copy := self.snapshot(path).copy_of(path)) and (text := gate_file.text_of(copy)):
                    return text
        return None

    @cached_property
    def pins(self) -> Pins | None:
        with suppress(git.NoHistory):  # the models may be in a repository that the gate file is not in
            if (snapshot := self.snapshot(self._folder / self._suite.path.name)).commit:
                return Pins(snapshot, self._folder)
        return None

    @cached_property
    def entries(self) -> list[Entry]:
        """Its cases. Where it had no gate file, they are what today's would have found in it."""
        suite, name = self._suite, Path(gate_file.DEFAULT_NAME)
        if self.gate_text:
            try:
                gate_file.parse_suite(name, self.gate_text, suite.overrides, lambda _: [])
            except UsageError as error:  # or the change that mends it could never pass
                self.unreadable = str(error)
        text = suite.text if self.unreadable else self.gate_text or suite.text
        return gate_file.parse_suite(name, text, suite.overrides, self._matching).entries

    def _matching(self, pattern: str) -> list[str]:
        whole = Path(os.path.normpath(self._folder / locate(pattern)))
        with suppress(git.NoHistory):
            snapshot = self.snapshot(whole)
            if not glob.has_magic(pattern) or (self._folder / pattern).exists():
                return [pattern] if snapshot.has(self._folder / locate(pattern)) else []
            paths = snapshot.paths(partial(patterns.may_lie_in, pattern=whole))
            paths += parts.folders_among(paths)
            found = {path for path in paths if patterns.matches(path, whole)}
            names = found if Path(pattern).is_absolute() else (os.path.relpath(path, self._folder) for path in found)
            return sorted(Path(name).as_posix() for name in names)
        return []

    def succession(self, entries: Sequence[Entry]) -> Succession:
        fetched = {entry.name for entry in entries if entry.fetch}
        before = [each for each in self.entries if not each.missing or each.fetch or each.name in fetched]
        return succession(entries, before, self._renamed_from)

    def _renamed_from(self, entry: Entry) -> str | None:
        if entry.model.startswith(SCHEMES):
            return None
        path = self._folder / locate(entry.model)
        with suppress(git.NoHistory):
            if earlier := self.snapshot(path).earlier_name(path):
                return Path(os.path.relpath(earlier, self._folder)).as_posix()
        return None

    def find(self, entry: Entry, earlier: Entry | None, own: Path) -> Baseline:
        if is_function(own):
            raise UsageError(
                f"{entry.model} has no baseline in git, since the files that it reads are unknown. "
                "Name another model as its baseline, or give it only limits."
            )
        model = (earlier or entry).model
        path = self._folder / (self._suite.path.name if model.startswith(SCHEMES) else locate(model))
        snapshot = self.snapshot(path)
        is_unaccounted_for = earlier is None and entry.replaces is True and not snapshot.has(path)
        if is_unaccounted_for and (name := self._renamed_from(entry)):  # from a file that was no case
            model, path = name, self._folder / name
        fetch = earlier and (earlier.fetch or (entry.fetch if earlier.missing else ""))
        if model.startswith(SCHEMES):
            found = None if earlier is None else own if model == entry.model else locate_from(self._folder, model)
        elif fetch and snapshot.commit:
            found = self._fetched(fetch, model, snapshot.top, snapshot.commit)
            if entry.fetch and self._fetcher.has_left_alone(own) and have_same_files(found, own):
                self._require_what_fetch_brings(entry, own, snapshot)
        else:
            found = self._model(snapshot, path, own)
        if found is None and not (entry.fetch or entry.model.startswith(SCHEMES) or can_have_history(own)):
            raise UsageError(f"Git ignores {entry.model}, so it can never have a baseline. {WAYS_TO_NAME_A_BASELINE}")
        source = model if model.startswith(SCHEMES) else f"git:{self.ref}:{model}"
        settings = self._with_its_libraries((earlier or entry).settings)
        return Baseline(
            source, found, settings, snapshot.commit or "", snapshot.is_head, _has_config_in_git(own), self.pins
        )

    def _fetched(self, command: str, model: str, top: Path, commit: str) -> Path:
        folder = self._fetcher.checkout(top, commit) / self._folder.relative_to(top)
        return self._fetcher.fetch(command, folder, model, commit)

    def _require_what_fetch_brings(self, entry: Entry, own: Path, snapshot: Snapshot) -> None:
        """A command that skips a file which is already there would hide a new version of it."""
        head = git.commit_named(snapshot.top, "HEAD")
        if not (head and entry.fetch) or snapshot.is_head:
            return
        if not have_same_files(self._fetched(entry.fetch, entry.model, snapshot.top, head), own):
            raise UsageError(f"Its fetch command has left an old {entry.model} in place. Remove that file.")

    def _model(self, snapshot: Snapshot, path: Path, own: Path) -> Path | None:
        """The model's own file if nothing has changed, which is much quicker than copying it."""
        if path == own and own.is_file():
            if snapshot.only_links_to(path) and ".git" not in path.resolve().parts:
                raise UsageError(
                    f"Git keeps only a link to it, so a change to the file cannot be seen. {WAYS_TO_NAME_A_BASELINE}"
                )
            places = [*config.files_beside(own), *parts.parts_beside(own).values()]
            beside = [each for each in places if each.is_file() or snapshot.has(each)]
            needed = [own, *open_model(str(own), own).files[1:], *beside]
            if all(each.is_file() for each in beside) and snapshot.holds(needed):
                _require_current_submodules(snapshot, own)
                return own
        found = snapshot.extract(path)
        if found and own.is_file() and found.is_file() and snapshot.is_in_dvc(own) and have_same_files(found, own):
            _require_the_model_that_dvc_names(snapshot, own)
        return found

    def _with_its_libraries(self, settings: Settings) -> Settings:
        def as_it_was(name: str) -> str | Path:
            path = self._folder / name
            with suppress(git.NoHistory):
                snapshot = self.snapshot(path)
                if snapshot.has(path) and not (path.is_file() and snapshot.holds([path])):
                    return snapshot.copy_of(path) or name
            return name

        return settings.updated({key: [*map(as_it_was, settings[key])] for key in _LIBRARIES if settings[key]})


def _require_the_model_that_dvc_names(snapshot: Snapshot, model: Path) -> None:
    pointer = dvc.pointer_to(snapshot.top, model)
    if pointer and not snapshot.holds([pointer]) and dvc.is_stale(snapshot.top, model):
        raise UsageError(f"{pointer.name} has changed, but the model is still the old one. Update it with: dvc pull")


def _require_current_submodules(snapshot: Snapshot, model: Path) -> None:
    """For a model that seems unchanged: the change may have moved its submodule, which git does not check out."""
    inner = (each for each in model.resolve().parents if snapshot.top in each.parents and (each / ".git").exists())
    for folder in inner:
        name = folder.relative_to(snapshot.top).as_posix()
        wanted = git.git(snapshot.top, "rev-parse", "--verify", "--quiet", f":{name}")
        earlier = git.git(snapshot.top, "rev-parse", "--verify", "--quiet", f"{snapshot.commit}:{name}")
        if wanted and wanted not in (earlier, git.commit_named(folder, "HEAD")):
            raise UsageError(
                f"The submodule {name} has changed, but its files are still the old ones. "
                "Run: git submodule update --recursive"
            )


def can_have_history(model: Path) -> bool:
    top = git.top_of(model.parent)
    file = parts.decoder_in(model) if parts.is_model_folder(model) else model
    return top is not None and (not git.is_ignored(file) or dvc.pointer_to(top, file) is not None)


def _has_config_in_git(model: Path) -> bool:
    return all(can_have_history(path) for path in config.files_beside(model) if path.is_file())
