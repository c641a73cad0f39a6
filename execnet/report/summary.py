"""The answer, with which every report begins: did it pass, and if not, what failed and why?"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from ..metrics import METRICS, show_metric
from ..results.outcome import Status
from ..results.records import Check, Comparison, OutputChange
from ..results.result import CaseResult, Result
from ..support.units import counted, figure, listed, show_change, show_ms
from . import bisection, layers, profiles, ranking, verdicts
from .blocks import Block, Table, Text, Tone

_NAMED = 3
_UPGRADE = re.compile(r"(?:onnxruntime|litert) from \d\S* to \d[^;]*")
_CHOOSING_CASES = {"--only", "--shard", "--accept", "--reason"}
_ENDINGS = {Status.UNDECIDED: "is undecided", Status.INTERRUPTED: "was interrupted"}
_CHANGES: dict[OutputChange, str] = {"signature": "another signature", "values": "other outputs"}


def answer(result: Result, *, with_errors: bool) -> Iterator[Block]:
    """In few lines."""
    yield headline(result)
    if not result.complete:
        yield Text("Incomplete: this is what was measured before it was stopped.", "unsure")
    if result.is_gate:
        yield from table(result)
    elif result.bisection:
        yield from bisection.answer(result, result.bisection)
        return
    elif result.ranking:
        yield from ranking.table(result, result.ranking)
    elif not result.sweep:
        outcome = result.outcome
        yield from (Text(verdicts.sentence(each), _tone(outcome.status_of(each))) for each in result.comparisons)
    yield from _counts(result)
    yield from _explained(result, with_errors=with_errors)
    if with_errors:
        yield from (Text(f"Error: {each.message}", "bad") for each in result.errors if not each.run)


def _tone(status: Status) -> Tone:
    return "good" if status <= Status.PASSED else "unsure" if status == Status.INCONCLUSIVE else "bad"


def _against(case: CaseResult, comparison: Comparison) -> str:
    """Words that name the baseline, where there is more than one."""
    return f" against {comparison.against}" if len({each.against for each in case.comparisons} - {""}) > 1 else ""


def _slowdown(comparison: Comparison) -> str:
    """What follows the name of a case, as in 'is 12.0% slower'."""
    worst = max(
        (each for each in comparison.groups if each.verdict == "slower"), key=lambda e: e.ratio or 0, default=None
    )
    if worst and (comparison.ratio or 0) <= 1 + comparison.tolerance:
        return f"{_slowdown(worst)} on {worst.group}"
    change = show_change(comparison.ratio or 1).removeprefix("+")
    words = {"p50": f"is {change} slower", "memory": f"takes {change} more memory"}
    words |= {part: f"is {change} slower in its {part}" for part in ("encoder", "decoder")}
    return words.get(comparison.metric, f"is {change} worse in {comparison.metric}")


def _reasons(case: CaseResult) -> list[str]:
    """Why it keeps the result from passing. Each follows the name of the case."""
    if case.errors:
        return [f"ended in an error ({_first_sentence(case.errors[0].message)})"]
    reasons: dict[object, str] = {}
    for place, (each, status) in enumerate(case.outcome.reasons):
        if isinstance(each, Check) and each.change:
            reasons.setdefault(each.check, f"has {_CHANGES[each.change]} ({each.detail})")
        elif isinstance(each, Check) and each.is_undecided:
            reasons.setdefault(each.check, f"is not known to hold {each.check} ({_first_sentence(each.detail)})")
        elif isinstance(each, Check):
            reasons.setdefault(each.check, f"fails {each.check} ({_first_sentence(each.detail)})")
        elif isinstance(each, Comparison) and status == Status.FAILED:
            reasons[place] = _slowdown(each) + _against(case, each)
        elif isinstance(each, Comparison) and status == Status.UNDECIDED:
            reasons[place] = f"was too noisy to judge{_against(case, each)}"
        elif isinstance(each, Comparison):
            reasons[place] = f"could not be compared ({_first_sentence(each.note)})"
    return list(dict.fromkeys(reasons.values()))


def _first_sentence(text: str) -> str:
    sentence = text.partition(". ")[0].partition(" (worst row")[0].removesuffix(".")
    return sentence if len(sentence) <= 120 else f"{sentence[:120].rpartition(' ')[0]} ..."


def _failures(result: Result) -> str:
    sentences = [
        f"{case.name} {' and '.join(reasons[:2])}." for case in result.named_cases if (reasons := _reasons(case))
    ]
    rest = [f"{counted(len(sentences) - _NAMED, 'more case')} did not pass."] if len(sentences) > _NAMED else []
    general = [f"{_first_sentence(problem.message)}." for problem in result.errors if not problem.run]
    return " ".join([*general[:1], *sentences[:_NAMED], *rest])


def headline(result: Result) -> Text:
    outcome = result.outcome
    tone, ending = _tone(outcome.status), _ENDINGS.get(outcome.status, "FAILED") if outcome.exit_code else "passed"
    if result.sweep:
        return Text(result.sweep.conclusion, tone if outcome.exit_code or result.sweep.winner else "unsure")
    if found := result.optimization:
        return Text(found.conclusion, tone if outcome.exit_code or found.is_confirmed else "unsure")
    if result.bisection:
        return Text(bisection.first_line(result, result.bisection), tone)
    if result.ranking:
        is_clear = any(place.status == "best" for place in result.ranking.places)
        return Text(ranking.choice(result, result.ranking), "good" if is_clear else "unsure")
    if result.is_gate:
        loosened = f"This change {'; '.join(result.loosened)}." if result.loosened else ""
        removed = f"Removed since the baseline: {listed(result.removed, _NAMED)}." if result.removed else ""
        caveats = loosened, removed, _unchecked(result)
        parts = _gate_tally(result, ending), _failures(result), *caveats, _scope(result)
        return Text(" ".join(filter(None, parts)), "unsure" if any(caveats) and tone == "good" else tone)
    others = _other_outputs(result)
    if outcome.exit_code:
        what = "comparison" if result.comparisons else "run"
        return Text(f"The {what} {ending}. {_failures(result)}".strip() + others, tone)
    if outcome.status == Status.INCONCLUSIVE:
        return Text(f"The comparison passed, but it is inconclusive: a small slowdown was not ruled out.{others}", tone)
    if result.comparisons:
        text = f"The comparison passed: {_good_news(result.comparisons)}{_held(result, ', and')}.{others}"
        return Text(text, "unsure" if others else tone)
    if result.checks:
        return Text(f"The run passed:{_held(result, '')}. {_main_figures(result)}.", tone)
    return Text(f"{_main_figures(result)}.")


def _scope(result: Result) -> str:
    """What a pass rests on, where that is less than a measurement that found no change."""
    if result.kind == "gate" and result.comparisons and all(each.identical for each in result.comparisons):
        return "No model differs from its baseline."
    sentences = []
    for case in result.named_cases:
        accepted = [_slowdown(each) for each in case.comparisons if each.accepted and each.verdict == "slower"][:1]
        accepted += [f"has {_CHANGES[each.change]}" for each in case.checks if each.accepted and each.change]
        if accepted:
            sentences.append(f"{case.name} {' and '.join(dict.fromkeys(accepted))}")
    return f"Accepted: {listed(sentences, _NAMED)}." if sentences else ""


def _unchecked(result: Result) -> str:
    names = [case.name for case in result.named_cases if any(each.outputs_unchecked for each in case.comparisons)]
    cause = "as they were empty or constant. Give real data with -d."
    return f"The outputs of {listed(names, _NAMED)} could not be checked, {cause}" if names else ""


def _other_outputs(result: Result) -> str:
    """Outside a gate this fails nothing, since the models may be unrelated."""
    sentences = [
        f" The {'signature differs' if kind == 'signature' else 'outputs differ'}"
        f"{f' in {each.candidate}' if len(result.named_cases) > 1 else ''}: {change}."
        for each in result.comparisons
        for kind, change in each.output_changes.items()
    ]
    return "".join(sentences[:_NAMED])


def _good_news(comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0]
    if len(comparisons) == 1 and (first.verdict, first.metric) == ("faster", "p50") and first.ratio:
        return f"{first.candidate} takes {1 - first.ratio:.1%} less time"
    return "there is no slowdown"


def _held(result: Result, start: str) -> str:
    return f"{start} {counted(len(result.checks), 'check')} held" if result.checks else ""


def _gate_tally(result: Result, ending: str) -> str:
    outcomes = Counter(case.outcome.status.word for case in result.named_cases)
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


def _verdict(case: CaseResult, comparison: Comparison | None, failed: Sequence[Check]) -> str:
    outcome = case.outcome
    status = outcome.status_of(comparison) if comparison else outcome.status
    if outcome.status >= Status.REFUSED:
        return "error"
    causes = ["slower"] if comparison and status == Status.FAILED else []
    causes += ["accuracy" if each.compares_outputs else each.check for each in failed]
    if failed and all(each.is_undecided for each in failed) and status != Status.FAILED:
        return "undecided"
    if causes:
        return f"FAIL: {', '.join(dict.fromkeys(causes))}"
    is_excused = (
        any(each.accepted and each.against == comparison.against for each in case.checks) if comparison else False
    )
    if is_excused and status == Status.PASSED:
        return "accepted"
    return verdicts.word_for(comparison, status) if comparison else status.word


def _telling(case: CaseResult) -> list[Comparison]:
    """The comparisons that say something. A later baseline's is left out if it says no more than 'fine'."""
    outcome = case.outcome
    failed_against = {each.against for each, _ in outcome.reasons if isinstance(each, Check) and each.against}
    return [
        each
        for each in case.comparisons
        if (each.against == case.comparisons[0].against and not each.identical)
        or each.against in failed_against
        or each.verdict == "slower"
        or each.output_changes
        or outcome.status_of(each) > Status.PASSED
    ]


