"""Running git, and finding a repository and a commit. A failure of git is never taken for a 'no'."""

import os
import subprocess
import sys
from pathlib import Path
from typing import IO

from ..support.errors import UsageError

# A hook is given these for its own folder. With them, git would take any other folder for the top of the repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
_USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")


class NoHistory(UsageError):
    """There is no repository, or it has no such commit."""


def environment(**added: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK} | added


def git_bytes(
    folder: Path, *arguments: str, given: bytes = b"", to: IO[bytes] | None = None, **variables: str
) -> bytes | None:
    """What git prints, unless it goes `to` a file. None if git answers a question with 'no'."""
    command, output = ["git", "-C", os.fspath(folder), *arguments], to or subprocess.PIPE
    try:
        done = subprocess.run(
            command, input=given, stdout=output, stderr=subprocess.PIPE, env=environment(LC_ALL="C", **variables)
        )
    except FileNotFoundError:
        raise UsageError("Reading a model from history needs git. Install it.") from None
    complaints = [
        line
        for line in done.stderr.decode(errors="replace").splitlines()
        if line.strip() and not line.startswith("warning:")
    ]
    if not done.returncode:
        return done.stdout or b""
    if done.returncode == 1 and not complaints:
        return None
    message = " ".join(" ".join(complaints[:6]).split())
    kind = NoHistory if "not a git repository (or any" in message else UsageError
    raise kind(f"git {next(each for each in arguments if each[0] != '-')} failed in {folder}: {message}")


def git(folder: Path, *arguments: str, **variables: str) -> str | None:
    output = git_bytes(folder, *arguments, given=b"", to=None, **variables)
    # Not os.fsdecode, which on Windows refuses a name that is not UTF-8.
    return None if output is None else output.decode(sys.getfilesystemencoding(), "surrogateescape").removesuffix("\n")


def top_of(folder: Path) -> Path | None:
    """The top of the repository that holds this folder, or its nearest parent that exists."""
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.is_dir())
    if ".git" in (real := existing.resolve()).parts:  # as where git-annex keeps its files
        existing = Path(*real.parts[: real.parts.index(".git")])
    try:
        return Path(git(existing, "rev-parse", "--show-toplevel") or "")
    except NoHistory:
        return None


def is_ignored(path: Path) -> bool:
    folder = path.absolute().parent.resolve()
    return top_of(folder) is not None and git(folder, "check-ignore", "-q", "--", path.name) is not None


def added_since(top: Path, commit: str) -> list[Path]:
    """The files of the working tree that the commit did not have, apart from ignored ones."""
    tracked = git(top, "diff", "--name-only", "-z", "--no-renames", "--diff-filter=A", commit, "--")
    untracked = git(top, "ls-files", "-z", "--others", "--exclude-standard")
    return [top / name for name in f"{tracked or ''}{untracked or ''}".split("\0") if name]


def is_left_out(top: Path, path: Path) -> bool:
    """Whether git has this file, and a sparse checkout keeps it from the working tree."""
    if not path.resolve().is_relative_to(top):
        return False
    return (git(top, "--literal-pathspecs", "ls-files", "-t", "--", str(path)) or "").startswith("S ")


def commit_named(top: Path, name: str) -> str | None:
    return git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")


def current_branch(top: Path) -> str | None:
    return git(top, "symbolic-ref", "--quiet", "--short", "HEAD")


def branches(top: Path) -> set[str]:
    """Ours and those of the remotes, as 'main' and 'origin/main'."""
    return set((git(top, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/remotes") or "").split())


def default_branch(top: Path) -> str | None:
    """None if it cannot be told."""
    if remote := git(top, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    names = {name.removeprefix("origin/") for name in branches(top)}
    if usual := [
        name for name in (git(top, "config", "init.defaultBranch"), *_USUAL_DEFAULT_BRANCHES) if name in names
    ]:
        return usual[0]
    return current_branch(top) if len(names) < 2 else None


def is_shallow(top: Path) -> bool:
    return git(top, "rev-parse", "--is-shallow-repository") == "true"


def fetching(top: Path, ref: str) -> str:
    """A command that brings this commit with its history. It never makes a clone shallow."""
    command = "git fetch --unshallow origin" if is_shallow(top) else "git fetch origin"
    if any(mark in ref for mark in "~^"):
        return command
    if len(ref) == 40 and all(digit in "0123456789abcdef" for digit in ref):
        return f"{command} {ref}"
    return f"{command} --tags '+refs/heads/*:refs/remotes/origin/*'"


def commit_of(top: Path, ref: str) -> str | None:
    """None for the branch of a repository that has no commit yet."""
    # A CI checkout has origin/main, but no main.
    if commit := commit_named(top, ref) or commit_named(top, f"origin/{ref}"):
        return commit
    if ref in ("HEAD", current_branch(top)) and not branches(top):
        return None
    if is_shallow(top):
        raise NoHistory(f"This shallow clone lacks '{ref}'. Fetch it with: {fetching(top, ref)}")
    raise NoHistory(f"This repository has no commit '{ref}'. Check the name, or fetch it with: {fetching(top, ref)}")


def commit_before_the_change(top: Path, ref: str, *, judges_head: bool) -> str | None:
    """For a branch, the merge base, so that what others have merged since does not count.

    On that branch itself the merge base is HEAD. With `judges_head`, it is then HEAD's first parent.
    """
    commit, head, name = (
        commit_of(top, ref),
        commit_named(top, "HEAD"),
        ref.removeprefix("refs/heads/").removeprefix("refs/remotes/"),
    )
    # Either copy of the branch may lag behind the other.
    tips = sorted({name, f"origin/{name}"} & branches(top)) if name != "HEAD" else []
    if not (commit and head and tips):
        return commit
    base = git(top, "merge-base", head, *(commit_named(top, tip) or commit for tip in tips))
    if base is None and is_shallow(top):
        raise UsageError(
            f"This shallow clone lacks the commit at which it left '{ref}'. Fetch it with: {fetching(top, ref)}"
        )
    if base is None:
        raise UsageError(f"This branch has no commit in common with '{ref}'. Name the baseline's commit itself.")
    if not (judges_head and base == head and current_branch(top) in (None, name, name.partition("/")[2])):
        return base
    parents = [
        line[7:]
        for line in (git(top, "cat-file", "commit", head) or "").partition("\n\n")[0].splitlines()
        if line.startswith("parent ")
    ]
    if parents and not commit_named(top, parents[0]):
        raise UsageError("This shallow clone lacks the commit before the last. Fetch it with: git fetch --deepen=1")
    return parents[0] if parents else head


def check_out(top: Path, commit: str, target: Path) -> None:
    """The commit's files, without those in Git LFS. The repository is left as it is."""
    variables = {"GIT_INDEX_FILE": f"{target}.index", "GIT_LFS_SKIP_SMUDGE": "1"}
    git(top, "read-tree", commit, **variables)
    git(top, "checkout-index", "--all", f"--prefix={target}/", **variables)
