"""Where one of many sides stands."""

import math
from collections.abc import Mapping, Sequence

from . import sequential

_CLEARLY_WORSE = math.log(1.5)


def standing(behind_by: Sequence[float], tolerance: float, alpha: float) -> str:
    """'behind', 'tie' or 'open', from a log-ratio to the side ahead for each round."""
    if not behind_by:
        return "open"
    if len(behind_by) >= 3 and min(behind_by) > _CLEARLY_WORSE + math.log1p(tolerance):
        return "behind"
    found = sequential.estimate(behind_by, alpha)
    if found.low > 1:  # the order is sure, so nobody needs to know on which side of the tolerance the gap is
        return "behind" if found.ratio > 1 + tolerance else "tie"
    return "tie" if sequential.verdict(found, tolerance) == "same" else "open"


def frontier(points: Mapping[str, tuple[float, float]]) -> set[str]:
    """Of (latency, throughput) points, those that no other beats on both."""
    return {
        name
        for name, (latency, throughput) in points.items()
        if not any(other[0] < latency and other[1] > throughput for other in points.values())
    }
