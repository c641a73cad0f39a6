"""From a finished comparison to the case's result: its verdicts, its checks and its notices."""

from typing import Any

from msgspec.structs import replace

from ..measuring import limits
from ..measuring.measurement import untimed_notices
from ..measuring.sampling import Sample
from ..measuring.survey import Survey
from ..metrics import METRICS
from ..results.records import Acceptance, Check, Comparison, NotChecked
from ..results.result import CaseResult
from ..rounds.budget import Budget
from ..rounds.side import Side
from ..settings import RUNTIME_VERSION_KEYS
from ..support.units import counted, show_budget, show_ms
from ..tensors.compare import is_broken
from . import acceptance, agreement, guard, judging, output_pairs, probe_values
from .candidate import Candidate
from .decision import Decision
from .terms import Terms

_SPARE_ROUNDS = 1.5
_FEW_ROUNDS = 3


def conclude(one: Candidate, before: Survey, terms: Terms, budget: Budget, *, with_baseline: bool) -> None:
    found, after, (baseline, candidate) = one.found, one.survey, one.first.as_given.sides
    sides, options = acceptance.identity(before, after, terms), after.subject.settings.judging
    about = terms.about(**sides._asdict(), strict=options.strict, must_rule_out=judging.must_rule_out(options))
    about["candidate"] = found.name
    if candidate.name != found.name:
        about["note"] = f"It is the same model as {candidate.name}, and was measured once."
    speeds = [_speed(found, decision, entry, budget) for decision, entry in one.decisions.items()]
    found.comparisons += [replace(each, **about, **(one.outputs if each is speeds[0] else {})) for each in speeds]

    if (
        sides.baseline_sha256
        and sides.baseline_sha256 == sides.candidate_sha256
        and candidate is not baseline
        and before.subject.source != after.subject.source
        and before.subject.settings == after.subject.settings
    ):
        # As when a baseline from history is the candidate itself. Naming one file twice is deliberate.
        found.notices.add(
            "same-model", f"{before.subject.source} and {after.subject.source} are the same model, byte for byte."
        )
    if _has_one_runtime_in_two_places(before, after):
        found.notices.add("same-runtime", "Both sides have the same runtime, so no upgrade was tested.")
    if with_baseline:
        found.add_run(baseline.run(), before.facts.notices, "baseline")
    found.add_run(candidate.run(name=found.name, model=after.facts.run.model), after.facts.notices, "candidate")
    if candidate.is_overloaded:
        found.checks.append(limits.overload_check(found.name, candidate.concurrency.rate or 0, candidate.samples))
    if baseline.is_overloaded:
        text = f"{baseline.name} cannot keep up with the requests, so its latency keeps growing."
        found.notices.add("baseline-overloaded", text)
    found.notices.take(untimed_notices(speeds[0].untimed_sets, len(after.workload.sets), "Raise --budget."))
    for check in found.checks:
        check.against = terms.against


def _speed(found: CaseResult, decision: Decision, accepted: Acceptance | None, budget: Budget) -> Comparison:
    comparison, (baseline, candidate) = decision.comparison(), decision.as_given.sides
    options = candidate.subject.settings.judging
    if decision.as_given.is_hopeless:  # no ratio at all is no pass
        found.checks.append(Check(found.name, f"{comparison.metric} is measured", False, _medians(baseline, candidate)))
    found.checks += judging.undetected_check(found.name, comparison, options.max_undetected)
    if comparison.verdict == "inconclusive":
        comparison = replace(comparison, budget_needed=_budget_needed(decision, budget))
        found.notices.add("inconclusive", f"The comparison is inconclusive. {_cure(comparison, candidate)}")
    elif comparison.is_doubtful and options.strict:
        text = "The default threads were too noisy to rule out a slowdown of 25% on them. Raise --budget."
        found.notices.add("noisy-default-threads", text)
    return acceptance.restored(comparison, accepted) if accepted else comparison


