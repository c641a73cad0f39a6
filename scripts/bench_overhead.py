"""What execnet adds to a run: latency, start-up and memory, each beside its peer in the same run.

    python scripts/bench_overhead.py [latency] [start] [overlap] [million] [flat] [cold]

Run it with the Python of an installed wheel. `cold` needs hyperfine, and `overlap` and `cold` fetch MiniLM.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # here, and in every child

import numpy as np
import onnxruntime
from graphs import layers

import execnet_bench
from execnet_bench.sources.locate import locate

EXECNET = str(Path(sys.executable).with_name("execnet"))
MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def interleaved(ours: Callable[[], float], theirs: Callable[[], float], turns: int) -> tuple[float, float, float]:
    """Each one's median, and the median of our ratio to theirs."""
    pairs = [{side: side() for side in random.sample([ours, theirs], 2)} for _ in range(turns)]
    medians = (statistics.median(pair[side] for pair in pairs) for side in (ours, theirs))
    return *medians, statistics.median(pair[ours] / pair[theirs] for pair in pairs)


def binding_loop_us(model: Path, shape: tuple[int, int], count: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    binding = session.io_binding()
    values = [
        onnxruntime.OrtValue.ortvalue_from_numpy(np.random.default_rng(0).random(shape, np.float32)) for _ in "xy"
    ]
    binding.bind_ortvalue_input("x", values[0])
    binding.bind_ortvalue_output("y", values[1])
    times = []
    for _ in range(count):
        start = time.perf_counter_ns()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1000


def run_us(model: Path, count: int) -> float:
    return execnet_bench.run(model, iterations=count, threads=1, do_not_print_output=True).runs[0].summary.p50_ms * 1000


def latency() -> None:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    for count, width, batch, runs in ((1, 16, 1, 3000), (56, 96, 1, 600), (40, 128, 64, 40)):
        model = layers(Path("model.onnx"), count, width, batch)
        ours, theirs, ratio = interleaved(
            partial(run_us, model, runs), partial(binding_loop_us, model, (batch, width), runs), 31
        )
        print(f"latency: execnet run {ours:.2f} µs, an IOBinding loop {theirs:.2f} µs, ratio {ratio:.3f}")
    os.sched_setaffinity(0, allowed)


def finished(*command: object) -> tuple[float, bytes]:
    """Its seconds, and what it printed."""
    began = time.perf_counter()
    printed = subprocess.check_output([str(word) for word in command])
    return time.perf_counter() - began, printed


def peak_mb(*command: object) -> tuple[float, bytes]:
    """Through a small launcher, since a child's peak starts at its parent's."""
    launcher = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    printed = finished(sys.executable, "-S", "-c", launcher, *command)[1]
    return int(printed.rsplit(maxsplit=1)[1]) * 1024 / 1e6, printed


def start() -> None:
    model = layers(Path("model.onnx"), 1, 16)
    for words in (["run", model], ["--help"]):
        ours, theirs, ratio = interleaved(
            lambda words=words: finished(EXECNET, *words)[0],
            lambda: finished(sys.executable, "-c", "import onnxruntime")[0],
            21,
        )
        print(f"start: execnet {words[0]} {ours * 1000:.0f} ms, the import {theirs * 1000:.0f} ms, ratio {ratio:.2f}")


def overlap() -> None:
    def throughput(**options: object) -> float:
        result = execnet_bench.run(
            locate(MINILM), threads=1, iterations=32, input_sets=8, do_not_print_output=True, **options
        )
        return result.runs[0].summary.throughput_per_s

    for name, options in (("pool", {"workers": 2}), ("futures", {"simultaneous_iterations": 2})):
        two, one, ratio = interleaved(partial(throughput, **options), partial(throughput, workers=1), 5)
        print(f"overlap: MiniLM on two {name} workers {two:.1f}/s, on one {one:.1f}/s, ratio {ratio:.2f}")


def million() -> None:
    peak, printed = peak_mb(EXECNET, "run", layers(Path("model.onnx"), 1, 16), "-P", 2, "-I", 10**6, "-N")
    count = next(
        line for line in printed[-2000:].decode(errors="replace").splitlines() if line.strip().startswith("inferences")
    )
    print(f"million: {' '.join(count.split())}, at a peak of {peak:.0f} MB")


def flat() -> None:
    model = layers(Path("model.onnx"), 1, 16)
    short, long = (peak_mb(EXECNET, "bench", model, "--duration", each)[0] for each in ("6s", "60s"))
    print(f"flat: a 60 s run peaks at {long:.0f} MB, a 6 s run at {short:.0f} MB, ratio {long / short:.2f}")


def cold() -> None:
    model = locate(MINILM.replace("model.onnx", "model_quantized.onnx"))
    Path("minimal.py").write_text(
        f"import os, numpy, onnxruntime\nsession = onnxruntime.InferenceSession({str(model)!r})\n"
        "session.run(None, {each.name: numpy.ones((1, 128), 'int64') for each in session.get_inputs()})\nos._exit(0)\n"
    )

    def hyperfine_ms() -> float:
        command = ["hyperfine", "-N", "--runs", "3", "--export-json", "times.json", f"{sys.executable} minimal.py"]
        subprocess.run(command, check=True, capture_output=True)
        return json.loads(Path("times.json").read_text())["results"][0]["median"] * 1000

    ours, theirs, ratio = interleaved(
        lambda: float(finished(EXECNET, "bench", model, "--cold", 3, "--print", "cold")[1]), hyperfine_ms, 9
    )
    print(f"cold: execnet bench --cold {ours:.0f} ms, hyperfine {theirs:.0f} ms, ratio {ratio:.3f}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (latency, start, overlap, million, flat, cold)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
