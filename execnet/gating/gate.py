"""`gate`: may this change merge?"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..benchmarking import bench as measure
from ..comparing import compare
from ..comparing.saved import NOTHING_CHECKED
from ..graph.model_file import SCHEMES, locate
from ..measuring import context, rules
from ..measuring.subject import Subject
from ..process.child import Child
from ..results import Comparison, Problem, Result, Shard
from ..settings import BENCH_KEYS, COMPARE_KEYS, Settings
from ..sources import git as history
from ..stats.sequential import ALPHA
from ..support import progress
from ..support.errors import ExecnetError, ModelError, UsageError
from ..support.options import show_duration
from .gate_file import GateCase, Suite

CASE_TIMEOUT_SECONDS = 900.0
_NEED_A_BASELINE = ("max-abs-error", "min-cosine", "min-top1-agreement")


@dataclass(frozen=True)
class Job:
    """One case with its files found, ready to run here or on another machine."""

    name: str
    candidate: Subject
    baseline: Subject | None
    folder: Path
    alpha: float
    timeout: float
    calibrating: bool = False
    new_since: str = ""


@dataclass(frozen=True)
class GateOptions:
    against: str | None = None
    calibrate: bool = False
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    case_timeout: float | None = None


def gate(suite: Suite, options: GateOptions) -> Result:
    result = context.new_result("calibrate" if options.calibrate else "gate")
    cases = suite.cases
    if options.against:
        against = str(Path(options.against).absolute()) if Path(options.against).is_dir() else options.against
        cases = [replace(case, baseline=against) for case in cases]
    # Shared over the whole suite, however it is split, so that the suite has the false-alarm rate of one comparison.
    alpha = ALPHA / max(1, sum(case.compares or options.calibrate for case in cases))
    if options.shard:
        index, count = options.shard
        result.shard, cases = (
            Shard(index, count, suite.fingerprint()),
            sorted(cases, key=lambda case: case.name)[index - 1 :: count],
        )
    jobs = []
    try:
        for case in cases:
            try:
                jobs.append(_job(case, suite.folder, alpha, options))
            except ExecnetError as error:
                result.absorb(failed(case.name, error))
        for found in _results(jobs, options.cluster):
            result.absorb(found)
            result.versions = found.versions | result.versions
            if not found.complete:
                break
    except KeyboardInterrupt:
        result.complete = False
    place = {case.name: at for at, case in enumerate(cases)}
    result.cases.sort(key=place.__getitem__)
    if result.complete and not (result.shard or result.errors or result.checked_anything):
        result.errors.append(Problem("", NOTHING_CHECKED, UsageError.exit_code))
    return result


def _results(jobs: Sequence[Job], cluster: str | None) -> Iterator[Result]:
    if cluster:
        from .cluster import run_on_cluster

        yield from run_on_cluster(jobs, cluster)
        return
    for done, job in enumerate(jobs):
        progress.report(job.name, done / len(jobs))
        yield run_job(job)


def _job(case: GateCase, folder: Path, alpha: float, options: GateOptions) -> Job:
    if case.missing:
        raise UsageError(f"No file matches {case.model}. Check the path, which starts from the gate file's folder.")

    def subject(name: str, source: str, path: Path, side: dict[str, object]) -> Subject:
        return Subject(name, source, path, case.settings.updated(side))

    candidate = subject(case.name, case.model, _find(case.model, folder), case.candidate_options)
    job = Job(
        case.name, candidate, None, folder, alpha, options.case_timeout or CASE_TIMEOUT_SECONDS, options.calibrate
    )
    if options.calibrate:
        return replace(job, baseline=replace(candidate, name=f"{case.name} (itself)"))
    if not case.compares:
        if unmet := [key for key in _NEED_A_BASELINE if key in case.settings.changed()]:
            raise UsageError(f"{unmet[0]} compares outputs with a baseline's. Give the case a baseline.")
        if not _has_own_checks(case.settings):
            raise UsageError(
                "This case checks nothing. Give it a baseline, a limit (require) or expected outputs (expect)."
            )
        return job
    source, path = _baseline(case.baseline, case.model, folder) if case.baseline else (case.model, candidate.path)
    if path is None:
        return replace(job, new_since=source)
    return replace(job, baseline=subject(f"{case.name} (baseline)", source, path, case.baseline_options))


def _has_own_checks(settings: Settings) -> bool:
    """Checks that need no baseline."""
    return bool(settings.limits.require or settings.limits.threshold_time or settings.outputs.expect)


def _find(source: str, folder: Path) -> Path:
    if not source.startswith("git:"):
        return folder / locate(source)
    ref, _, name = source.removeprefix("git:").partition(":")
    if (path := history.extract(ref, folder / name)) is None:
        raise UsageError(f"{name} is not in the commit {ref}. Check the path.")
    return path


def _baseline(baseline: str, model: str, folder: Path) -> tuple[str, Path | None]:
    """Its name, and its file; None if the model is new since then."""
    if baseline.startswith(("example:", "hf:")) or baseline.count(":") >= 2 or (folder / baseline).is_file():
        return baseline, _find(baseline, folder)
    if (folder / baseline).is_dir():
        beside = (folder / baseline / name for name in (model, Path(model).name) if not os.path.isabs(name))
        return baseline, next((path for path in beside if path.is_file()), None)
    if baseline.endswith((".onnx", ".ort", "/")) or baseline.startswith((".", "/")):
        raise UsageError(f"The baseline {baseline} does not exist. Check the path.")
    if model.startswith(SCHEMES):
        raise UsageError(f"{model} has no history in this repository. Give the case a model file as its baseline.")
    ref = baseline.removeprefix("git:")
    return f"git:{ref}:{model}", history.extract(ref, folder / model)


def failed(name: str, error: ExecnetError) -> Result:
    verdict = Comparison("", name, "", "error", case=name, note=str(error))
    return Result(cases=[name], comparisons=[verdict], errors=[context.problem(name, error)])


def run_job(job: Job) -> Result:
    """In a process of its own, so that a crash or a hang fails this case and no other."""
    try:
        with Child(Settings(), job.folder) as child:
            return child.call_patiently(_judge, job, timeout=job.timeout)
    except TimeoutError:
        return failed(job.name, ModelError(f"It ran past --case-timeout {show_duration(job.timeout)}, and was ended."))
    except ExecnetError as error:
        return failed(job.name, error)


def _judge(job: Job) -> Result:
    result = Result(cases=[job.name])
    settings = job.candidate.settings
    rules.check(settings)
    if job.baseline is not None:
        cold_only = {} if settings.judging.metric == "cold" else {"evict-cache": None}
        sides = [
            replace(side, settings=side.settings.only(COMPARE_KEYS).updated(cold_only))
            for side in (job.baseline, job.candidate)
        ]
        rules.check(sides[0].settings)
        _absorb(result, compare.compare(sides, alpha=job.alpha, explain=not job.calibrating, patient=job.calibrating))
    elif job.new_since:
        note = f"There is no such model in {job.new_since.removesuffix(':' + job.candidate.source)}."
        result.comparisons.append(Comparison(job.new_since, job.name, settings.judging.metric, "new", note=note))
    absolute = _has_own_checks(settings)
    if result.complete and (absolute or job.new_since) and not job.calibrating:
        found = measure.measure([replace(job.candidate, settings=_for_measuring(settings, absolute))])
        for run in found.runs if result.runs else ():  # only the interleaved runs may be read against each other
            run.name = f"{job.name} (alone)"
        _absorb(result, found)
    for comparison in result.comparisons:
        comparison.case = job.name
        if job.calibrating:
            comparison.note = _holdable(comparison)
    for run in result.runs:
        run.machine = context.machine()
    result.warnings = [
        each if each.startswith(job.name) else f"{job.name}: {each}" for each in dict.fromkeys(result.warnings)
    ]
    for problem in result.errors:
        problem.run = job.name
    return result


def _absorb(result: Result, found: Result) -> None:
    result.absorb(found)
    result.versions |= found.versions


def _for_measuring(settings: Settings, has_limits: bool) -> Settings:
    unused = () if settings.outputs.expect else ("postprocess", "dequantize-output")
    measuring = settings.only(BENCH_KEYS).updated(dict.fromkeys(unused))
    if not (measuring.length.cold or any(limit.startswith("cold") for limit in settings.limits.require)):
        measuring = measuring.updated({"evict-cache": None})
    timed = (
        settings.limits.require
        or settings.limits.threshold_time
        or settings.load.iterations
        or settings.length.duration
    )
    return measuring if has_limits and timed else measuring.updated({"duration": "200ms"})


def _holdable(comparison: Comparison) -> str:
    parts = (comparison, *comparison.groups)
    if not all(each.low and each.high for each in parts):
        return "There were too few rounds to say what tolerance this runner can hold. Raise the budget."
    reach = max(max(each.high or 1, 1 / (each.low or 1)) - 1 for each in parts)
    return f"This runner can hold a tolerance of {math.ceil(reach * 200 + 1e-9) / 2:g}% within the budget."
