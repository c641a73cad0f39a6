"""The blocks for comparisons, checks, gates and sweeps."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from ..metrics import METRICS, show_metric
from ..results import DEFAULT_THREADS, ONE_THREAD, Check, Comparison, Result, Sweep
from ..support.units import counted, show_change, show_percent
from .blocks import Block, Heading, Lines, Picture, Table, Text, tone_of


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
    return f"{comparison.candidate} {verb} {comparison.baseline}: {figures}. {comparison.note}".strip()


_METHODS = {
    "at once": "both at once on one CPU, by CPU time",
    "in turns": "in turns, by wall time",
    "fresh processes": "in fresh processes",
}


def how_measured(comparison: Comparison) -> str:
    """The method, and where two thread settings were measured, both ratios and which of them decided."""
    one, default = comparison.one_thread, comparison.default_threads
    if not (one and default):
        return f"Measured {_METHODS[comparison.method]}." if comparison.method in _METHODS else ""
    sentences = [_on_threads("On one thread", one), _on_threads(f"On the default {default.threads} threads", default)]
    if comparison.decided_on == DEFAULT_THREADS:
        sentences.append("The default threads decided.")
    elif comparison.decided_on == ONE_THREAD and comparison.verdict == "slower":
        sentences.append("One thread decided.")
    elif comparison.decided_on == ONE_THREAD:
        loss = comparison.unseen_parallelism_loss
        size = "of any size" if loss is None else f"of up to {loss:.0%}"
        sentences.append(f"One thread decided, so a loss of parallelism {size} could have gone unseen.")
    return " ".join(filter(None, sentences))


def _on_threads(start: str, found: Comparison) -> str:
    if found.ratio is None:
        return ""
    bounds = interval(found) or f"no interval after {counted(found.rounds, 'round')}"
    return f"{start}: {show_change(found.ratio)} ({bounds}), measured {_METHODS.get(found.method, found.method)}."


def comparison_table(comparisons: Sequence[Comparison]) -> Table:
    def cells(each: Comparison) -> list[str]:
        values = [
            "" if value is None else show_metric(each.metric, value)
            for value in (each.baseline_value, each.candidate_value)
        ]
        ratio = "" if each.ratio is None else f"{each.ratio:.3f}"
        name = f"- {each.group}" if each.group else each.case or each.candidate
        bounds = f"{each.low:.3f}..{each.high:.3f}" if each.low and each.high else ""
        return [
            name,
            "unchanged" if each.identical else word(each.verdict),
            each.metric,
            *values,
            ratio,
            bounds,
            str(each.rounds or ""),
        ]

    rows = [cells(each) for comparison in comparisons for each in (comparison, *comparison.groups)]
    return Table(["", "verdict", "metric", "baseline", "candidate", "ratio", "interval", "rounds"], rows, "lvlrrrrr")


def agreement(comparisons: Sequence[Comparison]) -> Iterator[Block]:
    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows = [
        [
            each.output if len(comparisons) == 1 else f"{comparison.case or comparison.candidate}: {each.output}",
            str(each.sets),
            each.problem or number(each.max_abs_error, ".3g") or "nothing finite",
            number(each.mean_value_error, ".3g"),
            number(each.min_cosine, ".6f"),
            number(each.mean_cosine, ".6f"),
            number(each.top1_agreement, ".1%"),
        ]
        for comparison in comparisons
        for each in comparison.agreement[:12]
    ]
    if rows:
        yield Table(
            ["output", "sets", "worst error", "mean error", "worst cosine", "mean cosine", "top-1"], rows, "lrrrrrr"
        )
    if any(each.agreement and not each.representative for each in comparisons):
        yield Text("Agreement on generated inputs is unrepresentative. Give real ones with -d or --inputs.", "quiet")


def check_table(checks: Sequence[Check]) -> Table:
    rows = [[each.run, each.check, "pass" if each.held else "FAIL", each.detail] for each in checks]
    return Table(["run", "check", "result", ""], rows, "llvl")


def comparisons(result: Result) -> Iterator[Block]:
    yield comparison_table(result.comparisons)
    if any(each.ratio for each in result.comparisons):
        yield Picture("ratios", result.comparisons)
    for each in result.comparisons if result.cases else ():
        if each.note and each.verdict != "error":
            yield Text(f"{each.case}: {each.note}", tone_of(each.verdict))
    for each in result.comparisons:
        if text := how_measured(each):
            yield Text(f"{each.case or each.candidate}: {text}" if len(result.comparisons) > 1 else text, "quiet")
    yield from agreement(result.comparisons)


def case_outcomes(result: Result) -> dict[str, str]:
    """For each case of a gate: error, FAIL, inconclusive, new or pass."""
    outcomes = dict.fromkeys(result.cases, "pass")
    by_rank = [
        *((each.case, each.verdict) for each in result.comparisons if each.verdict in ("new", "inconclusive")),
        *((each.case, "FAIL") for each in result.comparisons if each.verdict == "slower"),
        *((each.run, "FAIL") for each in result.checks if not each.held),
        *((each.run, "error") for each in result.errors),
    ]
    return outcomes | {name: outcome for name, outcome in by_rank if name in outcomes}


def gate_headline(result: Result) -> Text:
    words = {"pass": "passed", "FAIL": "failed", "error": "in error"}
    counts = Counter(case_outcomes(result).values())
    tally = ", ".join(f"{count} {words.get(outcome, outcome)}" for outcome, count in counts.most_common())
    what = (
        f"Shard {result.shard.index}/{result.shard.count}"
        if result.shard
        else "Calibration"
        if result.kind == "calibrate"
        else "The gate"
    )
    ending = {0: "passed", 4: "is undecided", 130: "was interrupted"}.get(result.exit_code, "FAILED")
    text = f"{what} {ending}: {counted(len(result.cases), 'case')}{f' ({tally})' if tally else ''}."
    return Text(text, "bad" if result.exit_code else "unsure" if counts["inconclusive"] else "good")


def sweep(found: Sweep) -> Iterator[Block]:
    metrics = [
        name
        for name in ("rate", "cold", "p50", "p99", "throughput", "memory")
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
    yield Table(["case", "status", "ratio", *metrics, "rounds"], rows, "lv" + "r" * (len(metrics) + 2))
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
