"""From an entry of the gate file to a case that can run: its baselines are found, and its steps are chosen."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..cases import rules
from ..cases.case import Benchmarking, Calibrating, Case, Comparing, New, RunningOnce, Step, Unchanged
from ..comparing.agreement import limit_labels
from ..comparing.terms import Terms
from ..graph import config
from ..measuring.subject import Subject
from ..results.notices import Notices
from ..results.result import Result
from ..settings import BENCH_KEYS, COMPARE_KEYS, Settings
from ..sources import genai
from ..support.errors import UsageError
from .baselines import Baseline, Baselines, have_same_files
from .suite import Against, Entry, Suite


@dataclass(frozen=True)
class GateOptions:
    against: str | None = None
    calibrate: bool = False
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    case_timeout: float | None = None
    time_unchanged: bool = False
    only: Sequence[str] = ()
    baseline_options: Settings = field(default_factory=Settings)
    least_seconds: float = 0.0
    """For each comparison, even if its verdict comes sooner."""
    on_case: Callable[[Result, int, int], None] | None = None
    """Gets a case's own result as it ends, how many cases have ended, and how many there are."""


def check_rules(entry: Entry, options: GateOptions) -> None:
    """Before any model is looked for, so that a slip in the last case does not wait for the others to run."""
    try:
        rules.check("gate", [entry.candidate_settings])
        if entry.compares or options.calibrate:
            for against in entry.baselines or [Against("")]:
                sides = (
                    each.overridden_by(against.limits) for each in (entry.baseline_settings, entry.candidate_settings)
                )
                rules.check("compare", list(map(_for_comparing, sides)))
    except UsageError as error:
        raise UsageError(f"{entry.name}: {error}") from None


