"""`compare`: is the candidate slower than the baseline?"""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..measuring import context
from ..measuring.side import NotComparable
from ..measuring.subject import Subject, distinct_names
from ..results import Comparison, Result
from ..settings import SIDE_KEYS, Settings, declaration
from ..stats.sequential import ALPHA
from ..support import clock, progress
from ..support.errors import ExecnetError, UsageError, blamed_on
from ..support.units import PROCESS_METRICS, counted, show_percent
from . import agreement, judging, rounds
from .rounds import Contender

BUDGET_SECONDS = 30.0
ENOUGH_ROUNDS = 8
MAX_ROUNDS = 2000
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
    return [
        Subject.of(source, settings.updated(each), name)
        for source, each, name in zip(sources, options, names, strict=True)
    ]


def label(options: Options) -> str:
    return " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}" for key, value in options.items()
    )


def compare(sides: Sequence[Subject], *, alpha: float = ALPHA, explain: bool = True, patient: bool = False) -> Result:
    """With `patient`, the whole budget is used even after the verdict is in."""
    settings = sides[0].settings
    _refuse_clashes(sides)
    result = context.new_result("compare")
    result.strict = settings.judging.strict
    try:
        progress.report("loading")
        baseline = _meet(sides[0])
        for subject in sides[1:]:
            duel = _Duel(result, baseline, subject, alpha / (len(sides) - 1))
            duel.fight(patient)
            if explain and duel.comparison.verdict == "slower":
                duel.explain()
    except KeyboardInterrupt:
        result.complete = False
    return result


def _refuse_clashes(sides: Sequence[Subject]) -> None:
    metric = sides[0].settings.judging.metric
    if any(side.settings.length.evict_cache for side in sides) and metric != "cold":
        raise UsageError("--evict-cache applies to cold starts. Add --metric cold.")
    if metric == "throughput" and any(side.settings.load.rate or side.settings.load.period for side in sides):
        raise UsageError("With --rate or --period the arrivals set the throughput. Compare a latency instead.")
    if (
        all(side.settings.session.save_optimized_model for side in sides)
        and len({s.settings.session for s in sides}) < 2
    ):
        raise UsageError("Both sides would write one file. Use --baseline or --candidate save-optimized-model=FILE.")


def _meet(subject: Subject, other: Contender | None = None) -> Contender:
    same_inputs = other is not None and other.subject.settings.inputs == subject.settings.inputs
    try:
        return Contender.meet(subject, other.survey.workload if other and same_inputs else None, with_outputs=True)
    except NotComparable:
        raise
    except ExecnetError as error:
        raise (blamed_on(subject.name, error) if other else error) from None


class _Duel:
    def __init__(self, result: Result, baseline: Contender, subject: Subject, alpha: float) -> None:
        self._result, self._alpha, self._judging = result, alpha, subject.settings.judging
        self._baseline, self._subject = baseline, subject
        self._names = (baseline.name, subject.name)
        self.comparison = Comparison(
            *self._names, self._judging.metric, "inconclusive", tolerance=self._judging.tolerance
        )

    def fight(self, patient: bool) -> None:
        try:
            self._candidate = _meet(self._subject, self._baseline)
        except NotComparable as error:
            self.comparison.verdict, self.comparison.note = "not_comparable", str(error)
            self._result.comparisons.append(self.comparison)
            self._result.errors.append(context.problem(self._subject.name, error))
            return
        pair = (self._baseline, self._candidate)
        rounds.agree_on_engine(pair)
        self._baseline.readings = []
        began = clock.now_ns()
        try:
            self._play(patient)
        finally:
            self.comparison.seconds = clock.seconds_since(began)
            self._conclude()

    def _play(self, patient: bool) -> None:
        baseline, candidate = self._baseline, self._candidate
        budget, began, draw = self._judging.budget or BUDGET_SECONDS, clock.now_ns(), random.Random()
        for played in range(1, MAX_ROUNDS + 1):
            progress.report(f"{candidate.name}: round {played}", clock.seconds_since(began) / budget)
            rounds.play((baseline, candidate), self._judging.metric, draw)
            self.comparison = judging.compare_readings(
                self._names, baseline.readings, candidate.readings, self._judging, self._alpha
            )
            if (self.comparison.verdict != "inconclusive" and not patient) or not self.comparison.rounds:
                return
            elapsed = clock.seconds_since(began)
            if elapsed >= budget and played >= ENOUGH_ROUNDS:
                return
            if elapsed >= budget > elapsed * (played - 1) / played:
                self._result.warnings.append(
                    f"{candidate.name}: {budget:g} s held only {counted(played, 'round')}, so the budget was stretched "
                    f"to at most {ENOUGH_ROUNDS} rounds."
                )

    def _conclude(self) -> None:
        result, comparison, name = self._result, self.comparison, self._candidate.name
        before, after = self._baseline.survey, self._candidate.survey
        own_data = not before.workload.is_generated and not after.workload.is_generated
        same_inputs = self._baseline.subject.settings.inputs == self._subject.settings.inputs
        if same_inputs or (own_data and len(before.outputs) == len(after.outputs)):
            comparison.agreement, comparison.representative = (
                agreement.agreement(before.outputs, after.outputs),
                own_data,
            )
        result.comparisons.append(comparison)
        result.checks += agreement.checks(name, comparison.agreement, self._judging)
        result.checks += judging.undetected_check(name, comparison, self._judging.max_undetected)
        for contender in (self._baseline, self._candidate):
            if (run := contender.run()) not in result.runs:
                context.add_run(result, run, contender.survey.warnings)
        if comparison.verdict == "inconclusive":
            result.warnings.append(undecided_warning(comparison))

    def explain(self) -> None:
        """An explanation is a courtesy: its failure must not hide the verdict."""
        from ..profiling.profile import profile_side_by_side

        if self._judging.metric not in PROCESS_METRICS:
            with suppress(ExecnetError):
                self._result.explanations += profile_side_by_side([self._baseline, self._candidate])[1]


def undecided_warning(comparison: Comparison) -> str:
    if comparison.detectable is None:
        cause = comparison.note or "There were too few rounds for an interval."
    else:
        detectable = max(each.detectable or 0 for each in (comparison, *comparison.groups))
        cause = (
            f"The smallest change that could have been seen is {detectable:.1%}, against a tolerance of "
            f"{show_percent(comparison.tolerance)}. Raise --budget or --tolerance."
        )
    return f"{comparison.candidate}: inconclusive. {cause}"
