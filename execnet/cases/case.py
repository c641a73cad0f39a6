"""A case is a list of steps. Each step holds the models that it loads, and adds what it finds to the case's result."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ..benchmarking import bench
from ..comparing.agreement import limit_labels
from ..comparing.compare import compare
from ..comparing.guard import finite_check
from ..comparing.terms import Terms
from ..measuring.record import build_run
from ..measuring.subject import Subject
from ..measuring.survey import run_once
from ..process.child import where_it_must_run
from ..results.records import Check, Comparison, NotChecked
from ..results.result import CaseResult
from ..workload.kinds import compared_metrics

Sides = tuple[Subject, ...]
"""The baseline, if the step has one, and the candidate."""


@dataclass(frozen=True)
class Comparing:
    """Times the candidate against a baseline, and compares their outputs."""

    sides: Sides
    terms: Terms

    def carry_out(self, found: CaseResult) -> None:
        compared = compare(self.sides[0], self.sides[1], self.terms)
        if found.comparisons:  # readers of a result expect one run under the name of a case
            compared.runs.clear()
        found.absorb(compared)


class Calibrating(Comparing):
    """Times a model against itself, to see how small a tolerance this machine can hold."""

    def carry_out(self, found: CaseResult) -> None:
        super().carry_out(found)
        found.comparisons = [
            msgspec.structs.replace(each, note=_holdable(each), must_rule_out=None) for each in found.comparisons
        ]


def _holdable(comparison: Comparison) -> str:
    def reach_of(found: Comparison) -> float:
        return max(max(each.high or math.inf, 1 / (each.low or 1)) - 1 for each in (found, *found.groups))

    reach = min(reach_of(found) for found in (comparison, comparison.one_thread) if found)
    if math.isinf(reach):
        return "There were too few rounds to say what tolerance this runner can hold. Raise the budget."
    return f"This runner can hold a tolerance of {math.ceil(reach * 200 + 1e-9) / 2:g}% within the budget."


@dataclass(frozen=True)
class Unchanged:
    """Both sides have the same files, settings and runtime, so there is nothing to time."""

    sides: Sides
    terms: Terms

    def carry_out(self, found: CaseResult) -> None:
        baseline, settings = self.sides[0], self.sides[1].settings
        about = self.terms.about(tolerance=settings.judging.tolerance, identical=True)
        metric = compared_metrics(settings)[0]
        found.comparisons.append(Comparison(baseline.name, found.name, metric, "same", 1.0, 1.0, 1.0, **about))
        for label in limit_labels(settings.judging):
            found.checks.append(Check(found.name, label, True, "unchanged", self.terms.against))


@dataclass(frozen=True)
class New:
    """The baseline has no such model."""

    sides: Sides
    terms: Terms

    def carry_out(self, found: CaseResult) -> None:
        options, against = self.sides[0].settings.judging, self.terms.against
        about = self.terms.about(note=f"There is no such model in {against}.")
        found.comparisons.append(Comparison(against, found.name, options.metric, "new", **about))
        for label in limit_labels(options):
            found.not_checked.append(NotChecked(found.name, label, "the model is new, so it has no baseline"))


@dataclass(frozen=True)
class Benchmarking:
    """For the limits that need no baseline, or for a history of the figures."""

    sides: Sides

    def carry_out(self, found: CaseResult) -> None:
        measured = bench.bench(self.sides)
        if found.runs:  # only the interleaved runs may be read against each other
            measured.runs[0].name, measured.runs[0].role = f"{found.name} (alone)", "alone"
        for problem in measured.errors:
            problem.run = found.name
        for part in measured.by_case.values():
            found.absorb(part)
        found.complete &= measured.complete


@dataclass(frozen=True)
class RunningOnce:
    """For a model that has nothing to be timed against: it must still load and run."""

    sides: Sides
    is_new: bool

    def carry_out(self, found: CaseResult) -> None:
        (subject,) = self.sides
        trial = where_it_must_run(subject.settings, run_once, subject, self.is_new)
        if not any(run.role != "baseline" for run in found.runs):
            found.add_run(build_run(trial.facts), trial.facts.notices)
        if self.is_new or trial.broken:
            found.checks.append(finite_check(found.name, trial.broken, ". Check the inputs"))
        if self.is_new and trial.is_blank:  # a sound model can give that for noise, and there is nothing to hold it to
            found.notices.add(
                "constant-output", "Its outputs are one value throughout. Check it on real inputs with -d."
            )


Step = Comparing | Unchanged | New | Benchmarking | RunningOnce


@dataclass(frozen=True)
class Case:
    """Ready to run, here or on another machine."""

    name: str
    steps: tuple[Step, ...]
    folder: Path = Path()
    """What the paths in its options start from."""

    @property
    def subjects(self) -> list[Subject]:
        return [side for step in self.steps for side in step.sides]

    def carry_out(self, found: CaseResult) -> None:
        """If a step raises, `found` keeps what the earlier ones have added."""
        for step in self.steps:
            if found.complete and not found.errors:
                step.carry_out(found)


def sharing_false_alarms(cases: list[Case]) -> list[Case]:
    """All their comparisons together get the false-alarm rate of one."""
    count = sum(isinstance(step, Comparing) for case in cases for step in case.steps)

    def with_its_share(step: Step) -> Step:
        if not isinstance(step, Comparing):
            return step
        return replace(step, terms=replace(step.terms, alpha=step.terms.alpha / count))

    return [replace(case, steps=tuple(map(with_its_share, case.steps))) for case in cases]