def _rows(case: CaseResult) -> Iterator[list[str]]:
    """A failed check stands in the row of its baseline, or else in the first row."""
    shown: list[Comparison | None] = [*_telling(case)] or [None] * bool(case.outcome.exit_code)
    failed = [each for each, _ in case.outcome.reasons if isinstance(each, Check)]
    known = [each.against for each in shown if each]
    for place, each in enumerate(shown):
        checks = [c for c in failed if (known.index(c.against) if c.against in known else 0) == place]
        verdict = _verdict(case, each, checks)
        if each is None or each.identical or each.ratio is None:
            yield [case.name, "", "", "", "", verdict]
            continue
        metric = "" if each.metric == "p50" else f"{each.metric} "
        before, after = (
            "" if value is None else metric + show_metric(each.metric, value)
            for value in (each.baseline_value, each.candidate_value)
        )
        ratio = METRICS[each.metric].cost(each.ratio) if each.metric in METRICS and each.ratio else each.ratio
        yield [
            case.name + _against(case, each),
            before,
            after,
            show_change(ratio),
            verdicts.accuracy(each.agreement),
            verdict,
        ]


def table(result: Result) -> Iterator[Block]:
    """One row for each case that changed or failed, the worst first."""
    cases = sorted(result.named_cases, key=lambda case: -max(Status.PASSED, case.outcome.status))
    if rows := [row for case in cases for row in _rows(case)]:
        yield Table(["case", "before", "after", "change", "accuracy", "result"], rows, "lrrrlv")


