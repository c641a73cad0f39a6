"""Dividing the data, so that the winner is confirmed on inputs that had no part in making or choosing it."""

import random
from typing import NamedTuple

from ..measuring.sampling import Sample
from ..measuring.survey import Survey
from ..tensors.compare import leaves
from ..workload.workload import hash_of

FEWEST_SETS = 8
# Of the budget, for one model's pass through the sets.
_SHARE_FOR_THE_SEARCH, _SHARE_FOR_CONFIRMING = 0.008, 0.02
_MOST_IN_THE_SEARCH, _MOST_CONFIRMING = 128, 2048
_MOST_BYTES = 512 * 2**20


class Split(NamedTuple):
    search: Sample
    confirming: Sample
    obstacle: str = ""
    """Why the outputs must be kept. Both parts then have the same sets."""


def split(original: Survey, budget_seconds: float) -> Split:
    workload, per_set = original.workload, original.typical_ns / 1e9
    total, seconds = len(workload.sets), _SHARE_FOR_THE_SEARCH * budget_seconds

    def sample(chosen: list[int]) -> Sample:
        return Sample(seconds, total, sorted(chosen), per_set)

    def affordable(share: float, most: int) -> int:
        return min(most, max(FEWEST_SETS, int(share * budget_seconds / per_set)))

    searching = affordable(_SHARE_FOR_THE_SEARCH, _MOST_IN_THE_SEARCH)
    if not workload.unit.can_be_sampled:
        every_step = sample(list(range(total)))
        return Split(every_step, every_step, "the steps of a stream cannot be divided between a search and a check")
    chosen = _distinct(original, searching + affordable(_SHARE_FOR_CONFIRMING, _MOST_CONFIRMING))
    if workload.is_generated:
        obstacle = "no real inputs were given. Give them with -d"
    elif drawn := [name for name, fill in next(iter(workload.fills), {}).items() if fill == "random" or ".." in fill]:
        obstacle = f"the input '{drawn[0]}' has random values. Give real ones with -d"
    elif len(chosen) < FEWEST_SETS:
        obstacle = (
            f"it takes {FEWEST_SETS} different input sets to choose and to confirm, and the data has {len(chosen)}"
        )
    else:
        searching = min(searching, len(chosen) // 2)
        return Split(sample(chosen[:searching]), sample(chosen[searching:]))
    return Split(sample(chosen[:searching]), sample(chosen[:searching]), obstacle)


def _distinct(original: Survey, wanted: int) -> list[int]:
    """In a random order. An input that the data has twice could otherwise confirm its own choice."""
    sets, size = original.workload.sets, 0
    chosen: dict[str, int] = {}
    for index in random.Random(original.subject.settings.inputs.seed).sample(range(len(sets)), len(sets)):
        values = sets[index]
        if chosen.setdefault(hash_of([values]), index) == index:
            size += sum(array.nbytes for _, array in leaves(values))
        if len(chosen) >= wanted or (len(chosen) >= FEWEST_SETS and size > _MOST_BYTES):
            break
    return list(chosen.values())
