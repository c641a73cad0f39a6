"""The answer to a comparison of several candidates: which to ship, and one row for each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..metrics import METRICS, show_metric
from ..results.outcome import Status
from ..results.records import Check, Comparison, Place, Ranking, Run
from ..results.result import CaseResult, Result
from ..support.units import listed, show_bytes, show_change
from . import verdicts
from .blocks import Block, Picture, Table, Text

_NAMED = 3


class Row(NamedTuple):
    place: Place
    run: Run | None
    comparison: Comparison | None
    """None for the baseline."""
    case: CaseResult


def _rows(result: Result, found: Ranking) -> Iterator[Row]:
    runs = {run.name: run for run in result.runs}
    for place in found.places:
        case = result.by_case.get(place.name) or CaseResult()
        yield Row(place, runs.get(place.name), next(iter(case.comparisons), None), case)


def choice(result: Result, found: Ranking) -> str:
    """The first line."""
    first = [place for place in found.places if place.status in ("best", "tie")]
    if not first:
        return "No candidate could be measured."
    has_limits = any(check.compares_outputs for check in result.checks)
    best = "fastest" if found.metric == "p50" else f"best in {found.metric}"
    if any(place.status in ("breaks_limit", "other_outputs") for place in found.places) or has_limits:
        best += " of those that hold the limits" if has_limits else " of those with like outputs"
    names = [place.name for place in first if place.same_as not in (each.name for each in first)]
    if names == [found.baseline]:
        return f"{found.baseline}, the baseline, is the {best}."
    gain = "" if found.baseline in names else f": {_gain(first[0], found)}"
    if len(names) == 1:
        return f"{names[0]} is the {best}{gain}."
    doubt = " A larger --budget may tell them apart." * found.is_open
    return f"{', '.join(names[:-1])} and {names[-1]} tie as the {best}{gain}.{doubt}"


def _gain(place: Place, found: Ranking) -> str:
    ratio = place.ratio or 1
    if found.metric == "p50":
        return f"{1 / ratio:.2f} times as fast as {found.baseline}"
    return f"{show_change(METRICS[found.metric].cost(ratio))} against {found.baseline}"


def _result(row: Row) -> str:
    outcome = row.case.outcome
    if row.case.errors:
        return "error"
    if row.comparison is None:
        return "baseline" if row.place.ratio else row.place.status
    worst = max(row.case.comparisons, key=outcome.status_of)
    return verdicts.word_for(worst, outcome.status_of(worst))


def _limits(checks: Sequence[Check]) -> str:
    if failed := [check for check in checks if not check.held and not check.is_undecided]:
        return f"FAIL: {', '.join(check.option or check.check for check in failed)}"
    return "undecided" if any(check.is_undecided for check in checks) else "pass" if checks else ""


def _cells(row: Row, found: Ranking) -> dict[str, str]:
    place, run, metric = row.place, row.run, METRICS.get(found.metric, METRICS["p50"])
    cells = {"model": place.name, found.metric: show_metric(found.metric, place.value) if place.value else ""}
    cells["change"] = show_change(metric.cost(place.ratio)) if place.ratio and row.comparison else ""
    cells["interval"] = verdicts.bounds(metric, place.low, place.high)
    cells["verdict"] = _result(row)
    cells["file"] = show_bytes(run.model.bytes) if run and run.model else ""
    cells.setdefault("memory", show_metric("memory", run.memory.peak_mb) if run and run.memory else "")
    cells["accuracy"] = verdicts.accuracy(row.comparison.agreement) if row.comparison else ""
    cells["limits"] = _limits(row.case.checks)
    return cells


def table(result: Result, found: Ranking) -> Iterator[Block]:
    rows = list(_rows(result, found))
    cells = [_cells(row, found) for row in rows]
    headers = list(cells[0])
    align = "".join({"model": "l", "accuracy": "l", "verdict": "v", "limits": "v"}.get(name, "r") for name in headers)
    yield Table(headers, [[each[name] for name in headers] for each in cells], align).without_empty_columns()
    yield Picture("choice", rows)
    paragraphs = " ".join(_about_rows(rows)), " ".join([*_about_measuring(found), *_about_exit_code(result)])
    yield from (Text(each, "quiet") for each in paragraphs if each)


def _about_rows(rows: Sequence[Row]) -> Iterator[str]:
    worst: dict[str, list[str]] = {}
    for row in rows:
        if row.place.same_as:
            yield f"{row.place.name} is the same model as {row.place.same_as}."
        elif row.comparison:
            is_slower_as_a_whole = (row.comparison.ratio or 0) > 1 + row.comparison.tolerance
            if row.comparison.note and row.comparison.verdict == "slower" and not is_slower_as_a_whole:
                yield f"{row.place.name}: {row.comparison.note}"
            for change in row.comparison.output_changes.values():
                yield f"{row.place.name} has other outputs: {change}."
            if differing := [each for each in row.comparison.agreement if each.worst_input]:
                lowest = min(differing, key=lambda each: -1 if each.min_cosine is None else each.min_cosine)
                worst.setdefault(lowest.worst_input, []).append(row.place.name)
    if worst:
        yield f"The worst input is {'; '.join(f'{each} for {listed(names, _NAMED)}' for each, names in worst.items())}."
    if any(not each.representative and each.agreement for row in rows if (each := row.comparison)):
        yield "The inputs were generated, so give real ones with -d before you trust the accuracy."


def _about_measuring(found: Ranking) -> Iterator[str]:
    if found.is_on_one_thread:
        yield "The times are for one thread. To rank on more, give --threads."


def _about_exit_code(result: Result) -> Iterator[str]:
    """The first line can name a good choice while another candidate fails."""
    outcome = result.outcome
    if outcome.exit_code and outcome.status != Status.INTERRUPTED:
        names = [case.name for case in result.named_cases if case.outcome.exit_code]
        yield f"The exit code is {outcome.exit_code}, because of {listed(names, _NAMED)}."