def _in_words(row: Sequence[str]) -> str:
    _, before, after, change, accuracy, _ = row
    outputs = "outputs identical" if accuracy == "identical" else accuracy
    return ", ".join(filter(None, (change and f"{before} to {after} ({change})", outputs)))


def case_line(result: Result) -> str:
    """For a CI log, from the result of one case."""
    (case,) = result.named_cases
    rows = [f"{row[0]}: {row[-1]}{f', {words}' if (words := _in_words(row)) else ''}" for row in _rows(case)]
    return "; ".join(rows) or f"{case.name}: {'unchanged' if case.comparisons else 'pass'}"


def _counts(result: Result) -> Iterator[Block]:
    """What has no row of its own."""
    quiet = [case for case in result.named_cases if not any(_rows(case))]
    unchanged = sum(bool(case.comparisons) for case in quiet)
    sentences = []
    if unchanged:
        sentences.append(f"{counted(unchanged, 'case')} {'is' if unchanged == 1 else 'are'} unchanged.")
    if others := len(quiet) - unchanged:
        sentences.append(f"{counted(others, 'case')} without a baseline passed.")
    upgrades = (found for each in result.comparisons for found in _UPGRADE.findall(each.differences))
    sentences += [f"The runtime changed: {each}." for each in dict.fromkeys(upgrades)]
    if any(each.is_on_one_thread for each in result.comparisons) and result.kind == "gate":
        on_one = {each.case for each in result.comparisons if each.is_on_one_thread}
        is_all = all(each.is_on_one_thread for each in result.comparisons if each.rounds)
        sentences.append(f"The times {'' if is_all else f'of {listed(sorted(on_one), _NAMED)} '}are for one thread.")
    if sentences and result.is_gate:
        yield Text(" ".join(sentences))
    if result.removed and (len(result.removed) > _NAMED or not result.is_gate):  # else the headline has them
        yield Text(f"Removed since the baseline: {', '.join(result.removed)}.", "unsure")


