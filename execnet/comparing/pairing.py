"""A baseline and a candidate on one thread setting, and what their rounds say so far."""

import math

from msgspec.structs import replace

from ..metrics import METRICS
from ..results.records import Comparison
from ..rounds.field import Field
from ..rounds.side import Side
from ..settings import Judging
from . import judging

_ROUNDS_TO_NARROW = 8
_WELL_BEHIND = 1.1


class Pairing:
    def __init__(
        self, field: Field, sides: tuple[Side, Side], options: Judging, alpha: float, allowance: float
    ) -> None:
        """The baseline is the anchor of the field's rounds."""
        self.field, self.sides = field, sides
        self._options, self._alpha, self.allowance = options, alpha, allowance
        self.played = 0
        self.comparison = Comparison(
            sides[0].name, sides[1].name, options.metric, "inconclusive", tolerance=options.tolerance
        )

    def judge(self) -> None:
        """After the candidate has played."""
        baseline, candidate = self.sides
        if not (pairs := self.field.readings(candidate)):
            return
        self.played, names = len(pairs), (baseline.name, candidate.name)
        found = judging.compare_readings(names, pairs, self._options, self._alpha, self.allowance)
        threads = {side.survey.facts.threads.count for side in self.sides}
        self.comparison = replace(
            found,
            method=self.field.method.name,
            seconds=self.field.seconds,
            untimed_sets=max(baseline.untimed_sets, candidate.untimed_sets),
            threads=threads.pop() if len(threads) == 1 else None,
        )

    def seems_behind(self, rival: Side) -> bool:
        """Whether the candidate is well behind another, in rounds that are too few to be sure."""
        gaps = self.field.gaps(self.sides[1], rival, METRICS[self._options.metric])
        return 0 < len(gaps) < _ROUNDS_TO_NARROW and min(gaps) > math.log(_WELL_BEHIND)

    @property
    def seconds_per_round(self) -> float:
        return self.comparison.seconds / max(1, self.played)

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
