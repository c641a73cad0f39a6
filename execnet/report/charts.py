"""The pictures of the HTML page, as SVG whose ink follows the page's light or dark colours."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from ..results.records import Bisection, Comparison, Profile, Run, Sweep
from ..support.units import figure, show_bytes, show_ms
from .blocks import Picture, printable, tone_of
from .history import input_name
from .ranking import Row

_INK = "#010203"  # stands in for currentColor
_SERIES = ("#3b82d6", "#e2822f", "#2fa37c", "#b564c9", "#d65563", "#8a8f2c")
_TONES = {"good": "#2fa37c", "bad": "#d65563", "unsure": "#c9971a", "": "#8b929c"}
_STYLE: Any = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), _INK
    ),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    "svg.fonttype": "none",
    "svg.hashsalt": "execnet",
    "font.size": 9,
    "axes.linewidth": 0.5,
    "grid.alpha": 0.12,
    "axes.axisbelow": True,
}
_TIMELINE_INFERENCES = 64
_MOST_BARS = 40


def charts(picture: Picture) -> list[tuple[str, str]]:
    """Each chart's caption and its SVG."""
    drawn = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # the browser has the missing glyphs
        for draw in _DRAWERS[picture.kind]:
            canvas = Figure(figsize=(4.8, 2.5), layout="constrained")
            if caption := draw(canvas.add_subplot(), picture.subject):
                text = io.StringIO()
                canvas.savefig(
                    text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
                )
                svg = text.getvalue()
                drawn.append(
                    (
                        caption,
                        re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.S).replace(
                            _INK, "currentColor"
                        ),
                    )
                )
    return drawn


def _label(name: str, room: int = 26) -> str:
    text = printable(name)
    return text if len(text) <= room else f"{text[: room // 2 - 1]}…{text[-room // 2 :]}"


def _in_ms(axis: Any, *, log: bool = False) -> None:
    low, high = axis.get_view_interval()
    wide = log and high > 4 * low
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)) if wide else MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show_ms(value) if value else "0"))
    axis.set_minor_formatter(NullFormatter())


def _legend(axes: Axes, handles: list[Any], names: Sequence[str]) -> None:
    if len(names) > 1:
        axes.legend(
            handles, [_label(name) for name in names], loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=8
        )


def _rows_high(axes: Axes, rows: int) -> None:
    axes.get_figure().set_figheight(0.8 + 0.27 * max(rows, 2))  # type: ignore[union-attr]


