"""One candidate of the search: how it is made, and how it has fared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..measuring.subject import Subject
from ..results.records import Attempt, Comparison
from ..results.result import CaseResult
from ..settings import Judging
from ..support import files
from ..support.errors import ExecnetError
from . import limits
from .crew import OutOfTime
from .making import Made
from .repair import Repair


@dataclass(eq=False)
class Candidate:
    record: Attempt
    made: Made | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    recipe: str = ""
    repair: Repair | None = None
    is_mended: bool = False
    """As far as a repair could."""

    @classmethod
    def of(cls, name: str, made: Made | ExecnetError, options: Mapping[str, object]) -> "Candidate":
        if isinstance(made, ExecnetError):
            note = re.sub(rf"{re.escape(str(files.scratch_root()))}\S*onnx", "its file", str(made))
            return cls(Attempt(name, "unmeasured" if isinstance(made, OutOfTime) else "failed", note=note))
        record = Attempt(name, "unmeasured", bytes=made.path.stat().st_size, is_beyond_repair=len(made.nodes) == 1)
        return cls(record, made, options, name)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def holds(self) -> bool:
        return self.record.status in ("best", "behind")

    @property
    def is_quantized(self) -> bool:
        return bool(self.made and len(self.made.nodes) > 1 and not self.options)

    def subject(self, original: Subject) -> Subject:
        assert self.made
        own = replace(original, name=self.name, source=self.name, path=self.made.path)
        return own.with_options(merged(original, self.options))

    def note(self, case: CaseResult, judging: Judging) -> None:
        """Take what a comparison with the original has found."""
        record, found = self.record, next(iter(case.comparisons), None)
        if case.errors:
            record.status, record.note = "failed", case.errors[0].message.removeprefix(f"{self.name}: ")
        elif found and found.ratio:
            record.ratio, record.low, record.high, record.agreement = (
                found.ratio,
                found.low,
                found.high,
                found.agreement,
            )
            record.note = breach(found, judging)
            is_near = self.is_quantized and limits.breach(found.agreement, limits.with_room(judging))
            record.status = (
                "breaks_limit" if record.note else "near_limit" if is_near and not self.is_mended else "behind"
            )
        for run in case.runs:
            if run.role == "candidate":
                record.bytes = run.model.bytes if run.model else record.bytes
                record.memory_mb = run.memory.peak_mb if run.memory else None


def merged(original: Subject, options: Mapping[str, object]) -> dict[str, object]:
    """A recipe's session entries come on top of the user's."""
    entries = options.get("session-config")
    if not isinstance(entries, list):
        return dict(options)
    given = original.settings.session.session_config
    own = [entry for entry in entries if entry.partition("=")[0] not in {each.name for each in given}]
    return {**options, "session-config": [*given, *own]}


def breach(found: Comparison, judging: Judging) -> str:
    """A changed signature, or grossly different outputs, count as a broken limit whatever the limits are."""
    return limits.breach(found.agreement, judging) or next(iter(found.output_changes.values()), "")
