"""`compare`: is the candidate slower than the baseline?"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from ..cases import rules
from ..measuring import context
from ..measuring.shared_inputs import NotComparable
from ..measuring.subject import Subject, distinct_names, own_settings
from ..measuring.survey import Survey, Surveyor
from ..metrics import METRICS
from ..results.records import Acceptance, Comparison, Result
from ..settings import NEW_TOKENS, SIDE_KEYS, Settings, declaration
from ..sources import genai
from ..stats.sequential import ALPHA
from ..support import clock, progress
from ..support.errors import ExecnetError, UsageError, blamed_on
from ..workload.kinds import compared_metrics
from . import acceptance, output_pairs
from .conclusion import conclude
from .decision import Decision
from .rounds import Rounds
from .side import Side, agree_on_engine

BUDGET_SECONDS = 30.0
MAX_ROUNDS = 2000
_ROUNDS_IN_A_BUDGET = 24
_MOST_LATE_ROUNDS = 16
Options = Mapping[str, object]


def sides_of(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> list[Subject]:
    """The baseline, and then the candidates."""
    for key in (*baseline, *candidate):
        if declaration(key).key not in SIDE_KEYS | {"postprocess"}:
            raise UsageError(
                f"'{key}' holds for the whole comparison, not for one side. Give it as --{declaration(key).key}."
            )
    if len(sources) == 1 and (baseline or candidate):
        sources = [sources[0]] * 2
    if len(sources) < 2:
        raise UsageError("There is nothing to compare. Name two models, or one with --candidate KEY=VALUE.")
    options = [baseline, *[candidate] * (len(sources) - 1)]
    names = distinct_names(sources)
    if baseline or candidate:
        bare = distinct_names(list(dict.fromkeys(sources)))
        by_source = dict(zip(dict.fromkeys(sources), bare, strict=True))
        labelled = [f"{by_source[source]} {label(each)}".strip() for source, each in zip(sources, options, strict=True)]
        names = labelled if len(set(labelled)) == len(labelled) else names
    if any(genai.is_model_folder(Path(source)) for source in sources) and not settings.inputs.generates:
        settings = settings.updated({"new-tokens": NEW_TOKENS})  # a bare decoder beside a folder generates too
    rules.check(
        "compare", [own_settings(source, settings.updated(each)) for source, each in zip(sources, options, strict=True)]
    )
    first, *others = (
        Subject.of(source, settings.updated(each), name)
        for source, each, name in zip(sources, options, names, strict=True)
    )
    return [replace(first, relative=others[0].path), *others]


def label(options: Options) -> str:
    return " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}" for key, value in options.items()
    )


def compare(
    subjects: Sequence[Subject],
    *,
    alpha: float = ALPHA,
    explain: bool = True,
    least_seconds: float = 0.0,
    in_a_gate: bool = False,
    accepted: Sequence[Acceptance] = (),
) -> Result:
    """The first subject is the baseline. For `least_seconds`, rounds go on even after the verdict is in.

    In a gate, a candidate that newly gives NaN or Inf fails, and elsewhere it draws a warning.
    """
    if subjects[0].settings.judging.layers:
        from .layers import require_graphs

        require_graphs(subjects)
    result = context.new_result("compare")
    result.strict = subjects[0].settings.judging.strict
    with ExitStack() as stack:
        try:
            progress.report("loading")
            began = clock.now_ns()
            # These three make their imports at the same time. The two loads then follow one another, undisturbed.
            rounds = stack.enter_context(Rounds(subjects))
            surveyors = [stack.enter_context(closing(Surveyor(subject))) for subject in subjects[:2]]
            if METRICS[subjects[0].settings.judging.metric].scope == "inference":
                rounds.prepare(subjects[0].settings)
            baseline = surveyors.pop(0).survey(with_outputs=True)
            began += baseline.outputs_ns  # judging the answers on many input sets is not part of the budget
            for subject in subjects[1:]:
                candidate = _survey_candidate(result, surveyors.pop() if surveyors else Surveyor(subject), baseline)
                if candidate is None:
                    continue
                output_pairs.require_known_names(baseline, candidate)
                began += candidate.outputs_ns
                decisions = _decisions(baseline, candidate, alpha / (len(subjects) - 1), accepted)
                try:
                    with rounds:
                        _decide(result, rounds, list(decisions), began, least_seconds)
                finally:
                    comparisons = conclude(result, decisions, in_a_gate=in_a_gate)
                slower = [pair for pair in zip(decisions, comparisons, strict=True) if pair[1].is_regression]
                if explain and slower:
                    _explain(result, *slower[0])
                if subject.settings.judging.layers:
                    _compare_layers(result, baseline, candidate)
                began = clock.now_ns()
        except KeyboardInterrupt:
            result.complete = False
    return result


def _survey_candidate(result: Result, surveyor: Surveyor, baseline: Survey) -> Survey | None:
    subject = surveyor.subject
    same_inputs = baseline.subject.settings.inputs == subject.settings.inputs
    try:
        return surveyor.survey(baseline.workload if same_inputs else None, with_outputs=True)
    except NotComparable as error:
        options = subject.settings.judging
        result.comparisons.append(
            Comparison(
                baseline.name,
                subject.name,
                options.metric,
                "not_comparable",
                tolerance=options.tolerance,
                note=str(error),
            )
        )
        result.errors.append(context.problem(subject.name, error))
        return None
    except ExecnetError as error:
        raise blamed_on(subject.name, error) from None


def _decisions(
    baseline: Survey, candidate: Survey, alpha: float, accepted: Sequence[Acceptance]
) -> dict[Decision, Acceptance | None]:
    """One for each metric, with the accepted slowdown that applies to it."""
    sides, settings = (Side(baseline), Side(candidate)), candidate.subject.settings
    agree_on_engine(sides)
    decisions = {}
    for metric in compared_metrics(settings):
        entry = acceptance.applying(accepted, metric, baseline, candidate)
        options = settings.updated({"metric": metric}).judging
        decision = Decision(*sides, options, alpha / len(compared_metrics(settings)), entry.up_to if entry else 1.0)
        decisions[decision] = entry
    return decisions


def _decide(result: Result, rounds: Rounds, decisions: list[Decision], began: int, least_seconds: float) -> None:
    """Every round measures all the metrics, so a later one needs more rounds only if those leave it open."""
    for earlier, decision in zip([None, *decisions], decisions, strict=False):
        if earlier:
            decision.catch_up(earlier)
        _play_rounds(result, rounds, decision, began, least_seconds)
    for decision in decisions[:-1]:
        decision.catch_up(decisions[-1])


def _play_rounds(result: Result, rounds: Rounds, decision: Decision, began: int, least_seconds: float) -> None:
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
        result.warnings.append(
            f"{candidate.name}: the budget of {budget:g} s was too short for the first rounds, so the comparison "
            f"was stretched to {clock.seconds_since(began):.1f} s."
        )


def _explain(result: Result, decision: Decision, comparison: Comparison) -> None:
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


def _compare_layers(result: Result, baseline: Survey, candidate: Survey) -> None:
    from .layers import compare_layers

    try:
        result.layers.append(compare_layers(baseline, candidate))
    except ExecnetError as error:
        result.errors.append(context.problem(candidate.name, blamed_on("--layers", error)))
