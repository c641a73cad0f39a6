"""How a comparison chooses its method and its threads, and keeps to its budget. The rounds are the real ones."""

import json
import os
import re
from pathlib import Path

import needs
import onnx
import pytest
from graphs import Builder
from support import scaling

import execnet_bench as execnet
from execnet_bench.process import launcher, layout


def pair():
    return scaling(name="old.onnx"), scaling(3, name="new.onnx")


def compared(cli, flags=""):
    done = cli("compare", *pair(), flags, "--json -")
    return done.json["comparisons"][0], done


def slower_by(on_one_thread, on_two_threads):
    def cost(inference):
        factor = on_one_thread if inference.threads == 1 else on_two_threads
        return 10 / inference.threads * (factor if inference.name == "new" else 1)

    return cost


@needs.linux
@pytest.mark.parametrize(
    ("milliseconds", "flags", "method"),
    [
        (5, "--threads 1", "at once"),
        (5, "--threads 1 --metric mean", "at once"),
        (0.03, "--threads 1 --budget 2s", "in turns"),
        (5, "--threads 1 --metric p90", "in turns"),
        (5, "--threads 1 --metric throughput", "in turns"),
        (5, "--threads 2", "in turns"),
        (5, "--metric load", "fresh processes"),
    ],
)
def test_the_method_suits_the_sides_and_the_metric(cli, fake, milliseconds, flags, method):
    fake.cost = lambda _: milliseconds
    found, _ = compared(cli, flags)
    assert found["method"] == method
    assert found["verdict"] == "same"


@needs.linux
@pytest.mark.parametrize(
    ("milliseconds", "weights_kb", "method"),
    [(1, (256, 2600), "in turns by CPU time"), (1, (2600, 256), "in turns by CPU time"),
     (1, (2600, 2660), "at once"), (1, (4, 64), "at once"), (30, (256, 2600), "at once")],
)  # fmt: skip
def test_quick_models_of_unlike_size_do_not_share_the_caches(cli, fake, milliseconds, weights_kb, method):
    for name, size in zip(("old.onnx", "new.onnx"), weights_kb, strict=True):
        graph = Builder()
        graph.output("y", graph.node("MatMul", graph.input("x", [1, 256]), graph.weights(256, size)), [1, size])
        onnx.save(graph.model(), name)
    fake.cost = lambda _: milliseconds
    assert cli("compare old.onnx new.onnx --threads 1 --json -").json["comparisons"][0]["method"] == method


def test_a_side_that_waits_is_timed_by_the_wall_clock(cli, fake):
    fake.cost, fake.sleep = lambda _: 10, lambda each: 1 if each.name == "new" else 0
    found, _ = compared(cli, "--threads 1")
    assert found["method"] == "in turns"
    assert found["verdict"] == "slower"


def test_the_latencies_are_true_ones_and_agree_with_the_ratio(cli, fake):
    fake.cost = slower_by(1.2, 1.2)
    found, done = compared(cli, "--threads 1")
    assert found["baseline_value"] == pytest.approx(10, rel=0.01)
    assert found["candidate_value"] / found["baseline_value"] == pytest.approx(found["ratio"])
    assert done.json["runs"][1]["summary"]["p50_ms"] == pytest.approx(12, rel=0.01)


def test_a_decision_on_the_default_threads_stands(cli, fake):
    fake.cost = slower_by(1, 1.3)
    found, done = compared(cli)
    assert done.code == 1
    assert found["decided_on"] == "default threads"
    assert found["one_thread"]["verdict"] == "same"
    assert [run["threads"] for run in done.json["runs"]] == [2, 2]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.04, "slower"), (0.96, "faster")])
def test_one_thread_decides_where_the_default_threads_cannot(cli, fake, factor, verdict):
    fake.cost, fake.noise_of_threads = slower_by(factor, factor), 0.04
    found, _ = compared(cli, "--max-undetected 5%")
    assert found["verdict"] == verdict
    assert found["decided_on"] == "one thread"
    assert found["default_threads"]["rounds"] < 4, "a look at their single turns is enough"
    assert fake.seconds < 10, "it does not wait out the budget for the default threads"
    assert compared(cli, "--max-undetected 5%")[1].code == (verdict == "slower")


def test_it_goes_on_while_the_default_threads_point_the_other_way(cli, fake):
    fake.cost, fake.noise_of_threads = slower_by(1, 1.3), 0.08
    found, _ = compared(cli)
    assert found["verdict"] == "slower"
    assert found["default_threads"]["rounds"] > 5


def test_one_thread_that_cannot_decide_does_not_take_the_whole_budget(cli, fake):
    fake.cost, fake.noise, fake.noise_of_threads = slower_by(1.015, 1.1), 0.05, 0.002
    found, _ = compared(cli)
    assert (found["verdict"], found["decided_on"]) == ("slower", "default threads")


def test_the_default_threads_can_rule_one_threads_verdict_out(cli, fake):
    fake.cost = slower_by(1.1, 0.9)
    found, done = compared(cli)
    assert found["one_thread"]["verdict"] == "slower"
    assert found["verdict"] != "slower"
    assert done.code == 0


