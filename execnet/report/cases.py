"""A result, sorted by the case or the model that each finding is about."""

from dataclasses import dataclass, field

from ..results.records import Check, Comparison, Problem, Result


@dataclass
class Case:
    """All that a result says about one case of a gate, one candidate or one model."""

    name: str
    comparisons: list[Comparison] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.held]

    @property
    def outcome(self) -> str:
        verdicts = {each.verdict for each in self.comparisons}
        if self.errors or verdicts & {"error", "not_comparable"}:
            return "in error"
        if self.failed_checks or any(each.is_regression for each in self.comparisons):
            return "failed"
        if "inconclusive" in verdicts:
            return "inconclusive"
        return "new" if verdicts == {"new"} else "passed"

    @property
    def is_unchanged(self) -> bool:
        return bool(self.comparisons) and all(each.identical for each in self.comparisons[:1]) and not self.shown

    @property
    def shown(self) -> list[Comparison]:
        """The comparisons that say something. A later baseline's is left out if it says no more than 'fine'."""
        first = [each for each in self.comparisons if each.against == self.comparisons[0].against]
        shown = [each for each in first if not each.identical]
        return shown + [each for each in self.comparisons[len(first) :] if each.verdict in ("slower", "inconclusive")]

    def against(self, comparison: Comparison) -> str:
        """Words that name the baseline, where there is more than one."""
        return f" against {comparison.against}" if len({each.against for each in self.comparisons}) > 1 else ""


def cases_of(result: Result) -> list[Case]:
    cases = {name: Case(name) for name in result.cases}

    def case(name: str) -> Case:
        return cases.setdefault(name, Case(name))

    for comparison in result.comparisons:
        case(comparison.case or comparison.candidate).comparisons.append(comparison)
    for check in result.checks:
        case(check.run).checks.append(check)
    for problem in result.errors:
        if problem.run:
            case(problem.run).errors.append(problem)
    return list(cases.values())
