"""Every input set is timed equally often, or a warning says which were not."""

import json
from pathlib import Path

import needs
import numpy as np
import pytest
from support import pair, scaling

from execnet_bench.runtimes.bound import BoundMemory


def numbered_sets(count):
    Path("x.json").write_text(json.dumps([{"x": [number] * 3} for number in range(count)]))
    return "-d x.json"


@pytest.mark.parametrize("metric", ["p50", "mean"])
def test_a_comparison_times_every_input_set_equally(cli, fake, metric):
    fake.cost = lambda each: 20 if each.name == "new" and each.inputs["x"][0] >= 10 else 10
    (found,) = cli("compare", *pair(), numbered_sets(24), "--json - --metric", metric).json["comparisons"]
    assert found["verdict"] == "slower"
    assert found["ratio"] == pytest.approx(2 if metric == "p50" else 38 / 24, rel=0.02)


def test_a_comparison_says_how_many_sets_it_did_not_time(cli, fake):
    fake.cost = lambda _: 1000
    done = cli("compare", *pair(), numbered_sets(8), "--budget 1s --json -")
    untimed = done.json["comparisons"][0]["untimed_sets"]
    assert untimed > 0
    assert "untimed-sets" in done.notices
    assert f"{untimed} of the 8" in done.err


def test_bench_runs_every_set_equally_often(cli, fake):
    fake.cost = lambda _: 20
    rows = cli("bench", scaling(), numbered_sets(70), "--json -").json["runs"][0]["samples"]
    assert len(set(np.bincount(rows["input_set"], minlength=70))) == 1


def test_bench_says_how_many_sets_it_did_not_time(cli, fake):
    done = cli("bench", scaling(), numbered_sets(70), "-I 30")
    assert "untimed-sets" in done.notices
    assert "40 of the 70" in done.err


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
