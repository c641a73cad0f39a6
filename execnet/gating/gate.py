"""`gate`: may this change merge?"""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path

from ..comparing.agreement import limit_labels
from ..graph import config
from ..measuring import context, overwriting
from ..measuring.subject import Subject
from ..process.launcher import Launcher
from ..results.records import Acceptance, Problem, Result, Shard
from ..sources import genai
from ..stats.sequential import ALPHA
from ..support import progress
from ..support.errors import ExecnetError, UsageError
from .baselines import Baseline, Baselines, have_same_files, matches, refuse_ambiguous
from .job import CASE_TIMEOUT_SECONDS, Job, failed, file_sha256, has_own_checks, import_for_jobs, run_job
from .merging import NOTHING_CHECKED
from .suite import GateCase, Suite


@dataclass(frozen=True)
class GateOptions:
    against: str | None = None
    calibrate: bool = False
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    case_timeout: float | None = None
    time_unchanged: bool = False
    only: Sequence[str] = ()
    baseline_options: Mapping[str, object] = field(default_factory=dict)
    least_seconds: float = 0.0
    """For each comparison, even if its verdict comes sooner."""
    on_case: Callable[[Result, int, int], None] | None = None
    """Gets a case's own result as it ends, how many cases have ended, and how many there are."""


def gate(suite: Suite, options: GateOptions) -> Result:
    result = context.new_result("calibrate" if options.calibrate else "gate")
    result.warnings += suite.warnings
    cases = _with_baseline(suite, options)
    if options.only:
        names = [case.name for case in cases]
        suite = replace(suite, cases=cases).only(options.only)
        cases, chosen = suite.cases, {case.name for case in suite.cases}
        result.skipped_cases = [name for name in names if name not in chosen]
    if options.against and all(case.baseline is False for case in cases):
        result.warnings.append(
            "--against has no effect, because every case has baseline = false. Nothing was compared."
        )
    ours = [case.name for case in cases]
    if options.shard:
        index, count = options.shard
        result.shard, ours = Shard(index, count, suite.fingerprint()), sorted(ours)[index - 1 :: count]
    try:
        jobs, failures = _plan(result, suite, cases, ours, options)
        parts_left = Counter([*(job.name for job in jobs), *(each.cases[0] for each in failures)])
        own_results = {name: Result(kind=result.kind) for name in parts_left}
        for found in chain(failures, _results(jobs, options.cluster)):
            result.absorb(found)
            if not found.complete:
                break
            (name,) = found.cases
            own_results[name].absorb(found)
            parts_left[name] -= 1
            if options.on_case and not parts_left[name]:
                options.on_case(own_results[name], len(parts_left) - len(+parts_left), len(parts_left))
    except KeyboardInterrupt:
        result.complete = False
    result.cases.sort(key={name: place for place, name in enumerate(ours)}.__getitem__)
    if result.complete and not (result.shard or result.errors or result.checked_anything):
        result.errors.append(Problem("", NOTHING_CHECKED, UsageError.exit_code))
    return result


def _with_baseline(suite: Suite, options: GateOptions) -> list[GateCase]:
    against = options.against
    cases = [
        replace(case, baseline_options={**case.baseline_options, **options.baseline_options}) for case in suite.cases
    ]
    if against:
        path = Path(against)
        if path.is_dir():
            refuse_ambiguous(against, Path())
        is_a_path = path.is_dir() or (path.is_file() and bool(path.suffix))
        baseline = str(path.absolute()) if is_a_path else against
        cases = [case if case.baseline is False else replace(case, baseline=baseline) for case in cases]
    baselines = Baselines(suite.folder)

    def is_an_earlier_model(case: GateCase) -> bool:
        places = [case.baseline, *(each.baseline for each in case.later_baselines)]
        return bool(case.patterns) and any(baselines.lies_in(place, case.model) for place in places if place)

    # A pattern that matches nothing but such files is a mistake, which its cases must report.
    others = [case for case in cases if not is_an_earlier_model(case)]
    patterns = {pattern for case in others for pattern in case.patterns if matches(case.source, pattern)}
    names = {case.name for case in others}
    return [case for case in cases if case.name in names or not any(matches(case.source, each) for each in patterns)]


