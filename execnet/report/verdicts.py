"""The blocks for comparisons, checks, gates and sweeps."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..metrics import METRICS, Metric, show_metric
from ..results.outcome import Status
from ..results.records import NOT_FINITE, ONE_THREAD, Agreement, Check, Comparison, Sweep
from ..results.result import Result
from ..support.units import counted, show_change, show_percent
from .blocks import Block, Facts, Heading, Lines, Picture, Table, Text, tone_of

_LISTED_PAIRS = 24
_CONFIDENCE = 0.99
_OF_SIZES = {"slower": "larger", "faster": "smaller"}


def word(verdict: str) -> str:
    return verdict.replace("_", " ")


def interval(comparison: Comparison) -> str:
    low, high = comparison.low, comparison.high
    return f"{show_change(low)} to {show_change(high)}" if low and high else ""


def bounds(metric: Metric, *ratios: float | None) -> str:
    """An interval of the metric's own figure, which rises with a throughput as its ratio falls."""
    return " to ".join(map(show_change, sorted(metric.cost(each) for each in ratios if each)))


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
    # Each of several intervals is wider, so that all of them together hold this often.
    confidence = show_percent(min(comparison.confidence, _CONFIDENCE))
    span = f"{confidence} interval {interval(comparison)}, " if comparison.high else ""
    figures = f"{measure} {show_change(comparison.ratio)} ({span}tolerance {show_percent(comparison.tolerance)})"
    note = f"Accepted: {comparison.accepted.reason}" if comparison.accepted else comparison.note
    if comparison.is_on_one_thread:
        note = f"That is on one thread. {note}"
    return f"{comparison.candidate} {verb} {comparison.baseline}: {figures}. {note}".strip()


_METHODS = {
    "at once": "by CPU time, with both models running on one CPU",
    "in turns by CPU time": "by CPU time, with the models taking turns",
    "in turns": "by wall time, with the models taking turns",
    "fresh processes": "in fresh processes",
}


def how_measured(comparison: Comparison) -> str:
    """The method, and what the other thread setting showed."""
    one, default = comparison.one_thread, comparison.default_threads
    method = f"Measured {_METHODS[comparison.method]}." if comparison.method in _METHODS else ""
    if not (one and default):
        return method
    other, threads = (default, f"the default {default.threads} threads")
    if not comparison.is_on_one_thread:
        method, other, threads = f"That is on {threads}. {method}", one, "one thread"
    rounds = counted(other.rounds, "round")
    text = f"{method} On {threads} it is {show_change(other.ratio)}, after {rounds}." if other.ratio else method
    if comparison.strict and comparison.decided_on == ONE_THREAD and comparison.is_doubtful:
        text += " The noise could hide a slowdown of 25% there."
    return text


def _comparison_table(result: Result, name_of: Callable[[Comparison], str]) -> Table:
    def cells(each: Comparison, verdict: str) -> list[str]:
        values = [
            "" if value is None else show_metric(each.metric, value)
            for value in (each.baseline_value, each.candidate_value)
        ]
        ratio = "" if each.ratio is None else f"{each.ratio:.3f}"
        name = f"- {each.group}" if each.group else name_of(each)
        span = f"{each.low:.3f}..{each.high:.3f}" if each.low and each.high else ""
        if each.identical:
            ratio = span = ""
        return [name, verdict, each.metric, *values, ratio, span, str(each.rounds or "")]

    rows = []
    for each, status in result.outcome.parts:
        if isinstance(each, Comparison):
            rows += [cells(each, word_for(each, status)), *(cells(group, word(group.verdict)) for group in each.groups)]
    headers = ["name", "verdict", "metric", "baseline", "candidate", "ratio", "interval", "rounds"]
    return Table(headers, rows, "lvlrrrrr", "Speed").without_empty_columns()


def word_for(comparison: Comparison, status: Status) -> str:
    if status == Status.UNDECIDED:
        return status.word
    if comparison.identical:
        return "unchanged"
    if comparison.accepted and comparison.verdict == "slower":
        return "accepted"
    words = _OF_SIZES if comparison.metric == "memory" else {}
    return words.get(comparison.verdict, word(comparison.verdict))


def accuracy(found: Sequence[Agreement]) -> str:
    """In a few words."""
    if problem := next((each.problem for each in found if each.problem), None):
        return "NaN or Inf" if problem == NOT_FINITE else "other outputs"
    cosines = [each.min_cosine for each in found if each.min_cosine is not None]
    if not cosines:
        return ""
    if not any(each.max_abs_error for each in found):
        return "identical"
    if all(each.values == each.sets for each in found):  # the cosine of single numbers says nothing
        return f"error {max(each.max_abs_error or 0 for each in found):.2g}"
    tops = [each.top1_agreement for each in found if each.has_classes and each.top1_agreement is not None]
    cosine = "cosine > 0.9999" if min(cosines) > 0.9999 else f"cosine {min(cosines):.4f}"
    return f"{cosine}, top-1 {min(tops):.0%}" if tops and min(tops) < 1 else cosine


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
            each.worst_input,
        ]
        for comparison in comparisons
        for each in [each for each in comparison.agreement if says_something(each)][:12]
    ]
    headers = ["output", "sets", "worst error", "mean error", "worst cosine", "mean cosine", "top-1", "worst input"]
    if rows:
        yield Table(headers, rows, "lrrrrrrl", "How far the outputs differ").without_empty_columns()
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
        return "pass" if check.held else "undecided" if check.is_undecided else "accepted" if check.accepted else "FAIL"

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
        for name in ("rate", "cold", "encoder", "ttft", "tpot", "tokens", "p50", "p99", "throughput", "memory")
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
            accuracy(each.agreement),
        ]
        for each in found.cases
    ]
    headers = ["case", "status", "ratio", *metrics, "rounds", "outputs"]
    yield Table(headers, rows, f"lv{'r' * (len(metrics) + 2)}l", "The cases").without_empty_columns()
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
