"""Running git, and finding a repository and a commit."""

import os
import subprocess
import sys
from pathlib import Path

from ..support import files
from ..support.errors import UsageError


def git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    output = git_bytes(folder, *arguments)
    # Not os.fsdecode, which on Windows refuses a name that is not UTF-8.
    return None if output is None else output.decode(sys.getfilesystemencoding(), "surrogateescape").removesuffix("\n")


def git_bytes(folder: Path, *arguments: str) -> bytes | None:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise UsageError("Reading a model from history needs git. Install it.") from None
    return None if done.returncode else done.stdout


def top_of(folder: Path) -> Path | None:
    """The top of the repository that holds this folder, or its nearest parent that exists."""
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.is_dir())
    top = git(existing, "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def is_ignored(path: Path) -> bool:
    return git(path.absolute().parent, "check-ignore", "-q", "--", path.name) is not None


def is_trackable(folder: Path, path: Path) -> bool:
    """Whether the file lies in `folder`'s repository, and git does not ignore it."""
    top = top_of(folder)
    return top is not None and path.absolute().parent.resolve().is_relative_to(top) and not is_ignored(path)


def commit_of(top: Path, ref: str) -> str | None:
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


def write_output(top: Path, arguments: list[str], given: bytes, target: Path, cure: str) -> None:
    environment = os.environ | {"GIT_LFS_SKIP_SMUDGE": "0"}
    with files.replacing(target) as file:
        done = subprocess.run(
            ["git", "-C", top, *arguments], input=given, stdout=file, stderr=subprocess.PIPE, env=environment
        )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(f"{cure} ({cause})")