def test_strict_refuses_a_large_loss_of_parallelism_that_could_have_gone_unseen(cli, fake):
    fake.cost, fake.noise_of_threads = slower_by(1, 0.9), 0.6
    done = cli("compare", *pair(), "--budget 5s --strict")
    assert done.code == 4
    assert "The noise could hide a slowdown of 25% there." in done.out


@pytest.mark.parametrize(
    "flags", ["--threads 2", "--metric p90", "--metric throughput", "--candidate spinning=off", "--candidate threads=2"]
)
def test_there_is_no_fallback_where_one_thread_would_answer_another_question(cli, fake, flags):
    fake.cost = slower_by(1, 1)
    assert compared(cli, flags)[0]["one_thread"] is None
    assert {load.threads.count for load in fake.loads} == {2}


def test_an_inconclusive_result_on_the_users_threads_says_what_would_help(cli, fake):
    fake.cost, fake.noise_of_threads = slower_by(1, 1), 0.1
    assert "--threads 1" in compared(cli, "--threads 2 --budget 5s")[1].err


@pytest.mark.parametrize("milliseconds", [0.4, 5, 60])
def test_the_budget_is_kept(cli, fake, milliseconds):
    fake.cost, fake.noise = lambda _: milliseconds, 0.2
    found, _ = compared(cli, "--budget 8s --threads 1")
    assert found["verdict"] == "inconclusive"
    assert 6 < fake.seconds < 8.2


def test_only_the_loads_and_one_round_go_past_the_budget_and_it_says_so(cli, fake):
    fake.cost, fake.load_ms = lambda _: 100, 2000
    found, done = compared(cli, "--budget 5s")
    assert (found["rounds"], done.code) == (1, 4)
    assert "budget-stretched" in done.notices


@pytest.mark.parametrize(("noise", "budget"), [(0.002, "1s"), (0.03, "4s"), (0.05, "8s")])
def test_an_inconclusive_result_gives_a_budget_that_decides_it(cli, fake, noise, budget):
    fake.cost, fake.noise = slower_by(1, 1), noise
    found, done = compared(cli, f"--budget {budget} --threads 1")
    assert found["verdict"] == "inconclusive"
    advice = re.search(r"(--budget \w+) would probably decide it", done.err)[1]
    assert compared(cli, f"{advice} --threads 1")[0]["verdict"] == "same"


def test_the_default_budget_fits_a_slow_model(cli, fake):
    fake.cost, fake.noise, fake.slow_mood = lambda _: 300, 0.015, 1
    sides = scaling(shape=["n"], name="old.onnx"), scaling(shape=["n"], name="new.onnx")
    done = cli("compare", *sides, "--dim n=1,2,3 --json -")
    assert done.json["comparisons"][0]["verdict"] == "same"
    assert fake.seconds > 60


def test_a_mix_is_faster_once_every_round_of_every_shape_says_so(cli, fake):
    Path("x.json").write_text(json.dumps([{"x": [1] * length} for length in range(1, 13)]))
    fake.cost, fake.noise = lambda each: 3.5 if each.name == "new" else 10, 0.15
    sides = scaling(shape=["n"], name="old.onnx"), scaling(shape=["n"], name="new.onnx")
    (found,) = cli("compare", *sides, "-d x.json --threads 1 --json -").json["comparisons"]
    assert (found["verdict"], len(found["groups"])) == ("faster", 4)
    assert found["rounds"] <= 8


@pytest.mark.parametrize(("waiting", "verdict"), [(0, "slower"), (1, "inconclusive")])
def test_other_work_does_not_decide_between_thread_counts(cli, fake, waiting, verdict):
    def cost(inference):
        fake.queued += 8e6 * waiting * (inference.threads == 2)
        return 4 * inference.threads

    fake.cost = cost
    found, _ = compared(cli, "--baseline threads=1 --candidate threads=2")
    assert found["verdict"] == verdict
    swept = cli("sweep", scaling(), "--vary threads=1,2 --json -").json["sweep"]
    assert swept["winner"] == (None if waiting else "threads=1")
    assert ("other work" in swept["conclusion"]) == bool(waiting)


def test_a_sweep_ranks_thread_counts_by_wall_time(cli, fake):
    fake.cost, fake.sleep = lambda each: 4 * each.threads, lambda each: 10 if each.threads == 1 else 0
    assert cli("sweep", scaling(), "--vary threads=1,2 --json -").json["sweep"]["winner"] == "threads=2"


@needs.linux
def test_a_model_runs_on_after_its_memory_has_moved(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.rounds.rounds._SLOW_LOAD_SECONDS", 0)
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 3)
    done = cli("compare example:encoder example:encoder --threads 1 --json -")
    assert done.json["comparisons"][0]["rounds"] == 3
    with launcher.Launcher(dict) as source, source.start(execnet.Settings()) as process:
        assert process.call(layout.move_to_new_pages) or os.uname().release < "5.14"
