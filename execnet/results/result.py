"""What a command found, case by case."""

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from ..support.errors import ExecnetError
from .notices import Notice, Notices
from .outcome import Outcome, judge
from .records import (
    Application,
    Bisection,
    Check,
    Comparison,
    Explanation,
    Layers,
    Machine,
    NotChecked,
    Optimization,
    Problem,
    Ranking,
    Role,
    Run,
    Shard,
    Sweep,
)

T = TypeVar("T")


class Lists(msgspec.Struct):
    """The findings. A case has its own, and a file has those of all its cases end to end."""

    runs: list[Run] = []
    checks: list[Check] = []
    comparisons: list[Comparison] = []
    explanations: list[Explanation] = []
    layers: list[Layers] = []
    errors: list[Problem] = []
    not_checked: list[NotChecked] = []


class CaseResult(Lists):
    """All that was found about one case of a gate, one candidate or one model."""

    name: str = ""
    """Empty for what concerns the whole command."""
    notices: Notices = msgspec.field(default_factory=Notices)
    complete: bool = True

    @property
    def outcome(self) -> Outcome:
        return judge([*self.comparisons, *self.checks, *self.errors], complete=self.complete)

    def add_run(self, run: Run, notices: Iterable[Notice] = (), role: Role = "") -> None:
        self.runs.append(replace(run, case=self.name, role=role))
        self.notices.take(notices, side="" if role == "alone" else role)

    def add_error(self, error: ExecnetError) -> None:
        self.errors.append(Problem(self.name, str(error), error.exit_code, error.failure))

    def absorb(self, other: "CaseResult") -> None:
        for name in Lists.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))
        self.notices.take(other.notices)
        self.complete &= other.complete


class About(msgspec.Struct):
    """What a result says apart from its findings."""

    complete: bool = True
    kind: str = "bench"
    command: list[str] = []
    created: str = ""
    versions: dict[str, str] = {}
    machine: Machine | None = None
    sweep: Sweep | None = None
    ranking: Ranking | None = None
    """If several candidates were compared."""
    bisection: Bisection | None = None
    """If a range was searched. The comparison is then that of its two ends."""
    cases: list[str] = []
    """The gate cases that this result covers."""
    shard: Shard | None = None
    removed: list[str] = []
    """Models or runs that the baseline had, and the candidate has not."""
    loosened: list[str] = []
    """What the change has loosened in the gate file, each as a phrase that follows 'This change'."""
    skipped_cases: list[str] = []
    """The cases of the gate file that --only or --accept left out."""
    application: Application | None = None
    """If a recording was replayed."""
    optimization: Optimization | None = None


class _OfAllCases(Generic[T]):
    """The cases' lists of this name, end to end."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result", _owner: type) -> Sequence[T]:
        return [each for case in result.by_case.values() for each in getattr(case, self._name)]


class Result(About):
    by_case: dict[str, CaseResult] = msgspec.field(default_factory=dict)
    unsaved_options: list[dict[str, object]] = msgspec.field(default_factory=list)
    """Those of cases that may end without a run to record them. An error could quote a secret among them."""

    runs = _OfAllCases[Run]("runs")
    checks = _OfAllCases[Check]("checks")
    comparisons = _OfAllCases[Comparison]("comparisons")
    explanations = _OfAllCases[Explanation]("explanations")
    layers = _OfAllCases[Layers]("layers")
    errors = _OfAllCases[Problem]("errors")
    not_checked = _OfAllCases[NotChecked]("not_checked")

    def case(self, name: str = "") -> CaseResult:
        """Without a name: what concerns the whole command."""
        return self.by_case.setdefault(name, CaseResult(name=name))

    def add(self, found: CaseResult) -> None:
        self.case(found.name).absorb(found)
        self.complete &= found.complete
        for run in found.runs:
            self.versions = run.versions | self.versions

    @property
    def named_cases(self) -> list[CaseResult]:
        return [case for case in self.by_case.values() if case.name]

    @property
    def is_gate(self) -> bool:
        return self.kind in ("gate", "calibrate")

    @property
    def outcome(self) -> Outcome:
        return judge([*self.comparisons, *self.checks, *self.errors], complete=self.complete)

    @property
    def exit_code(self) -> int:
        return self.outcome.exit_code

    @property
    def checked_anything(self) -> bool:
        return bool(self.checks) or any(comparison.verdict != "new" for comparison in self.comparisons)

    @property
    def notices(self) -> Sequence[Notice]:
        return [replace(each, case=case.name) for case in self.by_case.values() for each in case.notices]

    @property
    def warnings(self) -> Sequence[str]:
        """The notices as text."""
        return list(dict.fromkeys(self.labelled(each.case, each.text) for each in self.notices))

    def labelled(self, case: str, text: str) -> str:
        """With the name of its case or model, where there could be a doubt."""
        return f"{case}: {text}" if case and (self.cases or len(self.named_cases) > 1) else text
