"""The verdict's error rates on simulated machines, with a look after every round."""

import math
from collections import Counter

import numpy as np
import pytest

from execnet_bench.comparing.decision import ALPHA_SHARE_OF_DEFAULT_THREADS
from execnet_bench.metrics import METRICS
from execnet_bench.rounds.readings import Block, Reading, log_ratio
from execnet_bench.stats import sequential
from execnet_bench.stats.samples import ROW, Grouping
from execnet_bench.workload.units.unit import Unit

ROUNDS, BLOCKS = 50, 12
# The log of the machine's slowness at each block of a trial.
MACHINES = {
    "drift": lambda draw, count: np.linspace(0, 2, count) + draw.normal(0, 0.01, count).cumsum(),
    "steps": lambda draw, count: (draw.random(count) < 0.08).cumsum() % 2 * 0.5,
    "heavy tails": lambda draw, count: np.abs(draw.standard_t(1.5, count)).clip(0, 200) * 0.02,
}


def trial(draw, machine, slowdown):
    slowness = MACHINES[machine](draw, ROUNDS * BLOCKS * 2).reshape(ROUNDS, BLOCKS, 2)
    process_bias = draw.standard_t(4, (ROUNDS, 1, 2)) * 0.006
    costs = np.exp(draw.permuted(slowness, axis=2) + process_bias) * [1, 1 + slowdown]
    ratios = []
    for blocks in costs:
        ratios.append(np.median(np.log(blocks[:, 1] / blocks[:, 0])))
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
        (1.03, 1.011, 1.05, "slower"),
        (1.03, 1.009, 1.05, "inconclusive"),
        (1.015, 1.005, 1.025, "inconclusive"),
        (0.97, 0.95, 0.989, "faster"),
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
        return Reading(Unit(), Grouping(), blocks=[Block(rows, 10 * duration)])

    for name in ("p50", "mean", "throughput", "cpu"):
        assert log_ratio(timed(100), timed(200), METRICS[name]) == pytest.approx(math.log(2))
    assert log_ratio(timed(100), timed(200), METRICS["p99"]) is None


# Each gives one round's noise as a log-ratio, with a spread of about 1.
NOISES = {
    "normal": lambda draw, count: draw.normal(size=count),
    "heavy tails": lambda draw, count: draw.standard_t(2, count),
    "Cauchy": lambda draw, count: draw.standard_cauchy(count).clip(-100, 100),
    "disturbed rounds": lambda draw, count: draw.normal(size=count) * np.where(draw.random(count) < 0.15, 15, 1),
}


def first_verdict(ratios, alpha):
    for count in range(sequential.MIN_ROUNDS, len(ratios) + 1):
        if (verdict := sequential.verdict(sequential.estimate(ratios[:count], alpha), 0.02)) != "inconclusive":
            return verdict
    return "inconclusive"


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("changed_cases", "gates"), [(1, 800), (4, 200)])
def test_half_the_tolerance_is_called_slower_at_most_once_in_a_hundred(noise, changed_cases, gates):
    """Every look of both methods in every changed case counts, and either method may raise the alarm."""
    draw = np.random.default_rng(0)

    def raises_alarm():
        alpha = sequential.ALPHA / changed_cases
        methods = [(0.015, alpha), (0.05, alpha * ALPHA_SHARE_OF_DEFAULT_THREADS)] * changed_cases
        return any(
            first_verdict(math.log(1.01) + spread * NOISES[noise](draw, 30), share) == "slower"
            for spread, share in methods
        )

    assert sum(raises_alarm() for _ in range(gates)) <= gates / 100


def test_the_interval_at_which_a_comparison_stops_covers_the_truth():
    draw, missed = np.random.default_rng(0), 0
    for _ in range(1500):
        ratios = draw.normal(0, 0.012, 30)
        estimates = (sequential.estimate(ratios[:count]) for count in range(sequential.MIN_ROUNDS, 31))
        for found in estimates:
            if sequential.verdict(found, 0.02) != "inconclusive":
                break
        missed += not found.low <= 1 <= found.high
    assert missed <= 15
