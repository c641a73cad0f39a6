"""Narrowing a range down to the versions at which the time or the outputs changed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import msgspec

from ..comparing.compare import compare
from ..comparing.terms import Terms
from ..measuring import context
from ..results.records import Bisection, Cause, Comparison, OtherOutputs, Point
from ..results.result import CaseResult, Result
from ..rounds.budget import Budget
from ..support import clock
from ..support.errors import ExecnetError, ModelError
from .line import Line
from .versions import Version

_AT_A_TIME, _ALL_UP_TO = 8, 12
_MOST_CAUSES, _MOST_IN_VAIN = 3, 2
_USUAL_SECONDS, _SHARE_FOR_THE_ENDS = 300.0, 0.3
_ROUNDING, _STANDING_OUT = 1e-4, 5
_SECONDS_TO_OPEN = 3.0


def search(versions: Sequence[Version]) -> Result:
    return _Search(versions).run()


class _Search:
    def __init__(self, versions: Sequence[Version]) -> None:
        self._versions, self._budget = versions, Budget(versions[0].settings, _USUAL_SECONDS)
        self._line = Line(versions, self._budget)
        self._result = context.new_result("compare")
        self._found = Bisection([], "commit" if versions[0].source != versions[-1].source else "release")

    def run(self) -> Result:
        line, count = self._line, len(self._versions)
        try:
            places = line.spread(0, count - 1, count if count <= _ALL_UP_TO else _AT_A_TIME)
            self._require_two(places)
            if count - 1 in line.errors:  # nothing can pass without the latest version
                self._result.case(self._versions[-1].name).add_error(line.errors[count - 1])
            self._result.add(ends := self._compare(places[0], places[-1], _SHARE_FOR_THE_ENDS))
            if ends.complete and (comparison := _telling(ends)):
                self._find_steps(places, ends, comparison)
                self._find_other_outputs([place for place in places if place in line.surveys])
                self._open_the_rest()
        except KeyboardInterrupt:
            self._result.complete = False
        if self._result.comparisons:
            self._found.points = [self._point(place) for place in range(count)]
            self._result.bisection = self._found
        return self._result

    def _require_two(self, places: Sequence[int]) -> None:
        if len(places) < 2:
            place, error = min(self._line.errors.items())
            if not places and len(set(map(str, self._line.errors.values()))) == 1:
                raise error
            raise ModelError(f"No two versions can be compared. {self._versions[place].name}: {error}")

    def _compare(self, old: int, new: int, share_of_budget: float) -> CaseResult:
        options = {"budget": f"{max(1.0, share_of_budget * self._budget.left):.1f}s"} if self._budget.is_given else {}
        before, after = (self._versions[place].subject.with_options(options) for place in (old, new))
        is_a_step = all(place in self._line.errors for place in range(old + 1, new))
        found = compare(replace(before, relative=after.path), after, Terms(explains=is_a_step))
        self._result.complete &= found.complete
        return found

    def _find_steps(self, places: list[int], ends: CaseResult, comparison: Comparison) -> None:
        """The largest change first. Each stretch is measured anew, so a chance finding does not survive."""
        line, limit = self._line, math.log1p(comparison.tolerance)
        suspects, in_vain = line.measure(places, comparison), 0
        while len(self._found.causes) < _MOST_CAUSES and in_vain < _MOST_IN_VAIN and self._result.complete:
            sizes = {pair: size for pair, each in suspects.items() if (size := abs(math.log(each.ratio))) > limit}
            if not sizes or self._budget.left < 0:
                self._found.is_cut_short = bool(sizes)
                return
            old, new = max(sizes, key=sizes.__getitem__)
            del suspects[old, new]
            if len(inner := line.spread(old, new, _AT_A_TIME)) > 2:
                parts = line.measure(inner, comparison)
                in_vain += all(abs(math.log(each.ratio)) <= limit for each in parts.values())
                suspects |= parts
                continue
            step = ends if (old, new) == (places[0], places[-1]) else self._compare(old, new, 0.7)
            if (found := _telling(step)) and found.verdict in ("slower", "faster"):
                brief = msgspec.structs.replace(found, one_thread=None, default_threads=None)
                self._found.causes.append(Cause(brief, next(iter(step.explanations), None)))
            else:
                in_vain += 1

    def _find_other_outputs(self, places: list[int]) -> None:
        """Where they change far more than elsewhere. Training a model further changes them in every version."""
        line = self._line
        places = sorted({*places, *line.surveys})
        distances = {pair: line.distance(*pair) for pair in pairwise(places)}
        self._found.outputs_change_often = statistics.median_low(distances.values()) > _ROUNDING and len(distances) > 2
        usual = statistics.median_low(distances.values()) if self._found.outputs_change_often else 0.0
        least = max(_ROUNDING, _STANDING_OUT * usual)
        while len(self._found.other_outputs) < _MOST_CAUSES and distances:
            old, new = max(distances, key=distances.__getitem__)
            if distances.pop((old, new)) <= least:
                return
            if self._budget.left < 0:
                self._found.is_cut_short = True
                return
            if len(inner := line.spread(old, new, 3)) > 2:
                distances |= {pair: line.distance(*pair) for pair in pairwise(inner)}
            else:
                names = self._versions[old].name, self._versions[new].name
                self._found.other_outputs.append(OtherOutputs(*names, line.outputs(old, new)))

    def _open_the_rest(self) -> None:
        """For a short while, so that a damaged file is listed although the search did not need it."""
        began, line = clock.now_ns(), self._line
        for place, version in enumerate(self._versions if self._found.kind == "commit" else ()):
            if clock.seconds_since(began) > _SECONDS_TO_OPEN or self._budget.left < 0:
                return
            if place not in line.surveys and place not in line.errors:
                try:
                    version.subject.open().graph  # noqa: B018
                except ExecnetError as error:
                    line.fail(place, error)

    def _point(self, place: int) -> Point:
        version, level = self._versions[place], self._line.levels.get(place)
        point = Point(version.name, version.title, note=str(self._line.errors.get(place, "")))
        if level:
            point.ratio = level.ratio
            point.low, point.high = (level.low, level.high) if level.bounded else (None, None)
        return point


def _telling(found: CaseResult) -> Comparison | None:
    """Of a language model's several metrics, the one that changed most."""
    measured = [each for each in found.comparisons if each.ratio]
    return max(measured, key=lambda each: (each.verdict == "slower", abs(math.log(each.ratio or 1))), default=None)
