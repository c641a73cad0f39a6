"""A temporary folder must not outlast its process, even one that is killed and cannot remove it."""

import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

_MARK = ".in-use"
# The pipe closes when its only writer ends, in whatever way. In the background, it is no child that we must wait for.
_REMOVE_AT_END_OF_INPUT = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0") &'


def claim(folder: Path) -> ExitStack:
    """The folder counts as in use until the stack is closed or this process ends."""
    held = ExitStack()
    with suppress(OSError):  # a folder without the mark is never taken for a leftover
        if os.name != "posix":
            held.enter_context((folder / _MARK).open("x"))  # Windows lets no one remove a file that is open
            return held
        _lock(folder, held)
        (folder / _MARK).touch()
        _remove_when_closed(folder, held)
    return held


def remove_abandoned(pattern: str, parent: Path) -> None:
    """For when everything was killed at once, as at the end of a CI job."""
    for mark in parent.glob(f"{pattern}/{_MARK}"):
        with suppress(OSError), ExitStack() as held:
            if os.name == "posix":
                _lock(mark.parent, held)
            else:
                mark.unlink()
            shutil.rmtree(mark.parent, ignore_errors=True)


def _lock(folder: Path, held: ExitStack) -> None:
    """Raises OSError if another process has it."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    held.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_when_closed(folder: Path, held: ExitStack) -> None:
    reading, writing = os.pipe()
    held.callback(os.close, writing)
    with open(reading, "rb") as pipe:
        subprocess.run(
            ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, folder.absolute()],
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
