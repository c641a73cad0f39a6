"""`compare`: is a candidate slower than the baseline, and which of several is the fastest?"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from ..measuring.sampling import Sample
from ..measuring.shared_inputs import NotComparable
from ..measuring.subject import Subject
from ..measuring.survey import Survey, Surveyor, surveyors
from ..metrics import METRICS
from ..results.outcome import Status
from ..results.records import Comparison, Ranking
from ..results.result import CaseResult
from ..rounds.budget import Budget
from ..rounds.rounds import Rounds
from ..settings import RUNTIME_VERSION_KEYS
from ..support import progress
from ..support.errors import ExecnetError, without_blame
from ..support.units import counted
from . import agreement, causes, conclusion, output_pairs, ranking, surveys
from .candidate import Candidate, line_up
from .pairing import Pairing
from .terms import Terms

MAX_ROUNDS = 2000
# Of the budget, for running all the models on the input sets once.
_SHARE_FOR_OUTPUTS, _SHARE_FOR_ACCURACY = 0.2, 0.5
_SECONDS_TO_EXPLAIN = 2.0


class Compared(NamedTuple):
    cases: list[CaseResult]
    """One for each candidate. The first that was measured also holds the baseline's run."""
    ranking: Ranking | None


def compare(baseline: Subject, candidate: Subject, terms: Terms) -> CaseResult:
    return compare_all(baseline, [candidate], terms).cases[0]


def compare_all(baseline: Subject, candidates: Sequence[Subject], terms: Terms) -> Compared:
    """Of several candidates, one that fails has its error in its case. Any other failure is raised."""
    return _Comparer(baseline, candidates, terms).run()


