"""A model as it was in a git commit, with its external data and its LFS content."""

import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .. import runtimes
from ..support import files
from ..support.errors import UsageError

_MAX_LINKS = 8


def git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise UsageError("Reading a model from history needs git. Install it.") from None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def locate(source: str) -> Path:
    ref, _, name = source.removeprefix("git:").partition(":")
    if not ref or not name:
        raise UsageError(f"'{source}' names no file. Write git:REF:PATH, as in git:main:models/model.onnx.")
    # From here, as a shell would take it; or from the repository's top, as git would.
    found = extract(ref, Path(name)) or extract(ref, _top(Path.cwd()) / name)
    if found is None:
        raise UsageError(f"{name} is not in the commit {ref}. Check the path.")
    return found


def is_trackable(folder: Path, path: Path) -> bool:
    """Whether the file lies in `folder`'s repository, and git does not ignore it."""
    place = path.absolute().parent.resolve() / path.name
    return place.is_relative_to(_top(folder)) and git(place.parent, "check-ignore", "-q", "--", path.name) is None


def is_unchanged(ref: str, model: Path, its_files: Sequence[Path]) -> bool:
    """Whether the commit holds exactly these files, which spares copying them out of it."""
    top = _top(model.absolute().parent)
    commit = _commit(top, ref)
    return commit is not None and all(_holds(top, commit, path) for path in its_files)


def _holds(top: Path, commit: str, path: Path) -> bool:
    inside = Path(os.path.relpath(path.parent.resolve() / path.name, top))
    entry = (git(top, "--literal-pathspecs", "ls-tree", commit, "--", inside.as_posix()) or "").split()
    if entry[1:2] != ["blob"] or entry[0] == "120000":
        return False
    with path.open("rb") as file:
        header = b"blob %d\0" % path.stat().st_size
        digest = hashlib.file_digest(file, lambda: hashlib.new("sha1" if len(entry[2]) == 40 else "sha256", header))
    return digest.hexdigest() == entry[2]


def extract(ref: str, path: Path) -> Path | None:
    """A copy of `path` as it was at `ref`; None if it was not there yet."""
    folder = next(each for each in path.absolute().parents if each.is_dir())
    top = _top(folder)
    commit = _commit(top, ref)
    inside = Path(os.path.relpath(path.parent.resolve() / path.name, top))
    target = files.scratch_folder() / path.name
    if commit is None or not _copy(top, commit, inside, target):
        return None
    for name in runtimes.for_file(target).companion_files(target):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UsageError(f"{path} at {ref} looks for weights outside its folder ({name}).")
        if not _copy(top, commit, inside.parent / name, target.parent / name):
            raise UsageError(f"{path} at {ref} keeps its weights in {name}, which that commit lacks.")
    return target


def _top(folder: Path) -> Path:
    top = git(folder, "rev-parse", "--show-toplevel")
    if top is None:
        raise UsageError(f"{folder} is not in a git repository that this user may read, so it has no history.")
    return Path(top)


def _commit(top: Path, ref: str) -> str | None:
    """None for the branch of a repository that has no commit yet."""
    # A CI checkout has origin/main, but no main.
    for name in (ref, f"origin/{ref}"):
        if commit := git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
            return commit
    if ref in ("HEAD", git(top, "symbolic-ref", "--short", "HEAD")):
        return None
    branch = ref.removeprefix("origin/")
    if any(mark in ref for mark in "~^"):
        fetch = "git fetch --unshallow"
    else:
        is_hash = len(ref) == 40 and all(digit in "0123456789abcdef" for digit in ref)
        fetch = f"git fetch --depth=1 origin {ref if is_hash else f'{branch}:refs/remotes/origin/{branch}'}"
    if git(top, "rev-parse", "--is-shallow-repository") == "true":
        raise UsageError(f"This shallow clone lacks '{ref}'. Fetch it with: {fetch}")
    raise UsageError(f"This repository has no commit '{ref}'. Check the name, or fetch it with: {fetch}")


def _copy(top: Path, commit: str, path: Path, target: Path) -> bool:
    for _ in range(_MAX_LINKS):
        entry = (git(top, "--literal-pathspecs", "ls-tree", commit, "--", path.as_posix()) or "").split()
        if entry[1:2] != ["blob"]:
            return False
        if entry[0] != "120000":
            break
        path = Path(os.path.normpath(path.parent / (git(top, "cat-file", "blob", entry[2]) or "")))
    target.parent.mkdir(parents=True, exist_ok=True)
    _write_output(top, ["cat-file", "blob", entry[2]], b"", target, f"git cannot read {path}")
    if target.stat().st_size < 1024 and (pointer := target.read_bytes()).startswith(b"version https://git-lfs"):
        cure = f"{path} is in Git LFS. Install git-lfs, and run: git lfs fetch origin {commit}"
        _write_output(top, ["lfs", "smudge", "--", path.as_posix()], pointer, target, cure)
    return True


def _write_output(top: Path, arguments: list[str], given: bytes, target: Path, cure: str) -> None:
    environment = os.environ | {"GIT_LFS_SKIP_SMUDGE": "0"}
    with files.replacing(target) as file:
        done = subprocess.run(
            ["git", "-C", top, *arguments], input=given, stdout=file, stderr=subprocess.PIPE, env=environment
        )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(f"{cure} ({cause})")
