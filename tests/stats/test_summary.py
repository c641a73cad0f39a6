import numpy as np
import pytest

from execnet_bench.stats.samples import ROW, Samples
from execnet_bench.stats.summary import summary_of
from execnet_bench.stats.symptoms import symptoms


def samples_of(milliseconds, **details):
    rows = np.zeros(len(milliseconds), ROW)
    durations = np.round(np.array(milliseconds) * 1e6).astype(np.int64)
    rows["end"] = durations.cumsum()
    rows["start"] = rows["end"] - durations
    samples = Samples(**details)
    samples.add(rows)
    return samples


@pytest.mark.parametrize(
    ("count", "expected"), [(1, (1, 1, 1)), (2, (1, 2, 2)), (3, (2, 3, 3)), (99, (50, 90, 99)), (100, (50, 90, 99))]
)
def test_percentiles_are_nearest_ranks(count, expected):
    summary = summary_of(samples_of(range(count, 0, -1)))
    assert (summary.p50_ms, summary.p90_ms, summary.p99_ms) == expected


@pytest.mark.parametrize(("count", "thin"), [(99, ["p90", "p99"]), (100, ["p99"]), (1000, [])])
def test_a_tail_with_few_samples_beyond_it_is_marked(count, thin):
    assert summary_of(samples_of([1] * count)).thin == thin


def test_past_the_cap_the_summary_still_covers_every_inference():
    values = np.random.default_rng(0).lognormal(0, 0.5, 20_000)
    capped, whole = summary_of(samples_of(values, cap=10)), summary_of(samples_of(values))
    assert (capped.count, capped.mean_ms, capped.max_ms) == (20_000, whole.mean_ms, whole.max_ms)
    assert (capped.p50_ms, capped.p99_ms) == pytest.approx((whole.p50_ms, whole.p99_ms), rel=0.001)


@pytest.mark.parametrize(
    ("factors", "warning"),
    [
        (np.ones(2000), None),
        (np.linspace(1, 1.3, 2000), "drift"),
        (np.resize([1, 1.5], 2000), "two-modes"),
        (np.resize([1] * 49 + [10], 2000), "outliers"),
    ],
)
def test_each_symptom_gets_its_warning(factors, warning):
    found = symptoms(samples_of(factors * np.random.default_rng(0).normal(1, 0.01, 2000)))
    assert [each.code for each in found] == ([warning] if warning else [])
