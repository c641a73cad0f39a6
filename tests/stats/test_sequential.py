"""The verdict's error rates on simulated machines, with a look after every round."""

import math
from collections import Counter

import numpy as np
import pytest

from execnet_bench.stats import sequential
from execnet_bench.stats.readings import Reading, log_ratio
from execnet_bench.stats.samples import ROW, Grouping

ROUNDS, BLOCKS = 50, 12
# The log of the machine's slowness at each block of a trial.
MACHINES = {
    "drift": lambda draw, count: np.linspace(0, 2, count) + draw.normal(0, 0.01, count).cumsum(),
    "steps": lambda draw, count: (draw.random(count) < 0.08).cumsum() % 2 * 0.5,
    "heavy tails": lambda draw, count: np.abs(draw.standard_t(1.5, count)).clip(0, 200) * 0.02,
}


def reading(costs):
    made = Reading(Grouping(), [1.0])
    made._costs["p50", None] = costs.tolist()
    return made


def trial(draw, machine, slowdown):
    slowness = MACHINES[machine](draw, ROUNDS * BLOCKS * 2).reshape(ROUNDS, BLOCKS, 2)
    process_bias = draw.standard_t(4, (ROUNDS, 1, 2)) * 0.006
    costs = np.exp(draw.permuted(slowness, axis=2) + process_bias) * [1, 1 + slowdown]
    ratios = []
    for blocks in costs:
        ratios.append(log_ratio(reading(blocks[:, 0]), reading(blocks[:, 1]), "p50"))
        if (verdict := sequential.verdict(sequential.estimate(ratios), 0.02)) != "inconclusive":
            return verdict
    return "inconclusive"


@pytest.mark.parametrize("machine", MACHINES)
def test_error_rates_hold(machine):
    draw = np.random.default_rng(0)
    unchanged = Counter(trial(draw, machine, 0) for _ in range(300))
    slowed = Counter(trial(draw, machine, 0.05) for _ in range(200))
    assert unchanged["slower"] <= 3, unchanged
    assert unchanged["same"] >= 240, unchanged
    assert slowed["slower"] >= 190, slowed


@pytest.mark.parametrize(
    ("ratio", "low", "high", "verdict"),
    [
        (1.015, 1.011, 1.019, "same"),
        (1.03, 1.001, 1.06, "slower"),
        (1.03, 0.999, 1.06, "inconclusive"),
        (1.015, 1.005, 1.025, "inconclusive"),
        (0.97, 0.94, 0.999, "faster"),
        (2.0, 0.0, math.inf, "inconclusive"),
    ],
)
def test_the_rule(ratio, low, high, verdict):
    assert sequential.verdict(sequential.Estimate(ratio, low, high), 0.02) == verdict


def test_a_ratio_above_one_is_worse_for_throughput_too_and_a_thin_tail_gives_none():
    def timed(duration):
        rows = np.zeros(10, ROW)
        rows["start"] = np.arange(10) * duration
        rows["end"] = rows["start"] + duration
        return Reading(Grouping(), [1.0], blocks=[rows])

    for metric in ("p50", "mean", "throughput"):
        assert log_ratio(timed(100), timed(200), metric) == pytest.approx(math.log(2))
    assert log_ratio(timed(100), timed(200), "p99") is None
