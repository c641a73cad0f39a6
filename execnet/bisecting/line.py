"""Versions in their order, of which any few can be loaded and measured together."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise

from ..comparing import agreement, compare, output_pairs, surveys
from ..comparing.terms import Terms
from ..measuring.sampling import Sample
from ..measuring.survey import Survey, surveyors
from ..metrics import METRICS
from ..results.records import Agreement, Comparison
from ..rounds.budget import Budget
from ..rounds.field import Field
from ..rounds.rounds import Rounds
from ..rounds.side import Side, agree_on_engine
from ..stats import sequential
from ..stats.ranking import standing
from ..support import progress
from ..support.errors import ExecnetError, without_blame
from .versions import Version

# These rounds only say where to look, and a fresh comparison confirms what they find.
_ALPHA = 0.05
_MOST_ROUNDS = 16
_SECONDS_FOR_OUTPUTS, _SECONDS_IN_A_ROUND = 1.0, 0.25


class Line:
    def __init__(self, versions: Sequence[Version], budget: Budget) -> None:
        self.versions, self._budget = versions, budget
        self.surveys: dict[int, Survey] = {}
        """By place. The first that loads gives its inputs to all the others."""
        self.errors: dict[int, ExecnetError] = {}
        self.levels: dict[int, sequential.Estimate] = {}
        """Each measured version's ratio to the first."""

    def fail(self, place: int, error: ExecnetError) -> None:
        self.errors[place] = without_blame(self.versions[place].name, error)
        self.surveys.pop(place, None)

    def load(self, places: Sequence[int]) -> None:
        """One that cannot be fetched, loaded or run gets its error."""
        subjects = {}
        for place in (each for each in places if each not in self.surveys and each not in self.errors):
            try:
                progress.report(f"fetching {self.versions[place].name}")
                subjects[place] = self.versions[place].subject
            except ExecnetError as error:
                self.fail(place, error)
        with ExitStack() as stack:
            for place, surveyor in zip(subjects, surveyors(list(subjects.values()), stack), strict=False):
                try:
                    if first := next(iter(self.surveys.values()), None):
                        self.surveys[place] = surveys.survey_candidate(surveyor, first, Terms())
                    else:
                        self.surveys[place] = surveyor.survey(role="baseline", sample=Sample(_SECONDS_FOR_OUTPUTS))
                except ExecnetError as error:
                    self.fail(place, error)

    def spread(self, first: int, last: int, count: int) -> list[int]:
        """Up to `count` places whose versions load, evenly from `first` to `last`."""
        while True:
            usable = [place for place in range(first, last + 1) if place not in self.errors]
            places = _evenly(usable, count)
            if len(usable) > count:  # a place that has been loaded already is as good as one beside it
                loaded = [place for place in usable if place in self.surveys]
                places = sorted({places[0], places[-1], *(_near(place, loaded) for place in places[1:-1])})
            self.load(places)
            if all(place in self.surveys for place in places):
                return places

    def measure(self, places: Sequence[int], ends: Comparison) -> dict[tuple[int, int], sequential.Estimate]:
        """In the way that showed the change between the `ends`. Returns the ratio of each place to the one before."""
        sides = {place: Side(self.surveys[place]) for place in places}
        agree_on_engine(list(sides.values()))
        if ends.one_thread and (ends.is_on_one_thread or ends.one_thread.verdict == ends.verdict):
            sides = {place: side.on_one_thread() for place, side in sides.items()}
        field, anchor = Field(list(sides.values()), METRICS[ends.metric]), sides[places[0]]
        most = min(_MOST_ROUNDS, compare.MAX_ROUNDS)
        with Rounds([side.subject for side in sides.values()]) as rounds:
            playing = list(sides.values())
            while playing and field.played < most and (not field.played or self._budget.left > field.last_seconds):
                names = f"{self.versions[places[0]].name} to {self.versions[places[-1]].name}"
                progress.report(f"{names}: round {field.played + 1}", field.played / most)
                field.play(rounds, [anchor, *playing], _SECONDS_IN_A_ROUND, most=most - field.played)
                if anchor.error:
                    raise anchor.error
                for place in [place for place, side in sides.items() if side.error]:
                    self.fail(place, sides.pop(place).error or ExecnetError(""))
                pairs = [pair for pair in pairwise(sides.values()) if _is_open(field.gaps(*pair), ends.tolerance)]
                playing = [side for pair in pairs for side in pair]
        start = self.levels.setdefault(places[0], sequential.Estimate(1.0, 1.0, 1.0)).ratio
        for place, side in sides.items():
            found = _estimate(field.gaps(side, anchor))
            scaled = replace(found, ratio=start * found.ratio, low=start * found.low, high=start * found.high)
            self.levels.setdefault(place, scaled)
        return {(old, new): _estimate(field.gaps(sides[new], sides[old])) for old, new in pairwise(sides)}

    def outputs(self, old: int, new: int) -> list[Agreement]:
        before, after = self.surveys[old], self.surveys[new]
        paired, count = output_pairs.paired(before, after), min(before.answers.own, after.answers.own)
        return agreement.agreement(paired.baseline[:count], paired.candidate[:count], paired.names)

    def distance(self, old: int, new: int) -> float:
        """The largest difference between their outputs."""
        return max(
            (math.inf if each.problem else each.max_abs_error or 0 for each in self.outputs(old, new)), default=0
        )


def _evenly(places: list[int], count: int) -> list[int]:
    if len(places) <= count:
        return places
    return [places[round(step * (len(places) - 1) / (count - 1))] for step in range(count)]


def _near(place: int, loaded: Sequence[int]) -> int:
    """Never one of the ends, which are the first and the last of those."""
    return min(
        (each for each in loaded[1:-1] if abs(each - place) <= 1), key=lambda each: abs(each - place), default=place
    )


def _estimate(gaps: Sequence[float]) -> sequential.Estimate:
    return sequential.estimate(gaps or [0.0], _ALPHA)


def _is_open(gaps: Sequence[float], tolerance: float) -> bool:
    return standing(gaps, tolerance, _ALPHA) == standing([-gap for gap in gaps], tolerance, _ALPHA) == "open"
