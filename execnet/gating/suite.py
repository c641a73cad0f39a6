"""The cases of a gate, as its file describes them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..results.notices import Notices
from ..results.records import Acceptance
from ..settings import Settings
from ..support.errors import UsageError, suggestion


@dataclass(frozen=True)
class Against:
    """One of a case's baselines, with the limits that hold against it alone."""

    baseline: str
    limits: Settings = field(default_factory=Settings)


@dataclass(frozen=True)
class Entry:
    """One case, before its files have been looked for."""

    name: str
    model: str
    settings: Settings
    baselines: tuple[Against, ...]
    refuses_a_baseline: bool
    """It must have none, whatever --against says."""
    baseline_options: Settings
    candidate_options: Settings
    missing: bool = False
    """Its pattern matched no file."""
    patterns: tuple[str, ...] = ()
    """Those of its table that have wildcards."""
    fetch: str = ""
    """A shell command that brings the model from a store."""
    replaces: str | bool = True
    """The earlier model that it follows. True leaves that to be found out, and False means none."""

    @property
    def baseline_settings(self) -> Settings:
        return self.settings.overridden_by(self.baseline_options)

    @property
    def candidate_settings(self) -> Settings:
        return self.settings.overridden_by(self.candidate_options)

    @property
    def compares(self) -> bool:
        return bool(self.baselines or self.baseline_options.given or self.candidate_options.given)


@dataclass(frozen=True)
class Suite:
    path: Path
    text: str
    overrides: Settings
    """From the command line."""
    entries: list[Entry]
    notices: Notices = field(default_factory=Notices)
    accepted: dict[str, list[Acceptance]] = field(default_factory=dict)
    """By the name of the case."""

    @property
    def folder(self) -> Path:
        """What the file's paths start from."""
        return self.path.absolute().parent

    def fingerprint(self) -> str:
        return hashlib.sha256(
            repr([(case.name, case.settings.changed()) for case in self.entries]).encode()
        ).hexdigest()

    def _matches(self, text: str) -> list[list[Entry]]:
        """The case of this name, the cases of this model, and the cases whose name or model this pattern matches."""
        path = Path(text).as_posix()
        matches = [
            [case for case in self.entries if case.name == text],
            [case for case in self.entries if path in (case.model, Path(case.model).name, Path(case.model).stem)],
            [case for case in self.entries if fnmatchcase(case.name, text) or fnmatchcase(case.model, path)],
        ]
        if not any(matches):
            raise UsageError(f"{self.path} has no case '{text}'. {suggestion(text, (c.name for c in self.entries))}")
        return matches

    def named(self, text: str) -> list[Entry]:
        """The closest kind of match."""
        return next(filter(None, self._matches(text)))

    def only(self, texts: Sequence[str]) -> "Suite":
        """Every kind of match, so that no case that was meant is left out."""
        chosen = {case.name for text in texts for cases in self._matches(text) for case in cases}
        return replace(self, entries=[case for case in self.entries if case.name in chosen])
