"""Candidates against the original, through the comparison that `compare` uses: a rough race, and the confirmation."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..comparing.compare import compare_all
from ..comparing.terms import Terms
from ..measuring.sampling import Sample
from ..measuring.subject import Subject
from ..results.notices import Notices
from ..results.records import Comparison
from ..results.result import CaseResult
from ..support.errors import ExecnetError
from ..support.units import counted
from .candidate import Candidate, breach

RACE_TOLERANCE = 0.05
_NOTICES_KEPT = ("bad-row", "cpu-fallback")


class Answer(enum.Enum):
    CONFIRMED = enum.auto()
    INACCURATE = enum.auto()
    NO_GAIN = enum.auto()
    TOO_NOISY = enum.auto()


class Confirmation(NamedTuple):
    answer: Answer
    objection: str = ""
    evidence: CaseResult | None = None


class Trials:
    def __init__(self, original: Subject, goal: str) -> None:
        self._original, self._goal, self._limits = original, goal, original.settings.judging
        self._speed = "throughput" if goal == "throughput" else "p50"

    def _compare(
        self, candidates: Sequence[Candidate], sample: Sample, seconds: float, **options: object
    ) -> list[CaseResult]:
        baseline = self._original.with_options({"budget": f"{max(1.0, seconds):.1f}s", **options})
        terms = Terms(explains=False, tries_one_thread=False, sample=sample)
        try:
            return compare_all(baseline, [each.subject(baseline) for each in candidates], terms).cases
        except ExecnetError as error:
            if len(candidates) > 1:  # then it is the original's
                raise
            (case := CaseResult(name=candidates[0].name)).add_error(error)
            return [case]

    def race(self, candidates: Sequence[Candidate], sample: Sample, seconds: float) -> None:
        tolerance = f"{100 * max(RACE_TOLERANCE, self._limits.tolerance):g}%"
        cases = self._compare(candidates, sample, seconds, metric=self._speed, tolerance=tolerance)
        for candidate, case in zip(candidates, cases, strict=True):
            candidate.note(case, self._limits)
        if not all(case.complete for case in cases):
            raise KeyboardInterrupt

    def confirm(self, candidate: Candidate, sample: Sample, seconds: float) -> Confirmation:
        metrics = [self._speed, "memory"] if self._goal == "memory" else [self._speed]
        cases = []
        for metric in metrics:
            (case,) = self._compare([candidate], sample, seconds / len(metrics), metric=metric)
            if not case.complete:
                raise KeyboardInterrupt
            if case.errors:
                return Confirmation(Answer.NO_GAIN, case.errors[0].message)
            if broken := breach(case.comparisons[0], self._limits):
                sets = counted(len(sample.chosen), "other input set")
                return Confirmation(Answer.INACCURATE, f"On {sets}, it broke {broken}.")
            if found := _against(case.comparisons[0], must_gain=metric == metrics[-1] and self._goal != "size"):
                return found
            cases.append(case)
        evidence = cases[0]
        evidence.comparisons = [replace(each, is_advice=True) for case in cases for each in case.comparisons]
        evidence.notices = Notices(each for each in evidence.notices if each.code in _NOTICES_KEPT)
        return Confirmation(Answer.CONFIRMED, evidence=evidence)


def _against(found: Comparison, *, must_gain: bool) -> Confirmation | None:
    if found.verdict == "faster" or (found.verdict == "same" and not must_gain):
        return None
    if found.verdict == "slower":
        where = f" {found.note}" if found.groups and found.note else ""
        return Confirmation(Answer.NO_GAIN, f"In new rounds, it was worse than the original.{where}")
    # More time could at most prove a gain that is not worth having.
    is_small = must_gain and found.low is not None and (found.ratio or 1) * (1 + RACE_TOLERANCE) > 1
    if found.verdict == "same" or is_small:
        return Confirmation(Answer.NO_GAIN, "In new rounds, it was not clearly better than the original.")
    return Confirmation(Answer.TOO_NOISY)
