"""Which calls of a model keep their values.

Every call draws a random rank, and each shape keeps its lowest, so they are a fair sample of that shape. When there are
too many, the shape that has the most gives one up, or else the range of sizes that has. One of the largest stays.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

MOST_SAMPLES = 64


class Sample(NamedTuple):
    rank: float
    shape: int
    grade: int
    """Of the size of its inputs."""
    size: int
    path: str


def grade_of(elements: int) -> int:
    """Eight for each doubling. If any larger call displaced a smaller, a growing cache would be saved each time."""
    return round(8 * math.log2(1 + elements))


def surplus(samples: list[Sample], most_bytes: float) -> list[Sample]:
    """Those that must go, for the rest to fit."""
    kept, gone = list(samples), []
    while kept and (len(kept) > MOST_SAMPLES or sum(each.size for each in kept) > most_bytes):
        shapes, ranges = Counter(each.shape for each in kept), Counter(each.grade // 4 for each in kept)
        largest = max(kept, key=lambda each: (each.grade, -each.rank))
        gone.append(max(kept, key=lambda e: (e is not largest, shapes[e.shape], ranges[e.grade // 4], e.rank)))
        kept.remove(gone[-1])
    return gone
