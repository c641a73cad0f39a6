"""The real stopping rule, on a simulated clock and seeded noise."""

import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from support import scaling

import execnet_bench as execnet
from execnet_bench.benchmarking import length
from execnet_bench.metrics import parse_limit
from execnet_bench.stats import intervals
from execnet_bench.stats.samples import Samples
from execnet_bench.support import clock
from execnet_bench.workload.units.unit import Unit

MEDIAN_NS = 2_000_000


class NoisyLoop:
    """Log-latencies in which each is correlated by 0.8 with the one before."""

    def __init__(self, seed, spread):
        self.now, self._taken = 0, 0
        self.samples, self.stop = [Samples(cap=0)], threading.Event()
        self.samples[0].count_by_set = np.array([1])
        self.models = [SimpleNamespace(workload=SimpleNamespace(unit=Unit(), sets=[{}]))]
        kernel = 0.8 ** np.arange(40)
        noise = np.convolve(np.random.default_rng(seed).normal(size=8000), kernel / np.linalg.norm(kernel), "valid")
        self._durations = (MEDIAN_NS * np.exp(spread * noise)).astype(np.int64)

    def measure(self, seconds=math.inf, count=math.inf):
        ends = self.now + self._durations[self._taken :].cumsum()
        made = int(np.searchsorted(ends, self.now + seconds * 1e9)) + 1
        self.samples[0].latency.add(self._durations[self._taken :][:made], ends[:made])
        self.now, self._taken = int(ends[made - 1]), self._taken + made


def measured(monkeypatch, seed, spread, limits=()):
    loop = NoisyLoop(seed, spread)
    monkeypatch.setattr(clock, "now_ns", lambda: loop.now)
    how_long = length.Length(length.MAX_SECONDS, math.inf, length.TARGET_ERROR, limits)
    length.measure_closed(loop, how_long)
    return loop, length.ending(Unit(), loop.samples[0], how_long)


def test_the_interval_covers_the_true_median_with_the_stopping_rule_active(monkeypatch):
    loops = [measured(monkeypatch, seed, 0.04)[0] for seed in range(1000)]
    bounds = [intervals.interval(loop.samples[0].latency, "p50") for loop in loops]
    covered = sum(low <= MEDIAN_NS <= high for low, high in bounds)
    print(f"covered in {covered} of 1,000")
    assert 920 <= covered <= 980
    assert len({round(loop.now / 1e9) for loop in loops}) > 2, "the rule should have stopped at several lengths"


def test_a_run_that_never_settles_ends_unstable(monkeypatch):
    loop, (why, stable) = measured(monkeypatch, 0, 0.6)
    assert round(loop.now / 1e9) == 10
    assert stable is False
    assert "unstable" in why


def test_a_limit_on_a_tail_keeps_the_run_going(monkeypatch):
    seconds = [
        round(measured(monkeypatch, 0, 0.01, [parse_limit(text)] if text else [])[0].now / 1e9)
        for text in ("", "p99<20ms", "p99<2.047ms")
    ]
    assert seconds[0] < seconds[1] < seconds[2] == 10


@pytest.mark.parametrize(("medians", "blocks"), [([9, 5, 3, 2, 2, 2, 2], 6), ([2] * 7, 3)])
def test_warm_up_lasts_until_timing_settles(fake, medians, blocks):
    # Each inference fills a block of the warm-up. Two others come before the first block.
    fake.cost = lambda inference: 50 * medians[min(max(0, inference.number - 2), len(medians) - 1)]
    run = execnet.measure(scaling(), iterations=1).runs[0]
    assert run.warmup == f"{blocks} inferences, until timing settled"
