"""The blocks for one model's run: what ran, each inference, and the figures."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from ..metrics import LATENCIES, show_metric
from ..results.records import Group, Run, Summary
from ..support.units import counted, figure, show_bytes, show_ms
from ..workload.workload import GENERATED
from . import generation, history
from .blocks import Block, Facts, Heading, Picture, Table, Text
from .inferences import show_shape

_LISTED_INPUTS = 8
THIN_TAIL = "* marks a percentile with too few slower inferences to be reliable."
_TIMED = {
    "host": "the device's work, and the copies from and to host memory",
    "pinned": "the device's work, and the copies from and to pinned memory",
    "device": "the device's work, without the copies",
}


def setup(run: Run) -> Iterator[Block]:
    yield Heading(run.name, run.model.source if run.model and run.model.source != run.name else "")
    threads = f"{counted(run.threads, 'thread')} an inference" + (f" ({run.threads_note})" if run.threads_note else "")
    pairs = [("runtime", f"{providers(run)}, {run.engine} engine"), ("schedule", f"{_schedule(run)}; {threads}")]
    if run.scheduler and run.mode != "sync":
        pairs.append(("scheduler", run.scheduler))
    if run.devices:
        pairs += [("device", ", ".join(run.devices)), ("timed", _TIMED[run.settings.get("io-memory", "host")])]
    inputs = [
        f"{each.name} {each.dtype}{show_shape(each.shape)}, {each.source}" for each in run.inputs[:_LISTED_INPUTS]
    ]
    if len(run.inputs) > _LISTED_INPUTS:
        inputs.append(f"and {len(run.inputs) - _LISTED_INPUTS} more")
    label = "inputs" if run.input_sets == 1 else f"inputs (first of {run.input_sets:,} sets)"
    pairs += [("" if at else label, text) for at, text in enumerate(inputs)]
    pairs += generation.setup(run)
    if run.guesses:
        pairs.append(("guessed", shlex.join(run.guesses)))
    yield Facts([*pairs, ("loading time", show_ms(run.load_ms))])


def given_data(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """The first set of the user's data, with what was done to it."""
    sources = dict.fromkeys(each.source for run in runs for each in run.inputs if each.source != GENERATED)
    return [("" if at else "inputs", source) for at, source in enumerate([*sources][:_LISTED_INPUTS])]


def providers(run: Run) -> str:
    nodes = run.nodes_by_provider
    names = dict.fromkeys([*run.providers, *nodes])
    return ", ".join(f"{name} ({counted(nodes[name], 'node')})" if name in nodes else name for name in names)


def _schedule(run: Run) -> str:
    priority = f", {run.priority} priority" if run.priority else ""
    if run.mode == "pool":
        return (
            f"pool of {counted(run.workers, 'worker')}"
            + ("" if run.pace else f", {run.in_flight:,} in flight")
            + priority
        )
    return f"futures, {run.in_flight:,} in flight" if run.mode == "futures" else "synchronous"


def run_summary(run: Run) -> Iterator[Block]:
    pairs = [("overall time", show_ms(run.overall_ms))]
    if summary := run.summary:
        spread = ", ".join(
            f"{name} {show_ms(getattr(summary, f'{name}_ms'))}" for name in ("min", "mean", "p50", "max")
        )
        pairs += [("inferences", f"{summary.count:,} ok" + (f", {run.failed:,} failed" if run.failed else ""))]
        if summary.count > 1:
            pairs += [("duration", spread), ("throughput", _throughput(summary))]
    yield Facts(pairs)
    yield from list(generation.table(run)) or _groups(run.groups)


def _throughput(summary: Summary) -> str:
    items = f", {figure(summary.items_per_s)} items/s" if summary.items_per_s else ""
    return f"{figure(summary.throughput_per_s)} inferences/s{items}"


def latency_cells(summary: Summary, metrics: Sequence[str] = LATENCIES) -> list[str]:
    run = Run("", summary=summary)
    return [_cell(run.metric(name), name in summary.thin) for name in metrics]


def _cell(ms: float | None, is_thin: bool) -> str:
    if ms is None:
        return ""
    return f"{show_ms(ms)}*" if is_thin else show_ms(ms)


def _groups(groups: Sequence[Group]) -> Iterator[Block]:
    rows = [
        [each.name, f"{each.share:.1%}", f"{each.summary.count:,}", *latency_cells(each.summary)] for each in groups
    ]
    if rows:
        yield Table(["group", "share", "count", *LATENCIES], rows, "lrr" + "r" * len(LATENCIES), "Latency by group")


