"""The metric that a comparison judges."""

from pathlib import Path

import pytest
from graphs import layers
from support import pair, scaling


def test_a_tail_that_one_shape_is_too_rare_for_fails_at_once(cli, fake):
    fake.cost = lambda _: 4
    done = cli("compare", scaling(shape=["n"]), "m.onnx --dim n=1,2 --metric p99")
    assert done.code == 1
    assert fake.seconds < 30


def test_a_candidate_that_is_too_slow_for_a_tail_fails(cli, fake):
    fake.cost = lambda inference: 30 if inference.name == "b" else 1
    done = cli("compare", scaling(name="a.onnx"), scaling(name="b.onnx"), "--metric p99")
    assert done.code == 1
    assert "The median went from" in done.out


@pytest.mark.parametrize(("metric", "ratio"), [("mean", 2), ("throughput", 2), ("cpu", 2), ("p50", 1)])
def test_each_metric_keeps_its_own_statistic(cli, fake, metric, ratio):
    fake.cost = lambda each: 11 if each.name == "new" and each.number % 10 == 9 else 1
    (found,) = cli("compare", *pair(), "--json - --metric", metric).json["comparisons"]
    assert found["verdict"] == ("slower" if ratio > 1 else "same")
    assert found["ratio"] == pytest.approx(ratio, rel=0.12)


def test_an_open_loop_in_a_comparison_lets_a_backlog_build(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    sides = layers(Path("old.onnx"), 1, 4), layers(Path("new.onnx"), 4, 512, 256)
    done = cli("compare", *sides, "--candidate seed=1 --threads 1 --rate 100000 --budget 1s")
    assert done.code in (1, 3)
    assert "Lower the rate" in done.out + done.err
