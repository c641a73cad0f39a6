"""A sweep's cases in the same rounds, from which the losers are dropped."""

from contextlib import ExitStack
from dataclasses import replace

from ..comparing import agreement, compare, output_pairs
from ..measuring import limits
from ..measuring.sampling import Sample
from ..measuring.subject import Subject
from ..measuring.survey import Survey, Surveyor, surveyors
from ..metrics import GOALS, METRICS
from ..results.records import Check, SweepCase
from ..rounds.budget import Budget
from ..rounds.field import Field
from ..rounds.rounds import Rounds
from ..rounds.side import Side, agree_on_engine
from ..stats import ranking, sequential
from ..support import progress
from ..support.errors import ExecnetError, without_blame
from ..support.units import counted

_ALWAYS_LOADED = 4
_ROUNDS_BEFORE_DROPPING = 3
_ROUNDS_TO_JUDGE_LIMITS = 5
# Of the budget.
_SHARE_FOR_OUTPUTS, _SHARE_FOR_CONFIRMING = 0.2, 0.25


class Race:
    def __init__(self, cases: dict[str, SweepCase], subjects: dict[str, Subject], base: Subject, goal: str) -> None:
        """For the goal 'rate' a search follows, so a case is dropped only if it breaks a limit."""
        self.cases, self.subjects, self._base = cases, subjects, base
        self.sides: dict[str, Side] = {}
        self.live: list[str] = []
        self.budget = Budget(base.settings, usual=60.0)
        self.sample = Sample(self.budget.seconds * _SHARE_FOR_OUTPUTS / (1 + len(subjects)))
        self._metric, self._picks_finalists = METRICS[GOALS[goal]], goal == "rate"
        self._tolerance, self._limits = base.settings.judging.tolerance, base.settings.limits.all
        self._field = Field([], self._metric)

    def survey_all(self) -> None:
        subjects = [subject for name, subject in self.subjects.items() if self.cases[name].status != "failed"]
        compares = any(map(self._may_differ, subjects))
        errors: list[ExecnetError] = []
        with ExitStack() as stack:
            visitors = surveyors([replace(self._base, name="defaults")] * compares + subjects, stack)
            reference = self._reference(next(visitors)) if compares else None
            for surveyor in visitors:
                case = self.cases[surveyor.subject.name]
                if len(self.live) >= _ALWAYS_LOADED and self.budget.is_given and self.budget.left < 0:
                    break
                try:
                    self.sides[case.name] = Side(self._survey(surveyor, reference))
                    self.live.append(case.name)
                except ExecnetError as failure:
                    errors.append(failure)
                    case.status, case.note = "failed", str(failure)
        if not self.live and len({str(error) for error in errors}) == 1:
            raise errors[0]
        agree_on_engine(list(self.sides.values()))

    def _may_differ(self, subject: Subject) -> bool:
        """Whether it has the inputs of the default settings, and could still give other outputs."""
        own, base = subject.settings, self._base.settings
        return own.inputs == base.inputs and (own.session, own.providers) != (base.session, base.providers)

    def _reference(self, surveyor: Surveyor) -> Survey | None:
        try:
            found = surveyor.survey(role="baseline", sample=self.sample)
        except ExecnetError:  # the model may run only with one of the varied options
            return None
        self.sample = found.sample
        return found

    def _survey(self, surveyor: Surveyor, reference: Survey | None) -> Survey:
        if reference is None or not self._may_differ(surveyor.subject):
            found = surveyor.survey(sample=self.sample)
            self.sample = found.sample
            return found
        found = surveyor.survey_against(reference)
        outputs, own = output_pairs.paired(reference, found), reference.answers.own
        differing = agreement.agreement(outputs.baseline[:own], outputs.candidate[:own], outputs.names)
        self.cases[found.name].agreement = differing
        return found

    def run(self) -> None:
        sides, budget = list(self.sides.values()), self.budget
        also = {limit.metric for limit in self._limits}
        if self._metric.scope == "process" and self._metric.name != "cold":
            also.add("p50")  # the table shows latencies whatever the goal
        field = self._field = Field(sides, self._metric, also)
        budget.start_rounds()
        with Rounds([side.subject for side in sides]) as rounds:
            while self.live and field.played < compare.MAX_ROUNDS:
                doing = f"round {field.played + 1}: {counted(len(self.live), 'case')} left"
                progress.report(doing, budget.spent / budget.seconds)
                playing = [self.sides[name] for name in (self.leader(self.live), *self.live)]
                field.play(rounds, playing, budget.for_a_round / len(playing), most=compare.MAX_ROUNDS - field.played)
                for name in list(self.live):
                    self.cases[name].rounds = len(field.readings(self.sides[name]))
                    if error := self.sides[name].error:
                        self.drop(name, "failed", str(without_blame(name, error)))
                budget.fit(field.seconds / field.played)
                is_late = budget.left - field.last_seconds < _SHARE_FOR_CONFIRMING * budget.seconds
                if not self._drop_losers() or (is_late and all(self.cases[name].rounds for name in self.live)):
                    return

    def gaps(self, name: str, other: str) -> list[float]:
        return self._field.gaps(self.sides[name], self.sides[other]) if name in self.sides else []

    def leader(self, names: list[str]) -> str:
        gaps = {name: found for name in names if (found := self.gaps(name, names[0]))}
        return min(gaps, key=lambda name: sequential.estimate(gaps[name]).ratio, default=names[0])

    def held_back(self, leading: str) -> list[str]:
        """The cases that may have lost only because other work took their CPUs."""
        losers = [name for name, case in self.cases.items() if case.status in ("behind", "breaks_limit")]
        return [name for name in losers if self._field.is_held_back(self.sides[name], self.sides[leading])]

    def drop(self, name: str, status: str, note: str = "") -> None:
        self.live.remove(name)
        self.cases[name].status, self.cases[name].note = status, note  # type: ignore[assignment]

    def broken_limit(self, name: str) -> Check | None:
        run = self.sides[name].run() if self._limits else None
        return next((check for limit in self._limits if run and not (check := limits.check(run, limit)).held), None)

    def _drop_losers(self) -> bool:
        """Returns whether any case's standing is still open."""
        played = min((self.cases[name].rounds for name in self.live), default=0)
        if played < _ROUNDS_BEFORE_DROPPING:
            return True
        # A case that breaks a limit now may hold it on more samples, so it goes only after a fair number of rounds.
        broken = {name: check for name in self.live if (check := self.broken_limit(name))}
        if played >= _ROUNDS_TO_JUDGE_LIMITS:
            for name, check in broken.items():
                self.drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        eligible = [name for name in self.live if name not in broken]
        if self._picks_finalists or not eligible:
            return played < _ROUNDS_TO_JUDGE_LIMITS
        # If the leader later breaks a limit, those behind it are needed again.
        if self._limits and played < _ROUNDS_TO_JUDGE_LIMITS:
            return True
        leading, alpha = self.leader(eligible), sequential.ALPHA / max(1, len(self.cases) - 1)
        others = [name for name in self.live if name != leading]
        standings = {name: ranking.standing(self.gaps(name, leading), self._tolerance, alpha) for name in others}
        for name in [name for name, standing in standings.items() if standing == "behind"]:
            self.drop(name, "behind")
        return "open" in standings.values()
