"""Finding what each case is compared with."""

import filecmp
import fnmatch
import glob
import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..results.notices import Notice, Notices
from ..runtimes import model_suffixes, open_model
from ..sources import genai, git, history
from ..sources.locate import SCHEMES, locate
from ..support.errors import UsageError


@dataclass
class Baseline:
    source: str
    path: Path | None
    """None if the model is new since then."""
    commit: str = ""
    is_head: bool = False
    is_ignored: bool = False
    """Git ignores the model, so no commit will ever have it."""
    is_only_linked: bool = False
    """Git has a link to the model, and not its content."""
    is_empty_folder: bool = False
    earlier_name: Path | None = None
    """Where it lay in the baseline, if that is not its own place."""
    notices: Notices = field(default_factory=Notices)


class Baselines:
    def __init__(self, folder: Path) -> None:
        """`folder` is the gate file's, from which all paths start."""
        self._folder = folder.resolve()
        self._snapshots: dict[tuple[str, Path], history.Snapshot] = {}

    def locate(self, source: str) -> Path:
        return history.locate(source, self._folder) if source.startswith("git:") else self._folder / locate(source)

    def find(self, baseline: str, model: str, libraries: Sequence[str] = ()) -> Baseline:
        """`libraries` are the custom operators that the case loads."""
        if self._is_a_model(baseline):
            return self._named_model(baseline, model)
        if (self._folder / baseline).is_dir():
            refuse_ambiguous(baseline, self._folder)
            return self._in_folder(baseline, model)
        if baseline.endswith((*model_suffixes(), "/")) or baseline.startswith((".", "/")):
            raise UsageError(f"The baseline {baseline} does not exist. Check the path.")
        if model.startswith(SCHEMES):
            raise UsageError(f"{model} has no history in this repository. Give the case a model file as its baseline.")
        return self._in_git(baseline.removeprefix("git:"), model, libraries)

    def _is_a_model(self, baseline: str) -> bool:
        is_named = baseline.startswith(("example:", "hf:")) or baseline.count(":") >= 2
        return is_named or (self._folder / baseline).is_file()

    def decoder_of(self, baseline: str, model_folder: str) -> str | None:
        """The decoder that a language model's folder had in the baseline, which may have had another name."""
        name = (Path(model_folder) / genai.NAME).as_posix()
        if self._is_a_model(baseline) or (baseline.startswith((".", "/")) and not (self._folder / baseline).is_dir()):
            return None
        if (self._folder / baseline).is_dir():
            config = self._in_folder(baseline, name).path
        else:
            config = self._snapshot(baseline.removeprefix("git:"), self._folder / name).copy_of(self._folder / name)
        if config is None:
            return None
        return (Path(model_folder) / genai.decoder_file(config.parent).relative_to(config.parent)).as_posix()

    def _named_model(self, baseline: str, model: str) -> Baseline:
        path = self.locate(baseline)
        found = Baseline(baseline, path)
        if baseline.startswith("git:"):
            _, ref, name = baseline.split(":", 2)
            snapshot = self._snapshot(ref, self._folder / name)
            found.commit, found.is_head = snapshot.commit or "", snapshot.is_head
        elif baseline != model and not model.startswith(SCHEMES):
            found.notices += _link_notices(path, self.locate(model))
        return found

    def _in_folder(self, baseline: str, model: str) -> Baseline:
        root, parts = self._folder / baseline, _below(self._folder, model)
        own = None if model.startswith(SCHEMES) else self.locate(model)
        # The folder may mirror the whole project, or the gate file's own folder, or hold only the models.
        places = [root.joinpath(*parts[start:]) for start in range(len(parts))]
        if own and ".." in Path(model).parts and not _is_same_place(root / model, own):
            places.insert(0, root / model)
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            return Baseline(baseline, None, is_empty_folder=not any(root.rglob(f"*{Path(model).suffix}")))
        if own and _is_same_place(path, own):
            raise UsageError(f"The baseline {baseline} holds this very file. Give a folder of the earlier models.")
        found = Baseline(baseline, path, earlier_name=None if path == places[0] else path)
        if own:
            found.notices += _link_notices(path, own)
        return found

    def file_beside(self, baseline: Baseline, name: str) -> Path | None:
        """The baseline's own version of a file that goes with the model. `name` starts from the model's folder."""
        if baseline.source.startswith("git:") and baseline.source.count(":") >= 2:
            _, ref, model = baseline.source.split(":", 2)
            path = Path(os.path.normpath((self._folder / locate(model)).parent / name))
            return self._snapshot(ref, path).copy_of(path)
        if baseline.path is not None and (baseline.path.parent / name).is_file():
            return baseline.path.parent / name
        return None

    def lies_in(self, baseline: str, model: str) -> bool:
        """Whether a model is itself one of the earlier models, as when a wide pattern has matched it."""
        root = (self._folder / baseline).resolve()
        if not root.is_dir() or self._folder.is_relative_to(root) or model.startswith(SCHEMES):
            return False
        return self.locate(model).parent.resolve().is_relative_to(root)

    def _snapshot(self, ref: str, path: Path) -> history.Snapshot:
        key = (ref, path.parent)
        if key not in self._snapshots:
            self._snapshots[key] = history.Snapshot.seen_from(self._folder, ref, path)
        return self._snapshots[key]

    def _in_git(self, ref: str, model: str, libraries: Sequence[str]) -> Baseline:
        path = self._folder / locate(model)
        snapshot = self._snapshot(ref, path)
        found = Baseline(f"git:{ref}:{model}", path, snapshot.commit or "", snapshot.is_head)
        for library in (self._folder / name for name in libraries):
            if library.is_file() and snapshot.has(library) and not snapshot.holds([library]):
                found.notices.add(
                    "library-changed",
                    f"{library.name} has changed since {ref}, but both sides load the new one. To judge it, name a "
                    "copy of the old one as custom-ops in baseline-options.",
                )
        if path.is_file() and snapshot.holds([path, *open_model(model, path).files[1:]]):
            if snapshot.only_links_to(path) and ".git" not in path.resolve().parts:
                found.is_only_linked = True
                found.notices.add(
                    "only-a-link", "Git keeps only a link to it, so a change to the file itself cannot be seen."
                )
            return found
        found.path = snapshot.extract(path)
        if found.path is None and not path.is_file():
            open_model(model, path)  # which says that it does not exist
        if found.path is None and (earlier := snapshot.earlier_name(path)):
            found.source, found.earlier_name = f"git:{ref}:{os.path.relpath(earlier, self._folder)}", earlier
            found.path = snapshot.extract(earlier)
        found.is_ignored = found.path is None and git.is_ignored(path)
        return found

    def removed(self, baseline: str, pattern: str, renamed: Collection[Path]) -> list[str]:
        """The models that a pattern matched in the baseline, and that are gone."""
        root = self._folder / baseline
        if root.is_dir():
            parts = _below(self._folder, pattern)
            prefix = Path(pattern).parents[len(parts) - 1]
            if ".." in Path(pattern).parts:
                gone = [name for name in glob.glob(pattern, root_dir=root) if not (self._folder / name).exists()]
                if gone:
                    return sorted(gone)
            for start in range(len(parts)):
                if matches := glob.glob(str(Path(*parts[start:])), root_dir=root, recursive=True):
                    names = [prefix.joinpath(*parts[:start], name) for name in matches if root / name not in renamed]
                    return sorted(name.as_posix() for name in names if not (self._folder / name).exists())
            return []
        if root.is_file() or ":" in baseline.removeprefix("git:"):
            return []
        whole = Path(os.path.normpath(self._folder / pattern))
        snapshot = self._snapshot(baseline.removeprefix("git:"), whole)
        paths = snapshot.paths_below(snapshot.top)
        return sorted(
            Path(os.path.relpath(path, self._folder)).as_posix()
            for path in [*paths, *(each.parent for each in paths if each.name == genai.NAME)]
            if _matches(path.parts, whole.parts) and not path.exists() and path not in renamed
        )


