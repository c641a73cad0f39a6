"""Which nodes to leave in float: measuring what each costs in accuracy, and taking as many as the limits allow."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

Group = tuple[str, ...]
Measure = Callable[[Sequence[Group]], list[float | None]]
"""The harm of quantizing each group alone, or None where the time has run out."""
_SHARE_FOR_THE_FIRST_GROUPS = 0.6


def _divided(nodes: Sequence[str], parts: int) -> list[Group]:
    edges = [round(len(nodes) * part / parts) for part in range(parts + 1)]
    return [tuple(nodes[start:end]) for start, end in pairwise(edges)]


def harm_by_group(nodes: Sequence[str], measure: Measure, probes: int, at_once: int) -> dict[Group, float]:
    """Each node alone, if that many `probes` allow it. Otherwise neighbours share one, and the worst are divided."""
    first = _divided(nodes, len(nodes) if probes >= len(nodes) else max(2, int(_SHARE_FOR_THE_FIRST_GROUPS * probes)))
    harms = {group: math.inf if harm is None else harm for group, harm in zip(first, measure(first), strict=True)}
    while math.inf not in harms.values() and (divisible := [group for group in harms if len(group) > 1]):
        worst = sorted(divisible, key=harms.__getitem__, reverse=True)[: math.ceil(at_once / 2)]
        halves = [half for group in worst for half in _divided(group, 2)]
        found = measure(halves)
        if None in found:
            break
        harms = {group: harm for group, harm in harms.items() if group not in worst}
        harms |= {half: harm or 0.0 for half, harm in zip(halves, found, strict=True)}
    return harms


def by_worth(harms: Mapping[Group, float], gains: Mapping[str, float]) -> list[Group]:
    """The least harm for its gain first."""
    return sorted(harms, key=lambda group: harms[group] / max(1e-12, sum(gains.get(name, 0) for name in group)))


def most_that_hold(count: int, holds: Callable[[Sequence[int]], list[bool | None]], at_once: int) -> int:
    """The largest number up to `count` that holds, by a search that tries several at once. It may be 0."""
    low, high = 0, count + 1
    while high - low > 1:
        tried = sorted({low + math.ceil((high - low - 1) * (at + 1) / (at_once + 1)) for at in range(at_once)})
        answers = dict(zip(tried, holds(tried), strict=True))
        high = min((number for number, held in answers.items() if held is False), default=high)
        low = max((number for number, held in answers.items() if held and number < high), default=low)
        if None in answers.values():
            break
    return low
