"""JSON for the services that keep a history: Bencher and github-action-benchmark."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..metrics import METRICS
from ..results.records import Run
from ..results.result import Result
from .blocks import printable


def _tracked(result: Result) -> list[Run]:
    """A gate's baselines have a history of their own. A case's benchmark is steadier than its side of a comparison."""
    if not result.cases:
        return list(result.runs)
    tracked = {run.case: run for run in result.runs if run.role != "baseline"}  # the benchmark comes last
    return [msgspec.structs.replace(run, name=case) for case, run in tracked.items()]


def _dumped(document: object) -> Iterator[str]:
    yield json.dumps(document, indent=1) + "\n"


def bencher(result: Result) -> Iterator[str]:
    """Bencher Metric Format v0, whose latency is in nanoseconds."""
    document: dict[str, dict[str, Any]] = {}
    for run in _tracked(result):
        measures = document.setdefault(printable(run.name)[:1024], {})
        if summary := run.summary:
            bounds = zip(("lower_value", "upper_value"), summary.intervals_ms.get("p50", ()), strict=False)
            measures["latency"] = {"value": summary.p50_ms * 1e6} | {key: ms * 1e6 for key, ms in bounds}
            measures["throughput"] = {"value": run.metric("throughput")}
        for name, metric in (
            ("load-ms", "load"),
            ("memory-mb", "memory"),
            ("cold-start-ms", "cold"),
            ("cpu-ms", "cpu"),
            ("ttft-ms", "ttft"),
            ("tpot-ms", "tpot"),
        ):
            measures |= {name: {"value": value}} if (value := run.metric(metric)) else {}
    return _dumped(document)


def _entry(run: Run, metric: str) -> list[dict[str, Any]]:
    if not (value := run.metric(metric)) or (run.summary and metric in run.summary.thin):
        return []
    entry = {"name": f"{printable(run.name)}/{metric}", "unit": METRICS[metric].unit.name, "value": value}
    if run.summary and (bounds := run.summary.intervals_ms.get(metric)):
        entry |= {"range": f"± {(bounds[1] - bounds[0]) / 2:.3g}", "extra": f"n={run.summary.count}"}
    return [entry]


def _entries(result: Result, metrics: Sequence[str]) -> Iterator[str]:
    return _dumped([entry for run in _tracked(result) for metric in metrics for entry in _entry(run, metric)])


def smaller_is_better(result: Result) -> Iterator[str]:
    return _entries(result, ("p50", "p99", "load", "cold", "memory", "cpu", "ttft", "tpot"))


def bigger_is_better(result: Result) -> Iterator[str]:
    return _entries(result, [name for name, metric in METRICS.items() if metric.higher_is_better])
