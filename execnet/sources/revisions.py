"""The commits in a range that changed a model, for git:FIRST..LAST:PATH."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..graph import config
from ..support.errors import UsageError
from .git import fetching, git, is_shallow
from .history import Snapshot

_RANGE = re.compile(r"git:([^:]*?)\.\.(\.?)([^:]*):(.*)", re.DOTALL)
_WEIGHTS = (".bin", ".data", ".onnx_data", ".weights", ".pb")


class Revision(NamedTuple):
    commit: str
    """Abbreviated."""
    title: str
    path: Path
    """What the model was called then."""


class _Change(NamedTuple):
    status: str
    old: str
    new: str


def is_range(source: str) -> bool:
    return _RANGE.fullmatch(source) is not None


def revisions(source: str) -> list[Revision]:
    """The oldest first, along the first parents, so that a merge counts as one change."""
    match = _RANGE.fullmatch(source)
    assert match
    first, third_dot, last, name = match.groups()
    if third_dot or not first or not name:
        raise UsageError(f"'{source}' is no range of commits. Write it as in git:v1.0..HEAD:model.onnx.")
    folder = Path.cwd().resolve()
    end = Snapshot.seen_from(folder, last or "HEAD", folder / name)
    top, start = end.top, Snapshot(end.top, first)
    path = end.place_of(folder / name) or end.place_of(top / name)
    if path is None or not path.is_relative_to(top):
        raise UsageError(f"{name} is not in the commit {end.ref}. Give the path that it has there.")
    if git(top, "merge-base", "--is-ancestor", str(start.commit), str(end.commit)) is None:
        if is_shallow(top):
            raise UsageError(f"This shallow clone lacks the history. Fetch it with: {fetching(top, first)}")
        raise UsageError(f"{first} does not come before {end.ref}. Put an earlier commit of the same branch first.")
    found, inner, is_in_dvc = [], path.relative_to(top).as_posix(), end.is_in_dvc(path)
    for commit, title, changes in _log(top, f"{start.commit}..{end.commit}"):
        if any(each.status != "R100" and _concerns(each.new, inner, is_in_dvc=is_in_dvc) for each in changes):
            found.append(Revision(commit, title, top / inner))
        inner = _earlier_name(inner, changes)
    if start.has(top / inner):
        commit, _, title = (git(top, "log", "-1", "--format=%h %s", str(start.commit)) or "").partition(" ")
        found.append(Revision(commit, title, top / inner))
    return found[::-1]


def _log(top: Path, span: str) -> Iterator[tuple[str, str, list[_Change]]]:
    """The newest first."""
    listing = ("--first-parent", "-m", "--find-renames", "--name-status", "-z", "--no-show-signature")
    words = iter((git(top, "log", *listing, "--format=:%h %s", span, "--") or "").split("\0"))
    commits: list[tuple[str, list[_Change]]] = []
    for word in filter(None, (each.lstrip("\n") for each in words)):
        if word.startswith(":"):
            commits.append((word[1:], []))
        else:
            old = next(words)
            commits[-1][1].append(_Change(word, old, next(words) if word[0] in "RC" else old))
    for heading, changes in commits:
        commit, _, title = heading.partition(" ")
        yield commit, title, changes


def _concerns(changed: str, model: str, *, is_in_dvc: bool) -> bool:
    """Whether it is the model, a part of it, what holds it, or a file that says how it is fed."""
    path, own = PurePosixPath(changed.removesuffix(".dvc")), PurePosixPath(model)
    if path.is_relative_to(own) or own.is_relative_to(path) or (is_in_dvc and path.name == "dvc.lock"):
        return True
    if path.parent == own.parent and (path.name.startswith(own.name) or path.suffix in _WEIGHTS):
        return True
    return Path(changed) in config.files_beside(Path(model))


def _earlier_name(model: str, changes: list[_Change]) -> str:
    """A model that was moved and also changed looks to git like one file that went and another that came."""
    gone = [each.old for each in changes if each.status == "D"]
    for each in changes:
        old, new = each.old.removesuffix(".dvc"), each.new.removesuffix(".dvc")
        if each.status[0] == "R" and new == model:
            return old
        if each.status[0] == "R" and new.startswith(f"{model}/") and old.endswith(rest := new.removeprefix(model)):
            return old.removesuffix(rest)
        alike = [name for name in gone if PurePosixPath(name).suffix == PurePosixPath(each.new).suffix]
        if each.status == "A" and new == model and len(alike) == 1:
            return alike[0].removesuffix(".dvc")
    return model
