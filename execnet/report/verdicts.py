"""The blocks for comparisons, checks, gates and sweeps."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..metrics import METRICS, show_metric
from ..results.outcome import Status
from ..results.records import DEFAULT_THREADS, ONE_THREAD, Agreement, Check, Comparison, Sweep
from ..results.result import Result
from ..support.units import counted, show_change, show_percent
from .blocks import Block, Facts, Heading, Lines, Picture, Table, Text, tone_of

_LISTED_PAIRS = 24


def word(verdict: str) -> str:
    return verdict.replace("_", " ")


def interval(comparison: Comparison) -> str:
    low, high = comparison.low, comparison.high
    return f"{show_change(low)} to {show_change(high)}" if low and high else ""


def sentence(comparison: Comparison) -> str:
    """The verdict as one would say it."""
    if comparison.identical:
        return f"{comparison.candidate} is unchanged."
    if comparison.ratio is None:
        return f"{comparison.candidate}: {word(comparison.verdict)}. {comparison.note}".strip()
    metric = METRICS.get(comparison.metric, METRICS["p50"])
    verbs = {"slower": metric.worse, "faster": metric.better, "same": "is the same as"}
    verb = verbs.get(comparison.verdict, "could not be told from")
    measure = "time an item" if metric.higher_is_better else comparison.metric
    bounds = (
        f"{show_percent(round(comparison.confidence, 5))} interval {interval(comparison)}, " if comparison.high else ""
    )
    figures = f"{measure} {show_change(comparison.ratio)} ({bounds}tolerance {show_percent(comparison.tolerance)})"
    note = f"Accepted: {comparison.accepted.reason}" if comparison.accepted else comparison.note
    if comparison.is_on_one_thread:
        note = f"That is on one thread. {note}"
    return f"{comparison.candidate} {verb} {comparison.baseline}: {figures}. {note}".strip()


_METHODS = {
    "at once": "by CPU time, with both models running on one CPU",
    "in turns": "by wall time, with the models taking turns",
    "fresh processes": "in fresh processes",
}


def how_measured(comparison: Comparison) -> str:
    """The method, and where two thread settings were measured, both ratios and which of them decided."""
    one, default = comparison.one_thread, comparison.default_threads
    if not (one and default):
        return f"Measured {_METHODS[comparison.method]}." if comparison.method in _METHODS else ""
    sentences = [_on_threads("On one thread", one), _on_threads(f"On the default {default.threads} threads", default)]
    if comparison.decided_on == DEFAULT_THREADS:
        sentences.append("The verdict is that of the default threads.")
    elif comparison.decided_on == ONE_THREAD and comparison.verdict == "slower":
        sentences.append("The verdict is that of one thread.")
    elif comparison.decided_on == ONE_THREAD:
        loss = comparison.unseen_parallelism_loss
        if loss is None:
            limit = "There were too few rounds on the default threads to rule out a slowdown there."
        else:
            limit = f"On the default threads, a further slowdown of up to {loss:.0%} could be hidden by the noise."
        advice = " With --strict, it measures them for longer." if comparison.is_doubtful else ""
        sentences.append(f"The verdict is that of one thread. {limit}{advice}")
    return " ".join(filter(None, sentences))


def _on_threads(start: str, found: Comparison) -> str:
    if found.ratio is None:
        return ""
    bounds = interval(found) or f"no interval after {counted(found.rounds, 'round')}"
    return f"{start}: {show_change(found.ratio)} ({bounds}), measured {_METHODS.get(found.method, found.method)}."


def _comparison_table(result: Result, name_of: Callable[[Comparison], str]) -> Table:
    def cells(each: Comparison, verdict: str) -> list[str]:
        values = [
            "" if value is None else show_metric(each.metric, value)
            for value in (each.baseline_value, each.candidate_value)
        ]
        ratio = "" if each.ratio is None else f"{each.ratio:.3f}"
        name = f"- {each.group}" if each.group else name_of(each)
        bounds = f"{each.low:.3f}..{each.high:.3f}" if each.low and each.high else ""
        return [name, verdict, each.metric, *values, ratio, bounds, str(each.rounds or "")]

    rows = []
    for each, status in result.outcome.parts:
        if isinstance(each, Comparison):
            rows += [cells(each, word_for(each, status)), *(cells(group, word(group.verdict)) for group in each.groups)]
    headers = ["name", "verdict", "metric", "baseline", "candidate", "ratio", "interval", "rounds"]
    return Table(headers, rows, "lvlrrrrr", "Speed")


def word_for(comparison: Comparison, status: Status) -> str:
    if status == Status.UNDECIDED:
        return status.word
    if comparison.identical:
        return "unchanged"
    return "accepted" if comparison.accepted and comparison.verdict == "slower" else word(comparison.verdict)


def agreement(comparisons: Sequence[Comparison], *, judges_top1: bool) -> Iterator[Block]:
    """It leaves out identical outputs, and top-1 for outputs that are not classes."""

    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    def says_something(each: Agreement) -> bool:
        return bool(each.problem or each.max_abs_error != 0)

    rows = [
        [
            each.output if len(comparisons) == 1 else f"{comparison.owner}: {each.output}",
            str(each.sets),
            each.problem or number(each.max_abs_error, ".3g") or "nothing finite",
            number(each.mean_value_error, ".3g"),
            number(each.min_cosine, ".6f"),
            number(each.mean_cosine, ".6f"),
            number(each.top1_agreement, ".1%") if judges_top1 or each.has_classes else "",
        ]
        for comparison in comparisons
        for each in [each for each in comparison.agreement if says_something(each)][:12]
    ]
    headers = ["output", "sets", "worst error", "mean error", "worst cosine", "mean cosine", "top-1"]
    width = len(headers) if any(row[-1] for row in rows) else len(headers) - 1
    if rows:
        yield Table(headers[:width], [row[:width] for row in rows], "lrrrrrr"[:width], "How far the outputs differ")
    elif any(each.agreement for each in comparisons):
        yield Text("The outputs are identical.", "quiet")
    if any(any(map(says_something, each.agreement)) and not each.representative for each in comparisons):
        yield Text(
            "These inputs were generated. With real ones (-d), the difference may be larger or smaller.", "quiet"
        )


def check_table(checks: Sequence[Check]) -> Table:
    baselines = Counter(run for run, against in {(each.run, each.against) for each in checks} if against)

    def detail(check: Check) -> str:
        return (
            f"{check.detail}, against {check.against}" if check.against and baselines[check.run] > 1 else check.detail
        )

    def result(check: Check) -> str:
        return "pass" if check.held else "accepted" if check.accepted else "FAIL"

    rows = [[each.run, each.check, result(each), detail(each)] for each in checks]
    return Table(["run", "check", "result", "measured"], rows, "llvl", "Checks")


def comparisons(result: Result) -> Iterator[Block]:
    if not (shown := result.comparisons):
        return

    def name(each: Comparison) -> str:
        is_later = each.against and each.against != result.case(each.owner).comparisons[0].against
        return f"{each.owner} against {each.against}" if is_later else each.owner

    yield _comparison_table(result, name)
    if any(each.ratio for each in shown):
        yield Picture("ratios", shown)
    for each in shown:
        if each.case and each.note and each.verdict in ("new", "not_comparable"):
            yield Text(f"{each.case}: {each.note}", tone_of(each.verdict))
    for each in shown:
        if text := how_measured(each):
            label = (
                f"{name(each)}, {each.metric}"
                if METRICS.get(each.metric, METRICS["p50"]).is_of_generation
                else name(each)
            )
            yield Text(f"{label}: {text}" if len(result.comparisons) > 1 else text, "quiet")
    for each in (each for each in shown if each.pairing):
        yield Heading("Pairing", f"{each.baseline} = {each.candidate}")
        yield Facts(each.pairing[:_LISTED_PAIRS])
    judges_top1 = any(check.option == "min-top1-agreement" for check in result.checks)
    yield from agreement(shown, judges_top1=judges_top1)


def sweep(found: Sweep) -> Iterator[Block]:
    metrics = [
        name
        for name in ("rate", "cold", "ttft", "tpot", "tokens", "p50", "p99", "throughput", "memory")
        if any(name in c.values for c in found.cases)
    ]

    def figures(values: dict[str, float], names: Sequence[str]) -> list[str]:
        return [show_metric(name, values[name]) if name in values else "" for name in names]

    rows = [
        [
            each.name,
            word(each.status),
            f"{each.ratio:.3f}" if each.ratio else "",
            *figures(each.values, metrics),
            str(each.rounds),
        ]
        for each in found.cases
    ]
    yield Table(["case", "status", "ratio", *metrics, "rounds"], rows, "lv" + "r" * (len(metrics) + 2), "The cases")
    yield from (Text(f"{each.name}: {each.note}", "quiet") for each in found.cases if each.note)
    if frontier := sorted(
        (each for each in found.cases if each.on_frontier), key=lambda each: each.values.get("p50", 0)
    ):
        yield Heading("Frontier", "no other case has both a lower latency and more throughput")
        yield Table(
            ["case", "p50", "throughput"],
            [[each.name, *figures(each.values, ("p50", "throughput"))] for each in frontier],
            "lrr",
        )
        yield Picture("frontier", found)


def recommendation(found: Sweep) -> Iterator[Block]:
    if found.python:
        yield Heading("Settings", "the winner's" if found.winner else "of one of the tied cases")
        yield Lines([shlex.join(found.flags) or "(the defaults)"], "sh")
        yield Lines(found.python.split("\n"), "python")