def _explained(result: Result, *, with_errors: bool) -> Iterator[Block]:
    """A line for each case that needs one: why it is slower, why it was accepted, or what to do next."""
    for case in result.named_cases:
        sentences = [problem.message for problem in case.errors if with_errors]
        for each in case.comparisons:
            if each.accepted:
                bound = show_change(each.accepted.up_to)
                sentences.append(f"Accepted up to {bound}{_against(case, each)}: {each.accepted.reason.rstrip('.')}.")
            if (
                each.note
                and result.is_gate
                and (each.verdict in ("slower", "inconclusive") or result.kind == "calibrate")
            ):
                sentences.append(each.note)
        sentences += dict.fromkeys(
            f"Accepted {_CHANGES[each.change]} ({each.detail}): {each.accepted.rstrip('.')}."
            for each in case.checks
            if each.change and each.accepted
        )
        differences = next((each.differences for each in case.comparisons if each.verdict == "slower"), "")
        if differences and not (result.is_gate and _UPGRADE.fullmatch(differences)):  # a gate has said that already
            sentences.append(f"The settings changed: {differences}.")
        is_gain = bool(case.comparisons) and all(each.verdict == "faster" for each in case.comparisons)
        sentences += [
            *map(profiles.cause, [] if is_gain else case.explanations[:1]),
            *map(layers.cause, case.layers[:1]),
        ]
        sentences += _next_steps(case, result)
        if sentences:
            yield Text(f"{case.name}: {' '.join(sentences)}")


def _next_steps(case: CaseResult, result: Result) -> list[str]:
    failed = [each for each, _ in case.outcome.reasons if isinstance(each, Check)]
    if failed and all(each.change for each in failed):
        return [f"If that is intended, run: {_gate_command(result, '--accept', case.name, '--reason', 'WHY')}"]
    if undecided := next((each for each in failed if each.is_undecided), None):
        return [f"{undecided.detail.partition('. ')[2]}."]
    if case.layers or result.ranking or not any(each.compares_outputs for each in failed):
        return []
    if not result.is_gate:
        return ["To see where the outputs start to differ, add --layers."]
    return [f"To see where the outputs start to differ, run: {_gate_command(result, '--only', case.name, '--layers')}"]


def _gate_command(result: Result, *more: str) -> str:
    words = result.command or ["execnet", "gate"]
    kept = [
        word for at, word in enumerate(words) if not {word, words[at - 1]} & _CHOOSING_CASES and word != "execnet.toml"
    ]
    return shlex.join([*kept, *more])
