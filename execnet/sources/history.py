"""Files as a git commit had them, whatever lay on their path: links, submodules, Git LFS or DVC."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from .. import runtimes
from ..graph import config
from ..graph import parts as model_parts
from ..support import files
from ..support.errors import UsageError
from . import dvc
from .git import NoHistory, commit_named, commit_of, git, git_bytes, top_of

_MAX_LINKS = 40
_LARGEST_POINTER = 1024
_LFS_POINTER = b"version https://git-lfs"

Resolve = Callable[[Path, str], str | None]
"""From a repository and a name to the commit."""


@dataclass(frozen=True)
class _Blob:
    repository: Path
    commit: str
    path: str
    identifier: str
    size: int


@dataclass(frozen=True)
class _InDvc:
    repository: Path
    commit: str
    path: Path


_Content = _Blob | _InDvc | Path


@dataclass(frozen=True)
class _Found:
    content: _Content
    """A path if a link led out of git's keeping. Git then knows only where the file is, not what it held."""
    place: Path
    """Where it lay, once every link had been followed."""


def locate(source: str, folder: Path | None = None) -> Path:
    """For git:REF:PATH."""
    ref, _, name = source.removeprefix("git:").partition(":")
    if not ref or not name:
        raise UsageError(f"'{source}' names no file. Write git:REF:PATH, as in git:main:models/model.onnx.")
    if ".." in ref:
        raise UsageError(f"'{source}' is a range of commits. Give it to compare, as its only model.")
    folder = (folder or Path.cwd()).resolve()
    return Snapshot.seen_from(folder, ref, folder / name).model(folder, name)


