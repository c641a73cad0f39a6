"""Samples, boiled down to the records that a result holds."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..results import Column, Group, Rows, Run, Summary
from .intervals import QUANTILES, interval, is_thin
from .samples import Samples
from .series import Series, bucket_edge, percentile

_HISTOGRAM_BINS = 48


def summarize(series: Series, seconds: float, exact: np.ndarray | None = None) -> Summary:
    """With `exact`, the durations themselves, percentiles are exact; otherwise they are good to 0.1%."""
    histogram = series.histogram()
    at = {
        name: min(series.max, max(series.min, histogram.quantile(q))) if exact is None else percentile(exact, q)
        for name, q in QUANTILES.items()
    }
    intervals = {name: bounds for name in ("mean", *QUANTILES) if (bounds := interval(series, name))}
    return Summary(
        count=series.count,
        min_ms=series.min / 1e6,
        mean_ms=series.mean / 1e6,
        p50_ms=at["p50"] / 1e6,
        p90_ms=at["p90"] / 1e6,
        p99_ms=at["p99"] / 1e6,
        max_ms=series.max / 1e6,
        throughput_per_s=series.count / seconds,
        intervals_ms={name: (low / 1e6, high / 1e6) for name, (low, high) in intervals.items()},
        thin=[name for name, quantile in QUANTILES.items() if is_thin(series.count, quantile)],
    )


def summary_of(samples: Samples, items_per_set: Sequence[float] = ()) -> Summary:
    rows = samples.rows
    exact = samples.latencies(rows)[rows["failed"] == 0] if samples.holds_every_row else None
    summary = summarize(samples.latency, samples.seconds, exact)
    if items_per_set:
        counts = samples.count_by_set
        summary.items_per_s = float(counts @ np.array(items_per_set[: len(counts)])) / samples.seconds
    return summary


def groups_of(series_by_name: dict[str, Series], samples: Samples) -> list[Group]:
    return [
        Group(name, summarize(series, samples.seconds), series.count / samples.count)
        for name, series in series_by_name.items()
        if series.count
    ]


def record(
    run: Run, samples: Samples, origin_ns: int, items_per_set: Sequence[float] = (), *, rows: bool = True
) -> None:
    """Fill in everything of `run` that follows from the samples."""
    run.failed = samples.failed
    if rows:
        run.samples = _rows(samples.rows, origin_ns)
    if not samples.count:
        return
    run.summary = summary_of(samples, items_per_set)
    run.overall_ms = (samples.last_end_ns - samples.first_start_ns) / 1e6
    run.groups = groups_of(samples.groups, samples)
    run.histogram = _histogram(samples.latency)
    run.timeline = [
        ((block.last_time_ns - origin_ns) / 1e9, block.quantile(0.5) / 1e6, block.quantile(0.9) / 1e6)
        for block in samples.latency.blocks
    ]


def _histogram(series: Series) -> list[tuple[float, float, int]]:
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


def _rows(rows: np.ndarray, origin_ns: int) -> Rows:
    def column(name: str, offset: int = 0, wanted: bool = True) -> Column:
        return Column((rows[name].astype(np.int64) - offset).tobytes() if wanted else b"")

    streamed = bool((rows["stream"] >= 0).any())
    return Rows(
        id=column("id"),
        worker=column("worker"),
        input_set=column("input_set"),
        status=["failed" if failed else "ok" for failed in rows["failed"].tolist()],
        scheduled_ns=column("scheduled", origin_ns),
        start_ns=column("start", origin_ns),
        end_ns=column("end", origin_ns),
        output=column("output", wanted=bool((rows["output"] >= 0).any())),
        stream=column("stream", wanted=streamed),
        step=column("step", wanted=streamed),
    )