class Planner:
    def __init__(self, suite: Suite, options: GateOptions) -> None:
        self._suite, self._options = suite, options
        self.baselines = Baselines(suite.folder)
        self.origins: dict[str, list[Baseline]] = {}
        """By the name of the case."""

    def case(self, entry: Entry) -> Case:
        if entry.missing:
            raise UsageError(
                f"No file matches {entry.model}. Check the path, which starts from the gate file's folder."
            )
        settings, notices = entry.candidate_settings, Notices()
        candidate = Subject(entry.name, entry.model, self.baselines.locate(entry.model), _for_comparing(settings))
        if self._options.calibrate:
            terms = Terms(least_seconds=math.inf, explains=False, case=entry.name)
            sides = replace(candidate, name=f"{entry.name} (itself)"), candidate
            return Case(entry.name, (Calibrating(sides, terms),), self._suite.folder)
        has_own_checks = bool(settings.limits.all or settings.outputs.expect)
        steps: list[Step] = []
        if entry.compares:
            steps += [self._against(entry, each, candidate, notices) for each in entry.baselines or [Against("")]]
        elif accuracy_limits := limit_labels(settings.judging):
            raise UsageError(f"{accuracy_limits[0]} compares outputs with a baseline's. Give the case a baseline.")
        elif not has_own_checks:
            raise UsageError(
                "This case checks nothing. Give it a baseline, a limit (require) or expected outputs (expect)."
            )
        if has_own_checks or self._options.time_unchanged:
            steps.append(Benchmarking((replace(candidate, settings=self._for_benchmarking(settings)),)))
        # Last, since an earlier load in the case's process would lower the benchmark's load time and memory.
        if isinstance(steps[0], Unchanged | New):
            steps.append(RunningOnce((candidate,), is_new=isinstance(steps[0], New)))
        return Case(entry.name, tuple(steps), self._suite.folder, notices)

    def _against(self, entry: Entry, against: Against, candidate: Subject, notices: Notices) -> Step:
        candidate = replace(candidate, settings=candidate.settings.overridden_by(against.limits))
        accepted = tuple(self._suite.accepted.get(entry.name, ()))
        terms = Terms(
            accepted=accepted,
            least_seconds=self._options.least_seconds,
            guards_outputs=True,
            case=entry.name,
            against=against.baseline,
        )
        source, path, before = entry.model, candidate.path, entry.baseline_settings
        if against.baseline:
            origin = self._origin(entry, against, candidate)
            terms = replace(terms, commit=origin.commit)
            notices.take(origin.notices)
            if origin.path is None:
                return New((candidate,), terms)
            source, path = origin.source, origin.path
            self._note_changed_configuration(candidate.path, origin, notices)
            if entry.genai_config and (earlier := self.baselines.file_beside(origin, entry.genai_config.name)):
                # A change to its session options is a change to the model.
                given = entry.settings.without(*entry.genai_config.keys)
                before = genai.with_its_options(given, earlier.parent).overridden_by(entry.baseline_options)
        name = f"{entry.name} (baseline{f' {against.baseline}' if against in entry.baselines[1:] else ''})"
        baseline = Subject(
            name, source, path, _for_comparing(before.overridden_by(against.limits)), relative=candidate.path
        )
        if baseline.settings != candidate.settings or not have_same_files(path, candidate.path):
            return Comparing((baseline, candidate), terms)
        if self._options.against and Path(self._options.against).is_file() and path.absolute() == candidate.path:
            raise UsageError(f"--against names {entry.model} itself. Give an earlier version of the model.")
        return Unchanged((baseline, candidate), terms)

    def _origin(self, entry: Entry, against: Against, candidate: Subject) -> Baseline:
        libraries = candidate.settings.session.custom_ops
        earlier_decoder = self.baselines.decoder_of(against.baseline, entry.source) if entry.genai_config else None
        shared_libraries = libraries if libraries == entry.baseline_settings.session.custom_ops else ()
        origin = self.baselines.find(against.baseline, earlier_decoder or entry.model, shared_libraries)
        self.origins.setdefault(entry.name, []).append(origin)
        accuracy_limits = limit_labels(candidate.settings.judging)
        if origin.is_ignored:
            message = f"Git ignores {entry.model}, so it can never have a baseline."
            cure = "Commit it, or give the case a folder as its baseline."
            if accuracy_limits:
                raise UsageError(f"{message} {accuracy_limits[0]} needs one. {cure}")
            origin.notices.add("model-ignored", f"{message} {cure}")
        if origin.is_only_linked and accuracy_limits:
            raise UsageError(
                f"Git keeps only a link to {entry.model}, so {accuracy_limits[0]} cannot be checked. "
                "Commit the file itself, or give the case a folder as its baseline."
            )
        if origin.is_empty_folder and accuracy_limits:
            raise UsageError(
                f"The baseline {against.baseline} holds no model, so {accuracy_limits[0]} cannot be checked."
            )
        return origin

    def _note_changed_configuration(self, model: Path, origin: Baseline, notices: Notices) -> None:
        """Both sides are fed the same inputs, so other sizes in a file beside the model would go unseen."""
        for path in (config.folder_of(model) / name for name in config.NAMES):
            name = os.path.relpath(path, model.parent)
            earlier = self.baselines.file_beside(origin, name) if path.is_file() else None
            if earlier and config.sizes_in(earlier) != config.sizes_in(path):
                notices.add(
                    "config-changed",
                    f"{path.name} gives other sizes than it did in the baseline. Both sides get the same inputs, so "
                    "what that costs is not measured. To limit it, give the case a limit with require.",
                )

    def _for_benchmarking(self, settings: Settings) -> Settings:
        measuring = settings.only(BENCH_KEYS)
        if not settings.outputs.expect:
            measuring = measuring.without("postprocess", "dequantize-output")
        if not (measuring.length.cold or "cold" in measuring.judged_metrics):
            measuring = measuring.without("evict-cache")
        if settings.limits.all or settings.load.iterations or settings.length.duration or self._options.time_unchanged:
            return measuring
        return measuring.updated({"duration": "200ms"})


def _for_comparing(settings: Settings) -> Settings:
    return settings.only(COMPARE_KEYS if settings.judging.metric == "cold" else COMPARE_KEYS - {"evict-cache"})
