"""What `execnet run` costs beside its inferences, as ratios whose two sides take turns in one run.

    python scripts/bench_run.py [MEASUREMENT...]

Each figure is the median of the turns. Without a name, every measurement is made.
"""

import json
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
from typing import IO

import numpy as np
from graphs import Builder, layers
from PIL import Image
from tabulate import tabulate

from execnet_bench.support.system import usable_cpus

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


def figures_of(command: list[str]) -> np.ndarray:
    """The throughput that a run reports, and the one over its whole overall time."""
    (run,) = json.loads(subprocess.run([*command, "--json", "-"], capture_output=True, check=True).stdout)["runs"]
    return np.array([run["summary"]["throughput_per_s"], run["summary"]["count"] / run["overall_ms"] * 1e3])


def kept_outputs(folder: Path) -> Iterator[Row]:
    """A product of two matrices with its output kept, against the same with -N."""
    for size, rows, count in (("4 kB", 1, 20_000), ("400 kB", 100, 2000), ("4 MB", 1000, 300)):
        graph = Builder()
        graph.output("y", graph.node("MatMul", graph.input("x", [rows, 128]), graph.weights(128, 1000)), [rows, 1000])
        model = str(graph.save(folder / "product.onnx"))
        for cpus, workers in (("a spare CPU", usable_cpus() - 1), ("no spare CPU", usable_cpus())):
            command = [*EXECNET, "run", model, "-P", str(workers), "--threads", "1", "-I", str(count)]
            reported, overall = np.transpose([figures_of(command) / figures_of([*command, "-N"]) for _ in range(5)])
            yield f"{size} outputs, {cpus}: throughput against -N", list(reported), "0.9 or more"
            yield "  the same over the overall time", list(overall), ""


def peak_bytes(command: list[str], given: IO[bytes] | None = None) -> int:
    """From a small process, since a child's peak starts at the size of its parent."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return int(
        subprocess.run([sys.executable, "-c", script, *command], stdin=given, stdout=subprocess.PIPE, check=True).stdout
    )


def many_lines(folder: Path) -> Iterator[Row]:
    """Every line differs, so every output does."""
    command, peaks = [*EXECNET, "run", tiny_model(folder), "-d", "-"], []
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryFile() as file:
            file.writelines(b"[%d%s]\n" % (number, b",1" * 15) for number in range(count))
            file.seek(0)
            peaks.append(peak_bytes(command, file))
    yield "peak memory for 1,000,000 lines on stdin, against 100,000", [peaks[1] / peaks[0]], "1"


def many_images(folder: Path) -> Iterator[Row]:
    """A classifier of 224x224 images into 1,000 classes."""
    graph = Builder()
    pooled = graph.node("ReduceMean", graph.input("x", [1, 3, 224, 224]), axes=[2, 3], keepdims=0)
    graph.output("y", graph.node("MatMul", pooled, graph.weights(3, 1000)), [1, 1000])
    command = [*EXECNET, "run", str(graph.save(folder / "classifier.onnx")), "-P", "2", "--top-k", "1"]
    for count in (100, 10_000):
        (folder / str(count)).mkdir()
        for index in range(count):
            Image.new("RGB", (320, 240), index * 1601).save(folder / str(count) / f"{index}.jpg")
    for form in ("jsonl", "plain"):
        few, many = (peak_bytes([*command, "--format", form, "-d", str(folder / name)]) for name in ("100", "10000"))
        yield f"peak memory for 10,000 images, against 100, as {form}", [many / few], "1"


MEASUREMENTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "many-rows": many_rows,
    "start-up": start_up,
    "kept-outputs": kept_outputs,
    "many-lines": many_lines,
    "many-images": many_images,
}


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
