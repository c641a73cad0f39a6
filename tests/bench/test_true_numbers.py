"""Inputs on which a figure was once wrong."""

import json
import signal
import threading
from pathlib import Path

import needs
import numpy as np
import pytest
from graphs import Builder, layers
from support import decoder, scaling, wait_for

import execnet_bench as execnet
from execnet_bench import metrics
from execnet_bench.runtimes.bound import BoundMemory
from execnet_bench.support import clock, pauses


def pair():
    return scaling(name="old.onnx"), scaling(name="new.onnx")


def numbered_sets(count):
    Path("x.json").write_text(json.dumps([{"x": [number] * 3} for number in range(count)]))
    return "-d x.json"


@needs.linux
@pytest.mark.parametrize("command", ["run -N", "bench", "compare --candidate seed=0 --metric memory --budget 1ms"])
def test_memory_is_the_peak_with_all_workers_running(cli, brief, monkeypatch, command):
    graph = Builder()
    x = graph.node("Expand", graph.input("x", [1]), [5_000_000])  # 20 MB, and as much again for each result
    for _ in range(3):
        x = graph.node("Sin", x)
    graph.output("y", graph.node("ReduceMax", x), [1])
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)

    def peak(workers):
        flags = f"--threads 1 --allocator system -P {workers} --json -"
        return cli(command, graph.save(Path("m.onnx")), flags).json["runs"][0]["memory"]["peak_mb"]

    assert peak(4) > peak(1) + 40


@pytest.mark.parametrize(("metric", "ratio"), [("mean", 2), ("throughput", 2), ("cpu", 2), ("p50", 1)])
def test_each_metric_keeps_its_own_statistic(cli, fake, metric, ratio):
    fake.cost = lambda each: 11 if each.name == "new" and each.number % 10 == 9 else 1
    (found,) = cli("compare", *pair(), "--json - --metric", metric).json["comparisons"]
    assert found["verdict"] == ("slower" if ratio > 1 else "same")
    assert found["ratio"] == pytest.approx(ratio, rel=0.12)


@pytest.mark.parametrize("metric", ["p50", "mean"])
def test_a_comparison_times_every_input_set_equally(cli, fake, metric):
    fake.cost = lambda each: 20 if each.name == "new" and each.inputs["x"][0] >= 10 else 10
    (found,) = cli("compare", *pair(), numbered_sets(24), "--json - --metric", metric).json["comparisons"]
    assert found["verdict"] == "slower"
    assert found["ratio"] == pytest.approx(2 if metric == "p50" else 38 / 24, rel=0.02)


def test_a_comparison_says_how_many_sets_it_did_not_time(cli, fake):
    fake.cost = lambda _: 1000
    done = cli("compare", *pair(), numbered_sets(40), "--budget 1s --json -")
    untimed = done.json["comparisons"][0]["untimed_sets"]
    assert untimed > 0
    assert f"{untimed} of the 40 input sets were not timed" in done.err


def test_bench_runs_every_set_equally_often(cli, fake):
    fake.cost = lambda _: 20
    rows = cli("bench", scaling(), numbered_sets(70), "--json -").json["runs"][0]["samples"]
    assert len(set(np.bincount(rows["input_set"], minlength=70))) == 1


def test_bench_says_how_many_sets_it_did_not_time(cli, fake):
    assert "40 of the 70 input sets were not timed" in cli("bench", scaling(), numbered_sets(70), "-I 30").err


@pytest.mark.parametrize("engine", ["python", "native"])
@pytest.mark.parametrize("shape", [(3,), ("n",)])
def test_many_input_sets_are_bound_once_and_keep_their_own_outputs(cli, monkeypatch, engine, shape):
    assert engine == "python" or needs.native_engine()
    Path("y.json").write_text(json.dumps([{"y": [2 * number] * 3} for number in range(100)]))
    bound = []
    for kind in BoundMemory.__subclasses__() + BoundMemory.__subclasses__()[0].__subclasses__():
        if "_bind" in vars(kind):
            monkeypatch.setattr(kind, "_bind", lambda *given, real=kind._bind: bound.append(1) or real(*given))
    flags = f"--engine {engine} -I 500 --expect y.json"
    assert cli("bench", scaling(shape=shape), numbered_sets(100), flags, "--warmup 1").code == 0
    assert cli("run", scaling(shape=shape), numbered_sets(100), flags, "-P 2").code == 0
    assert len(bound) < 10


def test_several_models_are_each_measured_alone(cli, fake):
    fake.cost = lambda each: {"old": 0.1, "new": 3}[each.name]
    runs = cli("bench", *pair(), "--json -").json["runs"]
    assert [run["summary"]["throughput_per_s"] for run in runs] == pytest.approx([10_000, 333], rel=0.02)


