"""The pool, futures and open loop on two workers, against the back-to-back loop, a C loop and two Python peers.

    python scripts/bench_schedulers.py FOLDER_OF_onnxruntime_c_api.h [TURNS]

Everything takes turns in one run, and each figure is the median of its ratios to the loop of the same turn. The header
is in conda-forge's onnxruntime-cpp. LoadGen is PyPI's mlcommons-loadgen, and Silero is in PyPI's silero-vad.
"""

import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import bench_c_loop
import numpy as np
from graphs import layers
from real_models import plain_session
from tabulate import tabulate

import execnet_bench as execnet

MODELS = {"2 µs": (1, 16, 1), "50 µs": (4, 256, 16), "1 ms": (40, 128, 128)}
SECONDS = 0.12
Figures = tuple[float, float]
"""The median in µs, and inferences per second."""


def figures(result: execnet.Result, scheduler: str) -> Figures:
    run = result.runs[0]
    assert run.scheduler == scheduler, run.scheduler
    return run.summary.p50_ms * 1000, run.summary.throughput_per_s


def bench(model: Path, **options: object) -> execnet.Result:
    return execnet.measure(model, threads=1, warmup="20ms", **{"duration": f"{SECONDS}s"} | options)


def run(model: Path, count: int, **options: object) -> Figures:
    result = execnet.run(model, threads=1, iterations=count, do_not_print_output=True, **options)
    assert sorted(result.runs[0].samples.id) == list(range(count)), "a completion was lost"
    return figures(result, "native")


def executor(model: Path, count: int) -> Figures:
    session, feeds = plain_session(model, 1)

    def timed(_number: int) -> int:
        start = time.perf_counter_ns()
        session.run(None, feeds)
        return time.perf_counter_ns() - start

    with ThreadPoolExecutor(2) as pool:
        began = time.perf_counter()
        times = list(pool.map(timed, range(count)))
        return statistics.median(times) / 1000, count / (time.perf_counter() - began)


def loadgen(model: Path, rate: float) -> tuple[float, float]:
    """The Server scenario over a ThreadPoolExecutor: requests served per second, and the median wait in µs."""
    import mlperf_loadgen as lg

    session, feeds = plain_session(model, 1)
    spans, lock = [], threading.Lock()

    def serve(query: int) -> None:
        start = time.perf_counter_ns()
        session.run(None, feeds)
        with lock:
            spans.append((start, time.perf_counter_ns()))
        lg.QuerySamplesComplete([lg.QuerySampleResponse(query, 0, 0)])

    settings, log = lg.TestSettings(), lg.LogSettings()
    settings.scenario, settings.mode = lg.TestScenario.Server, lg.TestMode.PerformanceOnly
    settings.server_target_qps, settings.min_duration_ms, settings.min_query_count = rate, round(SECONDS * 1000), 100
    log.enable_trace, log.log_output.copy_summary_to_stdout = False, False
    with ThreadPoolExecutor(2) as pool:
        system = lg.ConstructSUT(
            lambda queries: [pool.submit(serve, each.id) for each in queries] and None, lambda: None
        )
        samples = lg.ConstructQSL(1, 1, lambda _: None, lambda _: None)
        lg.StartTestWithLogSettings(system, samples, settings, log)
        lg.DestroyQSL(samples)
        lg.DestroySUT(system)
    latency_ns = float(
        re.search(r"50.00 percentile latency \(ns\)\s*: (\d+)", Path("mlperf_log_summary.txt").read_text())[1]
    )
    starts, ends = np.array(spans).T
    return len(spans) / (ends.max() - starts.min()) * 1e9, (latency_ns - np.median(ends - starts)) / 1000


def closed_loops(model: Path, c_block: Callable[[], Figures], turns: int) -> list[list[str]]:
    count = max(100, round(figures(bench(model, workers=2), "back to back")[1] * SECONDS))
    sides = {
        "back to back": lambda: figures(bench(model, workers=2), "back to back"),
        "C loop": c_block,
        "run -N, pool": lambda: run(model, count, workers=2),
        "run -N, futures": lambda: run(model, count, simultaneous_iterations=2),
        "bench, pool with 4 in flight": lambda: figures(bench(model, workers=2, simultaneous_iterations=4), "native"),
        "bench, futures": lambda: figures(bench(model, simultaneous_iterations=2), "back to back"),
        "bench, futures for 2 streams": lambda: figures(bench(model, mode="futures", streams=2), "native"),
        "ThreadPoolExecutor": lambda: executor(model, min(count, 2000)),
    }
    found = [{name: sides[name]() for name in random.sample(list(sides), len(sides))} for _ in range(turns)]
    table = {name: np.array([turn[name] for turn in found]) for name in sides}
    rows = []
    for name, values in table.items():
        to_loop, to_c = (np.median(values / table[peer], axis=0) for peer in ("back to back", "C loop"))
        rows.append([name, f"{np.median(values[:, 0]):.1f}", *(f"{each:.3f}" for each in (*to_loop, *to_c))])
    return rows


