"""Trials of a long benchmark, which go on from where they were stopped."""

import fcntl
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Key = tuple[str, ...]


def execnet(*words: object, folder: Path | None = None) -> tuple[dict, int, float]:
    """Run the whole command, and return its JSON result, its exit code and its seconds."""
    began = time.monotonic()
    command = [sys.executable, "-m", "execnet_bench", *map(str, words), "--json", "-"]
    done = subprocess.run(command, capture_output=True, cwd=folder)
    seconds = time.monotonic() - began
    if not done.stdout:
        raise RuntimeError(done.stderr.decode())
    return json.loads(done.stdout), done.returncode, seconds


class Trials:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._log = folder, folder / "trials.jsonl"

    def read(self, *start: str) -> list[dict]:
        """The finished trials whose keys start with these words."""
        trials = map(json.loads, self._log.read_text().splitlines()) if self._log.exists() else ()
        return [each for each in trials if tuple(each["key"][: len(start)]) == start]

    @contextmanager
    def alone(self) -> Iterator[None]:
        """`flock FOLDER/lock COMMAND` runs other work between two trials, without disturbing either."""
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        time.sleep(0.05)

    def run(self, planned: Mapping[Key, int], trial: Callable[[Key, int], dict]) -> None:
        """Each key's trials are spread over the whole time, so that none has the machine's good hour to itself."""
        done = Counter(tuple(each["key"]) for each in self.read())
        todo = [(key, number) for key, count in planned.items() for number in range(done[key], count)]
        for key, number in sorted(todo, key=lambda each: (each[1] + 0.5) / planned[each[0]]):
            with self.alone():
                found = trial(key, number)
            with self._log.open("a") as log:
                print(json.dumps({"key": key, **found}), file=log)