class Snapshot:
    """One commit of one repository. All paths are absolute, and are spelt as they would be in its working tree."""

    def __init__(self, top: Path, ref: str, resolve: Resolve = commit_of) -> None:
        self.top, self.ref, self.commit, self._resolve = top, ref, resolve(top, ref), resolve
        # Many cases ask the same questions, and each answer costs a process.
        self._find, self._dvc_files_in = cache(self._look_for), cache(partial(dvc.files_in, top, self.commit or ""))

    @classmethod
    def seen_from(cls, folder: Path, ref: str, path: Path, resolve: Resolve = commit_of) -> "Snapshot":
        """In `folder`'s repository, or in that of `path` if the path never passes through it."""
        top = top_of(folder)
        if top is None or _parts_below(top, path) is None:
            top = top_of(path.parent)
        if top is None:
            raise NoHistory(f"{path.parent} is not in a git repository, so it has no history. Name another baseline.")
        try:
            return cls(top, ref, resolve)
        except NoHistory:
            # The name may be one of an inner repository. A submodule's branch of the same name is no baseline, though.
            inner = top_of(path.parent)
            if inner is None or inner == top:
                raise
            if _is_submodule(inner) and not git(inner, "rev-parse", "--verify", "--quiet", f"refs/tags/{ref}"):
                raise
            return cls(inner, ref, resolve)

    @property
    def is_head(self) -> bool:
        return self.commit is not None and self.commit == commit_named(self.top, "HEAD")

    def holds(self, paths: Sequence[Path]) -> bool:
        """Whether the commit has exactly these files. That is much quicker than copying them out of it."""
        return all((found := self._find(path)) and _has_content(found.content, path) for path in paths)

    def has(self, path: Path) -> bool:
        return bool(self._find(path) or self._find(path / config.GENAI) or self._optimums_decoder(path))

    def place_of(self, path: Path) -> Path | None:
        """Where a model lay, once every link has been followed."""
        found = self._find(path)
        return found.place if found else path if self.has(path) else None

    def only_links_to(self, path: Path) -> bool:
        """Whether the commit merely points at this very file, and so cannot show an earlier state of it."""
        found = self._find(path)
        return found is not None and isinstance(found.content, Path) and found.content.samefile(path)

    def copy_of(self, path: Path) -> Path | None:
        """One file as the commit had it, in a folder of its own. None if it was not there yet."""
        found = self._find(path)
        if found is None:
            return None
        return _copy_to_scratch(found.content, path.name)

    def is_in_dvc(self, path: Path) -> bool:
        return (found := self._find(path)) is not None and isinstance(found.content, _InDvc)

    def model(self, folder: Path, name: str) -> Path:
        """A copy of a model that must be there. Its name starts from `folder`, as in a shell, or else from the top."""
        found = self.extract(folder / name) or self.extract(self.top / name)
        if found is None:
            raise UsageError(f"{name} is not in the commit {self.ref}. Check the path.")
        return found

    def extract(self, path: Path) -> Path | None:
        """A copy of a model or of its folder, with every file that it needs. None if it was not there yet."""
        target = files.scratch_folder() / path.parent.name / path.name
        model = path
        if settings := self._find(path / config.GENAI):
            _copy(settings.content, target / config.GENAI)
            model = path / self._inside(path, os.path.relpath(model_parts.decoder_in(target), target))
        elif decoder := self._optimums_decoder(path):
            model = path / decoder
        copy = target / model.relative_to(path)
        if not self._copy_with_its_weights(model, copy):
            return None
        for beside, its_copy in zip(config.files_beside(model), config.files_beside(copy), strict=True):
            if (described := self._find(beside)) and not its_copy.exists():
                _copy(described.content, its_copy)
        for part in model_parts.parts_beside(copy).values():
            self._copy_with_its_weights(model.parent / part.relative_to(copy.parent), part)
        return target

    def _copy_with_its_weights(self, model: Path, copy: Path) -> bool:
        """False if the commit lacks the model."""
        if not (found := self._find(model)):
            return False
        _copy(found.content, copy)
        try:
            names = runtimes.for_file(copy).companion_files(copy)
        except UsageError as error:  # the copy's path means nothing to the user
            raise UsageError(str(error).replace(str(copy), f"{model.name} at {self.ref}")) from None
        for name in names:
            companion = self._find(model.parent / self._inside(model, name)) or self._find(found.place.parent / name)
            if companion is None:
                raise UsageError(f"{model} at {self.ref} keeps its weights in {name}, which that commit lacks.")
            _copy(companion.content, copy.parent / name)
        return True

    def _optimums_decoder(self, folder: Path) -> str | None:
        """If the commit had an encoder-decoder model there. Its listing alone misses what lies behind a link."""
        if not folder.is_dir() and folder.suffix in (".json", *runtimes.model_suffixes()):
            return None
        listed = self.paths(lambda kept: folder.is_relative_to(kept) or folder in kept.parents)
        names = [path.relative_to(folder).as_posix() for path in listed if folder in path.parents[:2]]
        names += [*model_parts.USUAL_NAMES, *model_parts.names_in(folder)]
        present = (name for name in set(names) if name.endswith(".onnx") and self._find(folder / name))
        return model_parts.decoder_among(present, f"{folder} at {self.ref}")

    def _inside(self, path: Path, name: str) -> str:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UsageError(f"{path} at {self.ref} looks for weights outside its folder ({name}).")
        return name

    def earlier_name(self, path: Path) -> Path | None:
        """What this file was called in the commit, if it has been renamed since."""
        if self.commit is None or not path.parent.resolve().is_relative_to(self.top):
            return None
        name = (path.parent.resolve() / path.name).relative_to(self.top).as_posix()
        for old, new in self._renames:
            if new == name:
                name = old
                if self.has(self.top / name):
                    return self.top / name
        return None

    @cached_property
    def _renames(self) -> list[tuple[str, str]]:
        """Newest first: what is not yet committed, then each commit, and last the change as a whole."""
        listing = ("--name-status", "-z", "--diff-filter=R", "--find-renames")
        steps = [("diff", *listing, "HEAD"), ("log", *listing, "--format=", f"{self.commit}..HEAD")]
        steps.append(("diff", *listing, str(self.commit)))
        return re.findall(r"R\d+\0([^\0]*)\0([^\0]*)", "\0".join(git(self.top, *step, "--") or "" for step in steps))

    def paths(self, may_lie_in: Callable[[Path], bool]) -> list[Path]:
        """Every file that the commit had. A folder in DVC is opened only if what is wanted `may_lie_in` it."""
        in_folders = [path for kept in self._kept_by_dvc if may_lie_in(kept) for path in self._dvc_files_in(kept)]
        return [*self._in_git, *self._kept_by_dvc, *in_folders]

    @cached_property
    def _in_git(self) -> list[Path]:
        return _listing(self.top, self.commit) if self.commit else []

    @cached_property
    def _kept_by_dvc(self) -> list[Path]:
        kept = []
        for pointer in filter(dvc.is_pointer, self._in_git):
            if found := self._walk(pointer.relative_to(self.top).parts):
                kept += dvc.named_by(pointer, _copy_to_scratch(found.content, "pointer").read_text("utf-8", "replace"))
        # A lock file also names the code that its stages run.
        in_git = {folder for path in self._in_git for folder in (path, *path.parents)} if kept else set()
        return [path for path in kept if path not in in_git and path.is_relative_to(self.top)]

    def _look_for(self, path: Path) -> _Found | None:
        real = path.parent.resolve() / path.name
        for spelling in dict.fromkeys((path, real)):
            parts = _parts_below(self.top, spelling)
            found = self._walk(parts) if parts else None
            if found and (isinstance(found.content, _Blob) or not self._other_repository(found.place.parent)):
                return found
            if found:
                real = found.place
                break
        # A repository of its own, inside this one or beside it, has its own commit of that name.
        other = self._other_repository(real.parent)
        return Snapshot(other, self.ref, self._resolve)._find(real) if other else self._in_dvc(real)

    def _in_dvc(self, path: Path) -> _Found | None:
        kept = next((each for each in self._kept_by_dvc if path.is_relative_to(each)), None)
        is_in_a_folder = kept and kept != path and kept.suffix not in runtimes.model_suffixes()
        if path == kept or (is_in_a_folder and path in self._dvc_files_in(kept)):
            return _Found(_InDvc(self.top, self.commit or "", path), path)
        return None

    def _other_repository(self, folder: Path) -> Path | None:
        top = top_of(folder)
        if top is None or top == self.top or self.top.is_relative_to(top):
            return None
        return None if _is_submodule(top) else top

    def _walk(self, parts: Sequence[str]) -> _Found | None:
        """Follow a path name by name, as the system would have in a checkout of the commit."""
        if self.commit is None:
            return None
        commits, here, waiting, links = {self.top: self.commit}, self.top, deque(parts), 0
        while waiting:
            name = waiting.popleft()
            here = here.parent if name == ".." else here / name
            if name == ".." and here.is_relative_to(self.top):
                continue
            if name == ".git" or not here.is_relative_to(self.top):
                outside = here.joinpath(*waiting)
                if name != ".git" and (back := _parts_below(self.top, outside)):
                    here, waiting = self.top, deque(back)
                    continue
                return _outside(outside, self.ref) if links else None
            if here == self.top:
                continue
            repository = max((top for top in commits if top in here.parents), key=lambda top: len(top.parts))
            inside = here.relative_to(repository).as_posix()
            entry = git(repository, "--literal-pathspecs", "ls-tree", "-l", commits[repository], "--", inside)
            if not entry:
                return None
            mode, kind, identifier, size = entry.split()[:4]
            if kind == "commit":
                commits[here] = _submodule_commit(here, identifier)
            elif mode == "120000":
                links += 1
                if links > _MAX_LINKS:
                    raise UsageError(f"The link {here} leads to itself in the commit {self.ref}.")
                target = Path(git(repository, "cat-file", "blob", identifier) or "")
                waiting.extendleft(reversed(target.parts))
                here = here.parent
            elif kind == "blob":
                blob = _Blob(repository, commits[repository], inside, identifier, int(size))
                return None if waiting else _Found(blob, here)
        return None


