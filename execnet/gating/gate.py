"""`gate`: may this change merge?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparing.saved import NOTHING_CHECKED
from ..measuring import context
from ..measuring.subject import Subject
from ..process.launcher import Launcher
from ..results import Problem, Result, Shard
from ..stats.sequential import ALPHA
from ..support import progress
from ..support.errors import ExecnetError, UsageError
from . import baselines
from .gate_file import GateCase, Suite
from .job import CASE_TIMEOUT_SECONDS, NEED_A_BASELINE, Job, failed, has_own_checks, import_for_jobs, run_job


@dataclass(frozen=True)
class GateOptions:
    against: str | None = None
    calibrate: bool = False
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    case_timeout: float | None = None
    time_unchanged: bool = False


def gate(suite: Suite, options: GateOptions) -> Result:
    result = context.new_result("calibrate" if options.calibrate else "gate")
    cases = suite.cases
    if options.against:
        against = str(Path(options.against).absolute()) if Path(options.against).is_dir() else options.against
        cases = [replace(case, baseline=against) for case in cases]
    ours = [case.name for case in cases]
    if options.shard:
        index, count = options.shard
        result.shard, ours = Shard(index, count, suite.fingerprint()), sorted(ours)[index - 1 :: count]
    try:
        jobs: dict[str, Job] = {}
        for case in cases:
            try:
                jobs[case.name] = _job(case, suite.folder, options)
            except ExecnetError as error:
                if case.name in ours:
                    result.absorb(failed(case.name, error))
        # Shared over the whole suite, however it is split, so that it has the false-alarm rate of one comparison.
        alpha = ALPHA / max(1, sum(job.is_compared for job in jobs.values()))
        for found in _results([replace(jobs[name], alpha=alpha) for name in ours if name in jobs], options.cluster):
            result.absorb(found)
            if not found.complete:
                break
    except KeyboardInterrupt:
        result.complete = False
    result.cases.sort(key={name: place for place, name in enumerate(ours)}.__getitem__)
    if result.complete and not (result.shard or result.errors or result.checked_anything):
        result.errors.append(Problem("", NOTHING_CHECKED, UsageError.exit_code))
    return result


def _results(jobs: Sequence[Job], cluster: str | None) -> Iterator[Result]:
    if cluster:
        from .cluster import run_on_cluster

        yield from run_on_cluster(jobs, cluster)
        return
    with Launcher(import_for_jobs) as launcher:
        for done, job in enumerate(jobs):
            progress.report(job.name, done / len(jobs))
            yield run_job(job, launcher)


def _job(case: GateCase, folder: Path, options: GateOptions) -> Job:
    if case.missing:
        raise UsageError(f"No file matches {case.model}. Check the path, which starts from the gate file's folder.")
    settings = case.settings.updated(case.candidate_options)
    candidate = Subject(case.name, case.model, baselines.find(case.model, folder), settings)
    timeout = options.case_timeout or CASE_TIMEOUT_SECONDS
    job = Job(case.name, candidate, None, folder, timeout, always_timed=options.time_unchanged)
    if options.calibrate:
        return replace(job, baseline=replace(candidate, name=f"{case.name} (itself)"), calibrating=True)
    if not case.compares:
        if unmet := [key for key in NEED_A_BASELINE if key in case.settings.changed()]:
            raise UsageError(f"{unmet[0]} compares outputs with a baseline's. Give the case a baseline.")
        if not has_own_checks(case.settings):
            raise UsageError(
                "This case checks nothing. Give it a baseline, a limit (require) or expected outputs (expect)."
            )
        return job
    source, path = case.model, candidate.path
    if case.baseline:
        source, found = baselines.find_baseline(case.baseline, case.model, folder)
        if found is None:
            return replace(job, new_since=source)
        path = found
    baseline = Subject(f"{case.name} (baseline)", source, path, case.settings.updated(case.baseline_options))
    identical = baseline.settings == candidate.settings and baselines.have_same_files(path, candidate.path)
    return replace(job, baseline=baseline, identical=identical)
