"""`execnet bench` against a plain C loop, interleaved over fresh loads, with two Python tools beside them.

    python scripts/bench_c_loop.py FOLDER_OF_onnxruntime_c_api.h [LOADS]

The header is in conda-forge's onnxruntime-cpp. The peers are onnxruntime_test and, if it is installed, Polygraphy.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # here, and in every child

import numpy as np
import onnxruntime
from graphs import layers
from tabulate import tabulate

from execnet_bench import Settings
from execnet_bench.measuring.concurrency import concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.measurement import Measurement
from execnet_bench.measuring.subject import Subject
from execnet_bench.process.child import Child
from execnet_bench.stats.summary import summary_of
from execnet_bench.support import system

MODELS = {"2 nodes": (1, 16, 1), "8 nodes": (4, 256, 16), "112 nodes": (56, 96, 1), "80 nodes": (40, 128, 128)}
BLOCKS, BLOCK_SECONDS = 8, 0.025
LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
HOST = """
import ctypes, os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import onnxruntime
(options := onnxruntime.SessionOptions()).register_custom_ops_library(sys.argv[1])
ctypes.CDLL(sys.argv[1]).main(6, (ctypes.c_char_p * 6)(*map(os.fsencode, sys.argv[1:])))
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
Figures = tuple[float, float]
"""The median in ns, and inferences a second."""


class Ours:
    """The steps of `execnet bench`, held open in a child process so that they can take turns with the C loop."""

    def __init__(self, model: Path, callers: int) -> None:
        settings = Settings.of(threads=1, workers=callers if callers > 1 else 0)
        loaded = LoadedModel(Subject.of(str(model), settings))
        self._measurement = Measurement([loaded], concurrency(settings))
        self._measurement.prepare()
        self._measurement.load()
        if loaded.wants_native(loaded.typical_ns()):
            loaded.switch_to_native()

    def block(self) -> Figures:
        self._measurement.begin()
        self._measurement.measure(BLOCK_SECONDS)
        summary = summary_of(self._measurement.samples[0])
        return summary.p50_ms * 1e6, summary.throughput_per_s


def build(header: str, folder: Path) -> Path:
    c_loop, source = folder / "c_loop", Path(__file__).with_name("c_loop.c")
    for output in ([c_loop], [c_loop.with_suffix(".so"), "-shared", "-fPIC"]):
        subprocess.run(["cc", "-O2", "-I", header, source, "-ldl", "-pthread", "-o", *output], check=True)
    return c_loop


def hosted(c_loop: Path, model: Path, shape: tuple[int, int], callers: int) -> subprocess.Popen:
    """The C loop on Python's own copy of the runtime."""
    arguments = [c_loop.with_suffix(".so"), LIBRARY, model, *map(str, shape), str(callers)]
    return subprocess.Popen([sys.executable, "-c", HOST, *arguments], **PIPES)


def c_block(process: subprocess.Popen, seconds: float = BLOCK_SECONDS) -> Figures:
    print(seconds, file=process.stdin, flush=True)
    median, rate = map(float, process.stdout.readline().split())
    return median, rate


def one_load(c_loop: Path, model: Path, shape: tuple[int, int], callers: int) -> list[float]:
    """The C loop's median in ns, and our ratios in latency and throughput to it and to the standalone one."""
    arguments = [LIBRARY, model, *map(str, shape), str(callers)]
    with (
        hosted(c_loop, model, shape, callers) as same_runtime,
        subprocess.Popen([c_loop, *arguments], **PIPES) as alone,
        Child(Settings()) as ours,
    ):
        ours.call(Ours, model, callers)
        sides = [partial(c_block, same_runtime), partial(c_block, alone), partial(ours.call, "block")]
        turns = [{side: side() for side in random.sample(sides, 3)} for _ in range(BLOCKS + 1)][1:]
    same_copy, other_copy, execnet = (np.array([turn[side] for turn in turns]) for side in sides)
    return [np.median(same_copy[:, 0]), *np.median(execnet / same_copy, 0), *np.median(execnet / other_copy, 0)]


def peers_us(model: Path, c_ns: float) -> list[str]:
    """Each as its own command reports it: a mean, on its default threads."""
    count = str(min(5000, round(3e8 / c_ns)))
    commands = {
        r"avg latency: ([\d.e-]+)": ["onnxruntime_test", model, count],
        r"Average inference time: ([\d.e-]+)": [
            "polygraphy",
            "run",
            model,
            "--onnxrt",
            "--sequential-runners",
            "--warm-up",
            "20",
            "--iterations",
            count,
        ],
    }
    found = []
    for pattern, (name, *arguments) in commands.items():
        program = shutil.which(name, path=Path(sys.executable).parent)
        runs = [subprocess.check_output([program, *arguments], text=True) for _ in range(3)] if program else []
        found.append(
            f"{np.median([float(re.search(pattern, out)[1]) for out in runs]) * 1000:.1f}" if runs else "absent"
        )
    return found


def main(header: str, loads: str = "12") -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    cpus, rows = system.allowed_cpus(), []
    with tempfile.TemporaryDirectory() as folder:
        c_loop = build(header, Path(folder))
        for name, (count, width, batch) in MODELS.items():
            model = layers(Path(folder, "model.onnx"), count, width, batch)
            for callers in (1, 2):
                os.sched_setaffinity(0, cpus[:callers])  # virtual CPUs differ in speed, so both sides get the same
                figures = [one_load(c_loop, model, (batch, width), callers) for _ in range(int(loads))]
                os.sched_setaffinity(0, cpus)
                c_ns, *ratios = np.median(figures, axis=0)
                peers = peers_us(model, c_ns) if callers == 1 else []
                rows.append([name, callers, f"{c_ns / 1000:.2f}", *(f"{each:.3f}" for each in ratios), *peers])
    ratios = ["latency", "throughput", "latency, standalone", "throughput, standalone"]
    headers = ["model", "callers", "C loop, µs", *ratios, "onnxruntime_test, µs", "Polygraphy, µs"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    import bench_c_loop  # under its own name, which the child can import

    bench_c_loop.main(*sys.argv[1:])
