"""From an entry of the gate file to a case that can run: its baselines are found, and its steps are chosen."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Literal

from .. import runtimes
from ..cases import rules
from ..cases.case import Benchmarking, Calibrating, Case, Comparing, New, RunningOnce, Step, Unchanged
from ..comparing.agreement import limit_labels
from ..comparing.terms import Terms
from ..graph.config import read_config
from ..measuring.subject import Subject, own_settings
from ..results.result import Result
from ..settings import BENCH_KEYS, COMPARE_KEYS, RUNTIME_VERSION_KEYS, SIDE_KEYS, Settings, keys_of
from ..sources.locate import locate_from
from ..support.errors import UsageError
from ..workload.encoding import tokenizers_differ
from .baselines.baseline import Baseline, have_same_files
from .baselines.places import Places
from .fetching import Fetcher
from .succession import Succession
from .suite import Against, Entry, Suite
from .upgrades import on_its_pin

_SIZES = {"dim", "input-tensor-shape", "fill", "prompt-tokens", "new-tokens"}
_DATA = ("input-tensor-data", "inputs", "prompt", "feed")
_HOW_IT_RUNS = (SIDE_KEYS - keys_of("inputs", "length")) - {
    "save-optimized-model",
    "timeout",
    "log-severity",
    "log-verbosity",
    "log-id",
}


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


def check_rules(entry: Entry, folder: Path, options: GateOptions) -> None:
    """Before any model is looked for, so that a slip in the last case does not wait for the others to run."""
    try:
        sides = [
            own_settings(str(folder / entry.model), each)
            for each in (entry.baseline_settings, entry.candidate_settings)
        ]
        rules.check("gate", sides[1:])
        if entry.compares or options.calibrate:
            for against in entry.baselines or [Against("")]:
                rules.check("compare", [_for_comparing(each.overridden_by(against.limits)) for each in sides])
    except UsageError as error:
        raise UsageError(f"{entry.name}: {error}") from None


class Planner:
    def __init__(self, suite: Suite, options: GateOptions, fetcher: Fetcher, *, judges_head: bool = False) -> None:
        """The suite has all its cases, also those that will not run, since any may follow an earlier one."""
        self._suite, self._options, self._fetcher = suite, options, fetcher
        self.places = Places(suite, fetcher, judges_head=judges_head)
        self.successions: dict[str, Succession] = {}
        """By the name of the baseline."""
        self.origins: dict[str, dict[str, Baseline]] = defaultdict(dict)
        """By the name of the case, and then of the baseline."""

    def case(self, entry: Entry) -> Case:
        folder = self._suite.folder.resolve()
        if entry.fetch:
            self._fetcher.fetch(entry.fetch, folder, entry.model)
        elif entry.missing:
            raise UsageError(
                f"No file matches {entry.model}. Check the path, which starts from the gate file's folder."
            )
        path = locate_from(folder, entry.model)
        whole = Subject.at(path, entry.model, entry.candidate_settings, entry.name)
        settings, candidate = whole.settings, replace(whole, settings=_for_comparing(whole.settings))
        if self._options.calibrate:
            terms = Terms(least_seconds=math.inf, explains=False, case=entry.name)
            sides = replace(candidate, name=f"{entry.name} (itself)"), candidate
            return Case(entry.name, (Calibrating(sides, terms),), self._suite.folder)
        has_own_checks = bool(settings.limits.all or settings.outputs.expect)
        steps: list[Step] = []
        if entry.compares:
            for against in entry.baselines or [Against("")]:
                steps += self._against(entry, against, candidate, self._origin(entry, against.baseline, path))
        elif accuracy_limits := limit_labels(settings.judging):
            raise UsageError(f"{accuracy_limits[0]} compares outputs with a baseline's. Give the case a baseline.")
        elif not has_own_checks:
            raise UsageError(
                "This case checks nothing. Give it a baseline, a limit (require) or expected outputs (expect)."
            )
        if steps:  # on the runtime that the change pins, like its comparisons
            pinned = (step.sides[-1].settings.only(RUNTIME_VERSION_KEYS) for step in steps)
            settings = reduce(Settings.overridden_by, pinned, settings)
            candidate = replace(candidate, settings=_for_comparing(settings))
        if has_own_checks or self._options.time_unchanged:
            steps.append(Benchmarking((replace(candidate, settings=self._for_benchmarking(settings)),)))
        # Last, since an earlier load in the case's process would lower the benchmark's load time and memory.
        if not isinstance(steps[0], Comparing):
            steps.append(RunningOnce((candidate,), is_new=isinstance(steps[0], New)))
        return Case(entry.name, tuple(steps), self._suite.folder)

    def _origin(self, entry: Entry, name: str, path: Path) -> Baseline:
        if not name:  # only the two sides' options differ
            return Baseline(entry.model, path, entry.settings)
        place = self.places.named(name)
        if name not in self.successions:
            self.successions[name] = place.succession(self._suite.entries)
        if error := self.successions[name].errors.get(entry.name):
            raise error
        self.origins[entry.name][name] = place.find(entry, self.successions[name].earlier.get(entry.name), path)
        return self.origins[entry.name][name]

    def _against(self, entry: Entry, against: Against, candidate: Subject, origin: Baseline) -> list[Step]:
        candidate = replace(candidate, settings=candidate.settings.overridden_by(against.limits))
        terms = Terms(
            accepted=tuple(self._suite.accepted.get(entry.name, ())),
            least_seconds=self._options.least_seconds,
            guards_outputs=True,
            case=entry.name,
            against=against.baseline,
            commit=origin.commit,
        )
        if origin.path is None:
            return [New((_on_its_pin(candidate, candidate, origin, "now"),), terms)]
        name = f"{entry.name} (baseline{f' {against.baseline}' if against in entry.baselines[1:] else ''})"
        earlier = _as_it_was(entry.settings, origin.settings)
        settings = _for_comparing(earlier.overridden_by(entry.baseline_options).overridden_by(against.limits))
        baseline = Subject.at(origin.path, origin.source, settings, name)
        rules.check("compare", [baseline.settings])
        baseline, candidate = (
            _on_its_pin(baseline, candidate, origin, "before"),
            _on_its_pin(candidate, baseline, origin, "now"),
        )
        before, now = (read_config(side.path, {}) for side in (baseline, candidate))
        if not (before.facts or origin.has_own_config):
            baseline, before = replace(baseline, relative=candidate.path), now
        sides, is_same_model = (baseline, candidate), have_same_files(baseline.path, candidate.path)
        if earlier.inputs == entry.settings.inputs and before.sizes == now.sizes:
            is_unchanged = is_same_model and baseline.settings == candidate.settings and before == now
            is_unchanged = is_unchanged and not tokenizers_differ(baseline.path, candidate.path)
            return [Unchanged(sides, terms) if is_unchanged else Comparing(sides, terms)]
        # Larger inputs cost time. Smaller ones could hide a slower model, and leave no outputs to compare.
        steps: list[Step] = [Comparing(sides, replace(terms, shares_inputs=False))]
        if not is_same_model or baseline.settings.without(*_SIZES) != candidate.settings.without(*_SIZES):
            on_its_inputs = replace(terms, shares_inputs=True, against=f"{against.baseline} on its inputs")
            steps.append(Comparing(sides, on_its_inputs))
        return steps

    def _for_benchmarking(self, settings: Settings) -> Settings:
        measuring = settings.only(BENCH_KEYS)
        if not settings.outputs.expect:
            measuring = measuring.without("postprocess", "dequantize-output")
        if not (measuring.length.cold or "cold" in measuring.judged_metrics):
            measuring = measuring.without("evict-cache")
        if settings.limits.all or settings.load.iterations or settings.length.duration or self._options.time_unchanged:
            return measuring
        return measuring.updated({"duration": "200ms"})


def _on_its_pin(side: Subject, other: Subject, origin: Baseline, when: Literal["before", "now"]) -> Subject:
    """If the project's pin of its runtime has changed since the baseline."""
    runtime = runtimes.for_file(side.path).name
    if origin.pins is None or runtime not in RUNTIME_VERSION_KEYS or side.settings[runtime]:
        return side
    if side.settings.session.python not in (None, other.settings.session.python):
        return side  # the user has given this side an environment of its own
    upgrade = origin.pins.upgrade(runtime)
    return replace(side, settings=on_its_pin(side.settings, runtime, getattr(upgrade, when))) if upgrade else side


def _as_it_was(now: Settings, earlier: Settings) -> Settings:
    """The baseline runs as it did. Today's limits judge it, and it gets today's data."""
    is_fed_alike = all(earlier[key] == now[key] for key in _DATA) and earlier.inputs.generates == now.inputs.generates
    keys = _HOW_IT_RUNS | _SIZES if is_fed_alike else _HOW_IT_RUNS
    return now.without(*keys).overridden_by(earlier.only(keys))


def _for_comparing(settings: Settings) -> Settings:
    return settings.only(COMPARE_KEYS if settings.judging.metric == "cold" else COMPARE_KEYS - {"evict-cache"})
