"""The cases of a gate, as its file describes them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from ..results.records import Acceptance
from ..settings import Settings
from ..support.errors import UsageError, suggestion


@dataclass(frozen=True)
class Against:
    """One of a case's baselines, with the limits that hold against it alone."""

    baseline: str
    options: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class GenaiConfig:
    """The genai_config.json of a case whose model is a folder."""

    folder: str
    """The model's folder, as the gate file names it."""
    name: str
    """Its path, from the decoder's folder."""
    keys: tuple[str, ...]
    """The options that it set."""


@dataclass(frozen=True)
class GateCase:
    name: str
    model: str
    settings: Settings
    baseline: str | Literal[False] | None
    """False means that it must have none, whatever --against says."""
    baseline_options: dict[str, object]
    candidate_options: dict[str, object]
    missing: bool = False
    """Its pattern matched no file."""
    patterns: tuple[str, ...] = ()
    """Those of its table that have wildcards."""
    limits: dict[str, object] = field(default_factory=dict)
    """Those that hold against the first baseline alone."""
    later_baselines: tuple[Against, ...] = ()
    genai_config: GenaiConfig | None = None

    def against_each_baseline(self) -> list["GateCase"]:
        """The case as it is judged against its first baseline, and then against each later one."""
        first = replace(self, settings=self.settings.updated(self.limits))
        return [first] + [
            replace(self, baseline=each.baseline, settings=self.settings.updated(each.options))
            for each in self.later_baselines
        ]

    @property
    def source(self) -> str:
        """The model as the gate file names it."""
        return self.genai_config.folder if self.genai_config else self.model

    @property
    def compares(self) -> bool:
        return bool(self.baseline or self.baseline_options or self.candidate_options)


@dataclass(frozen=True)
class Suite:
    path: Path
    cases: list[GateCase]
    warnings: list[str] = field(default_factory=list)
    accepted: dict[str, list[Acceptance]] = field(default_factory=dict)
    """By the name of the case."""

    @property
    def folder(self) -> Path:
        """What the file's paths start from."""
        return self.path.absolute().parent

    def fingerprint(self) -> str:
        return hashlib.sha256(repr([(case.name, case.settings.changed()) for case in self.cases]).encode()).hexdigest()

    def _matches(self, text: str) -> list[list[GateCase]]:
        """The case of this name, the cases of this model, and the cases whose name or model this pattern matches."""
        path = Path(text).as_posix()
        matches = [
            [case for case in self.cases if case.name == text],
            [case for case in self.cases if path in (case.source, Path(case.source).name, Path(case.source).stem)],
            [case for case in self.cases if fnmatchcase(case.name, text) or fnmatchcase(case.source, path)],
        ]
        if not any(matches):
            raise UsageError(f"{self.path} has no case '{text}'. {suggestion(text, (c.name for c in self.cases))}")
        return matches

    def named(self, text: str) -> list[GateCase]:
        """The closest kind of match."""
        return next(filter(None, self._matches(text)))

    def only(self, texts: Sequence[str]) -> "Suite":
        """Every kind of match, so that no case that was meant is left out."""
        chosen = {case.name for text in texts for cases in self._matches(text) for case in cases}
        return replace(self, cases=[case for case in self.cases if case.name in chosen])
