"""Saved results: comparing them, and merging them into one."""

import math
from collections.abc import Sequence

from ..metrics import METRICS
from ..results import Comparison, Problem, Result, Run, load_result
from ..settings import Settings
from ..stats.sequential import Estimate
from ..support.errors import EXIT_CANNOT_RUN, UsageError
from ..support.units import show_percent
from . import judging

_ENGINES_AGREE_ABOVE_MS = 0.1
JUDGING_SAVED = frozenset({"metric", "tolerance", "drift", "strict", "max-undetected"})
NOTHING_CHECKED = (
    "Nothing was checked, and that is no pass. Give the cases a baseline, a limit (require) or expected outputs."
)


def compare_saved(paths: Sequence[str], settings: Settings) -> Result:
    settings.refuse_others(JUDGING_SAVED, "a comparison of saved results")
    if len(paths) < 2:
        raise UsageError("There is nothing to compare. Name two saved results.")
    saved = [load_result(path) for path in paths]
    result = Result(
        kind="compare", created=saved[-1].created, machine=saved[-1].machine, strict=settings.judging.strict
    )
    for path, each in zip(paths, saved, strict=True):
        if not each.runs:
            raise UsageError(f"{path} holds no measured run. Save one with: execnet bench MODEL --json FILE")
    for path, other in zip(paths[1:], saved[1:], strict=True):
        single = len(saved[0].runs) == len(other.runs) == 1
        for after in other.runs:
            before = next((run for run in saved[0].runs if single or run.name == after.name), None)
            names = (paths[0], path) if single else (f"{paths[0]}: {after.name}", f"{path}: {after.name}")
            comparison = Comparison(
                *names, settings.judging.metric, "new", confidence=0.95, tolerance=settings.judging.tolerance
            )
            result.comparisons.append(comparison)
            if before and (cause := _obstacle(saved[0], before, other, after, comparison.metric)):
                comparison.verdict, comparison.note = "not_comparable", f"Not comparable: {cause}."
            elif before:
                _judge(comparison, before, after, settings.judging.drift)
                result.checks += judging.undetected_check(names[1], comparison, settings.judging.max_undetected)
            if comparison.verdict == "inconclusive":
                result.warnings.append(
                    f"{names[1]}: inconclusive. To see smaller changes, compare the models themselves."
                )
    if all(comparison.verdict == "new" for comparison in result.comparisons):
        raise UsageError("These results have no run of the same name, so there is nothing to compare.")
    return result


def _obstacle(first: Result, before: Run, second: Result, after: Run, metric: str) -> str | None:
    def hardware(result: Result, run: Run) -> object:
        machine = run.machine or result.machine  # not its name: each CI job has a new one
        return machine and (machine.system, machine.architecture, machine.cpu, machine.usable_cpus)

    def load(run: Run) -> object:
        return run.mode, run.workers, run.in_flight, run.pace and run.pace.offered_per_s, run.settings.get("items")

    # On longer inferences the engines agree, and 'auto' may pick either.
    is_short = min(run.metric("p50") or math.inf for run in (before, after)) < _ENGINES_AGREE_ABOVE_MS
    causes = {
        "one of them is incomplete or holds an error": not (first.complete and second.complete)
        or first.errors
        or second.errors,
        "they come from different machines": hardware(first, before) != hardware(second, after),
        "they come from different commands": first.kind != second.kind,
        "their inputs differ": before.workload_sha256 != after.workload_sha256,
        "they ran under different loads": load(before) != load(after),
        "they used different engines": before.engine != after.engine and is_short,
        f"one of them has no {metric}": not (before.metric(metric) and after.metric(metric)),
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def _judge(comparison: Comparison, before: Run, after: Run, drift: float) -> None:
    metric = comparison.metric
    comparison.baseline_value, comparison.candidate_value = old, new = before.metric(metric), after.metric(metric)
    assert old and new
    ratio = METRICS[metric].cost(new) / METRICS[metric].cost(old)
    spread = (1 + drift) * math.exp(math.hypot(_log_margin(before, metric), _log_margin(after, metric)))
    judging.judged(comparison, Estimate(ratio, ratio / spread, ratio * spread))
    comparison.rounds, comparison.note = (
        1,
        f"Saved results: the interval allows for {show_percent(drift)} of drift between them.",
    )


def _log_margin(run: Run, metric: str) -> float:
    if METRICS[metric].scope == "process":
        return 0.0
    bounds = run.summary.intervals_ms.get("mean" if METRICS[metric].is_average else metric) if run.summary else None
    return math.log(bounds[1] / bounds[0]) / 2 if bounds and bounds[0] > 0 else math.inf


def merge(paths: Sequence[str]) -> Result:
    """Shards become one verdict, which fails if any is missing. Other results stand side by side."""
    saved = [load_result(path) for path in paths]
    if len(saved) == 1 and saved[0].shard is None:
        return saved[0]
    first = saved[0]
    kind = first.kind if len({each.kind for each in saved}) == 1 else "report"
    merged = Result(kind=kind, created=first.created, versions=first.versions, machine=first.machine)
    if any(each.shard for each in saved):
        merged.errors += _shard_problems(paths, saved)
    if sum(each.sweep is not None for each in saved) > 1:
        raise UsageError("Sweeps cannot be merged. Report them one at a time.")
    names = [run.name for each in saved for run in each.runs]
    for path, each in zip(paths, saved, strict=True):
        renamed = {run.name: f"{run.name} ({path})" for run in each.runs if names.count(run.name) > 1}
        for run in each.runs:
            run.name, run.machine = renamed.get(run.name, run.name), run.machine or each.machine
        for check in each.checks:
            check.run = renamed.get(check.run, check.run)
        merged.absorb(each)
        merged.sweep = merged.sweep or each.sweep
    if any(each.shard for each in saved) and not merged.errors and not merged.checked_anything:
        merged.errors.append(Problem("", NOTHING_CHECKED, UsageError.exit_code))
    return merged


def _shard_problems(paths: Sequence[str], saved: Sequence[Result]) -> list[Problem]:
    shards = [each.shard for each in saved if each.shard]
    if len(shards) < len(saved) or len({(shard.count, shard.suite_sha256) for shard in shards}) > 1:
        raise UsageError(f"These results are not all shards of one suite: {', '.join(paths)}. Merge those of one run.")
    indexes = [shard.index for shard in shards]
    if twice := next((index for index in indexes if indexes.count(index) > 1), None):
        raise UsageError(f"Shard {twice} is given twice. Give each once.")
    missing = [str(index) for index in range(1, min(shards[0].count, 10_000) + 1) if index not in indexes]
    message = f"Shard {', '.join(missing)} of {shards[0].count} is missing, so the suite has not passed."
    return [Problem("", message, EXIT_CANNOT_RUN)] if missing else []
