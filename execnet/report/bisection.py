"""The answer to a search through commits or releases: how much has changed, and where."""

import math
from collections.abc import Iterator

from ..metrics import METRICS, Metric
from ..results.records import Bisection, Cause, Comparison, Point
from ..results.result import Result
from ..support.units import counted, listed, show_change
from . import profiles, verdicts
from .blocks import Block, Picture, Table, Text

_NAMED = 3


def _ends(result: Result) -> Comparison:
    return max(result.comparisons, key=lambda each: (each.verdict == "slower", abs(math.log(each.ratio or 1))))


def _change(found: Comparison) -> str:
    """What follows a name, as in 'is 5.0% slower'."""
    ratio = found.ratio or 1
    if found.metric != "p50":
        return f"is {abs(ratio - 1):.1%} {'worse' if ratio > 1 else 'better'} in {found.metric}"
    return f"is {ratio - 1:.1%} slower" if ratio > 1 else f"takes {1 - ratio:.1%} less time"


def first_line(result: Result, found: Bisection) -> str:
    ends = _ends(result)
    if ends.verdict not in ("slower", "faster"):
        words = {"same": "is as fast as", "inconclusive": "could not be told from"}
        text = f"{ends.candidate} {words.get(ends.verdict, 'cannot be compared with')} {ends.baseline}."
        return text if found.causes or ends.verdict != "same" else f"{text} No step was found between them."
    text = f"{ends.candidate} {_change(ends)} than {ends.baseline}."
    causes = [each.comparison for each in found.causes if each.comparison.verdict == ends.verdict]
    if not causes:
        if found.is_cut_short:
            return f"{text} The budget ended before the cause was found."
        versions = counted(len(found.points) - 1, "version")
        return f"{text} No single {found.kind} is clearly the cause: it built up over {versions}."
    names = listed([each.candidate for each in causes], _NAMED)
    text += f" The {'cause is' if len(causes) == 1 else 'causes are'} {names}."
    rest = (ends.ratio or 1) / math.prod(each.comparison.ratio or 1 for each in found.causes)
    if abs(math.log(rest)) > max(2 * ends.tolerance, abs(math.log(ends.ratio or 1)) / 3):
        text += f" Another {show_change(rest)} is spread over the other versions."
    return text


def _titled(point: Point) -> str:
    return f'{point.name} "{point.title}"' if point.title else point.name


def _named(found: Bisection, before: str, after: str) -> str:
    """With the versions between them, which cannot load and may be the real cause."""
    names = [point.name for point in found.points]
    *skipped, last = found.points[names.index(before) + 1 : names.index(after) + 1]
    others = f", or {listed([each.name for each in skipped], _NAMED)} before it, which cannot load," if skipped else ""
    return _titled(last) + others


def _cause(found: Bisection, cause: Cause) -> str:
    each = cause.comparison
    version = _named(found, each.baseline, each.candidate)
    text = f"{version} {_change(each)} than {each.baseline} ({verdicts.interval(each)})."
    return f"{text} {profiles.cause(cause.explanation)}" if cause.explanation else text


def _table(found: Bisection, metric: Metric) -> Table:
    rows: list[list[str]] = []
    steps = {each.comparison.candidate: each.comparison.verdict for each in found.causes}
    for point in (each for each in found.points if each.ratio):
        figures = [show_change(metric.cost(point.ratio or 1)), verdicts.bounds(metric, point.low, point.high)]
        rows.append([point.name, *(figures if rows else ["", ""]), steps.get(point.name, ""), point.title])
    return Table(
        [found.kind, f"{metric.name} since the first", "interval", "step", "subject"], rows, "lrrvl"
    ).without_empty_columns()


def answer(result: Result, found: Bisection) -> Iterator[Block]:
    for cause in found.causes:
        yield Text(_cause(found, cause), "bad" if cause.comparison.verdict == "slower" else "good")
    sentences = [
        f"The outputs change at {_named(found, each.baseline, each.candidate)}: {verdicts.accuracy(each.agreement)}, "
        f"and an error of up to {max(one.max_abs_error or 0 for one in each.agreement):.2g}."
        for each in found.other_outputs
    ]
    if found.outputs_change_often:
        sentences.append(f"The outputs {'also change a little' if sentences else 'change'} in most versions.")
    sentences += [
        f"{_titled(point)} cannot load: {point.note.partition('. ')[0].rstrip('.')}."
        for point in found.points
        if point.note
    ]
    sentences += [f"{each.run} fails {each.check}: {each.detail}." for each in result.checks if not each.held]
    yield from map(Text, sentences)
    yield _table(found, METRICS.get(_ends(result).metric, METRICS["p50"]))
    yield Picture("versions", found)
    measured, count = sum(bool(point.ratio) for point in found.points), len(found.points)
    notes = [f"{measured} of the {count} versions were measured."] * (measured < count)
    notes += ["The times are for one thread."] * _ends(result).is_on_one_thread
    notes += ["The budget ended before the search did."] * found.is_cut_short
    if notes:
        yield Text(" ".join(notes), "quiet")