def measurement(run: Run) -> Iterator[Block]:
    """A run with a table of its own shows that in place of the figures for whole inferences."""
    own = list(generation.table(run))
    yield from own or _latency(run)
    if run.rate_trials:
        rows = [
            [f"{figure(each.rate_per_s)}/s", "ok" if each.held else "failed", each.detail] for each in run.rate_trials
        ]
        yield Table(["rate tried", "limits", "measured"], rows, "rvl", "The search for a rate")
    yield Facts(list(_figures(run, of_inferences=not own)))
    if run.memory_history:
        yield Picture("memory", run)


def _latency(run: Run) -> Iterator[Block]:
    if not (summary := run.summary):
        return
    rows = [["all groups" if run.groups else "latency", *latency_cells(summary)]]
    for end, label in enumerate(("95% from", "95% to") if summary.intervals_ms else ()):
        bounds = [summary.intervals_ms.get(name) for name in LATENCIES]
        rows.append([label, *(show_ms(each[end]) if each else "" for each in bounds)])
    parts = run.pace.parts if run.pace else []
    rows += [[each.name, *latency_cells(each.summary)] for each in parts]
    yield Table(["figure", *LATENCIES], rows, "l" + "r" * len(LATENCIES), "Latency")
    yield from _groups(run.groups)
    notes = ["Latency counts from each request's scheduled time." if run.pace else "Back to back, without queueing."]
    if summary.intervals_ms:
        notes.append("The interval covers this run only. To compare two models, use 'execnet compare'.")
    if summary.thin or any(group.summary.thin for group in run.groups):
        notes.append(THIN_TAIL)
    yield Text(" ".join(notes), "quiet")
    yield Picture("histogram", [run])


def _figures(run: Run, *, of_inferences: bool) -> Iterator[tuple[str, str]]:
    if run.found_rate_per_s:
        yield "highest rate", f"{figure(run.found_rate_per_s)} requests/s hold the limits"
    if pace := run.pace:
        yield (
            "arrivals",
            f"{figure(pace.offered_per_s)}/s, {pace.arrival}" + (", overloaded" if pace.overloaded else ""),
        )
        if pace.period_ms and run.summary:
            yield "streams", f"{pace.streams} with a step every {show_ms(pace.period_ms)}"
            yield "missed deadlines", f"{pace.missed:,} of {run.summary.count:,}"
            yield "real-time factor", f"{pace.real_time_factor:.3g} a stream"
    if run.summary and of_inferences:
        yield "throughput", _throughput(run.summary)
    if run.first_inference_ms is not None and of_inferences:
        yield "first inference", show_ms(run.first_inference_ms)
    yield from history.first_use(run)
    if run.cpu_cores is not None:
        yield "CPU use", f"{run.cpu_cores:.2f} cores"
    if (cpu_ms := run.metric("cpu")) is not None:
        yield "CPU time", f"{show_ms(cpu_ms)} per inference"
    if run.memory:
        yield (
            "memory",
            f"{show_bytes(run.memory.load_mb * 1e6)} loaded, {show_bytes(run.memory.peak_mb * 1e6)} at the peak",
        )
        yield from history.memory(run)
        if run.devices:
            yield "", "That is the host's memory. The device's own is not counted."
    if cold := run.cold:
        cache = "model evicted from the page cache" if cold.evicted else "files cached"
        yield (
            "cold start",
            f"{show_ms(cold.total_ms)} ({show_ms(cold.min_ms)} to {show_ms(cold.max_ms)} over {cold.count}; {cache})",
        )
        yield from ((f"  {name}", show_ms(ms)) for name, ms in cold.parts_ms.items())
        if cold.peak_mb:
            yield "  peak memory", show_bytes(cold.peak_mb * 1e6)
    if run.warmup:
        yield "warmed up", run.warmup
    if run.summary:
        yield "measured", f"{counted(run.summary.count, 'inference')} in {show_ms(run.overall_ms)}"
    if run.stopped:
        yield "stopped", run.stopped


def side_by_side(runs: Sequence[Run], values: Mapping[tuple[str, str], float] | None = None) -> Table:
    """`values`, by run and metric, replace the runs' own."""
    metrics = ("p50", "p90", "p99", "throughput", "load", "memory")

    def cell(run: Run, metric: str) -> str:
        value = (values or {}).get((run.name, metric), run.metric(metric))
        if value is None:
            return ""
        return show_metric(metric, value) + ("*" if run.summary and metric in run.summary.thin else "")

    rows = [
        [run.name, *(cell(run, metric) for metric in metrics), show_bytes(run.model.bytes) if run.model else ""]
        for run in runs
    ]
    return Table(["model", *metrics, "file"], rows, "lrrrrrrr", "Each model's own figures").without_empty_columns()


def phases(runs: Sequence[Run]) -> Table:
    rows = [
        [run.name, each.name, show_ms(each.wall_ms), show_ms(each.cpu_ms), show_bytes(each.resident_mb * 1e6)]
        for run in runs
        for each in run.phases
    ]
    return Table(["run", "phase", "wall", "CPU", "resident after"], rows, "llrrr")