class _Comparer:
    def __init__(self, baseline: Subject, subjects: Sequence[Subject], terms: Terms) -> None:
        self._baseline, self._subjects, self._terms = baseline, subjects, terms
        self._options = subjects[0].settings.judging
        self._budget = Budget(subjects[0].settings)
        self._cases = [CaseResult(name=each.name) for each in subjects]
        self._candidates: list[Candidate] = []
        self._ranking: Ranking | None = None

    def run(self) -> Compared:
        try:
            with ExitStack() as stack:
                rounds = stack.enter_context(Rounds([self._baseline, *self._subjects]))
                before = self._survey(surveyors([self._first_side(), *self._subjects], stack), rounds)
                if self._candidates:
                    line_up(before, self._candidates, self._terms)
                stack.callback(self._conclude, before)
                self._play(rounds)
            for candidate in self._playing:
                self._look_closer(before, candidate)
            self._cases[0].notices.take(self._budget.notices())
        except KeyboardInterrupt:
            for found in self._cases:
                found.complete = False
        return Compared(self._cases, self._ranking)

    @property
    def _playing(self) -> list[Candidate]:
        return [each for each in self._candidates if each.error is None]

    def _first_side(self) -> Subject:
        return self._baseline if self._terms.shares_inputs is False else replace(self._baseline, twin=self._subjects[0])

    def _seconds_for_outputs(self) -> float:
        """Unless the user has set a budget, whatever can fail is checked on every input set."""
        has_limits = bool(agreement.limit_labels(self._options))
        if not self._budget.is_given and (has_limits or self._terms.guards_outputs):
            return math.inf
        return self._budget.seconds * self._share_for_outputs

    @property
    def _share_for_outputs(self) -> float:
        share = _SHARE_FOR_ACCURACY if agreement.limit_labels(self._options) else _SHARE_FOR_OUTPUTS
        return share / (1 + len(self._subjects))

    def _survey(self, visitors: Iterator[Surveyor], rounds: Rounds) -> Survey:
        first = next(visitors)
        if METRICS[self._options.metric].scope == "inference":
            rounds.prepare(self._baseline.settings)
        before = first.survey(role="baseline", sample=self._terms.sample or Sample(self._seconds_for_outputs()))
        for found, surveyor in zip(self._cases, visitors, strict=True):
            with self._failing_alone(found):
                after = surveys.survey_candidate(surveyor, before, self._terms)
                output_pairs.require_known_names(before, after)
                outputs = conclusion.judge_outputs(found, before, after, self._terms)
                if not self._terms.sample:
                    conclusion.note_sample(found, before.sample, self._share_for_outputs)
                self._candidates.append(Candidate(found, after, outputs))
        return before

    @contextmanager
    def _failing_alone(self, found: CaseResult) -> Iterator[None]:
        try:
            yield
        except NotComparable as error:
            about = self._terms.about(tolerance=self._options.tolerance, note=str(error))
            names = self._baseline.name, found.name
            found.comparisons.append(Comparison(*names, self._options.metric, "not_comparable", **about))
            found.add_error(error)
        except ExecnetError as error:
            if len(self._cases) == 1:
                raise
            found.add_error(without_blame(found.name, error))

    def _play(self, rounds: Rounds) -> None:
        budget, played = self._budget, 0
        budget.start_rounds()
        while played < MAX_ROUNDS and (pairings := self._next_pairings()):
            field, baseline = pairings[0].field, pairings[0].sides[0]
            sides = list(dict.fromkeys(each.sides[1] for each in pairings))
            doing = sides[0].name if len(sides) == 1 else counted(len(sides), "candidate")
            progress.report(f"{doing}: round {played + 1}", budget.spent / budget.seconds)
            before = field.played
            field.play(rounds, [baseline, *sides], budget.for_a_round, most=MAX_ROUNDS - played)
            if error := baseline.error or (sides[0].error if len(self._cases) == 1 else None):
                raise error
            played += max(1, field.played - before)
            budget.fit(field.seconds / field.played)
            for candidate in self._playing:
                for each in candidate.pairings:
                    if each.field is field and (each.sides[1] in (baseline, *sides) or field.played <= before):
                        each.judge()

    def _next_pairings(self) -> list[Pairing]:
        """Those that play the next round, which are all on one field. One thread comes first."""
        left, use_full_budget = self._budget.left, self._budget.spent < self._terms.least_seconds
        decisions = [decision for candidate in self._playing for decision in candidate.decisions]
        wanted = [
            each for decision in decisions if (each := decision.next_pairing(left, use_full_budget=use_full_budget))
        ]
        if len(self._cases) > 1 and all(each.as_given.played for each in decisions):
            wanted += [each for each in ranking.still_open(self._playing) if left > each.field.last_seconds]
        on_one_thread = [each for each in wanted if any(each is decision.one_thread for decision in decisions)]
        return on_one_thread or wanted

    def _conclude(self, before: Survey) -> None:
        for candidate in self._candidates:
            if candidate.error and len(self._cases) > 1:
                candidate.found.add_error(without_blame(candidate.first.as_given.sides[1].name, candidate.error))
        for place, candidate in enumerate(self._playing):
            conclusion.conclude(candidate, before, self._terms, self._budget, with_baseline=not place)
        if len(self._cases) > 1:
            self._ranking = ranking.ranking(before.name, self._playing, self._cases, self._options.metric)

    def _look_closer(self, before: Survey, candidate: Candidate) -> None:
        found, after = candidate.found, candidate.survey
        has_time = not self._budget.is_given or self._budget.left > _SECONDS_TO_EXPLAIN + self._budget.loading_seconds
        old, new = before.facts.environment.versions, after.facts.environment.versions
        is_upgrade = any(old[key] != new[key] for key in RUNTIME_VERSION_KEYS if key in old and key in new)
        if self._terms.explains and len(self._cases) == 1:
            for decision, comparison in zip(candidate.decisions, found.comparisons, strict=True):
                has_failed = found.outcome.status_of(comparison) == Status.FAILED
                if not found.explanations and (has_failed or (is_upgrade and comparison.verdict == "faster")):
                    found.explanations += causes.explain(decision.pairings, comparison, has_time=has_time)
        if self._options.layers and self._terms.shares_inputs is not False and not after.refused_inputs:
            causes.add_layers(found, before, after)
