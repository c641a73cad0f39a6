"""Comparing saved results."""

import math
import shlex
from collections.abc import Sequence
from typing import Any

from ..metrics import METRICS
from ..results import file_format, privacy
from ..results.records import Check, Comparison, Run
from ..results.result import CaseResult, Result
from ..settings import RUNTIME_KEYS, Judging, Settings
from ..stats.sequential import Estimate
from ..support.errors import UsageError
from ..support.units import show_percent
from ..workload.kinds import compared_metrics
from . import judging
from .acceptance import differences

_ENGINES_AGREE_ABOVE_MS = 0.1
_SPEED_KEYS = (RUNTIME_KEYS | {"arrival", "priority"}) - {"number-of-threads", "compute", "save-optimized-model"}
_CHOOSING_THE_METRICS = ("prompt-tokens", "new-tokens", "prompt")
_OTHER_INPUTS = "their inputs differ"
JUDGING_SAVED = frozenset({"metric", "tolerance", "drift", "strict", "max-undetected"})


def compare_saved(paths: Sequence[str], settings: Settings) -> Result:
    settings.refuse_others(JUDGING_SAVED, "a comparison of saved results")
    if len(paths) < 2:
        raise UsageError("There is nothing to compare. Name two saved results.")
    # Files from before 0.3.0 hold in the clear what later ones hide, and equal values must compare as equal.
    saved = [privacy.shareable(file_format.read(path)) for path in paths]
    result = Result(kind="compare", created=saved[-1].created, machine=saved[-1].machine)
    for path, each in zip(paths, saved, strict=True):
        if not each.runs:
            raise UsageError(f"{path} holds no measured run. Save one with: execnet bench MODEL --json FILE")
        for check, _ in each.outcome.reasons:
            if isinstance(check, Check):
                result.case(path).checks.append(Check(path, check.check, False, f"when it was saved: {check.detail}"))
    for path, other in zip(paths[1:], saved[1:], strict=True):
        _compare_results(result, (paths[0], path), saved[0], other, settings)
    if not any(comparison.ratio or comparison.verdict == "not_comparable" for comparison in result.comparisons):
        raise UsageError("These results have no timed run of the same name, so there is nothing to compare.")
    return result


def _own_runs(result: Result) -> dict[str, Run]:
    """Of a gate, only the candidates: its baselines are other models."""
    return {run.name: run for run in result.runs if not result.cases or run.role in ("", "candidate")}


def _compare_results(result: Result, paths: tuple[str, str], first: Result, second: Result, settings: Settings) -> None:
    options, earlier, later = settings.judging, _own_runs(first), _own_runs(second)
    limit = judging.must_rule_out(options)  # beyond the drift, or equal figures could never pass
    single = len(earlier) == len(later) == 1 and not first.cases
    if not (first.complete and second.complete) or first.errors or second.errors:
        note = "Not comparable: one of them is incomplete or holds an error."
        result.case(paths[1]).comparisons.append(Comparison(*paths, options.metric, "not_comparable", note=note))
        return
    if not single:
        result.removed += [name for name in earlier if name not in later]
    for name, after in later.items():
        before = next(iter(earlier.values())) if single else earlier.get(name)
        if before and first.cases and not before.summary:  # a gate leaves an unchanged model untimed
            before = next((run for run in second.runs if run.summary and _is_same_case(run, before)), before)
        names = paths if single else (f"{paths[0]}: {name}", f"{paths[1]}: {name}")
        found = result.case(names[1])
        measured_with = Settings().updated({key: after.settings.get(key) for key in _CHOOSING_THE_METRICS})
        for metric in compared_metrics(measured_with.overridden_by(settings)):
            fields = _verdict(found, first, before, second, after, metric, options)
            about: dict[str, Any] = {
                "confidence": 0.95,
                "tolerance": options.tolerance,
                "strict": options.strict,
                "must_rule_out": limit and (1 + limit) * (1 + options.drift) - 1,
            } | fields
            found.comparisons.append(comparison := Comparison(*names, metric, **about))
            if comparison.rounds:
                found.checks += judging.undetected_check(found.name, comparison, options.max_undetected)
            if comparison.verdict == "inconclusive":
                text = (
                    "The comparison is inconclusive. To see smaller changes, compare the models themselves, or lower "
                    "--drift. To allow for this much doubt, give --max-undetected."
                )
                found.notices.add("inconclusive", text)


def _verdict(
    found: CaseResult, first: Result, before: Run | None, second: Result, after: Run, metric: str, options: Judging
) -> dict[str, Any]:
    """The fields of the comparison."""
    if before is None:
        return {"verdict": "new"}
    if second.cases and (before is after or not after.summary) and _is_same_case(before, after):
        return {"verdict": "same", "identical": True, "ratio": 1.0, "low": 1.0, "high": 1.0}
    if cause := _obstacle(first, before, second, after, metric):
        note = f"Not comparable: {cause}."
        if cause == _OTHER_INPUTS and before.guesses and before.guesses != after.guesses:
            note += f" To repeat the old workload, add: {shlex.join(before.guesses)}"
        return {"verdict": "not_comparable", "note": note}
    old, new = before.figures()[metric], after.figures()[metric]
    ratio = METRICS[metric].cost(new) / METRICS[metric].cost(old)
    spread = (1 + options.drift) * math.exp(math.hypot(_log_margin(before, metric), _log_margin(after, metric)))
    note = f"Saved results: the interval allows for {show_percent(options.drift)} of drift between them."
    if changes := _differences(before, after):
        note += f" Their settings differ: {changes}."
        found.notices.add("other-settings", f"{found.name} was measured with other settings: {changes}.")
    fields = judging.judged(Estimate(ratio, ratio / spread, ratio * spread), options.tolerance)
    return fields | {"baseline_value": old, "candidate_value": new, "rounds": 1, "note": note}


def _is_same_case(first: Run, second: Run) -> bool:
    if not (first.model and second.model) or first.model.sha256 != second.model.sha256:
        return False
    return first.workload_sha256 == second.workload_sha256 and not _differences(first, second)


def _differences(before: Run, after: Run) -> str:
    """Whatever could have changed the speed, apart from the model."""

    def settings(run: Run) -> dict[str, object]:
        given = {key: value for key, value in run.settings.items() if key in _SPEED_KEYS}
        return {"threads": run.threads, "providers": run.providers, **given, **run.versions}

    return differences(settings(before), settings(after))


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