def refuse_ambiguous(name: str, folder: Path) -> None:
    """For the name of a folder, which a branch or a tag may have too."""
    if name.endswith("/") or name.startswith((".", "/")) or not shutil.which("git"):
        return
    if git.git(folder, "show-ref", "--", name):
        raise UsageError(f"'{name}' is both a folder and a branch or tag. Write {name}/ or git:{name}.")


def _is_same_place(first: Path, second: Path) -> bool:
    return first.parent.resolve() / first.name == second.parent.resolve() / second.name


def _link_notices(baseline: Path, own: Path) -> list[Notice]:
    """Two links into one store of models are fine. A link to the model's own file can never show a change."""
    if own.is_symlink() or baseline.resolve() != own.resolve():
        return []
    return [Notice("only-a-link", f"Its baseline {baseline} is a link to the model itself, so no change can be seen.")]


def _below(folder: Path, model: str) -> tuple[str, ...]:
    """A model's path without the part that leads up or away, so that it can be looked for in another folder."""
    path = Path(os.path.normpath(model))
    if path.is_absolute():
        return path.relative_to(folder).parts if path.is_relative_to(folder) else path.parts[1:]
    return tuple(part for part in path.parts if part != "..")


def matches(model: str, pattern: str) -> bool:
    return _matches(Path(model).parts, Path(pattern.replace("\\", "/")).parts)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As glob does, on a path that no longer exists."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return (parts[0] == pattern[0] or fnmatch.fnmatchcase(parts[0], pattern[0])) and _matches(parts[1:], pattern[1:])


def have_same_files(first: Path, second: Path) -> bool:
    if first == second:
        return True
    ours, theirs = (open_model(str(path), path).files for path in (first, second))
    filecmp.clear_cache()  # it would trust a file's size and date
    return len(ours) == len(theirs) and all(filecmp.cmp(a, b, shallow=False) for a, b in zip(ours, theirs, strict=True))