def _is_submodule(top: Path) -> bool:
    return bool(git(top, "rev-parse", "--show-superproject-working-tree"))


def _parts_below(top: Path, path: Path) -> tuple[str, ...] | None:
    """The rest of a path after it has reached `top`, with its links and its '..' left as they are."""
    for count in range(1, len(path.parts) + 1):
        if Path(*path.parts[:count]).resolve() == top:
            return path.parts[count:]
    return None


def _outside(path: Path, ref: str) -> _Found | None:
    if not path.is_file() and path in config.files_beside(path):  # most models have none of those
        return None
    if not path.is_file():
        raise UsageError(f"In the commit {ref}, a link leads to {path}, which is not here. Fetch or restore that file.")
    return _Found(path, path.resolve())


def _submodule_commit(folder: Path, commit: str) -> str:
    if not folder.is_dir() or top_of(folder) != folder:
        raise UsageError(f"The submodule {folder} is not checked out. Run: git submodule update --init --recursive")
    if commit_named(folder, commit) is None:
        raise UsageError(
            f"The submodule lacks the baseline's commit. Fetch it with: git -C {folder} fetch origin {commit}"
        )
    return commit


def _listing(top: Path, commit: str) -> list[Path]:
    paths = []
    for entry in filter(None, (git(top, "ls-tree", "-r", "-z", commit) or "").split("\0")):
        about, _, name = entry.partition("\t")
        if about.split()[1] != "commit":
            paths.append(top / name)
        elif (top / name).is_dir() and top_of(top / name) == top / name:
            paths += _listing(top / name, about.split()[2])
    return paths


def _pointer(blob: _Blob) -> bytes | None:
    """The Git LFS pointer that stands in for the content, if there is one."""
    if blob.size >= _LARGEST_POINTER:
        return None
    text = git_bytes(blob.repository, "cat-file", "blob", blob.identifier) or b""
    return text if text.startswith(_LFS_POINTER) else None


def _has_content(content: _Content, path: Path) -> bool:
    if isinstance(content, Path):
        return content.samefile(path)
    if isinstance(content, _InDvc):  # only a copy can tell
        return False
    with path.open("rb") as file:
        if pointer := _pointer(content):
            return f"oid sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}".encode() in pointer
        if path.stat().st_size != content.size:
            return False
        algorithm = "sha1" if len(content.identifier) == 40 else "sha256"
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, b"blob %d\0" % content.size))
    return digest.hexdigest() == content.identifier


def _copy_to_scratch(content: _Content, name: str) -> Path:
    target = files.scratch_folder() / name
    _copy(content, target)
    return target


def _copy(content: _Content, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        with content.open("rb") as source, files.replacing(target) as file:
            file.writelines(iter(lambda: source.read(1 << 20), b""))
    elif isinstance(content, _InDvc):
        dvc.copy(content.repository, content.commit, content.path, target)
    elif pointer := _pointer(content):
        try:
            with files.replacing(target) as file:
                git_bytes(
                    content.repository,
                    "lfs",
                    "smudge",
                    "--",
                    content.path,
                    given=pointer,
                    to=file,
                    GIT_LFS_SKIP_SMUDGE="0",
                )
        except UsageError as error:
            cure = f"Install git-lfs, and run: git lfs fetch origin {content.commit}"
            raise UsageError(f"{content.path} is in Git LFS, and {error}. {cure}") from None
    else:
        with files.replacing(target) as file:
            git_bytes(content.repository, "cat-file", "blob", content.identifier, to=file)
