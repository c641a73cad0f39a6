"""What `execnet run` costs beside its inferences, as ratios whose two sides take turns in one run.

    python scripts/bench_run.py [MEASUREMENT...]

Each figure is the median of the turns. Without a name, every measurement is made.
"""

import os
import pty
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from graphs import layers
from tabulate import tabulate

EXECNET = [sys.executable, "-m", "execnet_bench"]
SECONDS_PER_UNIT = {"µs": 1e-6, "ms": 1e-3, "s": 1.0}
Row = tuple[str, list[float], str]
"""What was measured, its ratio in each turn, and the goal."""
Timed = tuple[float, bytes]
"""A command's seconds, and the end of what it printed."""


def to_pipe(command: list[str]) -> Timed:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        end = last_of(child.stdout.fileno())
    assert child.returncode == 0, command
    return time.perf_counter() - began, end


def to_file(command: list[str]) -> Timed:
    with tempfile.TemporaryFile() as file:
        began = time.perf_counter()
        subprocess.run(command, stdout=file, check=True)
        seconds = time.perf_counter() - began
        file.seek(0)
        return seconds, last_of(file.fileno())


def to_terminal(command: list[str]) -> Timed:
    ours, theirs = pty.openpty()
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        end = last_of(ours)
    os.close(ours)
    assert child.returncode == 0, command
    return time.perf_counter() - began, end


def last_of(descriptor: int) -> bytes:
    end = b""
    with suppress(OSError):  # that is how a terminal ends
        while chunk := os.read(descriptor, 2**16):
            end = end[-2048:] + chunk
    return end


def overall_seconds(printed: bytes) -> float:
    text = re.sub(r"\x1b\[[\d;]*m", "", printed.decode(errors="replace"))
    found = re.search(r"overall time +([\d.,]+) (\S+)", text)
    assert found, text
    return float(found[1].replace(",", "")) * SECONDS_PER_UNIT[found[2]]


def tiny_model(folder: Path) -> str:
    return str(layers(folder / "tiny.onnx", 1, 16, 1))


def many_rows(folder: Path) -> Iterator[Row]:
    """200,000 inferences, less a command that runs two, against the time of the inferences."""
    for name, model in {"2 µs model": tiny_model(folder), "digits": "example:digits"}.items():
        command = [*EXECNET, "run", model, "-N", "-P", "2", "-I"]
        for place, timed in {"a pipe": to_pipe, "a file": to_file, "a terminal": to_terminal}.items():
            timed([*command, "2"])
            ratios = []
            for _ in range(3):
                start_up, (seconds, printed) = timed([*command, "2"])[0], timed([*command, "200000"])
                ratios.append((seconds - start_up) / overall_seconds(printed))
            yield f"200,000 rows of {name} to {place}, against the inferences", ratios, "2 or less"


def start_up(folder: Path) -> Iterator[Row]:
    """One inference of a tiny model, against importing the runtime."""
    runtime = [sys.executable, "-c", "import onnxruntime"]
    for name, model in {"2 µs model": tiny_model(folder), "digits": "example:digits"}.items():
        command = [*EXECNET, "run", model]
        to_pipe(command), to_pipe(runtime)
        ratios = [to_pipe(command)[0] / to_pipe(runtime)[0] for _ in range(9)]
        yield f"run of {name}, against import onnxruntime", ratios, "1.8 or less"


MEASUREMENTS: dict[str, Callable[[Path], Iterator[Row]]] = {"many-rows": many_rows, "start-up": start_up}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(MEASUREMENTS):
        sys.exit(f"There is no measurement '{min(unknown)}'. Choose from {', '.join(MEASUREMENTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, and a checkout may not. Both sides get theirs in a first, untimed run.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        rows = [
            [what, f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}", goal]
            for name in names or MEASUREMENTS
            for what, ratios, goal in MEASUREMENTS[name](Path(folder))
        ]
    print(tabulate(rows, ["measured", "ratio", "range", "goal"], disable_numparse=True))


if __name__ == "__main__":
    main(sys.argv[1:])