def _timeline(axes: Axes, runs: Sequence[Run]) -> str | None:
    if sum(len(run.samples.id) for run in runs) < 2:
        return None
    handles, workers = [], set()
    firsts = [sorted(zip(r.samples.start_ns[:20_000], r.samples.end_ns, r.samples.worker, strict=False)) for r in runs]
    for at, rows in enumerate(firsts):
        shown = [row for row in rows[:_TIMELINE_INFERENCES] if row[2] < _MOST_BARS]
        workers |= {worker for _, _, worker in shown}
        lanes, widths, starts = (
            [w for _, _, w in shown],
            [(e - s) / 1e6 for s, e, _ in shown],
            [s / 1e6 for s, _, _ in shown],
        )
        handles.append(axes.barh(lanes, widths, 0.7, starts, color=_SERIES[at % 6], edgecolor=_INK, linewidth=0.25))
    axes.set_yticks(sorted(workers), [f"worker {worker}" for worker in sorted(workers)])
    axes.invert_yaxis()
    _rows_high(axes, len(workers) + len(runs) // 2)
    _in_ms(axes.xaxis)
    _legend(axes, handles, [run.name for run in runs])
    cut = any(len(run.samples.id) > _TIMELINE_INFERENCES for run in runs)
    return f"Inferences on each worker: the first {_TIMELINE_INFERENCES}" if cut else "Inferences on each worker"


def _distribution(axes: Axes, runs: Sequence[Run]) -> str | None:
    runs = [run for run in runs if len(run.histogram) > 2 and run.summary and run.summary.count >= 20][:6]
    handles = []
    for colour, run in zip(_SERIES, runs, strict=False):
        bins, total = run.histogram[:-1], sum(count for _, _, count in run.histogram) or 1
        edges = [*(low for low, _, _ in bins), bins[-1][1]]
        handles.append(axes.stairs([count / total for _, _, count in bins], edges, fill=True, color=colour, alpha=0.65))
    axes.set_xscale("log")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.grid(axis="y")
    _in_ms(axes.xaxis, log=True)
    _legend(axes, handles, [run.name for run in runs])
    return "Latency distribution, up to p99" if runs else None


def _over_time(axes: Axes, runs: Sequence[Run]) -> str | None:
    points = runs[0].timeline
    if len(points) < 8:
        return None
    times = [seconds * 1e3 for seconds, _, _ in points]
    handles = [
        axes.plot(times, [point[at] for point in points], color=_SERIES[at - 1], linewidth=1.2)[0] for at in (1, 2)
    ]
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    _in_ms(axes.xaxis)
    _in_ms(axes.yaxis)
    _legend(axes, handles, ["median", "p90"])
    return "Latency over time"


def _ratios(axes: Axes, comparisons: Sequence[Comparison]) -> str | None:
    parts = [part for each in comparisons for part in (each, *each.groups) if part.ratio][:_MOST_BARS]
    for row, part in enumerate(parts):
        colour, limit = _TONES[tone_of(part.verdict)], 1 + part.tolerance
        axes.barh(row, limit - 1 / limit, 1, 1 / limit, color=_INK, alpha=0.1, linewidth=0)
        axes.plot(
            part.round_ratios[:100],
            [row + 0.22] * len(part.round_ratios[:100]),
            "|",
            color=_INK,
            alpha=0.4,
            markersize=4,
        )
        axes.plot([part.low or part.ratio or 1, part.high or part.ratio or 1], [row, row], color=colour, linewidth=2.5)
        axes.plot([part.ratio or 1], [row], "o", color=colour)
    axes.axvline(1, color=_INK, linewidth=0.6)
    axes.set_yticks(range(len(parts)), [_label(part.group or part.owner) for part in parts])
    axes.set_ylim(len(parts) - 0.5, -0.5)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    _rows_high(axes, len(parts))
    return "The ratio to the baseline. Above 1 is worse. The band is the tolerance, and each tick is one round."


def _frontier(axes: Axes, sweep: Sweep) -> str | None:
    cases = [case for case in sweep.cases if {"p50", "throughput"} <= case.values.keys()]
    front = sorted((case.values["p50"], case.values["throughput"]) for case in cases if case.on_frontier)
    axes.plot([x for x, _ in front], [y for _, y in front], color=_SERIES[0], linewidth=1, alpha=0.6)
    axes.update_datalim([(0, 0)])
    slowest = max((case.values["p50"] for case in cases), default=0)
    labelled: list[tuple[float, float]] = []
    for case in cases:
        x, y = case.values["p50"], case.values["throughput"]
        axes.plot(
            [x],
            [y],
            "o",
            color=_TONES["good"] if case.status == "best" else _SERIES[0] if case.on_frontier else _TONES[""],
        )
        if (case.on_frontier or len(cases) <= 8) and all(
            abs(y - b) > 0.07 * front[-1][1] or abs(x - a) > 0.5 * slowest for a, b in labelled
        ):
            side = -1 if x > 0.6 * slowest else 1
            axes.annotate(
                _label(case.name),
                (x, y),
                (7 * side, 4),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                fontsize=8,
            )
            labelled.append((x, y))
    axes.margins(0.1)
    axes.set(xlabel="median latency", ylabel="throughput per second", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: figure(value)))
    axes.grid()
    _in_ms(axes.xaxis)
    return "Throughput against latency; up and left is better" if len(cases) > 1 else None


def _memory(axes: Axes, run: Run) -> str | None:
    if not (found := run.memory_history):
        return None
    seconds, held, peaks = zip(*found.points, strict=True)
    times, timed_from = [each * 1e3 for each in seconds], found.timed_from_s * 1e3
    handles = [
        axes.plot(times, held, color=_SERIES[0], linewidth=1.4, zorder=3, drawstyle="steps-post")[0],
        axes.vlines(times, held, peaks, color=_SERIES[1], linewidth=1.2),
    ]
    axes.axvspan(0, timed_from, color=_INK, alpha=0.07, linewidth=0)
    if found.raised_by is not None:
        step = max(range(1, len(peaks)), key=lambda at: peaks[at] - max(peaks[:at]))
        is_early = times[step] < times[-1] / 2
        axes.annotate(
            _label(input_name(run, found.raised_by, found.raised_by_shape), 40),
            (times[step], peaks[step]),
            (times[-1] * (0.3 if is_early else 0.6), 1.17 * max(peaks)),
            ha="left" if is_early else "right",
            fontsize=8,
            arrowprops={"arrowstyle": "->", "color": _INK, "linewidth": 0.6, "relpos": (0 if is_early else 1, 0.5)},
        )
    axes.set_ylim(0, 1.3 * max(*peaks, 1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: show_bytes(value * 1e6) if value else "0"))
    axes.grid(axis="y")
    _in_ms(axes.xaxis)
    _legend(axes, handles, ["resident", "peak within an inference"])
    return "Memory since the model was loaded. The warm-up is shaded."


