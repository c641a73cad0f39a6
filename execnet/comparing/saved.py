"""Comparing saved results."""

import math
import shlex
from collections.abc import Sequence

from ..metrics import METRICS
from ..results.records import Comparison, Result, Run, load_result
from ..settings import RUNTIME_KEYS, Settings
from ..stats.sequential import Estimate
from ..support.errors import UsageError
from ..support.units import show_percent
from . import judging

_ENGINES_AGREE_ABOVE_MS = 0.1
_SPEED_KEYS = (RUNTIME_KEYS | {"arrival", "priority"}) - {"number-of-threads", "compute", "save-optimized-model"}
_OTHER_INPUTS = "their inputs differ"
JUDGING_SAVED = frozenset({"metric", "tolerance", "drift", "strict", "max-undetected"})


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
        if failed := [check.check for check in each.checks if not check.held]:
            result.warnings.append(f"{path} failed its own check {failed[0]}. Only its speed is compared here.")
    for path, other in zip(paths[1:], saved[1:], strict=True):
        _compare_results(result, (paths[0], path), saved[0], other, settings)
    if not any(comparison.ratio or comparison.verdict == "not_comparable" for comparison in result.comparisons):
        raise UsageError("These results have no timed run of the same name, so there is nothing to compare.")
    return result


def _own_runs(result: Result) -> dict[str, Run]:
    """Of a gate, only the candidates: its baselines are other models."""
    return {run.name: run for run in result.runs if not result.cases or run.name in result.cases}


def _compare_results(result: Result, paths: tuple[str, str], first: Result, second: Result, settings: Settings) -> None:
    options = settings.judging
    earlier, later = _own_runs(first), _own_runs(second)
    single = len(earlier) == len(later) == 1 and not first.cases
    if not (first.complete and second.complete) or first.errors or second.errors:
        note = "Not comparable: one of them is incomplete or holds an error."
        result.comparisons.append(Comparison(*paths, options.metric, "not_comparable", note=note))
        return
    if not single:
        result.removed += [name for name in earlier if name not in later]
    for name, after in later.items():
        before = next(iter(earlier.values())) if single else earlier.get(name)
        names = paths if single else (f"{paths[0]}: {name}", f"{paths[1]}: {name}")
        metric = "tpot" if after.generation and "metric" not in settings.given else options.metric
        comparison = Comparison(*names, metric, "new", confidence=0.95, tolerance=options.tolerance)
        result.comparisons.append(comparison)
        if before is None:
            continue
        if first.cases and not before.summary:  # a gate leaves an unchanged model untimed
            before = next((run for run in second.runs if run.summary and _is_same_case(run, before)), before)
        if second.cases and (before is after or not after.summary) and _is_same_case(before, after):
            comparison.verdict, comparison.identical = "same", True
            comparison.ratio = comparison.low = comparison.high = 1.0
        elif cause := _obstacle(first, before, second, after, comparison.metric):
            comparison.verdict, comparison.note = "not_comparable", f"Not comparable: {cause}."
            if cause == _OTHER_INPUTS and before.guesses and before.guesses != after.guesses:
                comparison.note += f" To repeat the old workload, add: {shlex.join(before.guesses)}"
        else:
            _judge(comparison, before, after, options.drift)
            result.checks += judging.undetected_check(names[1], comparison, options.max_undetected)
            if differences := _differences(before, after):
                comparison.note += f" Their settings differ: {differences}."
                result.warnings.append(f"{names[1]} was measured with other settings: {differences}.")
        if comparison.verdict == "inconclusive":
            result.warnings.append(f"{names[1]}: inconclusive. To see smaller changes, compare the models themselves.")


def _is_same_case(first: Run, second: Run) -> bool:
    if not (first.model and second.model) or first.model.sha256 != second.model.sha256:
        return False
    return first.workload_sha256 == second.workload_sha256 and not _differences(first, second)


def _differences(before: Run, after: Run) -> str:
    """Whatever could have changed the speed, apart from the model."""

    def settings(run: Run) -> dict[str, object]:
        given = {key: value for key, value in run.settings.items() if key in _SPEED_KEYS}
        return {"threads": run.threads, "providers": run.providers, **given, **run.versions}

    def shown(value: object) -> str:
        return "the default" if value is None else ",".join(map(str, value)) if isinstance(value, list) else str(value)

    old, new = settings(before), settings(after)
    changed = [key for key in old | new if old.get(key) != new.get(key) and key not in ("python", "numpy")]
    return "; ".join(f"{key} was {shown(old.get(key))} and is {shown(new.get(key))}" for key in changed)


def _obstacle(first: Result, before: Run, second: Result, after: Run, metric: str) -> str | None:
    def hardware(result: Result, run: Run) -> object:
        machine = run.machine or result.machine  # not its name: each CI job has a new one
        return machine and (machine.system, machine.architecture, machine.cpu, machine.usable_cpus)

    def load(run: Run) -> object:
        return run.mode, run.workers, run.in_flight, run.pace and run.pace.offered_per_s, run.settings.get("items")

    # On longer inferences the engines agree, and 'auto' may pick either.
    is_short = min(run.metric("p50") or math.inf for run in (before, after)) < _ENGINES_AGREE_ABOVE_MS
    cure = ". Give its gate --time-unchanged" if first.cases else ""
    causes = {
        "they come from different machines": hardware(first, before) != hardware(second, after),
        "they ran on different devices": bool(before.devices and after.devices and before.devices != after.devices),
        "they come from different commands": first.kind != second.kind,
        _OTHER_INPUTS: before.workload_sha256 != after.workload_sha256,
        "they ran under different loads": load(before) != load(after),
        "they used different engines": before.engine != after.engine and is_short,
        f"one of them has no {metric}{cure}": not (before.metric(metric) and after.metric(metric)),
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
    if run.generation and METRICS[metric].is_of_generation:
        spans = [each.intervals.get(metric, (1, math.inf)) for each in run.generation.prompts]
        return max(math.log(high / low) / 2 for low, high in spans)
    if run.summary and not run.samples.id and metric not in run.summary.thin:
        return 0.0  # it is pooled over the rounds of a comparison, whose own scatter is small beside the drift
    bounds = run.summary.intervals_ms.get("mean" if METRICS[metric].is_average else metric) if run.summary else None
    return math.log(bounds[1] / bounds[0]) / 2 if bounds and bounds[0] > 0 else math.inf
