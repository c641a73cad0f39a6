"""From the name of a baseline to the place where it lies."""

import shutil
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from ...graph.parts import is_model_folder
from ...runtimes import is_function, model_suffixes
from ...sources import git
from ...sources.locate import locate_from
from ...support.errors import UsageError
from ..fetching import Fetcher
from ..succession import Succession
from ..suite import Entry, Suite
from .baseline import Baseline, Place, refuse_a_link_to_itself
from .commit import InCommit
from .folder import InFolder


class Places:
    def __init__(self, suite: Suite, fetcher: Fetcher, *, judges_head: bool = False) -> None:
        """With `judges_head`, the baseline on a branch itself is the commit before the last."""
        self._suite, self._fetcher, self._folder = suite, fetcher, suite.folder.resolve()
        self.resolve = cache(partial(git.commit_before_the_change, judges_head=judges_head))
        self.named, self.commit = cache(self._named), cache(self._commit)

    def _commit(self, ref: str) -> InCommit:
        return InCommit(ref, self._suite, self.resolve, self._fetcher)

    def _named(self, name: str) -> Place:
        path = self._folder / name
        if name.startswith("git:") and name.count(":") >= 2:
            return _OneModel(name, self._folder, self.commit(name.split(":")[1]))
        if name.startswith(("example:", "hf:")) or path.is_file() or is_function(path) or is_model_folder(path):
            return _OneModel(name, self._folder)
        if path.is_dir():
            refuse_ambiguous(name, self._folder)
            return InFolder(name, self._folder)
        if name.endswith((*model_suffixes(), "/")) or name.startswith((".", "/")):
            raise UsageError(f"The baseline {name} does not exist. Check the path.")
        return self.commit(name.removeprefix("git:"))


class _OneModel:
    """Every case that names it is compared with this very model."""

    def __init__(self, name: str, folder: Path, commit: InCommit | None = None) -> None:
        self._name, self._folder, self._commit = name, folder, commit

    def succession(self, entries: Sequence[Entry]) -> Succession:
        return Succession()

    def find(self, entry: Entry, earlier: Entry | None, own: Path) -> Baseline:
        if self._commit is None:
            path = locate_from(self._folder, self._name)
            if self._name != entry.model:  # naming one file twice is deliberate
                refuse_a_link_to_itself(path, own)
            return Baseline(self._name, path, entry.settings)
        name = self._name.split(":", 2)[2]
        snapshot = self._commit.snapshot(self._folder / name)
        path, pins = snapshot.model(self._folder, name), self._commit.pins
        return Baseline(self._name, path, entry.settings, snapshot.commit or "", snapshot.is_head, pins=pins)


def refuse_ambiguous(name: str, folder: Path) -> None:
    """For the name of a folder, which a branch or a tag may have too."""
    if name.endswith("/") or name.startswith((".", "/")) or not shutil.which("git"):
        return
    if git.top_of(folder) and git.git(folder, "show-ref", "--", name):
        raise UsageError(f"'{name}' is both a folder and a branch or tag. Write {name}/ or git:{name}.")
