"""Memory over time, the input that raises it, and the first use of a shape."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import needs
import numpy as np
import pytest
from graphs import Builder, layers

from execnet_bench import Settings
from execnet_bench.benchmarking import rate_search
from execnet_bench.measuring.history import History
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.process import child, supervisor
from execnet_bench.stats.samples import ROW, Samples
from execnet_bench.support import system
from execnet_bench.sweeping.variations import choices_of
from execnet_bench.workload.units.unit import Unit

LONG = 250


class Arena:
    """The fake runtime's memory, in MB. A long input takes 100, and 120 more next time if it is planned."""

    def __init__(self, fake, monkeypatch):
        self.held = self.peak = 0
        self.is_large = lambda x: len(x) > 100
        self.leak = lambda inference: 0
        fake.noise, fake.cost = 0, self.cost
        monkeypatch.setattr(system, "resident_memory", lambda: round(self.held * 1e6))
        monkeypatch.setattr(system, "peak_memory", lambda: round(self.peak * 1e6))
        monkeypatch.setattr(system, "forget_peak_memory", lambda: setattr(self, "peak", self.held))
        monkeypatch.setattr(system, "reset_peak_memory", self.start)

    def start(self):
        self.held = self.peak = 0
        self.uses, self.large = Counter(), 0

    def cost(self, inference):
        x, memory = inference.inputs["x"], inference.settings.memory
        self.uses[x.shape] += 1
        self.large += self.is_large(x)
        extra = 0
        if self.is_large(x) and (self.large == 1 or memory.arena_shrink):
            extra = 100
        elif self.is_large(x) and self.large == 2 and memory.memory_pattern is not False:
            extra = 120
        self.held += self.leak(inference) + (30 if inference.number == 0 else 0)
        self.peak = max(self.peak, self.held + extra)
        self.held += 0 if memory.arena_shrink else extra
        return (9 if len(x) > 100 else 1) * (3 if self.uses[x.shape] == 1 else 1)


@pytest.fixture
def arena(fake, monkeypatch):
    return Arena(fake, monkeypatch)


def requests(rows=lambda number: 500 if number == LONG else 2 + number % 3, count=401):
    Path("requests").mkdir()
    for number in range(count):
        np.save(f"requests/{number:03}.npy", np.full((rows(number), 2), number, np.float32))
    return layers(Path("m.onnx"), 1, 2, "n"), "-d requests"


def text_of(done):
    return " ".join(done.out.split())


def test_compare_agrees_with_bench_on_memory_that_grows_in_the_second_pass(cli, arena):
    given = requests()
    benched = [float(cli("bench", *given, "-I 802 --print memory", flag).out) for flag in ("", "--no-memory-pattern")]
    assert benched == pytest.approx([250, 130], abs=1)
    done = cli("compare", *given, "--metric memory --candidate memory-pattern=false --json -")
    (found,) = done.json["comparisons"]
    assert [found["baseline_value"], found["candidate_value"]] == pytest.approx(benched, abs=1)
    assert found["verdict"] == "faster"


def test_the_long_input_is_blamed_and_its_first_use_is_timed(cli, arena):
    pytest.importorskip("matplotlib")
    text = text_of(cli("bench", *requests(), "-I 401 --html r.html"))
    assert "memory over time levels off at 250 MB requests/250.npy (n=500) raised it by 220 MB" in text
    assert "2.00 ms more than later ones, as the median of 3 shapes" in text
    assert "at worst, requests/250.npy (n=500) took 27.0 ms, and 9.00 ms later" in text
    assert "Memory since the model was loaded" in Path("r.html").read_text()


def test_an_input_is_blamed_for_its_values_too(cli, arena):
    arena.is_large = lambda x: x[0, 0] == 5
    (run,) = cli("bench", *requests(lambda _: 2, 9), "-I 9 --json -").json["runs"]
    assert (run["memory_history"]["raised_by"], run["first_use"]) == (5, None)


def test_no_input_is_blamed_for_what_any_first_inference_takes(cli, arena):
    (run,) = cli("bench", *requests(lambda _: 2, 9), "-I 9 --json -").json["runs"]
    assert (run["memory_history"]["trend"], run["memory_history"]["raised_by"]) == ("levels off", None)


@pytest.mark.parametrize(("is_one_step", "trend"), [(False, "keeps growing"), (True, "levels off")])
def test_a_leak_keeps_growing_and_one_step_does_not(cli, arena, monkeypatch, is_one_step, trend):
    supervisors = []

    def leak(inference):
        if inference.number % 10 == 0:
            supervisors[-1].status()
        return 50 * (inference.number == 1000) if is_one_step else 0.1

    monkeypatch.setattr(supervisor.Supervisor, "run", lambda self, work: supervisors.append(self) or work())
    arena.leak = leak
    (run,) = cli("bench", layers(Path("m.onnx"), 1, 2), "-I 2000 --json -").json["runs"]
    found = run["memory_history"]
    assert found["trend"] == trend
    assert found["growth_mb_per_1000"] == pytest.approx(0 if is_one_step else 100, rel=0.1)
    assert len(found["points"]) < 50


