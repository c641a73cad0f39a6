import re
from pathlib import Path

import pytest
from graphs import layers

import execnet_bench as execnet
from execnet_bench.results.records import Run
from execnet_bench.support import clock
from execnet_bench.sweeping import variations as sweep_cases

LEVELS = "--vary optimization-level=none,basic,extended,all"


@pytest.fixture
def model():
    return layers(Path("m.onnx"), 2, 4, "batch")


def statuses(done):
    return {case["name"]: case["status"] for case in done.json["sweep"]["cases"]}


def test_a_planted_win_is_found_confirmed_and_ready_to_paste(cli, fake, model):
    fake.noise = 0.02
    fake.cost = lambda each: 0.8 if each.settings.session.optimization_level == "basic" else 1
    result = cli("sweep", model, LEVELS, "--json -").json
    assert (result["sweep"]["winner"], result["comparisons"][0]["verdict"]) == ("optimization-level=basic", "faster")
    assert result["sweep"]["flags"] == ["--optimization-level", "basic"]
    exec(result["sweep"]["python"], pasted := {})
    assert pasted["session"].get_session_options().graph_optimization_level.name == "ORT_ENABLE_BASIC"


@pytest.mark.parametrize("noise", [0.002, 0.01, 0.03])
def test_identical_cases_have_no_winner(cli, fake, model, noise):
    fake.noise, fake.cost = noise, lambda *_: 1
    done = cli("sweep", model, LEVELS, "--json -")
    assert (done.json["sweep"]["winner"], set(statuses(done).values())) == (None, {"tie"})


def test_a_clear_loser_goes_early_and_a_failing_case_is_a_row(cli, fake, model):
    fake.cost = lambda each: 5 if each.threads == 3 else 1
    done = cli("sweep", model, "--vary threads=1,2,3 --json -")
    assert {case["name"]: case["rounds"] for case in done.json["sweep"]["cases"]}["threads=3"] == 3
    done = cli("sweep", model, "--vary provider=cpu,cann --json -")
    assert (done.code, statuses(done)) == (0, {"provider=cpu": "best", "provider=cann": "failed"})


@pytest.mark.parametrize(
    ("flags", "winner"),
    [("", "batch=16"), ("--items batch", "batch=16"), ("--require 'p50<20ms'", "batch=4")],
)
def test_throughput_counts_items_within_the_limits(cli, fake, model, flags, winner):
    fake.cost = lambda each: 5 + len(each.inputs["x"])
    assert (
        cli("sweep", model, "--vary batch=1,4,16 --goal throughput --json -", flags).json["sweep"]["winner"] == winner
    )


@pytest.mark.parametrize(("flags", "rival"), [("", "batch=16"), ("--vary threads=1,2", "defaults")])
def test_the_confirmation_is_on_as_much_work_or_against_the_runner_up(cli, fake, model, flags, rival):
    fake.cost = lambda each: len(each.inputs["x"])
    (found,) = cli("sweep", model, "--vary batch=8,16 --json -", flags).json["comparisons"]
    assert (found["baseline"], found["ratio"]) == (rival, pytest.approx(1 if flags else 0.5, rel=0.02))


def test_no_case_within_the_limits_fails(cli, fake, model):
    done = cli("sweep", model, "--vary threads=1,2 --require 'p50<1us'")
    assert (done.code, done.out.splitlines()[0]) == (1, "No case holds the limits.")


def test_the_rate_goal_ranks_by_the_open_loop(cli, fake, model, monkeypatch):
    def measured(subject):
        rate = {"threads=1": 90.0, "threads=2": 60.0}[subject.name]
        result = execnet.Result()
        result.case(subject.name).add_run(Run(subject.name, found_rate_per_s=rate))
        return result

    fake.cost = lambda each: 1 / each.threads
    monkeypatch.setattr("execnet_bench.sweeping.choice.measured_afresh", measured)
    found = cli("sweep", model, "--vary threads=1,2 --goal rate --require 'p50<1s' --json -").json["sweep"]
    assert found["winner"] == "threads=1"
    assert "A fresh run at 90.0/s held" in found["conclusion"]


def test_the_rate_searches_keep_to_the_budget(cli, fake, model, monkeypatch):
    def measured(subject):
        trials = 6 if subject.settings.length.find_rate else 1
        fake.now += int(trials * subject.settings.length.duration * 1e9)
        result = execnet.Result()
        result.case(subject.name).add_run(Run(subject.name, found_rate_per_s=90.0))
        return result

    monkeypatch.setattr("execnet_bench.sweeping.choice.measured_afresh", measured)
    words = "--vary threads=1,2 --goal rate --require 'p50<1s' --budget"
    refusal = cli("sweep", model, words, "10s")
    refusal.refused(2, "too short for --goal rate")
    enough = re.search(r"--budget (\d+)s", refusal.err)[1]
    began = clock.now_ns()
    assert "A fresh run at 90.0/s held" in cli("sweep", model, words, f"{enough}s").out
    assert 0.5 < clock.seconds_since(began) / int(enough) <= 1


def test_an_interrupted_sweep_reports_what_it_has(cli, fake, model, monkeypatch):
    def cost(_inference):
        if len(fake.loads) > 6:
            raise KeyboardInterrupt
        return 1

    fake.cost = cost
    done = cli("sweep", model, "--vary threads=1,2")
    assert done.code == 130
    assert "Incomplete" in done.out
    assert "threads=2" in done.out


def test_with_nothing_to_vary_it_explores_threads_and_workers(monkeypatch):
    monkeypatch.setattr(sweep_cases, "usable_cpus", lambda _: 4)
    cases = [
        (each.get("workers", 1), each["threads"]) for each in sweep_cases._useful_thread_counts(execnet.Settings())
    ]
    assert cases == [(1, 1), (1, 2), (1, 4), (2, 2), (4, 1)]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--vary treads=1,2", "Did you mean 'threads'?"),
        ("--vary seed=" + ",".join(map(str, range(300))), "limit is 256"),
        ("--goal rate", "needs a limit"),
    ],
    ids=["misspelt", "too many", "no limit"],
)
def test_refusals(cli, model, flags, phrase):
    cli("sweep", model, flags).refused(2, phrase)


def test_a_sweep_judges_a_limit_on_missed_deadlines(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    done = cli("sweep example:digits --vary threads=1,2 --period 2ms --require 'missed<=100%' --json -")
    assert done.code == 0
    assert all("missed" in case["values"] for case in done.json["sweep"]["cases"])
