"""CSV, with bare numbers."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from ..metrics import METRICS
from ..results.result import Result
from .blocks import printable

_TIMES = ("scheduled_ns", "start_ns", "end_ns", "duration_ns")
INFERENCE_COLUMNS = ("run", "id", "worker", "input_set", "status", *_TIMES, "source")


def cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return f"'{printable(value)}" if value.lstrip().startswith(("=", "+", "-", "@")) else printable(value)


def written(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in rows:
        writer.writerow(map(cell, row))
        if buffer.tell() > 65536:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def inferences(result: Result) -> Iterator[str]:
    def rows() -> Iterator[Sequence[object]]:
        yield INFERENCE_COLUMNS
        for run in result.runs:
            kept = run.samples
            columns = (kept.id, kept.worker, kept.input_set, kept.status, kept.scheduled_ns, kept.start_ns, kept.end_ns)
            for row in zip(*columns, strict=True):
                yield run.name, *row, row[-1] - row[-2], run.sources[row[2]] if run.sources else ""

    return written(rows())


def main_table(result: Result) -> Iterator[str]:
    """The one table that answers the command's question."""
    if result.kind == "run":
        return inferences(result)
    headers = [metric.column for metric in METRICS.values()]
    if result.sweep:
        rows: list[list[object]] = [["case", "status", "ratio", "rounds", *headers, "note"]]
        for case in result.sweep.cases:
            rows.append([case.name, case.status, case.ratio, case.rounds, *map(case.values.get, METRICS), case.note])
        return written(rows)
    if found := result.optimization:
        fields = ["name", "status", "ratio", "low", "high", "bytes", "memory_mb", "note"]
        return written([fields, *([getattr(each, field) for field in fields] for each in found.attempts)])
    if result.comparisons:
        fields = ["case", "baseline", "candidate", "group", "metric", "verdict", "ratio", "low", "high", "rounds"]
        fields += ["baseline_value", "candidate_value", "note"]
        parts = (part for each in result.comparisons for part in (each, *each.groups))
        return written([fields, *([getattr(part, field) for field in fields] for part in parts)])
    if result.kind == "profile":
        nodes = ((run.name, node) for run in result.runs if run.profile for node in run.profile.nodes)
        costs = (
            [name, node.name, node.operator, node.ms, node.calls, node.provider, node.shapes] for name, node in nodes
        )
        return written([["run", "node", "operator", "ms", "calls", "provider", "shapes"], *costs])
    runs = ([run.name, run.summary.count if run.summary else 0, *map(run.metric, METRICS)] for run in result.runs)
    return written([["run", "count", *headers], *runs])
