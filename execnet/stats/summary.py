"""Samples, boiled down to the records that a result holds."""

import itertools
from typing import Literal

import numpy as np

from ..metrics import METRICS
from ..results.records import Column, Group, Rows, Summary
from .intervals import interval, is_thin
from .samples import Samples
from .series import Series, bucket_edge
from .timings import Timings

_HISTOGRAM_BINS = 48


def summarize(series: Series, timings: Timings) -> Summary:
    computed = {name: metric.value(timings) for name, metric in METRICS.items()}
    values = {name: value for name, value in computed.items() if value is not None}
    intervals = {name: bounds for name in METRICS if (bounds := interval(series, name))}
    summary = Summary(
        count=series.count,
        min_ms=values["min"],
        mean_ms=values["mean"],
        p50_ms=values["p50"],
        p90_ms=values["p90"],
        p99_ms=values["p99"],
        max_ms=values["max"],
        throughput_per_s=series.count / timings.seconds,
        intervals_ms={name: (low / 1e6, high / 1e6) for name, (low, high) in intervals.items()},
        thin=[name for name, metric in METRICS.items() if metric.quantile and is_thin(series.count, metric.quantile)],
    )
    summary.other_metrics = {name: value for name, value in values.items() if name not in summary.figures()}
    return summary


def summary_of(samples: Samples) -> Summary:
    summary = summarize(samples.latency, samples.timings())
    if samples.items:
        summary.items_per_s = samples.items / samples.seconds
    return summary


def groups_of(series_by_name: dict[str, Series], samples: Samples) -> list[Group]:
    groups = []
    for name, series in series_by_name.items():
        if series.count:
            timings = Timings.of_series(series)
            timings.seconds = samples.seconds
            groups.append(Group(name, summarize(series, timings), series.count / samples.count))
    return groups


def timeline_of(series: Series, origin_ns: int) -> list[tuple[float, float, float]]:
    return [
        ((block.last_time_ns - origin_ns) / 1e9, block.quantile(0.5) / 1e6, block.quantile(0.9) / 1e6)
        for block in series.blocks
    ]


def histogram_of(series: Series) -> list[tuple[float, float, int]]:
    """Even bins on a log scale up to the 99th percentile, and one more for all that lies beyond."""
    whole = series.histogram()
    width = -(-(whole.bucket_at(0.99) + 1 - whole.first) // _HISTOGRAM_BINS)
    edges = list(range(whole.first, whole.bucket_at(0.99) + 1 + width, width))
    if whole.count_below(edges[-1]) < whole.count:
        edges.append(whole.first + len(whole.counts))
    return [
        (bucket_edge(low) / 1e6, bucket_edge(high) / 1e6, whole.count_below(high) - whole.count_below(low))
        for low, high in itertools.pairwise(edges)
    ]


def rows_of(rows: np.ndarray, origin_ns: int) -> Rows:
    def column(name: str, offset: int = 0, wanted: bool = True) -> Column:
        return Column(np.subtract(rows[name], offset, dtype=np.int64).tobytes() if wanted else b"")

    status: list[Literal["ok", "failed"]] = ["ok"]
    status *= len(rows)
    for at in np.flatnonzero(rows["failed"]).tolist():
        status[at] = "failed"
    streamed = bool((rows["stream"] >= 0).any())
    return Rows(
        id=column("id"),
        worker=column("worker"),
        input_set=column("input_set"),
        status=status,
        scheduled_ns=column("scheduled", origin_ns),
        start_ns=column("start", origin_ns),
        end_ns=column("end", origin_ns),
        output=column("output", wanted=bool((rows["output"] >= 0).any())),
        stream=column("stream", wanted=streamed),
        step=column("step", wanted=streamed),
    )
