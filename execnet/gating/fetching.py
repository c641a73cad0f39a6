"""A case's own command, which brings its model from a store that git does not know."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from ..sources import git
from ..support import clock, files
from ..support.errors import UsageError
from ..support.options import show_duration


class Fetcher:
    """Runs each command once in each folder, since cases may share one."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._began_ns = timeout, clock.wall_ns()
        self._run_once, self.checkout = cache(self._run), cache(_checkout)

    def fetch(self, command: str, folder: Path, model: str, commit: str = "") -> Path:
        """`commit` is the baseline's, if `folder` lies in a checkout of that."""
        where = " in the baseline" if commit else ""
        if cause := self._run_once(command, folder, commit):
            raise UsageError(f"Its fetch command failed{where}: {cause}")
        if not (folder / model).exists():
            raise UsageError(f"Its fetch command did not make {model}{where}. It runs in the gate file's folder.")
        return folder / model

    def has_left_alone(self, model: Path) -> bool:
        """Whether the file is older than any command that has run."""
        return model.stat().st_ctime_ns < self._began_ns

    def _run(self, command: str, folder: Path, commit: str) -> str:
        """Returns why it failed, if it did."""
        folder.mkdir(parents=True, exist_ok=True)
        variables = git.environment(EXECNET_COMMIT=commit or "HEAD", PWD=str(folder))
        # To a file, since a pipe would be held open by whatever the command has left running.
        with (files.scratch_folder() / "log").open("w+", errors="replace") as log:
            try:
                done = subprocess.run(
                    command,
                    shell=True,
                    cwd=folder,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self._timeout,
                )
            except subprocess.TimeoutExpired:
                return f"it ran past --case-timeout {show_duration(self._timeout)}."
            if not done.returncode:
                return ""
            # It may hold a secret. CI masks those in its log, but not in the reports that it uploads.
            log.seek(0)
            print(log.read().strip().rpartition("\n")[2], file=sys.stderr)
        return f"exit code {done.returncode}. The last line that it printed is on stderr."


def _checkout(top: Path, commit: str) -> Path:
    target = files.scratch_folder() / top.name
    git.check_out(top, commit, target)
    return target
