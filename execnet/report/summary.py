"""The answer, with which every report begins: did it pass, and if not, what failed and why?"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..metrics import METRICS, show_metric
from ..results.records import Check, Comparison, Result
from ..support.units import counted, figure, listed, show_change, show_ms
from . import layers, profiles
from .blocks import Block, Facts, Table, Text, Tone
from .cases import Case, cases_of

_NAMED = 3
_CHOOSING_CASES = {"--only", "--shard", "--accept", "--reason"}
_ENDINGS = {0: "passed", 4: "is undecided", 130: "was interrupted"}


def is_gate(result: Result) -> bool:
    return result.kind in ("gate", "calibrate")


def _slowdown(comparison: Comparison) -> str:
    """What follows the name of a case, as in 'is 12.0% slower'."""
    worst = max(
        (each for each in comparison.groups if each.verdict == "slower"), key=lambda e: e.ratio or 0, default=None
    )
    if worst and (comparison.ratio or 0) <= 1 + comparison.tolerance:
        return f"{_slowdown(worst)} on {worst.group}"
    change = show_change(comparison.ratio or 1).removeprefix("+")
    return f"is {change} slower" if comparison.metric == "p50" else f"is {change} worse in {comparison.metric}"


def _reasons(case: Case, result: Result) -> list[str]:
    """Why it keeps the result from passing. Each follows the name of the case."""
    if case.errors:
        return [f"ended in an error ({_first_sentence(case.errors[0].message)})"]
    reasons = []
    for each in case.comparisons:
        if each.is_regression:
            reasons.append(_slowdown(each) + case.against(each))
        elif each.verdict in ("error", "not_comparable"):
            reasons.append(f"could not be compared ({_first_sentence(each.note)})")
        elif result.is_undecided(each):
            reasons.append(f"was too noisy to judge{case.against(each)}")
    failed = {check.check: check for check in reversed(case.failed_checks)}
    return reasons + [f"fails {check.check} ({_first_sentence(check.detail)})" for check in reversed(failed.values())]


def _first_sentence(text: str) -> str:
    sentence = text.partition(". ")[0].partition(" (worst row")[0].removesuffix(".")
    return sentence if len(sentence) <= 120 else f"{sentence[:120].rpartition(' ')[0]} ..."


def _failures(result: Result) -> str:
    sentences = [
        f"{case.name} {' and '.join(reasons[:2])}." for case in cases_of(result) if (reasons := _reasons(case, result))
    ]
    rest = [f"{counted(len(sentences) - _NAMED, 'more case')} did not pass."] if len(sentences) > _NAMED else []
    general = [f"{_first_sentence(problem.message)}." for problem in result.errors if not problem.run]
    return " ".join([*general[:1], *sentences[:_NAMED], *rest])


def headline(result: Result) -> Text:
    code = result.exit_code
    tone: Tone = "bad" if code else "good"
    if result.sweep:
        return Text(result.sweep.conclusion, tone if code or result.sweep.winner else "unsure")
    ending, outcomes = _ENDINGS.get(code, "FAILED"), Counter(case.outcome for case in cases_of(result))
    if outcomes["inconclusive"] and not code:
        tone = "unsure"
    if is_gate(result):
        return Text(f"{_gate_tally(result, ending, outcomes)} {_failures(result)}".strip(), tone)
    if result.comparisons:
        if code:
            return Text(f"The comparison {ending}. {_failures(result)}".strip(), tone)
        if outcomes["inconclusive"]:
            return Text("The comparison passed, but it is inconclusive: a slowdown was not ruled out.", tone)
        return Text(f"The comparison passed: {_good_news(result.comparisons)}{_held(result, ', and')}.", tone)
    if code:
        return Text(f"The run {ending}. {_failures(result)}".strip(), tone)
    if result.checks:
        return Text(f"The run passed:{_held(result, '')}. {_main_figures(result)}.", tone)
    return Text(f"{_main_figures(result)}.")


def _good_news(comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0]
    if len(comparisons) == 1 and (first.verdict, first.metric) == ("faster", "p50") and first.ratio:
        return f"{first.candidate} takes {1 - first.ratio:.1%} less time"
    return "there is no slowdown"


def _held(result: Result, start: str) -> str:
    return f"{start} {counted(len(result.checks), 'check')} held" if result.checks else ""


def _gate_tally(result: Result, ending: str, outcomes: Counter[str]) -> str:
    what = "Calibration" if result.kind == "calibrate" else "The gate"
    if result.shard:
        what = f"Shard {result.shard.index}/{result.shard.count}"
    tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    text = f"{what} {ending}: {counted(len(result.cases), 'case')}{f' ({tally})' if tally else ''}."
    if result.skipped_cases:
        text += f" {counted(len(result.skipped_cases), 'other case')} did not run."
    return text


def _main_figures(result: Result) -> str:
    if len(result.runs) != 1:
        return f"{counted(len(result.runs), 'run')}, side by side"
    run = result.runs[0]
    if (ttft := run.metric("ttft")) and (rate := run.metric("tokens")):
        return f"{run.name}: {show_ms(ttft)} to the first token, and then {figure(rate)} tokens/s"
    if run.summary:
        return f"{run.name}: median {show_ms(run.summary.p50_ms)}, {figure(run.summary.throughput_per_s)} inferences/s"
    if run.profile and run.profile.operators and not run.profile.has_launch_times:
        return f"{run.name}: {run.profile.operators[0].name} takes the most time"
    return f"{run.name}: cold start {show_ms(run.cold.total_ms)}" if run.cold else run.name


def _accuracy(comparison: Comparison) -> str:
    found = comparison.agreement
    if problem := next((each.problem for each in found if each.problem), None):
        return "NaN or Inf" if "NaN" in problem else "other outputs"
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


def _verdict(case: Case, comparison: Comparison | None, checks: Sequence[Check], result: Result) -> str:
    if case.outcome == "in error":
        return "error"
    causes = ["slower"] if comparison and comparison.is_regression else []
    causes += ["accuracy" if each.compares_outputs else each.check for each in checks]
    if causes:
        return f"FAIL: {', '.join(dict.fromkeys(causes))}"
    if comparison is None:
        return "pass"
    if result.is_undecided(comparison):
        return "inconclusive"
    return "accepted" if comparison.accepted and comparison.verdict == "slower" else comparison.verdict


def _rows(case: Case, result: Result) -> Iterator[list[str]]:
    """A failed check stands in the row of its baseline, or else in the first row."""
    shown: list[Comparison | None] = list(case.shown)
    failed = case.failed_checks
    shown += [each for each in case.comparisons if each not in shown and any(c.against == each.against for c in failed)]
    if not shown and case.outcome in ("failed", "in error"):
        shown = [None]
    for place, each in enumerate(shown):
        known = [other.against for other in shown if other]
        checks = [c for c in failed if (each and c.against == each.against) or (not place and c.against not in known)]
        if each and known.index(each.against) < place:  # another metric against the same baseline
            checks = []
        verdict = _verdict(case, each, checks, result)
        if each is None or each.identical or each.ratio is None:
            yield [case.name, "", "", "", "", verdict]
            continue
        metric = "" if each.metric == "p50" else f"{each.metric} "
        before, after = (
            "" if value is None else metric + show_metric(each.metric, value)
            for value in (each.baseline_value, each.candidate_value)
        )
        ratio = METRICS[each.metric].cost(each.ratio) if each.metric in METRICS and each.ratio else each.ratio
        yield [case.name + case.against(each), before, after, show_change(ratio), _accuracy(each), verdict]


def _all_rows(result: Result) -> list[list[str]]:
    ranks = defaultdict(lambda: 2, {"in error": 0, "failed": 1})
    cases = sorted(cases_of(result), key=lambda case: ranks[case.outcome])
    return [row for case in cases for row in _rows(case, result)]


def table(result: Result) -> Iterator[Block]:
    """One row for each case that changed or failed."""
    if rows := _all_rows(result):
        yield Table(
            ["case" if is_gate(result) else "candidate", "before", "after", "change", "accuracy", "result"],
            rows,
            "lrrrlv",
        )


def _in_words(row: Sequence[str]) -> str:
    _, before, after, change, accuracy, _ = row
    outputs = "outputs identical" if accuracy == "identical" else accuracy
    return ", ".join(filter(None, (change and f"{before} to {after} ({change})", outputs)))


def listing(result: Result) -> Iterator[Block]:
    """The same rows as lines of text, so that a script still finds one table in plain output."""
    yield Facts([(row[-1], f"{row[0]}: {_in_words(row)}".removesuffix(": ")) for row in _all_rows(result)])


def case_line(result: Result) -> str:
    """For a CI log, from the result of one case."""
    (case, *_) = cases_of(result)
    rows = [f"{row[0]}: {row[-1]}{f', {words}' if (words := _in_words(row)) else ''}" for row in _rows(case, result)]
    return "; ".join(rows) or f"{case.name}: {'unchanged' if case.is_unchanged else 'pass'}"


def counts(result: Result) -> Iterator[Block]:
    """What has no row of its own."""
    quiet = [case for case in cases_of(result) if not any(_rows(case, result))]
    unchanged = sum(case.is_unchanged for case in quiet)
    sentences = []
    if unchanged:
        sentences.append(f"{counted(unchanged, 'case')} {'is' if unchanged == 1 else 'are'} unchanged.")
    if others := len(quiet) - unchanged:
        sentences.append(f"{counted(others, 'case')} without a baseline passed.")
    if any(each.is_on_one_thread for each in result.comparisons) and result.kind == "gate":
        on_one = {each.case for each in result.comparisons if each.is_on_one_thread}
        is_all = all(each.is_on_one_thread for each in result.comparisons if each.rounds)
        sentences.append(f"The times {'' if is_all else f'of {listed(sorted(on_one), _NAMED)} '}are for one thread.")
    if sentences and is_gate(result):
        yield Text(" ".join(sentences))
    if result.removed:
        yield Text(f"Removed since the baseline: {', '.join(result.removed)}.", "unsure")


def reasons(result: Result, *, with_errors: bool) -> Iterator[Block]:
    """A line for each case that needs one: why it is slower, why it was accepted, or what to do next."""
    for case in cases_of(result):
        sentences = [problem.message for problem in case.errors if with_errors]
        for each in case.comparisons:
            if each.accepted:
                bound = show_change(each.accepted.up_to)
                sentences.append(f"Accepted up to {bound}{case.against(each)}: {each.accepted.reason.rstrip('.')}.")
            if each.note and (each.verdict in ("slower", "inconclusive") or result.kind == "calibrate"):
                sentences.append(each.note)
        if differences := next((each.differences for each in case.comparisons if each.is_regression), ""):
            sentences.append(f"The settings changed: {differences}.")
        sentences += [profiles.cause(each) for each in result.explanations if each.candidate == case.name][:1]
        found = [each for each in result.layers if each.candidate == case.name]
        sentences += [layers.cause(each) for each in found[:1]]
        sentences += _next_steps(case, result)
        if sentences:
            yield Text(f"{case.name}: {' '.join(sentences)}")


def next_steps(result: Result) -> Iterator[Block]:
    yield from map(Text, dict.fromkeys(text for case in cases_of(result) for text in _next_steps(case, result)))


def _next_steps(case: Case, result: Result) -> list[str]:
    if any(each.candidate == case.name for each in result.layers):
        return []
    if not any(check.compares_outputs for check in case.failed_checks):
        return []
    if not is_gate(result):
        return ["To see where the outputs start to differ, add --layers."]
    words = result.command or ["execnet", "gate"]
    kept = [
        word for at, word in enumerate(words) if not {word, words[at - 1]} & _CHOOSING_CASES and word != "execnet.toml"
    ]
    return [f"To see where the outputs start to differ, run: {shlex.join([*kept, '--only', case.name, '--layers'])}"]
