"""The one place that decides whether something passed. The exit code and every report only show it."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ..support.errors import EXIT_CANNOT_RUN, EXIT_CHECK_FAILED, EXIT_INTERRUPTED, EXIT_UNDECIDED, EXIT_USAGE
from .records import Check, Comparison, Problem


class Status(enum.IntEnum):
    """From the best to the worst."""

    NEW = enum.auto()
    PASSED = enum.auto()
    INCONCLUSIVE = enum.auto()
    UNDECIDED = enum.auto()
    """Inconclusive, or open to doubt, where that is not allowed."""
    INTERRUPTED = enum.auto()
    FAILED = enum.auto()
    REFUSED = enum.auto()
    ERROR = enum.auto()

    @property
    def word(self) -> str:
        return "in error" if self >= Status.REFUSED else self.name.lower()


_EXIT_CODES = {
    Status.UNDECIDED: EXIT_UNDECIDED,
    Status.INTERRUPTED: EXIT_INTERRUPTED,
    Status.FAILED: EXIT_CHECK_FAILED,
    Status.REFUSED: EXIT_USAGE,
    Status.ERROR: EXIT_CANNOT_RUN,
}
Evidence = Comparison | Check | Problem


class Judged(NamedTuple):
    evidence: Evidence
    status: Status


class Outcome(Struct, frozen=True):
    status: Status
    parts: list[Judged]

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 0)

    @property
    def reasons(self) -> list[Judged]:
        """What keeps it from passing."""
        return [part for part in self.parts if part.status in _EXIT_CODES]

    def status_of(self, evidence: Evidence) -> Status:
        return next(part.status for part in self.parts if part.evidence is evidence)


def judge(evidence: Iterable[Evidence], *, complete: bool = True) -> Outcome:
    parts = [Judged(each, _status(each)) for each in evidence]
    statuses = [part.status for part in parts]
    verdicts = [part.status for part in parts if isinstance(part.evidence, Comparison)]
    if verdicts and max(verdicts) == Status.NEW:  # a check that held does not make it a model that was compared
        statuses = [status for status in statuses if status != Status.PASSED]
    return Outcome(max(statuses if complete else [*statuses, Status.INTERRUPTED], default=Status.PASSED), parts)


def _status(evidence: Evidence) -> Status:
    if isinstance(evidence, Problem):
        return Status.ERROR if evidence.exit_code == EXIT_CANNOT_RUN else Status.REFUSED
    if isinstance(evidence, Check):
        if evidence.is_undecided:
            return Status.UNDECIDED
        return Status.PASSED if evidence.held or evidence.accepted else Status.FAILED
    if evidence.verdict in ("error", "not_comparable"):  # the case's error says whether it is worse
        return Status.REFUSED
    if evidence.is_advice:
        return Status.PASSED
    if evidence.verdict == "slower":
        return Status.PASSED if evidence.accepted else Status.FAILED
    if evidence.is_too_noisy or (evidence.strict and evidence.is_doubtful):
        return Status.UNDECIDED
    return {"inconclusive": Status.INCONCLUSIVE, "new": Status.NEW}.get(evidence.verdict, Status.PASSED)
