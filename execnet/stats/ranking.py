"""Ranking many cases from scores that were taken round by round, each against the same anchor."""

import math
from collections.abc import Mapping, Sequence

from . import sequential

Scores = Mapping[str, Mapping[int, float]]
"""For each case, its log-cost in each round that it played."""
_CLEARLY_WORSE = math.log(1.5)


def gaps(scores: Scores, name: str, other: str) -> list[float]:
    return [score - scores[other][played] for played, score in scores[name].items() if played in scores[other]]


def leader(scores: Scores, names: Sequence[str]) -> str:
    return min(names, key=lambda name: sequential.estimate(gaps(scores, name, names[0]) or [math.inf]).ratio)


def standing(scores: Scores, name: str, leading: str, tolerance: float, alpha: float) -> str:
    """'behind', 'tie' or 'open'."""
    behind_by = gaps(scores, name, leading)
    if len(behind_by) >= 3 and min(behind_by) > _CLEARLY_WORSE + math.log1p(tolerance):
        return "behind"
    verdict = sequential.verdict(sequential.estimate(behind_by, alpha), tolerance) if behind_by else ""
    return {"slower": "behind", "same": "tie"}.get(verdict, "open")


def frontier(points: Mapping[str, tuple[float, float]]) -> set[str]:
    """Of (latency, throughput) points, those that no other beats on both."""
    return {
        name
        for name, (latency, throughput) in points.items()
        if not any(other[0] < latency and other[1] > throughput for other in points.values())
    }
