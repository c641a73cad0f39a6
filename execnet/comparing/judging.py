"""From two sides' readings to a Comparison."""

import math
import statistics
from collections.abc import Sequence

from ..results import Check, Comparison
from ..settings import Judging
from ..stats import sequential
from ..stats.readings import Reading, log_ratio
from ..support.units import PROCESS_METRICS, show_change, show_percent


def judged(comparison: Comparison, found: sequential.Estimate) -> Comparison:
    comparison.verdict = sequential.verdict(found, comparison.tolerance)
    comparison.ratio, comparison.detectable = found.ratio, sequential.detectable(found, comparison.tolerance)
    if found.bounded:
        comparison.low, comparison.high = found.low, found.high
    return comparison


def compare_readings(
    names: tuple[str, str], baseline: Sequence[Reading], candidate: Sequence[Reading], judging: Judging, alpha: float
) -> Comparison:
    """A mix is judged as a whole and shape by shape; the chance of a false alarm is shared among those."""
    metric, first = judging.metric, baseline[0]
    alike = first.grouping.names == candidate[0].grouping.names and metric not in PROCESS_METRICS
    groups = [at for at, weight in enumerate(first.weights) if weight] if alike and first.grouping.names else []
    groups = groups if len(groups) > 1 else []
    alpha /= 1 + len(groups)

    def one(group: int | None) -> Comparison:
        pairs = zip(baseline, candidate, strict=True)
        ratios = [ratio for before, after in pairs if (ratio := log_ratio(before, after, metric, group)) is not None]
        comparison = Comparison(*names, metric, "inconclusive", confidence=1 - alpha, tolerance=judging.tolerance)
        comparison.rounds, comparison.group = len(ratios), "" if group is None else first.grouping.names[group]
        if not ratios:
            comparison.note = (
                f"A round holds too few inferences for {metric}. Compare the median, or use smaller inputs."
            )
            return comparison
        comparison.round_ratios = [math.exp(ratio) for ratio in ratios]
        comparison.baseline_value = statistics.median(filter(None, (each.value(metric, group) for each in baseline)))
        comparison.candidate_value = statistics.median(filter(None, (each.value(metric, group) for each in candidate)))
        return judged(comparison, sequential.estimate(ratios, alpha))

    whole = one(None)
    whole.groups = [one(group) for group in groups]
    if slower := [each for each in whole.groups if each.verdict == "slower"]:
        whole.verdict = "slower"
        whole.note = "Slower on " + ", ".join(f"{each.group} ({show_change(each.ratio or 1)})" for each in slower) + "."
    elif whole.verdict != "slower" and (open_ := [each for each in whole.groups if _admits_slowdown(each)]):
        whole.verdict, whole.note = "inconclusive", f"Undecided on {', '.join(each.group for each in open_)}."
    return whole


def _admits_slowdown(comparison: Comparison) -> bool:
    return comparison.high is None or comparison.high > 1 + comparison.tolerance


def undetected_check(name: str, comparison: Comparison, limit: float | None) -> list[Check]:
    if limit is None or comparison.verdict == "slower":
        return []
    highest = max(each.high or math.inf for each in (comparison, *comparison.groups))
    detail = f"the interval reaches {show_change(highest)}" if math.isfinite(highest) else "there is no interval"
    held = highest < 1 + limit
    return [Check(name, f"max-undetected {show_percent(limit)}", held, detail + ("" if held else ". Raise --budget"))]
