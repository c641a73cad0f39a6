"""One case of a gate, from its found files to its result. It runs in a process of its own."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .. import runtimes
from ..benchmarking import bench
from ..cases import rules
from ..comparing import compare
from ..comparing.agreement import limit_labels
from ..measuring import context
from ..measuring.option_files import files_named_by
from ..measuring.record import build_run
from ..measuring.subject import Subject
from ..measuring.survey import run_once
from ..process.child import where_it_must_run
from ..process.launcher import Launcher, can_fork
from ..results.records import Acceptance, Check, Comparison, NotChecked, Result
from ..settings import BENCH_KEYS, COMPARE_KEYS, Settings
from ..stats.sequential import ALPHA
from ..support.errors import ExecnetError, ModelError
from ..support.options import show_duration
from ..workload.kinds import compared_metrics
from .baselines import Baseline

CASE_TIMEOUT_SECONDS = 900.0


@dataclass(frozen=True)
class Job:
    """Ready to run, here or on another machine."""

    name: str
    candidate: Subject
    baseline: Subject | None
    folder: Path
    timeout: float = CASE_TIMEOUT_SECONDS
    alpha: float = ALPHA
    calibrating: bool = False
    origin: Baseline | None = None
    identical: bool = False
    """Both sides have the same files, settings and runtime."""
    always_timed: bool = False
    """Someone keeps a history of its figures, so it is benchmarked in the same way whether or not it has changed."""
    against: str = ""
    is_later: bool = False
    """It compares with a second or later baseline. The first job of its case does all else."""
    accepted: tuple[Acceptance, ...] = ()
    least_seconds: float = 0.0

    @property
    def is_compared(self) -> bool:
        return self.baseline is not None and not self.identical

    @property
    def is_new(self) -> bool:
        return self.origin is not None and self.baseline is None

    def fingerprint(self, hash_file: Callable[[Path], bytes]) -> str:
        """Of both sides' models, options and data, wherever those lie."""
        digest = hashlib.sha256(repr(self.accepted).encode(errors="replace") if self.accepted else b"")
        for side in filter(None, (self.candidate, self.baseline)):
            digest.update(repr(sorted(side.settings.changed().items())).encode(errors="replace"))
            try:
                paths = [
                    *runtimes.open_model(side.source, side.path).files,
                    *files_named_by(side.settings, self.folder),
                ]
                for path in paths:
                    digest.update(hash_file(path))
            except (ExecnetError, OSError):
                return ""
        return digest.hexdigest()


def file_sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def has_own_checks(settings: Settings) -> bool:
    """Checks that need no baseline."""
    return bool(settings.limits.require or settings.limits.threshold_time or settings.outputs.expect)


def failed(name: str, error: ExecnetError) -> Result:
    verdict = Comparison("", name, "", "error", case=name, note=str(error))
    return Result(cases=[name], comparisons=[verdict], errors=[context.problem(name, error)])


def import_for_jobs() -> None:
    """For a fork server. A runtime that is missing is reported by the case that needs it."""
    for runtime in runtimes.RUNTIMES:
        with suppress(ExecnetError):
            runtime.import_library()


def run_job(job: Job, launcher: Launcher) -> Result:
    """In a process of its own, so that a crash or a hang fails this case and no other."""
    settings = job.candidate.settings
    # A case's own limits may be on its load time or its memory, and a device's driver must not come through a fork.
    fresh = has_own_checks(settings) or job.always_timed or not can_fork(settings)
    try:
        with launcher.start(Settings(), job.folder, fresh=fresh) as process:
            return process.call_interruptibly(judge, job, timeout=job.timeout)
    except TimeoutError:
        return failed(job.name, ModelError(f"It ran past --case-timeout {show_duration(job.timeout)}, and was ended."))
    except ExecnetError as error:
        return failed(job.name, error)


