"""`compare`: is the candidate slower than the baseline?"""

from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from ..measuring.shared_inputs import InputPairs, NotComparable, without_its_inputs
from ..measuring.subject import Subject
from ..measuring.survey import Survey, Surveyor
from ..metrics import METRICS
from ..results.outcome import Status
from ..results.records import Acceptance, Comparison
from ..results.result import CaseResult
from ..support import clock, progress
from ..support.errors import ExecnetError, ModelError, blamed_on
from ..workload.kinds import compared_metrics
from . import acceptance, guard, output_pairs
from .conclusion import conclude
from .decision import Decision
from .rounds import Rounds
from .side import Side, agree_on_engine
from .terms import Terms

BUDGET_SECONDS = 30.0
MAX_ROUNDS = 2000
_ROUNDS_IN_A_BUDGET = 24
_MOST_LATE_ROUNDS = 16


def compare(baseline: Subject, candidate: Subject, terms: Terms) -> CaseResult:
    found = CaseResult(name=candidate.name)
    with ExitStack() as stack:
        try:
            progress.report("loading")
            began = clock.now_ns()
            # These three make their imports at the same time. The two loads then follow one another, undisturbed.
            rounds = stack.enter_context(Rounds([baseline, candidate]))
            surveyed = (baseline if terms.shares_inputs is False else replace(baseline, twin=candidate), candidate)
            first, second = (stack.enter_context(closing(Surveyor(each))) for each in surveyed)
            if METRICS[baseline.settings.judging.metric].scope == "inference":
                rounds.prepare(baseline.settings)
            before = first.survey(role="baseline")
            after = _survey_candidate(second, before, terms)
            output_pairs.require_known_names(before, after)
            began += before.answers_ns + after.answers_ns  # judging many input sets is not part of the budget
            decisions = _decisions(before, after, terms)
            try:
                with rounds:
                    _decide(found, rounds, list(decisions), began, terms.least_seconds)
            finally:
                conclude(found, decisions, terms)
            for decision, comparison in zip(decisions, found.comparisons, strict=True):
                if terms.explains and not found.explanations and found.outcome.status_of(comparison) == Status.FAILED:
                    _explain(found, decision, comparison)
            if candidate.settings.judging.layers and terms.shares_inputs is not False and not after.refused_inputs:
                _compare_layers(found, before, after)
        except NotComparable as error:
            options = candidate.settings.judging
            about = terms.about(tolerance=options.tolerance, note=str(error))
            found.comparisons.append(Comparison(baseline.name, found.name, options.metric, "not_comparable", **about))
            found.add_error(error)
        except KeyboardInterrupt:
            found.complete = False
    return found


def _survey_candidate(surveyor: Surveyor, baseline: Survey, terms: Terms) -> Survey:
    subject, shares = surveyor.subject, terms.shares_inputs
    if shares is None:
        shares = baseline.subject.settings.inputs == subject.settings.inputs
    try:
        if not shares:
            return surveyor.survey(role="candidate")
        return surveyor.survey_against(baseline)
    except ExecnetError as error:
        may_be_the_inputs = isinstance(error, NotComparable) or type(error) is ModelError
        if shares and terms.guards_outputs and may_be_the_inputs and (own := _on_its_own_inputs(subject, baseline)):
            return own
        raise (error if isinstance(error, NotComparable) else blamed_on(subject.name, error)) from None


def _on_its_own_inputs(subject: Subject, baseline: Survey) -> Survey | None:
    """For a candidate that cannot take the baseline's. The options may still describe those, and must then go."""
    bare = without_its_inputs(subject)
    for each in [subject] if bare.settings == subject.settings else [subject, bare]:
        with suppress(ExecnetError), closing(Surveyor(each)) as surveyor:
            found = surveyor.survey(role="candidate")
            if found.facts.run.workload_sha256 == baseline.facts.run.workload_sha256 and not guard.signature_changes(
                baseline, found, on_the_same_inputs=False
            ):
                return None  # it takes them after all, so the failure had another cause
            return replace(found, refused_inputs=True, input_pairs=InputPairs(is_whole=False))
    return None


def _decisions(baseline: Survey, candidate: Survey, terms: Terms) -> dict[Decision, Acceptance | None]:
    """One for each metric, with the accepted slowdown that applies to it."""
    sides, settings = (Side(baseline), Side(candidate)), candidate.subject.settings
    agree_on_engine(sides)
    decisions, alpha = {}, terms.alpha / len(compared_metrics(settings))
    entries = acceptance.applying(terms.accepted, acceptance.identity(baseline, candidate, terms))
    for metric in compared_metrics(settings):
        entry = next((each for each in entries if each.metric == metric), None)
        options = settings.updated({"metric": metric}).judging
        decision = Decision(*sides, options, alpha, entry.up_to if entry else 1.0)
        decisions[decision] = entry
    return decisions


def _decide(result: CaseResult, rounds: Rounds, decisions: list[Decision], began: int, least_seconds: float) -> None:
    """Every round measures all the metrics, so a later one needs more rounds only if those leave it open."""
    for earlier, decision in zip([None, *decisions], decisions, strict=False):
        if earlier:
            decision.catch_up(earlier)
        _play_rounds(result, rounds, decision, began, least_seconds)
    for decision in decisions[:-1]:
        decision.catch_up(decisions[-1])


def _play_rounds(result: CaseResult, rounds: Rounds, decision: Decision, began: int, least_seconds: float) -> None:
    candidate = decision.as_given.sides[1]
    usual = max(BUDGET_SECONDS, candidate.workload.unit.least_budget_seconds)
    budget = candidate.subject.settings.judging.budget or usual
    late_rounds = 0
    while decision.played < MAX_ROUNDS and late_rounds < _MOST_LATE_ROUNDS:
        left = budget - clock.seconds_since(began)
        pairing = decision.next_pairing(left, use_full_budget=budget - left < least_seconds)
        if pairing is None:
            break
        progress.report(f"{candidate.name}: round {decision.played + 1}", 1 - left / budget)
        if left <= 0:
            late_rounds += 1
        pairing.play(rounds, budget / _ROUNDS_IN_A_BUDGET if left > 0 else 0.0)
    if late_rounds:
        result.notices.add(
            "budget-stretched",
            f"The budget of {budget:g} s was too short for the first rounds, so the comparison "
            f"was stretched to {clock.seconds_since(began):.1f} s.",
        )


def _explain(result: CaseResult, decision: Decision, comparison: Comparison) -> None:
    """An explanation is a courtesy: its failure must not hide the verdict."""
    from ..profiling.profile import profile_side_by_side

    if METRICS[comparison.metric].scope == "process":
        return
    pairing = decision.as_given
    one = decision.one_thread
    if one is not None and (one.comparison.ratio or 0) > 1 + comparison.tolerance:
        pairing = one  # it shows the slowdown too, and with less noise
    with suppress(ExecnetError):
        result.explanations += profile_side_by_side([side.survey for side in pairing.sides], only_explaining=True)[1]


def _compare_layers(result: CaseResult, baseline: Survey, candidate: Survey) -> None:
    from .layers import compare_layers

    try:
        result.layers.append(compare_layers(baseline, candidate))
    except ExecnetError as error:
        result.add_error(blamed_on("--layers", error))
