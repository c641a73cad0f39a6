"""Many cases in interleaved rounds, from which the losers are dropped."""

import random

from ..comparing import compare
from ..comparing.readings import log_ratio
from ..comparing.rounds import AT_ONCE, FRESH_PROCESSES, IN_TURNS, Rounds, SideWaits, method_for
from ..comparing.side import Side, agree_on_engine
from ..measuring import limits
from ..measuring.subject import Subject
from ..measuring.survey import survey
from ..metrics import GOALS, METRICS
from ..results.records import Check, SweepCase
from ..settings import Settings
from ..stats import ranking, sequential
from ..support import clock, progress
from ..support.errors import ExecnetError
from ..support.units import counted

BUDGET_SECONDS = 60.0
_CASES_AT_A_TIME = 6
_ENOUGH_ROUNDS = 6
_ROUNDS_IN_A_BUDGET = 24
_ROUNDS_BEFORE_DROPPING = 3
_ROUNDS_TO_JUDGE_LIMITS = 5


class Race:
    def __init__(
        self, cases: dict[str, SweepCase], subjects: dict[str, Subject], settings: Settings, goal: str
    ) -> None:
        """For the goal 'rate' a search follows, so a case is dropped only if it breaks a limit."""
        self.cases, self.subjects = cases, subjects
        self.sides: dict[str, Side] = {}
        self.scores: dict[str, dict[int, float]] = {name: {} for name in cases}
        self.live: list[str] = []
        self._metric, self._picks_finalists = METRICS[GOALS[goal]], goal == "rate"
        self._method = IN_TURNS
        self._judging, self._limits = settings.judging, settings.limits.all

    def survey_all(self) -> None:
        errors = []
        for done, (name, subject) in enumerate(self.subjects.items()):
            if self.cases[name].status == "failed":
                continue
            progress.report(f"loading {name}", done / len(self.subjects))
            try:
                self.sides[name] = Side(survey(subject))
                self.live.append(name)
            except ExecnetError as failure:
                errors.append(failure)
                self.cases[name].status, self.cases[name].note = "failed", str(failure)
        if not self.live and len({str(error) for error in errors}) == 1:
            raise errors[0]
        agree_on_engine(list(self.sides.values()))

    def run(self) -> None:
        sides, began = list(self.sides.values()), clock.now_ns()
        usual = max([BUDGET_SECONDS, *(side.workload.unit.least_budget_seconds for side in sides)])
        budget = self._judging.budget or usual
        self._method = method_for(sides, self._metric)
        if self._method == AT_ONCE and self._limits:  # a limit is on wall time, and may be on a tail
            self._method = IN_TURNS
        played = 0
        with Rounds([side.subject for side in sides], keep_going=True) as rounds:
            while self.live and played < compare.MAX_ROUNDS:
                left = budget - clock.seconds_since(began)
                progress.report(f"round {played + 1}: {counted(len(self.live), 'case')} left", 1 - left / budget)
                try:
                    self._play(rounds, played, budget / _ROUNDS_IN_A_BUDGET if left > 0 else 0.0)
                except SideWaits:
                    self._start_again_in_turns()
                    played = 0
                    continue
                played += 1
                still_open = self._drop_losers(played)
                if not still_open or (clock.seconds_since(began) >= budget and played >= _ENOUGH_ROUNDS):
                    return

    def _start_again_in_turns(self) -> None:
        self._method = IN_TURNS
        for name, side in self.sides.items():
            if side.error is None:
                self.sides[name], self.scores[name] = side.afresh(), {}
                self.cases[name].status = "unmeasured"
        self.live = [name for name, side in self.sides.items() if side.error is None]

    def _play(self, rounds: Rounds, played: int, seconds: float) -> None:
        """In groups, which bound the memory. The leader runs in each, and the others are scored against it."""
        leader = self.sides[ranking.leader(self.scores, self.live) if played else self.live[0]]
        others = [self.sides[name] for name in self.live if name != leader.name]
        random.shuffle(others)
        for start in range(0, len(others) or 1, _CASES_AT_A_TIME - 1):
            group = [leader, *others[start : start + _CASES_AT_A_TIME - 1]]
            self._play_group(rounds, group, seconds)
            for side in group:
                if side.error is not None:
                    self.drop(side.name, "failed", str(side.error))
                elif leader.error is None:
                    if (score := log_ratio(leader.readings[-1], side.readings[-1], self._metric)) is not None:
                        self.scores[side.name][played] = score
                    self.cases[side.name].rounds = len(self.scores[side.name])
            if leader.error:
                return

    def _play_group(self, rounds: Rounds, group: list[Side], seconds: float) -> None:
        """Measure the goal last, and before it whatever else the limits need."""
        needed = {self._metric.name, *(limit.metric for limit in self._limits)}
        fresh = any(METRICS[name].scope == "process" for name in needed - {"cold"})
        # The table shows latencies whatever the goal, so even a round for memory takes its turns.
        method = IN_TURNS if self._method == FRESH_PROCESSES else self._method
        steps = []
        if needed - {"cold"}:
            steps.append((METRICS["p50"] if self._metric.scope == "process" else self._metric, method))
        if "cold" in needed:
            steps.insert(len(steps) if self._metric.name == "cold" else 0, (METRICS["cold"], FRESH_PROCESSES))
        for metric, how in steps:
            rounds.play([side for side in group if side.error is None], metric, how, seconds, fresh=fresh)

    def drop(self, name: str, status: str, note: str = "") -> None:
        self.live.remove(name)
        self.cases[name].status, self.cases[name].note = status, note  # type: ignore[assignment]

    def broken_limit(self, name: str) -> Check | None:
        run = self.sides[name].run() if self._limits else None
        return next((check for limit in self._limits if run and not (check := limits.check(run, limit)).held), None)

    def _drop_losers(self, played: int) -> bool:
        """Returns whether any case's standing is still open."""
        if played < _ROUNDS_BEFORE_DROPPING or not self.live:
            return True
        # A case that breaks a limit now may hold it on more samples, so it goes only after a fair number of rounds.
        broken = {name: check for name in self.live if (check := self.broken_limit(name))}
        if played >= _ROUNDS_TO_JUDGE_LIMITS:
            for name, check in broken.items():
                self.drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        eligible = [name for name in self.live if name not in broken]
        if self._picks_finalists or not eligible:
            return played < _ROUNDS_TO_JUDGE_LIMITS
        leading, alpha = ranking.leader(self.scores, eligible), sequential.ALPHA / max(1, len(self.cases) - 1)
        standings = {
            name: ranking.standing(self.scores, name, leading, self._judging.tolerance, alpha)
            for name in self.live
            if name != leading
        }
        # If the leader later breaks a limit, those behind it are needed again.
        if self._limits and played < _ROUNDS_TO_JUDGE_LIMITS:
            return True
        for name in [name for name, standing in standings.items() if standing == "behind"]:
            self.drop(name, "behind")
        return "open" in standings.values()
