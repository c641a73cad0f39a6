"""From a finished comparison to the result: its verdicts, its checks and its warnings."""

from ..measuring import context, limits
from ..measuring.measurement import untimed_notices
from ..measuring.survey import Survey
from ..metrics import METRICS
from ..results.records import Acceptance, Check, Comparison, Result
from ..support.units import show_ms, show_percent
from . import acceptance, agreement, judging, output_pairs
from .decision import Decision
from .side import Side


def conclude(result: Result, decisions: dict[Decision, Acceptance | None], *, in_a_gate: bool) -> list[Comparison]:
    comparisons = [_verdict(result, decision, entry) for decision, entry in decisions.items()]
    result.comparisons += comparisons
    decision = next(iter(decisions))
    baseline, candidate = decision.as_given.sides
    before, after = baseline.survey, candidate.survey
    _judge_outputs(result, comparisons[0], before, after, in_a_gate=in_a_gate)
    if _is_one_model_in_disguise(before, after):
        result.warnings.append(f"{before.subject.source} and {after.subject.source} are the same model, byte for byte.")
    if _has_one_runtime_in_two_places(before, after):
        result.warnings.append("Both Python environments have the same runtime, so no upgrade was tested.")
    for side in decision.shown_sides:
        if side.name not in [run.name for run in result.runs]:  # several candidates share their baseline
            context.add_run(result, side.run(), side.survey.facts.notices)
    if candidate.is_overloaded:
        result.checks.append(limits.overload_check(candidate.name, candidate.concurrency.rate or 0, candidate.samples))
    if baseline.is_overloaded:
        result.warnings.append(f"{baseline.name} cannot keep up with the requests, so its latency keeps growing.")
    untimed = untimed_notices(comparisons[0].untimed_sets, len(after.workload.sets), "Raise --budget.")
    result.warnings += [each.text for each in untimed]
    return comparisons


def _verdict(result: Result, decision: Decision, accepted: Acceptance | None) -> Comparison:
    comparison, (baseline, candidate) = decision.comparison(), decision.as_given.sides
    name, options = candidate.name, candidate.subject.settings.judging
    identity = acceptance.identity(baseline.survey, candidate.survey)
    comparison.baseline_sha256, comparison.candidate_sha256, comparison.differences = identity
    if decision.as_given.is_hopeless:  # no ratio at all is no pass
        result.checks.append(Check(name, f"{comparison.metric} is measured", False, _medians(baseline, candidate)))
    result.checks += judging.undetected_check(name, comparison, options.max_undetected)
    if comparison.is_doubtful and (comparison.verdict == "inconclusive" or options.strict):
        result.warnings.append(f"{name}: {_doubt(comparison, candidate)}")
    return acceptance.restored(comparison, accepted) if accepted else comparison


def _judge_outputs(result: Result, comparison: Comparison, before: Survey, after: Survey, *, in_a_gate: bool) -> None:
    name, options = after.name, after.subject.settings.judging
    own_data = not before.workload.is_generated and not after.workload.is_generated
    same_inputs = before.subject.settings.inputs == after.subject.settings.inputs or after.input_pairs.names
    outputs = output_pairs.paired(before, after)
    if after.input_pairs.is_whole and (same_inputs or (own_data and len(before.outputs) == len(after.outputs))):
        comparison.agreement = agreement.agreement(outputs.baseline, outputs.candidate)
        comparison.representative, comparison.pairing = own_data, outputs.lines
        result.warnings += outputs.warnings
    comparison.paired_inputs = {theirs: ours for theirs, ours in after.input_pairs.names.items() if theirs != ours}
    agreement.judge(result, name, comparison.agreement, options, outputs.candidate)
    for each in comparison.agreement:
        if outputs.names.get(each.output, each.output) != each.output:
            each.candidate_output = outputs.names[each.output]
    if agreement.limit_labels(options):
        result.not_checked += after.facts.not_checked
    hidden = (output for place, output in after.hidden_not_finite.items() if place not in before.hidden_not_finite)
    if output := agreement.newly_not_finite(outputs.baseline, outputs.candidate) or next(hidden, None):
        detail = f"'{output}' holds NaN or Inf where the baseline has numbers"
        if in_a_gate:
            result.checks.append(Check(name, "finite outputs", False, detail))
        else:
            result.warnings.append(f"{name}: the output {detail}.")


def _medians(baseline: Side, candidate: Side) -> str:
    before, after = (show_ms(side.samples.timings().quantile_ns(0.5) / 1e6) for side in (baseline, candidate))
    return f"a round holds too few inferences for it. The median went from {before} to {after}"


def _is_one_model_in_disguise(before: Survey, after: Survey) -> bool:
    """As when a baseline from history is the candidate itself. Naming one file twice is deliberate."""
    if before.subject.source == after.subject.source or before.subject.settings != after.subject.settings:
        return False
    old, new = before.facts.run.model, after.facts.run.model
    return bool(old and new and old.sha256 == new.sha256)


def _has_one_runtime_in_two_places(before: Survey, after: Survey) -> bool:
    pythons = {side.subject.settings.session.python for side in (before, after)}
    return len(pythons) == 2 and before.facts.environment.versions == after.facts.environment.versions


def _doubt(comparison: Comparison, candidate: Side) -> str:
    if comparison.verdict != "inconclusive":
        return "the default threads were too noisy to rule out a slowdown of 25% on them. Raise --budget."
    if comparison.detectable is None:
        return f"inconclusive. {comparison.note or 'There were too few rounds for an interval.'}"
    detectable = max(each.detectable or 0 for each in (comparison, *comparison.groups))
    cure = "Raise --budget or --tolerance."
    facts = candidate.survey.facts
    if METRICS[comparison.metric].is_tail:
        cure += " The median (--metric p50) is much steadier than a tail."
    elif comparison.one_thread is None and facts.threads.count > 1 and facts.environment.is_cpu_only:
        cure += " A comparison on one thread (--threads 1) is much steadier."
    return (
        f"inconclusive. The noise was too high to tell whether the change is within the tolerance of "
        f"{show_percent(comparison.tolerance)}. "
        f"The smallest change that could have been seen is {detectable:.1%}. {cure}"
    )
