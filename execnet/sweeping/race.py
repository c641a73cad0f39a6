"""Many cases in interleaved rounds, from which the losers are dropped."""

import random

from ..comparing import compare, rounds
from ..comparing.rounds import Contender
from ..measuring import limits, rules
from ..measuring.subject import Subject
from ..results import Check, SweepCase
from ..settings import Settings
from ..stats import ranking, sequential
from ..stats.readings import log_ratio
from ..support import clock, progress
from ..support.errors import ExecnetError
from ..support.units import counted

BUDGET_SECONDS = 60.0
_HEAT = 6
_ROUNDS_BEFORE_LIMITS = 3


class Race:
    def __init__(
        self,
        cases: dict[str, SweepCase],
        subjects: dict[str, Subject],
        settings: Settings,
        metric: str,
        *,
        picks_finalists: bool,
    ) -> None:
        """With `picks_finalists`, a rate search follows, so a case is dropped only if it breaks a limit."""
        self.cases, self.subjects = cases, subjects
        self.contenders: dict[str, Contender] = {}
        self.scores: dict[str, dict[int, float]] = {name: {} for name in cases}
        self.live: list[str] = []
        self._metric, self._picks_finalists = metric, picks_finalists
        self._judging, self._limits = settings.judging, limits.limits_of(settings)

    def meet_all(self) -> None:
        errors = []
        searching = {"find-rate": self._picks_finalists}
        for done, (name, subject) in enumerate(self.subjects.items()):
            progress.report(f"loading {name}", done / len(self.subjects))
            try:
                rules.check(subject.settings.updated(searching))
                self.contenders[name] = Contender.meet(subject)
                self.live.append(name)
            except ExecnetError as failure:
                errors.append(failure)
                self.cases[name].status, self.cases[name].note = "failed", str(failure)
        if len(errors) == len(self.cases) and len({str(error) for error in errors}) == 1:
            raise errors[0]
        rounds.agree_on_engine(list(self.contenders.values()))

    def run(self) -> None:
        budget, began, draw = self._judging.budget or BUDGET_SECONDS, clock.now_ns(), random.Random()
        for played in range(compare.MAX_ROUNDS):
            if not self.live:
                return
            progress.report(
                f"round {played + 1}: {counted(len(self.live), 'case')} left", clock.seconds_since(began) / budget
            )
            self._play(played, draw)
            still_open = self._drop_losers(played + 1)
            out_of_time = clock.seconds_since(began) >= budget and played + 1 >= compare.ENOUGH_ROUNDS
            if out_of_time or not still_open:
                return

    def _play(self, played: int, draw: random.Random) -> None:
        """In heats, which bound the memory. The leader runs in each, and anchors the scores."""
        anchor = self.contenders[ranking.leader(self.scores, self.live) if played else self.live[0]]
        others = [self.contenders[name] for name in self.live if name != anchor.name]
        draw.shuffle(others)
        for start in range(0, len(others) or 1, _HEAT - 1):
            heat = others[start : start + _HEAT - 1]
            if self._metric == "cold" and any(limit.metric != "cold" for limit in self._limits):
                rounds.play([anchor, *heat], "p50", draw, forgiving=True)
            elif self._metric != "cold" and any(limit.metric == "cold" for limit in self._limits):
                rounds.play([anchor, *heat], "cold", draw, forgiving=True)
            rounds.play([anchor, *heat], self._metric, draw, forgiving=True)
            for each in (anchor, *heat):
                if each.error is None and anchor.error is None:
                    score = log_ratio(anchor.readings[-1], each.readings[-1], self._metric)
                    self.scores[each.name] |= {} if score is None else {played: score}
                    self.cases[each.name].rounds = len(self.scores[each.name])
                elif each.error is not None:
                    self.drop(each.name, "failed", str(each.error))
            if anchor.error:
                return

    def drop(self, name: str, status: str, note: str = "") -> None:
        self.live.remove(name)
        self.cases[name].status, self.cases[name].note = status, note  # type: ignore[assignment]

    def broken_limit(self, name: str) -> Check | None:
        run = self.contenders[name].run() if self._limits else None
        return next((check for limit in self._limits if run and not (check := limits.check(run, limit)).held), None)

    def _drop_losers(self, played: int) -> bool:
        """Returns whether any case's standing is still open."""
        if played < _ROUNDS_BEFORE_LIMITS or not self.live:
            return True
        # A case that breaks a limit now may hold it on more samples, so it goes only after a fair number of rounds.
        broken = {name: check for name in self.live if (check := self.broken_limit(name))}
        for name, check in broken.items() if played >= sequential.MIN_ROUNDS else ():
            self.drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        eligible = [name for name in self.live if name not in broken]
        if self._picks_finalists or not eligible:
            return played < sequential.MIN_ROUNDS
        leading, alpha = ranking.leader(self.scores, eligible), sequential.ALPHA / max(1, len(self.cases) - 1)
        standings = {
            name: ranking.standing(self.scores, name, leading, self._judging.tolerance, alpha)
            for name in self.live
            if name != leading
        }
        # If the leader later breaks a limit, those behind it are needed again.
        if self._limits and played < sequential.MIN_ROUNDS:
            return True
        for name in [name for name, standing in standings.items() if standing == "behind"]:
            self.drop(name, "behind")
        return "open" in standings.values()
