"""Files as a git commit had them, whatever lay on their path: links, submodules or Git LFS."""

import hashlib
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .. import runtimes
from ..support import files
from ..support.errors import UsageError
from .git import commit_of, git, git_bytes, top_of, write_output

_MAX_LINKS = 40
_LARGEST_POINTER = 1024
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class _Blob:
    repository: Path
    commit: str
    path: str
    identifier: str
    size: int


@dataclass(frozen=True)
class _Found:
    content: _Blob | Path
    """A path if a link led out of git's keeping. Git then knows only where the file is, not what it held."""
    place: Path
    """Where it lay, once every link had been followed."""


def locate(source: str, folder: Path | None = None) -> Path:
    """For git:REF:PATH. The path starts from `folder`, as in a shell, or else from the top, as in git."""
    ref, _, name = source.removeprefix("git:").partition(":")
    if not ref or not name:
        raise UsageError(f"'{source}' names no file. Write git:REF:PATH, as in git:main:models/model.onnx.")
    folder = (folder or Path.cwd()).resolve()
    snapshot = Snapshot.seen_from(folder, ref, folder / name)
    found = snapshot.extract(folder / name) or snapshot.extract(snapshot.top / name)
    if found is None:
        raise UsageError(f"{name} is not in the commit {ref}. Check the path.")
    return found


class Snapshot:
    """One commit of one repository. All paths are absolute, and are spelt as they would be in its working tree."""

    def __init__(self, top: Path, ref: str) -> None:
        self.top, self.ref, self.commit = top, ref, commit_of(top, ref)

    @classmethod
    def seen_from(cls, folder: Path, ref: str, path: Path) -> "Snapshot":
        """In `folder`'s repository, or in that of `path` if the path never passes through it."""
        top = top_of(folder)
        if top is None or _parts_below(top, path) is None:
            top = top_of(path.parent)
        if top is None:
            raise UsageError(f"{path.parent} is not in a git repository that this user may read, so it has no history.")
        try:
            return cls(top, ref)
        except UsageError:
            # The name may be one of an inner repository. A submodule's branch of the same name is no baseline, though.
            inner = top_of(path.parent)
            if inner is None or inner == top:
                raise
            if _is_submodule(inner) and not git(inner, "rev-parse", "--verify", "--quiet", f"refs/tags/{ref}"):
                raise
            return cls(inner, ref)

    @property
    def is_head(self) -> bool:
        return self.commit is not None and self.commit == git(self.top, "rev-parse", "--verify", "--quiet", "HEAD")

    def holds(self, paths: Sequence[Path]) -> bool:
        """Whether the commit has exactly these files. That is much quicker than copying them out of it."""
        return all((found := self._find(path)) and _has_content(found.content, path) for path in paths)

    def has(self, path: Path) -> bool:
        return self._find(path) is not None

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

    def extract(self, path: Path) -> Path | None:
        """A copy of the model with every file that it needs. None if it was not there yet."""
        found = self._find(path)
        if found is None:
            return None
        target = _copy_to_scratch(found.content, path.name)
        for name in runtimes.for_file(target).companion_files(target):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise UsageError(f"{path} at {self.ref} looks for weights outside its folder ({name}).")
            companion = self._find(path.parent / name) or self._find(found.place.parent / name)
            if companion is None:
                raise UsageError(f"{path} at {self.ref} keeps its weights in {name}, which that commit lacks.")
            _copy(companion.content, target.parent / name)
        return target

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

    def paths_below(self, folder: Path) -> list[Path]:
        """Every file that the commit had in a folder, with those of its submodules."""
        if self.commit is None or not folder.is_relative_to(self.top):
            return []
        return [path for path in _listing(self.top, self.commit) if path.is_relative_to(folder)]

    def _find(self, path: Path) -> _Found | None:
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
        return Snapshot(other, self.ref)._find(real) if other else None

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


def _outside(path: Path, ref: str) -> _Found:
    if not path.is_file():
        raise UsageError(f"In the commit {ref}, a link leads to {path}, which is not here. Fetch or restore that file.")
    return _Found(path, path.resolve())


def _submodule_commit(folder: Path, commit: str) -> str:
    if not folder.is_dir() or top_of(folder) != folder:
        raise UsageError(f"The submodule {folder} is not checked out. Run: git submodule update --init --recursive")
    if git(folder, "cat-file", "-e", f"{commit}^{{commit}}") is None:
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


def _has_content(content: _Blob | Path, path: Path) -> bool:
    if isinstance(content, Path):
        return content.samefile(path)
    with path.open("rb") as file:
        if pointer := _pointer(content):
            return f"oid sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}".encode() in pointer
        if path.stat().st_size != content.size:
            return False
        algorithm = "sha1" if len(content.identifier) == 40 else "sha256"
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, b"blob %d\0" % content.size))
    return digest.hexdigest() == content.identifier


def _copy_to_scratch(content: _Blob | Path, name: str) -> Path:
    target = files.scratch_folder() / name
    _copy(content, target)
    return target


def _copy(content: _Blob | Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        with content.open("rb") as source, files.replacing(target) as file:
            file.writelines(iter(lambda: source.read(1 << 20), b""))
    elif pointer := _pointer(content):
        cure = f"{content.path} is in Git LFS. Install git-lfs, and run: git lfs fetch origin {content.commit}"
        write_output(content.repository, ["lfs", "smudge", "--", content.path], pointer, target, cure)
    else:
        arguments = ["cat-file", "blob", content.identifier]
        write_output(content.repository, arguments, b"", target, f"git cannot read {content.path}")
