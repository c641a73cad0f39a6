"""A baseline and a candidate on one thread setting: their rounds, and what those say so far."""

import math

from msgspec.structs import replace

from ..metrics import METRICS
from ..results.records import Comparison
from ..settings import Judging
from ..support import clock
from . import judging
from .rounds import IN_TURNS, Rounds, SideWaits, method_for
from .side import Side

_ROUNDS_TO_NARROW = 8


class Pairing:
    def __init__(self, baseline: Side, candidate: Side, options: Judging, alpha: float, allowance: float = 1.0) -> None:
        self.sides = baseline, candidate
        self._options, self._alpha, self._metric = options, alpha, METRICS[options.metric]
        self._allowance = allowance
        self.method = method_for(self.sides, self._metric)
        self.played = 0
        self.seconds = 0.0
        self.comparison = Comparison(
            baseline.name, candidate.name, options.metric, "inconclusive", tolerance=options.tolerance
        )

    def play(self, rounds: Rounds, seconds: float) -> None:
        began = clock.now_ns()
        try:
            rounds.play(self.sides, self._metric, self.method, seconds)
        except SideWaits:
            self.sides = self.sides[0].afresh(), self.sides[1].afresh()
            self.method, self.played = IN_TURNS, 0
            rounds.play(self.sides, self._metric, self.method, seconds)
        self.played += 1
        self.seconds += clock.seconds_since(began)
        self._judge()

    def catch_up(self, other: "Pairing") -> None:
        """Take over the rounds that were played for another metric."""
        self.sides, self.method, self.played, self.seconds = other.sides, other.method, other.played, other.seconds
        if self.played:
            self._judge()

    def _judge(self) -> None:
        baseline, candidate = self.sides
        names = baseline.name, candidate.name
        found = judging.compare_readings(
            names, baseline.readings, candidate.readings, self._options, self._alpha, self._allowance
        )
        threads = {side.survey.facts.threads.count for side in self.sides}
        self.comparison = replace(
            found,
            method=self.method,
            seconds=self.seconds,
            untimed_sets=max(baseline.untimed_sets, candidate.untimed_sets),
            threads=threads.pop() if len(threads) == 1 else None,
        )

    @property
    def seconds_per_round(self) -> float:
        return self.seconds / max(1, self.played)

    @property
    def has_interval(self) -> bool:
        return all(each.high is not None for each in (self.comparison, *self.comparison.groups))

    @property
    def is_hopeless(self) -> bool:
        """Its rounds give no ratio, at least for one shape, and more of them would not either."""
        return self.played > 0 and not all(each.rounds for each in (self.comparison, *self.comparison.groups))

    @property
    def is_decided(self) -> bool:
        """A wide tolerance gives a verdict long before a narrower --max-undetected can be judged."""
        found = self.comparison
        return found.verdict != "inconclusive" and judging.settles(found, self._options.max_undetected)

    @property
    def is_finished(self) -> bool:
        """Decided, on every input set, and with an interval that is narrow enough to be worth printing."""
        found = self.comparison
        if not self.is_decided or found.untimed_sets:
            return False
        if self.played >= _ROUNDS_TO_NARROW or not (found.high and found.ratio):
            return True
        return math.log(found.high / found.ratio) <= max(found.tolerance, abs(math.log(found.ratio)) / 3)