def test_several_models_share_a_pool_that_is_asked_for(cli):
    runs = cli("bench", *pair(), "-P 1 -I 40 --warmup 1 --json -").json["runs"]
    assert [run["summary"]["other_metrics"] for run in runs] == [{}, {}], "the CPU time is nobody's own"


@pytest.mark.parametrize("command", ["run", "bench -I 32 --warmup 0"])
def test_items_are_those_that_were_really_fed(cli, command):
    flags = "--feed 'present.*=past_key_values.*' --steps 16 --dim sequence_length=256 --items sequence_length"
    summary = cli(command, decoder(), flags, "--json -").json["runs"][0]["summary"]
    assert summary["items_per_s"] / summary["throughput_per_s"] == pytest.approx((256 + 15) / 16)


def test_the_mean_error_is_over_all_values(cli, fake):
    Path("x.json").write_text('[{"x": [0, 0, 9]}, {"x": [1, 2, 3]}]')
    done = cli("compare", scaling(2, name="a.onnx"), scaling(3, name="b.onnx"), "-d x.json --json r.json")
    (found,) = execnet.load_result("r.json").comparisons[0].agreement
    assert found.mean_value_error == 2.5
    assert found.mean_abs_error == 6, "the saved field keeps its meaning"
    assert " 2.5 " in done.out


def test_an_open_loop_in_a_comparison_lets_a_backlog_build(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    sides = layers(Path("old.onnx"), 1, 4), layers(Path("new.onnx"), 4, 512, 256)
    done = cli("compare", *sides, "--candidate seed=1 --threads 1 --rate 100000 --budget 1s")
    assert done.code in (1, 3)
    assert "Lower the rate" in done.out + done.err


def test_a_sweep_judges_a_limit_on_missed_deadlines(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    done = cli("sweep example:digits --vary threads=1,2 --period 2ms --require 'missed<=100%' --json -")
    assert done.code == 0
    assert all("missed" in case["values"] for case in done.json["sweep"]["cases"])


def test_a_pause_is_left_out_and_named(cli, fake, monkeypatch):
    monkeypatch.setattr(pauses, "_pauses", [])
    fake.cost, fake.noise = lambda _: 1, 0
    fake.sleep = lambda each: 14_000 if each.number == 700 else 0
    done = cli("bench", scaling(), "--duration 2s --json -")
    summary = done.json["runs"][0]["summary"]
    assert summary["max_ms"] == 1
    assert summary["throughput_per_s"] == pytest.approx(1000, rel=0.01)
    assert "paused for 14." in done.err


def test_a_slow_inference_is_no_pause(cli, fake):
    fake.cost = lambda each: 3000 if each.number == 700 else 1
    done = cli("bench", scaling(), "--duration 5s --json -")
    assert done.json["runs"][0]["summary"]["max_ms"] > 2900
    assert "paused" not in done.err


@needs.linux
@pytest.mark.parametrize("flags", ["", "--rate 200"])
def test_a_real_stop_is_left_out(started, flags):
    process = started("bench example:digits --threads 1 --warmup 1 --duration 2s --json -", flags)
    wait_for(lambda: process.num_threads() > 1 and sum(process.cpu_times()[:2]) > 0.2)
    wait_for(lambda began=clock.now_ns(): clock.seconds_since(began) > 1)  # noqa: B008
    process.send_signal(signal.SIGSTOP)
    threading.Event().wait(2.2)  # the pause is the input here, and must be longer than an overload takes
    process.send_signal(signal.SIGCONT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert json.loads(out)["runs"][0]["summary"]["max_ms"] < 2000


def test_a_metric_is_one_entry_in_the_table(cli, fake, monkeypatch):
    monkeypatch.setitem(metrics.METRICS, "p75", metrics._percentile(75))
    fake.cost, fake.noise = lambda each: 1 + each.number % 4, 0
    assert execnet.measure(scaling(), iterations=400).runs[0].metric("p75") == 3


def test_cpu_time_can_be_printed_and_limited(cli, fake):
    fake.cost, fake.sleep, fake.noise = lambda _: 2, lambda _: 3, 0
    done = cli("bench", scaling(), "-I 100 --print cpu --require 'cpu<1ms'")
    assert float(done.out) == pytest.approx(2)
    assert done.code == 1


@pytest.mark.parametrize("is_new", [False, True])
def test_a_gates_own_limits_are_judged_on_the_first_load_of_its_process(cli, fake, is_new):
    scaling(name="old/other.onnx" if is_new else "old/m.onnx")
    Path("execnet.toml").write_text(f'baseline = "old"\nmodel = "{scaling()}"\nrequire = ["load<50ms"]\niterations = 3')
    load = fake.load

    def load_quickly_from_then_on(what):
        network = load(what)
        fake.load_ms = 1
        return network

    fake.load = load_quickly_from_then_on
    assert cli("gate").code == 1
