"""How often `compare` and `gate` are right on real models, with no flags, on a quiet and on a busy machine.

    python scripts/bench_gate.py FOLDER [PART...]

The parts are equal, 3%, 1%, cache, serial, suite and five. All of them take about an hour on two cores. The script
goes on from FOLDER/trials.jsonl if it is stopped, and the part `report` only prints the tables.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path

import hog
import numpy as np
import onnx
import real_models
from graphs import Builder
from real_models import MODELS, wall_ratio, with_extra_work, with_other_weights
from tabulate import tabulate
from trials import Key, Trials, execnet

LARGE = ("MiniLM", "ResNet-50")
SLOWDOWNS = {"3%": 0.03, "1%": 0.01}
# Layers, and the sets of weights before the change. Afterwards there are forty sets, which take 2.6 MB.
CACHE_CASES = {"40 layers": (40, 4), "480 layers": (480, 10)}
WAKE_WORDS = ("alexa_v0.1", "hey_jarvis_v0.1", "hey_mycroft_v0.1", "hey_rhasspy_v0.1", "timer_v0.1", "weather_v0.1")
PLANNED: dict[Key, int] = {
    **dict.fromkeys(product(["equal"], MODELS, hog.MACHINES), 2),
    **dict.fromkeys(product(["3%"], MODELS, hog.MACHINES), 2),
    **dict.fromkeys(product(["1%"], LARGE, hog.MACHINES), 7),
    **dict.fromkeys(product(["cache"], CACHE_CASES, hog.MACHINES), 1),
    ("serial", "MatMul chain", "quiet"): 10,
    ("suite", "one changed", "quiet"): 3,
    **dict.fromkeys(product(["suite"], ["none changed"], ["bursty", "steady"]), 10),
    ("five", "harmless change", "bursty"): 20,
}


class Benchmark:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def remembered(self, name: str, find: Callable[[], object]) -> object:
        path = self.folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(find()))
        return json.loads(path.read_text())

    def saved(self, name: str, model: onnx.ModelProto) -> Path:
        onnx.save(model, path := self.folder / f"{name}.onnx")
        return path

    def original(self, name: str) -> Path:
        path = self.folder / f"{name}.onnx"
        return path if path.exists() else self.saved(name, MODELS[name](self.folder))

    def slowed(self, name: str, model: onnx.ModelProto, slowdown: float) -> onnx.ModelProto:
        """The extra work is sized by plain sessions: alone, it takes this share of the model's time."""
        if name == "40 layers":  # the extra nodes would by themselves cost more than 3% of this model
            return real_models.distinct_layers(self.folder, 41, 41, with_extra_node=True)
        width = 256 if name in LARGE else 64

        def rows_per_whole_model() -> float:
            rows = 512
            alone = Builder()
            alone.output("y", alone.input("x", [1]), [1])
            return rows / wall_ratio(self.original(name), with_extra_work(alone.model(), rows, width), 3)

        def cost_of_the_nodes() -> float:
            return wall_ratio(self.original(name), with_extra_work(model, 1, width), 25) - 1

        if name not in LARGE:  # beside a small model the extra nodes cost something even with one row
            slowdown -= self.remembered(f"{name} nodes", cost_of_the_nodes)
        return with_extra_work(model, round(slowdown * self.remembered(f"{name} rows", rows_per_whole_model)), width)

    def candidate(self, part: str, name: str, number: int) -> Path:
        path = self.folder / f"{name} {part} {number}.onnx"
        if not path.exists():
            model = onnx.load(self.original(name))
            if part in SLOWDOWNS:
                model = self.slowed(name, model, SLOWDOWNS[part])
            model = with_other_weights(model, number)
            if part == "equal" and number % 2:
                real_models.rearrange(model, number)
            onnx.save(model, path)
        return path

    def trial(self, key: Key, number: int) -> dict:
        part, name, machine = key
        if part == "suite":
            return self.suite_trial(name, machine)
        if part == "five":
            return self.five_trial(machine, number)
        flags, truth = ["--tolerance", "0.5%"] if part == "1%" else [], {}
        if part == "cache":
            layers, sets = CACHE_CASES[name]
            pair = [
                self.saved(side, real_models.distinct_layers(self.folder, layers, count))
                for side, count in (("fits", sets), ("outgrows", 40))
            ]
            truth = {"wall": wall_ratio(*pair, 15)}
        elif part == "serial":
            pair, truth = self.serial_pair()
        else:
            pair = [self.original(name), self.candidate(part, name, number % 4 if name in LARGE else number)]
        subprocess.run(["sync"], check=True)  # writing the model back would be load that nobody asked for
        with hog.beside(machine):
            result, _, seconds = execnet("compare", *pair, *flags)
        found = result["comparisons"][0]
        methods = {name: found[name] and found[name]["round_ratios"] for name in ("one_thread", "default_threads")}
        kept = ("verdict", "ratio", "decided_on", "method", "baseline_value", "unseen_parallelism_loss")
        return {name: found[name] for name in kept} | methods | truth | {"seconds": seconds}

    def serial_pair(self) -> tuple[list[Path], dict]:
        """A third of a chain of MatMuls gives way to a Sin of the same cost, which never uses a second thread."""

        def chain(products: int, sines: int) -> onnx.ModelProto:
            graph = Builder()
            x = graph.input("x", [256, 256])
            for _ in range(products):
                x = graph.node("MatMul", x, graph.weights(256, 256))
            angles = graph.node("Add", np.zeros(sines, np.float32), graph.node("ReduceMax", x, keepdims=0))
            graph.output(
                "y", graph.node("Add", x, graph.node("Slice", graph.node("Sin", angles), [0], [1])), [256, 256]
            )
            return graph.model()

        def sines_and_truth() -> tuple[int, dict]:
            sines = 100_000
            for _ in range(4):
                sines = round(sines / 3 / max(0.02, wall_ratio(chain(18, 1), chain(12, sines), 5) - 2 / 3))
            ratios = [wall_ratio(chain(18, 1), chain(12, sines), 9, threads) for threads in (1, 2)]
            return sines, {"wall": ratios[1], "wall on one thread": ratios[0]}

        sines, truth = self.remembered("serial", sines_and_truth)
        return [self.saved("parallel", chain(18, 1)), self.saved("serial", chain(12, sines))], truth

    def suite(self) -> Path:
        """A repository of 50 models, with the gate file that --init writes."""
        suite = self.folder / "suite"
        if (suite / "ready").exists():
            return suite
        suite.mkdir(exist_ok=True)
        models = [onnx.load(self.original(name)) for name in (*LARGE, "openWakeWord", "40 layers")]
        small = [*models[2:], *(real_models.wake_word_file(self.folder, name) for name in WAKE_WORDS)]
        for number in range(50):
            model = models[number % 2] if number < 6 else small[(number - 6) % len(small)]
            onnx.save(with_other_weights(model, number), suite / f"{number:02}.onnx")
        commit_with_a_gate(suite, ["*.onnx"])
        (suite / "ready").touch()
        return suite

    def suite_trial(self, name: str, machine: str) -> dict:
        suite = self.suite()
        subprocess.run(["git", "checkout", "-q", "--", "."], cwd=suite, check=True)
        peers = {}
        if name == "one changed":
            onnx.save(self.slowed("MiniLM", onnx.load(suite / "00.onnx"), 0.05), suite / "00.onnx")
            peers["compare"] = execnet("compare", "git:main:00.onnx", "00.onnx", folder=suite)[2]
            began = time.monotonic()
            for path in suite.glob("*.onnx"):
                real_models.plain_session(path, 0)
            peers["loads"] = time.monotonic() - began
        with hog.beside(machine):
            result, code, seconds = execnet("gate", folder=suite)
        unchanged = sum(each["identical"] for each in result["comparisons"])
        return {"code": code, "seconds": seconds, "unchanged": unchanged, **peers}

    def five_trial(self, machine: str, number: int) -> dict:
        """Five real models, gated by the file that --init writes. One after the other is trained a little further."""
        project = self.folder / "five"
        if not (project / ".git").exists():
            (project / "models").mkdir(parents=True, exist_ok=True)
            models = {name: onnx.load(self.original(name)) for name in (*LARGE, "openWakeWord")}
            models |= {name: real_models.wake_word_file(self.folder, name) for name in WAKE_WORDS[:2]}
            for name, model in models.items():
                onnx.save(model, project / "models" / f"{name}.onnx")
            commit_with_a_gate(project, ["models/*.onnx"])
        subprocess.run(["git", "checkout", "-q", "--", "."], cwd=project, check=True)
        path = sorted(project.glob("models/*.onnx"))[number % 5]
        model = with_other_weights(onnx.load(path), number)
        real_models.rearrange(model, number)
        onnx.save(model, path)
        with hog.beside(machine):
            result, code, seconds = execnet("gate", folder=project)
        (changed,) = (each for each in result["comparisons"] if not each["identical"])
        return {"code": code, "seconds": seconds, "model": path.stem, "verdict": changed["verdict"]}