def judge_outputs(found: CaseResult, before: Survey, after: Survey, terms: Terms) -> dict[str, Any]:
    """Returns the fields of a comparison that are about the inputs and outputs."""
    options, outputs = after.subject.settings.judging, output_pairs.paired(before, after)
    own_data = not before.workload.is_generated and not after.workload.is_generated
    same_inputs = before.subject.settings.inputs == after.subject.settings.inputs or bool(after.input_pairs.names)
    is_comparable = same_inputs or (own_data and before.answers.own == after.answers.own)
    is_comparable &= terms.shares_inputs is not False and after.input_pairs.is_whole
    # The user's limits are on the inputs that the user chose, and not on further draws.
    old, new = outputs.baseline[: before.answers.own], outputs.candidate[: after.answers.own]
    agreements = agreement.agreement(old, new, outputs.names, _names_of_sets(before)) if is_comparable else []
    fields: dict[str, Any] = {"agreement": agreements}
    fields["paired_inputs"] = {theirs: ours for theirs, ours in after.input_pairs.names.items() if theirs != ours}
    signature = guard.signature_changes(before, after, on_the_same_inputs=is_comparable)
    changes: guard.Changes = {"signature": guard.in_brief(signature)}
    if is_comparable:
        fields |= {"representative": own_data, "pairing": outputs.lines}
        found.notices.take(outputs.notices)
        probed = list(probe_values.replies(before, after))
        findings = guard.value_findings(before, outputs, probed, agreements, options)
        if terms.guards_outputs and guard.other_preparations(before, after):
            findings |= guard.preparation_findings(before, outputs, findings, agreements, options)
        fields["outputs_unchecked"] = guard.is_unchecked(before, findings, probed)
        changes["values"] = guard.in_brief(guard.value_changes(findings, agreements, has_signature=not signature))
        if terms.guards_outputs:
            guard.note_doubts(found, findings, is_unchecked=fields["outputs_unchecked"])
    if terms.shares_inputs is not False:
        agreement.judge(found, agreements, options, new)
        if agreement.limit_labels(options):
            found.not_checked += after.facts.not_checked
    _judge_finiteness(found, before, after, outputs, terms)
    if terms.guards_outputs:
        sides = acceptance.identity(before, after, terms)
        must_be_seen = sides.baseline_sha256 != sides.candidate_sha256 and not options.outputs_may_change
        has_several_results = len(before.answers.outputs) > 1 or bool(before.replies)  # one is always constant
        if must_be_seen and has_several_results and fields.get("outputs_unchecked") and not changes["values"]:
            del changes["values"]
            found.checks.append(guard.unseen_values_check(found.name))
        guard.add_checks(found, changes, acceptance.applying(terms.accepted, sides))
    return fields | {"output_changes": {kind: change for kind, change in changes.items() if change}}


def _names_of_sets(survey: Survey) -> list[str]:
    """For each output that is compared, what a user would call its input."""
    workload, chosen = survey.workload, survey.sample.chosen
    if len(workload.sets) == 1:
        return []
    names = workload.origins or [f"input set {index}" for index in chosen or range(len(workload.sets))]
    return [names[input_set] for input_set, _ in workload.unit.checked()]


def note_sample(found: CaseResult, sample: Sample, share_of_budget: float) -> None:
    """A limit that has held on some of the input sets is not known to hold."""
    if not sample.left_out:
        return
    needed = show_budget(1.3 * sample.total * sample.seconds_per_set / share_of_budget)
    only = f"only {len(sample.chosen):,} of the {sample.total:,} input sets fit in the budget"
    limits = [check for check in found.checks if check.compares_outputs]
    for check in (check for check in limits if check.held):
        check.held, check.is_undecided = False, True
        check.detail = f"{only}. To check all, leave out --budget, or give --budget {needed}"
    if not limits:
        reason = f"{only}. To use all, give --budget {needed}"
        found.not_checked.append(
            NotChecked(found.name, f"The result for {counted(sample.left_out, 'input set')}", reason)
        )


def _judge_finiteness(
    found: CaseResult, before: Survey, after: Survey, outputs: output_pairs.PairedOutputs, terms: Terms
) -> None:
    old, new = before.answers, after.answers
    newly = [name for place, name in new.broken.items() if place not in old.broken]
    if not terms.guards_outputs:
        if output := agreement.newly_not_finite(outputs.baseline, outputs.candidate) or next(iter(newly), None):
            found.notices.add("not-finite", f"The output '{output}' holds NaN or Inf where the baseline has numbers.")
        return
    # What both give for a further draw is nobody's fault.
    broken = [name for place, name in new.broken.items() if place < new.own]
    broken += [name for values in new.outputs[: new.own] for name, value in values.items() if is_broken(value)]
    if newly:
        found.checks.append(guard.finite_check(found.name, newly, " where the baseline has numbers"))
    elif broken:
        found.checks.append(guard.finite_check(found.name, broken, ". Check the inputs"))


def _medians(baseline: Side, candidate: Side) -> str:
    before, after = (show_ms(side.samples.timings().quantile_ns(0.5) / 1e6) for side in (baseline, candidate))
    return f"a round holds too few inferences for it. The median went from {before} to {after}"


def _has_one_runtime_in_two_places(before: Survey, after: Survey) -> bool:
    places = {
        tuple(side.subject.settings[key] for key in ("python", *RUNTIME_VERSION_KEYS)) for side in (before, after)
    }
    return len(places) == 2 and before.facts.environment.versions == after.facts.environment.versions


def _budget_needed(decision: Decision, budget: Budget) -> float | None:
    """None if more time would not help."""
    if decision.as_given.is_hopeless or decision.as_given.is_decided:
        return None
    pairing = decision.pairings[-1]
    per_round = pairing.seconds_per_round or decision.as_given.seconds_per_round
    more = judging.rounds_to_decide(pairing.comparison) - pairing.played
    return round(max(1.5 * budget.seconds, budget.spent + _SPARE_ROUNDS * more * per_round))


def _cure(comparison: Comparison, candidate: Side) -> str:
    if comparison.budget_needed is None:
        return comparison.note
    cure = f"--budget {show_budget(comparison.budget_needed)} would probably decide it."
    facts = candidate.survey.facts
    if METRICS[comparison.metric].is_tail:
        cure += " The median (--metric p50) is much steadier than a tail."
    elif comparison.threads != 1 and facts.environment.is_cpu_only and comparison.rounds > _FEW_ROUNDS:
        cure += " A comparison on one thread (--threads 1) is much steadier."
    return cure
