"""How often `compare` raises a false alarm or misses a slowdown, beside timing A and then B.

    python scripts/bench_gate.py FOLDER [--report]

It takes about an hour, and goes on from FOLDER/trials.jsonl if it is stopped. Between trials it lets go of FOLDER/lock,
so that `flock FOLDER/lock COMMAND` runs other work without disturbing one.
"""

import fcntl
import json
import statistics
import sys
import time
from collections import Counter
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import hog
import numpy as np
import onnx
from graphs import layers
from tabulate import tabulate

import execnet_bench
from execnet_bench.comparing import compare
from execnet_bench.graph.model_file import locate

MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
SIZES = {"50us": (96, 1), "1ms": (128, 64)}
CONDITIONS = list(product(("50us", "1ms", "MiniLM"), (1, 0), ("quiet", "hog")))


def planned(change: str, model: str, noise: str) -> int:
    """Trials a condition: 240 in all against itself, 120 at 5% and 12 at 2%. A MiniLM trial is several times longer."""
    if model == "MiniLM":
        return {"none": 5, "5%": 4, "2%": 0}[change]
    return {"none": 30 if noise == "quiet" else 25, "5%": 13, "2%": 2 if noise == "quiet" else 1}[change]


def with_extra_work(source: Path, target: Path, columns: int) -> None:
    """One more MatMul, whose result counts for nothing."""
    model = onnx.load(source)
    graph, make = model.graph, onnx.helper.make_node
    name, graph.output[0].name = graph.output[0].name, "slowed"
    weights = np.random.default_rng(0).random((384, columns), np.float32)
    graph.initializer.extend(
        [onnx.numpy_helper.from_array(weights, "extra"), onnx.numpy_helper.from_array(np.float32(0), "nought")]
    )
    graph.node.extend(
        [
            make("MatMul", [name, "extra"], ["wide"]),
            make("ReduceMean", ["wide"], ["mean"], axes=[2]),
            make("Mul", ["mean", "nought"], ["nothing"]),
            make("Add", [name, "nothing"], ["slowed"]),
        ]
    )
    onnx.save(model, target)


def build(folder: Path) -> None:
    for size, (width, batch) in SIZES.items():
        for count in (40, 42, 50, 51):
            layers(folder / f"{size}-{count}.onnx", count, width, batch)
    if not (slowed := folder / "MiniLM-42.onnx").exists():
        (folder / "MiniLM-40.onnx").write_bytes(locate(MINILM).read_bytes())
        # Sized from a change that is large enough to be measured well.
        with_extra_work(locate(MINILM), trial := folder / "calibration.onnx", 8192)
        sides = compare.sides_of([MINILM, str(trial)], execnet_bench.Settings.of(threads=1, budget="15s"), {}, {})
        ratio = compare.compare(sides, explain=False, patient=True).comparisons[0].ratio
        with_extra_work(locate(MINILM), slowed, round(8192 * 0.05 / (ratio - 1) / 16) * 16)


def trial(folder: Path, change: str, model: str, threads: int) -> dict[str, object]:
    paths = [
        str(folder / f"{model}-{count}.onnx") for count in {"none": (40, 40), "5%": (40, 42), "2%": (50, 51)}[change]
    ]
    settings = execnet_bench.Settings.of(threads=threads, tolerance="1%" if change == "2%" else None)
    began = time.monotonic()
    found = compare.compare(compare.sides_of(paths, settings, {}, {}), explain=False).comparisons[0]
    seconds = time.monotonic() - began
    first, second = (
        execnet_bench.measure(path, threads=threads, warmup="50ms", duration="250ms").runs[0] for path in paths
    )
    in_turn = second.metric("p50") / first.metric("p50")
    return {
        "verdict": found.verdict,
        "ratio": found.ratio,
        "rounds": found.rounds,
        "seconds": seconds,
        "in_turn": in_turn,
    }


def read(folder: Path) -> list[dict]:
    log = folder / "trials.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    done = Counter(tuple(each["key"]) for each in read(folder))
    # Spread evenly over the whole time, so that no condition has the machine's good or bad hour to itself.
    keys = [(change, *condition) for change in ("none", "5%", "2%") for condition in CONDITIONS]
    counts = {key: planned(key[0], key[1], key[3]) for key in keys}
    todo = sorted(((number + 0.5) / counts[key], key) for key in keys for number in range(done[key], counts[key]))
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build(folder)
        for _, key in todo:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with hog.bursty() if key[3] == "hog" else nullcontext():
                found = trial(folder, *key[:3])
            with (folder / "trials.jsonl").open("a") as log:
                print(json.dumps({"key": key, **found}), file=log)
            fcntl.flock(lock, fcntl.LOCK_UN)
            time.sleep(0.02)


def report(trials: list[dict]) -> None:
    def row(label: list[str], some: list[dict], tolerance: float) -> list[object]:
        verdicts = Counter(each["verdict"] for each in some)
        medians = [statistics.median(each[field] for each in some) for field in ("ratio", "seconds")]
        alarms = sum(each["in_turn"] > 1 + tolerance for each in some)
        counts = [verdicts[name] for name in ("slower", "same", "faster", "inconclusive")]
        return [*label, len(some), *counts, f"{medians[0]:.3f}", f"{medians[1]:.1f}", alarms]

    headers = [
        "model",
        "threads",
        "machine",
        "trials",
        "slower",
        "same",
        "faster",
        "undecided",
        "ratio",
        "seconds",
        "A then B: slower",
    ]
    for change, tolerance in (("none", 0.02), ("5%", 0.02), ("2%", 0.01)):
        ours = [each for each in trials if each["key"][0] == change]
        groups = {condition: [each for each in ours if tuple(each["key"][1:]) == condition] for condition in CONDITIONS}
        rows = [row([m, str(t or "default"), n], some, tolerance) for (m, t, n), some in groups.items() if some]
        rows += [row(["all", "", ""], ours, tolerance)] if ours else []
        print(f"\nChange: {change}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}")


if __name__ == "__main__":
    if "--report" not in sys.argv:
        run(Path(sys.argv[1]))
    report(read(Path(sys.argv[1])))