def commit_with_a_gate(folder: Path, models: list[str]) -> None:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "core.compression=0"]
    starting = [sys.executable, "-m", "execnet_bench", "gate", "--init", *models]
    saving = [[*git, "add", "."], [*git, "commit", "-m", "Add models"], [*git, "switch", "-c", "change"]]
    for command in ([*git, "init", "-b", "main"], starting, *saving):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


def median(trials: list[dict], field: str) -> float:
    return statistics.median(each[field] for each in trials)


def verdict_row(label: list[str], trials: list[dict]) -> list[object]:
    verdicts = Counter(each["verdict"] for each in trials)
    counts = [verdicts[name] for name in ("slower", "same", "faster", "inconclusive")]
    return [*label, len(trials), *counts, f"{median(trials, 'ratio'):.3f}", f"{median(trials, 'seconds'):.1f}"]


def report(trials: Trials) -> None:
    headers = ["Model", "Machine", "Trials", "Slower", "Same", "Faster", "Undecided", "Ratio", "Seconds"]
    for part in ("equal", "3%", "1%", "serial"):
        if ours := trials.read(part):
            keys = [key for key in PLANNED if key[0] == part and trials.read(*key)]
            rows = [verdict_row(list(key[1:]), trials.read(*key)) for key in keys]
            for machine in hog.MACHINES:
                if some := [each for each in ours if each["key"][2] == machine]:
                    rows.append(verdict_row(["All", machine], some))
            rows.append(verdict_row(["All", "all"], ours))
            print(f"\n{part}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}")
    for each in trials.read("serial")[:1]:
        print(f"By plain sessions: {each['wall on one thread']:.3f} on one thread, and {each['wall']:.3f} on two.")
    for each in trials.read("cache"):
        print(f"cache, {', '.join(each['key'][1:])}: {each['ratio']:.3f} {each['method']}, quiet {each['wall']:.3f}")
    for each in trials.read("suite", "one changed"):
        peers = f"compare {each['compare']:.1f} s, one load of each {each['loads']:.1f} s"
        print(f"suite, one changed: exit {each['code']} in {each['seconds']:.1f} s; {peers}")
    for machine in hog.MACHINES:
        if some := trials.read("suite", "none changed", machine):
            passed = sum(each["code"] == 0 for each in some)
            print(f"suite, none changed, {machine}: {passed} of {len(some)} pass, in {median(some, 'seconds'):.1f} s")
    if some := trials.read("five"):
        passed, verdicts = sum(each["code"] == 0 for each in some), Counter(each["verdict"] for each in some)
        print(f"five: {passed} of {len(some)} pass, in {median(some, 'seconds'):.1f} s; {dict(verdicts)}")


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]).absolute(), sys.argv[2:]
    log = Trials(folder)
    log.run({key: count for key, count in PLANNED.items() if key[0] in parts or not parts}, Benchmark(folder).trial)
    report(log)