def judge(job: Job) -> Result:
    result = Result(cases=[job.name])
    settings = job.candidate.settings
    rules.check("gate", [settings])
    if job.baseline is not None and job.is_compared:
        _compare(result, job, job.baseline)
    elif job.baseline is not None:
        result.comparisons.append(_unchanged(job, job.baseline))
        result.checks += [
            Check(job.name, label, True, "unchanged", job.against) for label in limit_labels(settings.judging)
        ]
    elif job.origin is not None:
        note = f"There is no such model in {job.origin.source.removesuffix(':' + job.candidate.source)}."
        result.comparisons.append(Comparison(job.origin.source, job.name, settings.judging.metric, "new", note=note))
        for label in limit_labels(settings.judging):
            result.not_checked.append(NotChecked(job.name, label, "the model is new, so it has no baseline"))
    if job.is_later:
        result.runs.clear()  # readers of a result expect one run under the name of a case
        _label(result, job)
        return result
    is_benchmarked = has_own_checks(settings) or job.always_timed
    if result.complete and is_benchmarked and not job.calibrating:
        rules.check("bench", [_for_benchmarking(job)])
        found = bench.bench([replace(job.candidate, settings=_for_benchmarking(job))])
        if result.runs:  # only the interleaved runs may be read against each other
            found.runs[0].name = f"{job.name} (alone)"
        result.absorb(found)
    # Afterwards, since an earlier load in this process would lower the benchmark's load time and memory.
    if (job.identical or job.is_new) and result.complete and not result.errors:
        _run_once(result, job, keep_run=not is_benchmarked)
    _label(result, job)
    return result


def _compare(result: Result, job: Job, baseline: Subject) -> None:
    sides = [replace(side, settings=_for_comparing(side.settings)) for side in (baseline, job.candidate)]
    rules.check("compare", [side.settings for side in sides])
    if job.is_later:
        sides[0] = replace(sides[0], name=f"{job.name} (baseline {job.against})")
    found = compare.compare(
        sides,
        alpha=job.alpha,
        explain=not job.calibrating,
        least_seconds=job.least_seconds,
        in_a_gate=True,
        accepted=job.accepted,
    )
    for check in found.checks:
        check.against = job.against
    result.absorb(found)


def _unchanged(job: Job, baseline: Subject) -> Comparison:
    options = job.candidate.settings.judging
    return Comparison(
        baseline.name,
        job.name,
        compared_metrics(job.candidate.settings)[0],
        "same",
        1.0,
        1.0,
        1.0,
        tolerance=options.tolerance,
        identical=True,
    )


def _run_once(result: Result, job: Job, *, keep_run: bool) -> None:
    """For a model that has nothing to be timed against: it must still load and run."""
    subject = replace(job.candidate, settings=_for_comparing(job.candidate.settings))
    facts, not_finite = where_it_must_run(subject.settings, run_once, subject, job.is_new)
    if keep_run:
        context.add_run(result, build_run(facts), facts.notices)
    detail = f"'{not_finite[0]}' holds NaN or Inf" if not_finite else "it loads and runs"
    if job.is_new:
        result.checks.append(Check(job.name, "finite outputs", not not_finite, detail))
    elif not_finite:
        result.warnings.append(f"The output {detail}, as it did before. Check the inputs.")


def _label(result: Result, job: Job) -> None:
    if job.origin is not None:
        result.warnings += job.origin.warnings
    for comparison in result.comparisons:
        comparison.case, comparison.baseline_commit = job.name, job.origin.commit if job.origin else ""
        comparison.against = job.against
        if job.calibrating:
            comparison.note = _holdable(comparison)
    for run in result.runs:
        run.machine = context.machine()
    warnings = (each if each.startswith(job.name) else f"{job.name}: {each}" for each in result.warnings)
    result.warnings = list(dict.fromkeys(warnings))
    for problem in result.errors:
        problem.run = job.name


def _for_comparing(settings: Settings) -> Settings:
    comparing = settings.only(COMPARE_KEYS)
    return comparing if settings.judging.metric == "cold" else comparing.updated({"evict-cache": None})


def _for_benchmarking(job: Job) -> Settings:
    settings = job.candidate.settings
    measuring = settings.only(BENCH_KEYS)
    if not settings.outputs.expect:
        measuring = measuring.updated({"postprocess": None, "dequantize-output": None})
    if not (measuring.length.cold or any(limit.metric == "cold" for limit in settings.limits.require)):
        measuring = measuring.updated({"evict-cache": None})
    has_limits = settings.limits.require or settings.limits.threshold_time
    if has_limits or settings.load.iterations or settings.length.duration or job.always_timed:
        return measuring
    return measuring.updated({"duration": "200ms"})


def _holdable(comparison: Comparison) -> str:
    def reach_of(found: Comparison) -> float:
        return max(max(each.high or math.inf, 1 / (each.low or 1)) - 1 for each in (found, *found.groups))

    reach = min(reach_of(found) for found in (comparison, comparison.one_thread) if found)
    if math.isinf(reach):
        return "There were too few rounds to say what tolerance this runner can hold. Raise the budget."
    return f"This runner can hold a tolerance of {math.ceil(reach * 200 + 1e-9) / 2:g}% within the budget."
