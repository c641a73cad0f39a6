"""Files that DVC keeps. Git says which those are, and DVC's own program fetches them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ..support.errors import UsageError
from .git import environment, git

_PATH = re.compile(r"""^[ -]*path: *(['"]?)(.+?)\1\s*$""", re.MULTILINE)


def is_pointer(path: Path) -> bool:
    return path.suffix == ".dvc" or path.name == "dvc.lock"


def named_by(pointer: Path, text: str) -> list[Path]:
    """The files and folders that a pointer stands for."""
    return [Path(os.path.normpath(pointer.parent / name)) for _, name in _PATH.findall(text)]


def pointer_to(top: Path, path: Path) -> Path | None:
    """The file in the working tree through which DVC keeps this one."""
    names = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*.dvc", "*dvc.lock") or ""
    real = path.parent.resolve() / path.name
    for pointer in (top / name for name in names.split("\0") if (top / name).is_file()):
        if any(real.is_relative_to(each) for each in named_by(pointer, pointer.read_text("utf-8", errors="replace"))):
            return pointer
    return None


def _dvc(top: Path, path: Path, *arguments: str) -> str:
    """Runs in the DVC project of `path`. In the arguments, {} stands for that path."""
    project = next((each for each in path.parents if each.is_relative_to(top) and (each / ".dvc").is_dir()), top)
    name = path.relative_to(project).as_posix()
    program = shutil.which("dvc") or shutil.which("dvc", path=Path(sys.executable).parent)
    if program is None:
        raise UsageError(f"{name} is kept in DVC, whose program is not installed. Install it with: pip install dvc")
    words = [f"./{name}" if word == "{}" else word for word in arguments]
    variables = environment(DVC_NO_ANALYTICS="1")
    done = subprocess.run([program, *words], cwd=project, env=variables, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[-400:]
        raise UsageError(
            f"DVC cannot give the baseline's {name} ({cause}). Check that 'dvc fetch --all-commits' works."
        )
    return done.stdout.decode(errors="replace")


def files_in(top: Path, commit: str, folder: Path) -> list[Path]:
    listed = json.loads(_dvc(top, folder, "list", "--recursive", "--json", "--rev", commit, ".", "{}"))
    return [folder / each["path"] for each in listed]


def copy(top: Path, commit: str, path: Path, target: Path) -> None:
    _dvc(top, path, "get", "--rev", commit, "--out", str(target), ".", "{}")


def is_stale(top: Path, path: Path) -> bool:
    """Whether the file is missing, or is another than its pointer names."""
    status = json.loads(_dvc(top, path, "data", "status", "--granular", "--json"))
    changes = status.get("uncommitted", {})
    return any(path.match(name) for kind in ("modified", "deleted") for name in changes.get(kind, []))