def _plan(
    result: Result, suite: Suite, cases: list[GateCase], ours: list[str], options: GateOptions
) -> tuple[list[Job], list[Result]]:
    """Find every case's files, also those of other shards. Returns our jobs, and the results of those that failed."""
    baselines, is_ours = Baselines(suite.folder), set(ours)
    jobs: dict[str, list[Job]] = {}
    failures = []
    for case in cases:
        try:
            jobs[case.name] = _jobs(case, suite.folder, baselines, suite.accepted.get(case.name, []), options)
        except ExecnetError as error:
            if case.name in is_ours:
                failures.append(failed(case.name, error))
    every_job = [job for own in jobs.values() for job in own]
    subjects = [side for job in every_job for side in (job.candidate, job.baseline) if side]
    overwriting.refuse(subjects, [suite.path], suite.folder)
    if result.shard:
        hash_file = cache(file_sha256)  # cases often share their data
        hashes = {name: "".join(job.fingerprint(hash_file) for job in own) for name, own in jobs.items()}
        result.shard.case_sha256 = {name: each for name, each in hashes.items() if each}
    if not options.calibrate:
        first_jobs = {name: own[0] for name, own in jobs.items()}
        if not options.only:
            result.removed = _removed(cases, first_jobs, baselines)
        result.warnings += _doubts(list(first_jobs.values()), options) + _unused_baselines(every_job)
    # Shared over the whole suite, however it is split, so that it has the false-alarm rate of one comparison.
    alpha = ALPHA / max(1, sum(job.is_compared for job in every_job))
    return [replace(job, alpha=alpha) for name in ours for job in jobs.get(name, ())], failures


def _removed(cases: list[GateCase], jobs: dict[str, Job], baselines: Baselines) -> list[str]:
    renamed = {job.origin.earlier_name for job in jobs.values() if job.origin and job.origin.earlier_name}
    searches = {(case.baseline, pattern) for case in cases if case.baseline for pattern in case.patterns}
    removed: set[str] = set()
    for baseline, pattern in searches:
        with suppress(ExecnetError):  # the cases report a baseline that cannot be read
            removed.update(baselines.removed(baseline, pattern, renamed))
    return sorted(removed)


def _doubts(jobs: list[Job], options: GateOptions) -> list[str]:
    """Signs that the baseline of the whole suite is not the one that was meant."""
    doubts = []
    origins = [(job, job.origin) for job in jobs if job.origin]
    if options.against == "":
        doubts.append("--against is empty, so the gate file's baseline is used. Is a variable not set?")
    if origins and all(job.identical and origin.is_head for job, origin in origins):
        doubts.append(
            "The baseline is the commit that is checked out, so every model was compared with itself. "
            "To judge the last commit, compare with the one before it: execnet gate --against HEAD~1"
        )
    if origins and all(origin.path is None for _, origin in origins):
        doubts.append("The baseline has none of these models, so nothing was compared. Check that it is the right one.")
    shared = Counter(
        origin.earlier_name for _, origin in {job.candidate.path: (job, origin) for job, origin in origins}.values()
    )
    doubts += [f"Several models have {path} as their baseline." for path, count in shared.items() if path and count > 1]
    return doubts


def _unused_baselines(jobs: list[Job]) -> list[str]:
    later = [job for job in jobs if job.is_later]
    unused = {job.against for job in later} - {job.against for job in later if job.baseline}
    return [f"The baseline {each} has none of these models. Check that it is the right one." for each in sorted(unused)]


def _results(jobs: Sequence[Job], cluster: str | None) -> Iterator[Result]:
    if cluster:
        from .cluster import run_on_cluster

        yield from run_on_cluster(jobs, cluster)
        return
    with Launcher(import_for_jobs) as launcher:
        for done, job in enumerate(jobs):
            progress.report(job.name, done / len(jobs))
            yield run_job(job, launcher)