def open_loops(model: Path, turns: int) -> None:
    """Each rate is a share of what the loop has served just before."""

    def ours(rate: float) -> tuple[float, float, float]:
        result = bench(model, workers=2, rate=rate, duration="250ms", seed=random.getrandbits(32)).runs[0]
        parts = {part.name: part.summary.p50_ms * 1000 for part in result.pace.parts}
        return result.summary.throughput_per_s, parts["our lateness"], result.summary.p50_ms * 1000 - parts["service"]

    peers = {"execnet": ours} | ({"LoadGen": lambda rate: loadgen(model, rate)} if find_spec("mlperf_loadgen") else {})
    for share in (0.5, 0.9, 2.0):
        found = {name: [] for name in peers}
        for _ in range(turns):
            for name in random.sample(list(peers), len(peers)):
                capacity = figures(bench(model, workers=2), "back to back")[1]
                served, *waits = peers[name](share * capacity)
                found[name].append((served / capacity, *waits))
        for name, values in found.items():
            served, *waits = np.median(values, axis=0)
            lateness = f", of which our own lateness is {waits[0]:.1f} µs" if len(waits) > 1 else ""
            print(f"open loop at {share:.0%}, {name}: serves {served:.1%}, and waits {waits[-1]:.1f} µs{lateness}")


def whole_commands(model: Path, count: int) -> None:
    for flags in (["-P", "2"], ["--simultaneous-iterations", "2"]):
        began = time.monotonic()
        command = [sys.executable, "-m", "execnet_bench", "run", model, "-N", "-I", str(count), *flags]
        overall = re.search(r"overall time +(.*)", subprocess.check_output(command, text=True)[-1000:])[1]
        print(f"run -N -I {count} {' '.join(flags)}: {time.monotonic() - began:.2f} s, of which inferences {overall}")


def paced_silero(path: Path, turns: int) -> None:
    session, _ = plain_session(path, 1, with_feeds=False)
    feeds = {"input": np.zeros((1, 512), "f"), "state": np.zeros((2, 1, 128), "f"), "sr": np.array(16000)}
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name)

    def sleeping_loop() -> float:
        times = []
        for _ in range(20):
            time.sleep(0.032)
            start = time.perf_counter_ns()
            session._sess.run_with_iobinding(binding._iobinding, None)  # the wrapper is slow when it is cold
            times.append(time.perf_counter_ns() - start)
        return statistics.median(times) / 1000

    def ours() -> float:
        result = execnet.measure(path, data=feeds, threads=1, period="32ms", iterations=20, warmup=3)
        return result.runs[0].pace.parts[0].summary.p50_ms * 1000

    pairs = np.array([(ours(), sleeping_loop()) for _ in range(turns)])
    hot = execnet.measure(path, data=feeds, threads=1, iterations=200).runs[0].summary.p50_ms * 1000
    paced, loop = np.median(pairs, axis=0)
    print(f"Silero every 32 ms: {paced:.0f} µs, and {loop:.0f} µs in a loop that sleeps. Back to back: {hot:.0f} µs")


def main(header: str, turns: str = "21") -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    header = os.path.abspath(header)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        c_loop = bench_c_loop.build(header, Path(folder))
        for name, (count, width, batch) in MODELS.items():
            model = layers(Path(folder, "model.onnx"), count, width, batch)
            with bench_c_loop.hosted(c_loop, model, (batch, width), 2) as process:

                def c_block(process: subprocess.Popen = process) -> Figures:
                    median_ns, rate = bench_c_loop.c_block(process, SECONDS)
                    return median_ns / 1000, rate

                rows = closed_loops(model, c_block, int(turns))
            headers = [name, "median, µs", "latency", "throughput", "latency to C", "throughput to C"]
            print(tabulate(rows, headers, "github", disable_numparse=True), flush=True)
            whole_commands(model, {"2 µs": 200_000, "50 µs": 20_000, "1 ms": 1000}[name])
            if name == "50 µs":
                open_loops(model, int(turns) // 2)
    if silero := find_spec("silero_vad"):
        paced_silero(Path(silero.origin).parent / "data/silero_vad.onnx", int(turns) // 3)


if __name__ == "__main__":
    main(*sys.argv[1:])
