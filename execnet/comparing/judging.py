"""From two sides' readings to a Comparison."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..metrics import METRICS, Metric
from ..results.records import Check, Comparison
from ..rounds.readings import Reading, log_ratio, log_ratios_of_blocks
from ..settings import Judging
from ..stats import sequential
from ..support.units import listed, show_change, show_percent

_MUST_RULE_OUT = 0.10
_NAMED = 2
_FEWEST_TURNS = 6
_BIAS_OF_A_LOAD = 0.04


def judged(found: sequential.Estimate, tolerance: float) -> dict[str, Any]:
    """The fields of a comparison that follow from an estimate."""
    fields: dict[str, Any] = {
        "verdict": sequential.verdict(found, tolerance),
        "tolerance": tolerance,
        "ratio": found.ratio,
    }
    fields["detectable"] = sequential.detectable(found, tolerance)
    return fields | ({"low": found.low, "high": found.high} if found.bounded else {})


def compare_readings(
    names: tuple[str, str],
    pairs: Sequence[tuple[Reading, Reading]],
    judging: Judging,
    alpha: float,
    allowance: float = 1.0,
) -> Comparison:
    """A mix is judged as a whole and shape by shape; the chance of a false alarm is shared among those.

    The ratios are given as multiples of `allowance`, which is a slowdown that has been accepted.
    """
    metric, first = METRICS[judging.metric], pairs[0][0]
    groups = _groups(pairs[0], metric)

    def one(group: int | None, alpha: float) -> Comparison:
        ratios = [ratio for before, after in pairs if (ratio := log_ratio(before, after, metric, group)) is not None]
        about: dict[str, Any] = {"confidence": 1 - alpha, "rounds": len(ratios), "tolerance": judging.tolerance}
        about["group"] = "" if group is None else first.grouping.names[group]
        if not ratios:
            note = f"A round holds too few inferences for {metric.name}. Raise --budget, or compare the median."
            return Comparison(*names, metric.name, "inconclusive", note=note, **about)
        ratios = [ratio - math.log(allowance) for ratio in ratios]
        found = sequential.estimate(ratios, alpha, trim=not metric.is_average)
        about |= judged(found, judging.tolerance)
        if allowance > 1 and found.high <= 1 + judging.tolerance:  # how far below it lies does not matter
            about["verdict"] = "same"
        about["baseline_value"], about["candidate_value"] = _values(pairs, metric, group, found.ratio * allowance)
        return Comparison(*names, metric.name, round_ratios=[math.exp(ratio) for ratio in ratios], **about)

    whole = one(None, alpha / 2 if groups else alpha)
    parts = [one(group, alpha / 2 / len(groups)) for group in groups]
    verdict, note = whole.verdict, whole.note
    worst = sorted((each for each in parts if each.verdict == "slower"), key=lambda each: -(each.ratio or 1))
    if slower := [f"{each.group} ({show_change(each.ratio or 1)})" for each in worst]:
        verdict, note = "slower", f"Slower on {listed(slower, _NAMED)}."
    elif verdict != "slower" and (open_ := [each.group for each in parts if _may_be_slower(each)]):
        verdict, note = "inconclusive", f"Undecided on {listed(open_, _NAMED)}."
    return replace(whole, verdict=verdict, note=note, groups=parts)


def _groups(pair: tuple[Reading, Reading], metric: Metric) -> list[int]:
    """The shapes that are judged by themselves too."""
    first, second = (reading.grouping for reading in pair)
    groups = [group for group, weight in enumerate(first.weights) if weight]
    return groups if len(groups) > 1 and first.names == second.names and metric.scope == "inference" else []


def _values(
    pairs: Sequence[tuple[Reading, Reading]], metric: Metric, group: int | None, ratio: float
) -> tuple[float, float]:
    """Each side's value at the machine's typical speed.

    The two sides' own medians could come from different rounds, and contradict the ratio. So the rounds give the
    level that lies between the sides, and the ratio gives their distance from it.
    """
    values = [(before.value(metric, group), after.value(metric, group)) for before, after in pairs]
    level = statistics.median(math.sqrt(before * after) for before, after in values if before and after)
    distance = math.sqrt(metric.cost(ratio))
    return level / distance, level * distance


def _may_be_slower(shape: Comparison) -> bool:
    """A shape holds up the verdict on its mix only while something speaks against it."""
    limit = 1 + shape.tolerance
    if shape.ratio is None or shape.rounds < sequential.MIN_ROUNDS:
        return True
    if shape.highest <= limit or max(shape.round_ratios) <= 1:
        return False
    return shape.ratio > 1 + shape.tolerance / 2 or shape.highest > limit + _MUST_RULE_OUT / 2


def rough_bound(pairs: Sequence[tuple[Reading, Reading]], metric: Metric) -> float:
    """About the highest ratio that the single turns admit. It says when to stop looking, and is never a verdict."""
    groups: Sequence[int | None] = _groups(pairs[0], metric) or [None]
    ratios = [ratio for pair in pairs for group in groups for ratio in log_ratios_of_blocks(*pair, metric, group)]
    if len(ratios) < _FEWEST_TURNS:
        return math.inf
    low, middle, high = np.percentile(ratios, (25, 50, 75))
    two_errors = 2 * (high - low) / math.sqrt(len(ratios))
    return math.exp(middle + two_errors + _BIAS_OF_A_LOAD / math.sqrt(len(pairs)))


def rounds_to_decide(comparison: Comparison) -> int:
    """How many would probably do, if the ratios go on as they have."""
    needed = []
    for each in (comparison, *(group for group in comparison.groups if _may_be_slower(group))):
        ratios = [math.log(ratio) for ratio in each.round_ratios]
        needed.append(sequential.rounds_to_decide(ratios, 1 - each.confidence, each.tolerance))
    return max(needed)


def must_rule_out(options: Judging) -> float | None:
    """Unless --max-undetected takes its place. A slowdown within the tolerance need not be ruled out."""
    return max(_MUST_RULE_OUT, options.tolerance) if options.max_undetected is None else None


def _surely_reaches(comparison: Comparison, limit: float) -> bool:
    return any((each.low or 0) >= 1 + limit for each in (comparison, *comparison.groups))


def settles(comparison: Comparison, limit: float | None) -> bool:
    """Whether more rounds could not change what --max-undetected finds."""
    if limit is None or comparison.verdict == "slower":
        return True
    return comparison.highest < 1 + limit or _surely_reaches(comparison, limit)


def undetected_check(name: str, comparison: Comparison, limit: float | None) -> list[Check]:
    if limit is None or comparison.verdict == "slower":
        return []
    highest = comparison.highest
    detail = f"the interval reaches {show_change(highest)}" if math.isfinite(highest) else "there is no interval"
    cure = "The slowdown is real, so raise this limit" if _surely_reaches(comparison, limit) else "Raise --budget"
    held = highest < 1 + limit
    return [Check(name, f"max-undetected {show_percent(limit)}", held, detail if held else f"{detail}. {cure}")]