def _jobs(
    case: GateCase, folder: Path, baselines: Baselines, accepted: list[Acceptance], options: GateOptions
) -> list[Job]:
    """One for each baseline."""
    versions = case.against_each_baseline()[: 1 if options.calibrate else None]
    return [
        replace(
            _job(each, folder, baselines, options),
            against=each.baseline or "",
            is_later=place > 0,
            accepted=() if options.calibrate else tuple(accepted),
            least_seconds=math.inf if options.calibrate else options.least_seconds,
        )
        for place, each in enumerate(versions)
    ]


def _job(case: GateCase, folder: Path, baselines: Baselines, options: GateOptions) -> Job:
    if case.missing:
        raise UsageError(f"No file matches {case.model}. Check the path, which starts from the gate file's folder.")
    settings = case.settings.updated(case.candidate_options)
    candidate = Subject(case.name, case.model, baselines.locate(case.model), settings)
    timeout = options.case_timeout or CASE_TIMEOUT_SECONDS
    job = Job(case.name, candidate, None, folder, timeout, always_timed=options.time_unchanged)
    if options.calibrate:
        return replace(job, baseline=replace(candidate, name=f"{case.name} (itself)"), calibrating=True)
    accuracy_limits = limit_labels(settings.judging)
    if not case.compares:
        if accuracy_limits:
            raise UsageError(f"{accuracy_limits[0]} compares outputs with a baseline's. Give the case a baseline.")
        if not has_own_checks(case.settings):
            raise UsageError(
                "This case checks nothing. Give it a baseline, a limit (require) or expected outputs (expect)."
            )
        return job
    before = case.settings.updated(case.baseline_options)
    source, path = case.model, candidate.path
    if case.baseline:
        same_libraries = before.session.custom_ops == settings.session.custom_ops
        earlier_decoder = baselines.decoder_of(case.baseline, case.source) if case.genai_config else None
        origin = baselines.find(
            case.baseline, earlier_decoder or case.model, settings.session.custom_ops if same_libraries else ()
        )
        job = replace(job, origin=origin)
        if origin.is_ignored:
            message = f"Git ignores {case.model}, so it can never have a baseline."
            cure = "Commit it, or give the case a folder as its baseline."
            if accuracy_limits:
                raise UsageError(f"{message} {accuracy_limits[0]} needs one. {cure}")
            origin.warnings.append(f"{message} {cure}")
        if origin.is_only_linked and accuracy_limits:
            raise UsageError(
                f"Git keeps only a link to {case.model}, so {accuracy_limits[0]} cannot be checked. "
                "Commit the file itself, or give the case a folder as its baseline."
            )
        if origin.is_empty_folder and accuracy_limits:
            raise UsageError(f"The baseline {case.baseline} holds no model, so {accuracy_limits[0]} cannot be checked.")
        if origin.path is None:
            return job
        source, path = origin.source, origin.path
        origin.warnings += _changed_configuration(candidate.path, origin, baselines)
        if case.genai_config and (earlier := baselines.file_beside(origin, case.genai_config.name)):
            # A change to its session options is a change to the model.
            given = case.settings.updated(dict.fromkeys(case.genai_config.keys))
            before = genai.with_its_options(given, earlier.parent).updated(case.baseline_options)
    baseline = Subject(f"{case.name} (baseline)", source, path, before, relative=candidate.path)
    identical = before == settings and have_same_files(path, candidate.path)
    if identical and options.against and Path(options.against).is_file() and path.absolute() == candidate.path:
        raise UsageError(f"--against names {case.model} itself. Give an earlier version of the model.")
    return replace(job, baseline=baseline, identical=identical)


def _changed_configuration(model: Path, origin: Baseline, baselines: Baselines) -> list[str]:
    """Both sides are fed the same inputs, so other sizes in a file beside the model would go unseen."""
    warnings = []
    for path in (config.folder_of(model) / name for name in config.NAMES):
        earlier = baselines.file_beside(origin, os.path.relpath(path, model.parent)) if path.is_file() else None
        if earlier and config.sizes_in(earlier) != config.sizes_in(path):
            warnings.append(
                f"{path.name} gives other sizes than it did in the baseline. Both sides get the same inputs, so what "
                "that costs is not measured. To limit it, give the case a limit with require."
            )
    return warnings