def _choice(axes: Axes, rows: Sequence[Row]) -> str | None:
    points = [(row, _cosine(row), row.place.ratio or 1) for row in rows if row.place.ratio]
    for row, cosine, ratio in points:
        status, gain = row.place.status, 1 / ratio
        colour = _TONES["good" if status in ("best", "tie") else "" if status == "behind" else "bad"]
        axes.plot([1 / (row.place.high or ratio), 1 / (row.place.low or ratio)], [cosine] * 2, color=colour)
        axes.plot([gain], [cosine], "o", color=colour)
    axes.margins(0.2)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float]] = []
    for row, cosine, ratio in points:
        x, y = (1 / ratio - left) / (right - left), (cosine - bottom) / (top - bottom) + 0.04
        while any(abs(x - a) < 0.3 and abs(y - b) < 0.07 for a, b in taken):
            y -= 0.075 if y < (cosine - bottom) / (top - bottom) else 0.15
        taken.append((x, y))
        line = {"arrowstyle": "-", "color": _TONES[""], "linewidth": 0.5}
        label = _label(row.place.name, 20)
        axes.annotate(
            label, (1 / ratio, cosine), (x, y), textcoords="axes fraction", ha="center", size=8, arrowprops=line
        )
    for check in [check for row in rows for check in row.case.checks if check.option == "min-cosine"][:1]:
        axes.axhline(float(check.check.removeprefix("min-cosine")), color=_TONES["bad"], linestyle="--", linewidth=0.8)
    is_speed = all(row.comparison.metric == "p50" for row in rows if row.comparison)
    axes.set(xlabel=f"times as {'fast' if is_speed else 'good'} as the baseline", ylabel="worst cosine")
    axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= 1 + 1e-9])
    axes.ticklabel_format(useOffset=False)
    axes.grid()
    return "Accuracy against speed; up and right is better" if len(points) > 1 else None


def _cosine(row: Row) -> float:
    """An output that could not be compared counts as unrelated."""
    found = row.comparison.agreement if row.comparison else []
    return min((each.min_cosine or 0.0 for each in found if each.values != 0), default=1.0)


def _versions(axes: Axes, found: Bisection) -> str | None:
    measured = [(place, point, point.ratio - 1) for place, point in enumerate(found.points) if point.ratio]
    verdicts = {each.comparison.candidate: each.comparison.verdict for each in found.causes}
    axes.plot([place for place, *_ in measured], [change for *_, change in measured], color=_TONES[""], linewidth=1)
    for place, point, change in measured:
        colour = _TONES[tone_of(verdicts.get(point.name, ""))]
        axes.plot([place] * 2, [(each or change + 1) - 1 for each in (point.low, point.high)], color=colour)
        axes.plot([place], [change], "o", color=colour, markersize=4)
        if point.name in verdicts:
            axes.annotate(_label(point.name), (place, change), (-6, 4), textcoords="offset points", ha="right")
    broken = [place for place, point in enumerate(found.points) if point.note]
    for place in broken:
        axes.axvline(place, color=_TONES["unsure"], linestyle=":")
    axes.set_xticks([0, len(found.points) - 1], [_label(found.points[at].name) for at in (0, -1)])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    dotted = " A version at a dotted line cannot load." if broken else ""
    return f"The change since the first {found.kind}. Higher is worse.{dotted}"


def _operators(axes: Axes, profile: Profile) -> str | None:
    bars = [*((each.name, each.ms) for each in profile.operators[:10]), ("outside any kernel", profile.outside_ms)]
    axes.barh(range(len(bars)), [ms for _, ms in bars], 0.7, color=[_SERIES[0]] * (len(bars) - 1) + [_TONES[""]])
    axes.set_yticks(range(len(bars)), [_label(name) for name, _ in bars])
    axes.invert_yaxis()
    axes.grid(axis="x")
    _rows_high(axes, len(bars))
    _in_ms(axes.xaxis)
    return "Time by operator, in one inference"


_DRAWERS: dict[str, Sequence[Callable[[Axes, Any], str | None]]] = {
    "timeline": (_timeline, _distribution, _over_time),
    "histogram": (_distribution, _over_time, _timeline),
    "distributions": (_distribution,),
    "ratios": (_ratios,),
    "frontier": (_frontier,),
    "operators": (_operators,),
    "memory": (_memory,),
    "choice": (_choice,),
    "versions": (_versions,),
}