def test_nothing_is_noted_after_the_timed_part(arena):
    history, looks = History(), []
    history.loaded()
    with history.timing(lambda: looks.append(None) or (0, 0)):
        pass
    for _ in range(10):
        history.look()
    assert len(looks) == 2


@needs.linux
@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_real_arena_keeps_its_memory_unless_it_is_shrunk(cli, engine):
    if engine == "native":
        needs.native_engine()
    graph = Builder()
    x = graph.input("x", ["n", 1])
    graph.output("y", graph.node("ReduceMax", graph.node("Add", x, graph.node("Transpose", x))), [1, 1])
    command = (
        "bench",
        graph.save(Path("m.onnx")),
        "--dim n=4,4000 -I 2 --warmup 1 --threads 1 --json - --engine",
        engine,
    )
    kept, shrunk = (cli(*command, flag).json["runs"][0]["memory_history"] for flag in ("", "--arena-shrink"))
    assert [(each["trend"], each["raised_by_shape"]) for each in (kept, shrunk)] == [
        ("levels off", "n=4000"),
        ("is returned", "n=4000"),
    ]
    assert kept["held_mb"] > shrunk["held_mb"] + 50


def test_shrinking_needs_an_arena(cli):
    done = cli("bench example:digits --arena-shrink --allocator system")
    assert (done.code, "has no arena" in done.err) == (2, True)


def test_a_sweep_for_memory_finds_the_setting_that_lowers_it(cli, arena, monkeypatch):
    monkeypatch.setattr(child, "needs_own_process", lambda _: False)
    sweep = cli("sweep", layers(Path("m.onnx"), 1, 2, "n"), "--dim n=2,500 --goal memory --json -").json["sweep"]
    memory = {case["name"]: round(case["values"]["memory"]) for case in sweep["cases"]}
    assert (memory["defaults"], memory["memory-pattern=false"], memory["arena-shrink=true"]) == (250, 130, 130)
    assert memory[sweep["cases"][0]["name"]] == 130


@pytest.mark.parametrize(
    ("options", "varied"),
    [
        ({"allocator": "system"}, {"memory-pattern"}),
        ({"arena_shrink": True}, {"memory-pattern", "arena-extend"}),
        ({"memory_pattern": False, "shared_arena": False}, {"arena-shrink", "allocator"}),
    ],
)
def test_a_sweep_for_memory_keeps_to_the_users_options(options, varied):
    path = layers(Path("m.onnx"), 1, 2)
    choices = choices_of(Subject("m", "m.onnx", path, Settings.of(**options)), {}, "memory")
    assert {key for choice in choices for key in choice} == varied


def test_the_search_for_a_rate_is_not_in_the_models_memory(cli, arena, monkeypatch):
    def search(capacity, limits, workers, trial, between_trials):
        with between_trials():
            arena.held, arena.peak = arena.held + 40, arena.held + 90
        return 1.0

    monkeypatch.setattr(rate_search, "highest_rate", search)
    done = cli("bench", layers(Path("m.onnx"), 1, 2), "--find-rate --require 'p50<1s' --json -")
    assert done.json["runs"][0]["memory"]["peak_mb"] == pytest.approx(30, abs=1)


@pytest.mark.parametrize(("widest_ns", "trend"), [(1001, "keeps growing"), (10**9, "levels off")])
def test_our_own_histograms_are_no_leak(arena, widest_ns, trend):
    history, samples, rows = History(), Samples(), np.zeros(128, ROW)
    rows["end"] = [1000, widest_ns] * 64
    samples.add(rows)
    history.loaded()
    with history.timing(lambda: (round(arena.held * 10), 0)):
        for _ in range(40):
            arena.held += 0.25
            history.look()
    workload = SimpleNamespace(unit=Unit())
    assert history.findings("m", workload, samples)["memory_history"].trend == trend


def test_a_second_load_for_the_native_engine_is_not_in_the_memory(cli, arena, monkeypatch):
    def switch(_model):
        arena.held, arena.peak = arena.held + 15, arena.held + 400

    monkeypatch.setattr(LoadedModel, "wants_native", lambda *_: True)
    monkeypatch.setattr(LoadedModel, "switch_to_native", switch)
    (run,) = cli("bench", layers(Path("m.onnx"), 1, 2, "n"), "--dim n=2,500 -I 2 --json -").json["runs"]
    assert [run["memory"]["peak_mb"], run["memory_history"]["held_mb"]] == pytest.approx([250, 250], abs=1)
