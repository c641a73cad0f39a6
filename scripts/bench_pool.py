"""`Pool` on two workers, against `ThreadPoolExecutor` with `session.run` and against the loop of `bench -P 2`.

    python scripts/bench_pool.py [TURNS]

Everything takes turns in one run, and each figure is the median of its ratios to the peer of the same turn. Every
inference has one thread. The times of the pool and the executor include handing over the inputs and taking the outputs.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from bench_schedulers import MODELS
from graphs import layers
from real_models import plain_session
from tabulate import tabulate

import execnet_bench as execnet

SECONDS = 0.15
PEERS = {
    "Pool.submit, all at once": "executor, all at once",
    "Pool.submit, 4 in flight": "executor, 4 in flight",
    "Pool.submit, one by one": "executor, one by one",
    "Pool.map": "bench -P 2",
}
IN_FLIGHT = {"all at once": sys.maxsize, "4 in flight": 4, "one by one": 1}


def rate(work: Callable[[int], object], count: int) -> float:
    began = time.perf_counter()
    work(count)
    return count / (time.perf_counter() - began)


def through_futures(submit: Callable[[], Future], in_flight: int) -> Callable[[int], None]:
    def work(count: int) -> None:
        pending: deque[Future] = deque()
        for _ in range(count):
            pending.append(submit())
            if len(pending) >= in_flight:
                pending.popleft().result()
        while pending:
            pending.popleft().result()

    return work


def loop(model: Path) -> float:
    result = execnet.measure(model, workers=2, threads=1, warmup="20ms", duration=f"{SECONDS}s")
    return result.runs[0].summary.throughput_per_s


def compare(model: Path, turns: int) -> list[list[str]]:
    session, feeds = plain_session(model, 1)
    count = round(loop(model) * SECONDS)
    with execnet.Pool(model, 2, threads=1) as pool, ThreadPoolExecutor(2) as executor:
        submits = {
            "Pool.submit": lambda: pool.submit(feeds),
            "executor": lambda: executor.submit(session.run, None, feeds),
        }
        sides = {
            "bench -P 2": lambda: loop(model),
            "Pool.map": lambda: rate(lambda n: deque(pool.map(itertools.repeat(feeds, n)), 0), min(count, 20_000)),
        }
        for (name, submit), (how, in_flight) in itertools.product(submits.items(), IN_FLIGHT.items()):
            work = through_futures(submit, in_flight)
            sides[f"{name}, {how}"] = lambda work=work: rate(work, min(count // 2, 2000))
        found = [{name: sides[name]() for name in random.sample(list(sides), len(sides))} for _ in range(turns)]
    rows = []
    for name, peer in PEERS.items():
        own, theirs = (np.array([turn[side] for turn in found]) for side in (name, peer))
        rows.append(
            [name, f"{np.median(own):,.0f}", peer, f"{np.median(theirs):,.0f}", f"{np.median(own / theirs):.2f}"]
        )
    return rows


def main(turns: str = "15") -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        for name, (count, width, batch) in MODELS.items():
            rows = compare(layers(Path(folder, "model.onnx"), count, width, batch), int(turns))
            headers = [name, "per second", "peer", "per second", "ratio"]
            print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
