"""Leaving out input sets, where a comparison has no time for all of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ..support import clock
from ..tensors.compare import leaves
from ..tensors.spec import Values
from ..workload.lazy import LazySets, Reading
from ..workload.mixes import SetMix, weighted_cycle
from ..workload.workload import Workload
from .loaded_model import LoadedModel

T = TypeVar("T")
_FEWEST_SETS = 8


@dataclass(frozen=True)
class Sample:
    seconds: float = math.inf
    """What one pass through the input sets may take."""
    total: int = 0
    chosen: Sequence[int] = ()
    """Of `total` sets. Another model that has as many takes the same ones."""
    seconds_per_set: float = 0.0

    @property
    def reading(self) -> Reading:
        return Reading.IF_THEY_FIT if math.isinf(self.seconds) else Reading.IF_THEY_ARE_FEW

    @property
    def left_out(self) -> int:
        return self.total - len(self.chosen)


EVERY_SET = Sample()


def take(model: LoadedModel, sample: Sample) -> Sample:
    """Leave a loaded model with the sets that fit, and return which those are."""
    workload, total = model.workload, len(model.workload.sets)
    if math.isinf(sample.seconds):
        return sample
    if total != sample.total:
        sample = _choose(model, sample.seconds)
    if sample.left_out or isinstance(workload.sets, LazySets):
        model.workload = only(workload, sample.chosen)
        model.load()
        model.first_inference()
    return sample


def _choose(model: LoadedModel, seconds: float) -> Sample:
    """The shapes take turns, so that a rare one is there. So is the largest set, which decides the memory."""
    workload, total = model.workload, len(model.workload.sets)
    if total <= _FEWEST_SETS or not workload.unit.can_be_sampled:
        return Sample(seconds, total, range(total))
    in_turn = list(dict.fromkeys(index for piece in workload.unit.cycle() for index in piece))
    tried, began = in_turn[: max(2, len(workload.unit.mix.shapes))], clock.now_ns()
    for index in tried:
        model.execute(index)
    per_set = max(1e-6, clock.seconds_since(began) / len(tried))
    count = max(_FEWEST_SETS, int(seconds / per_set))
    largest = max(range(total), key=partial(_values_in, workload.sets))
    return Sample(seconds, total, sorted({largest, *in_turn[:count]}), per_set)


def _values_in(sets: Sequence[Values], index: int) -> int:
    if isinstance(sets, LazySets):
        return sum(map(math.prod, sets.shapes[index].values()))
    return sum(array.size for _, array in leaves(sets[index]))


def only(workload: Workload, chosen: Sequence[int]) -> Workload:
    def picked(each: Sequence[T]) -> list[T]:
        return [each[index] for index in chosen] if each else []

    sets = workload.sets
    if isinstance(sets, LazySets) and Reading.IF_THEY_FIT.is_lazy(len(chosen), len(chosen) * sets.largest_bytes, 0):
        sets = sets.only(chosen)
    else:
        sets = picked(sets)
    workload = replace(workload, sets=sets, binds_ahead=not isinstance(sets, LazySets), first_readable=None)
    if len(chosen) == workload.unit.mix.size:
        return workload
    mix = workload.unit.mix
    mix = replace(mix, order=_order(mix, chosen), shape_of_set=picked(mix.shape_of_set), items=picked(mix.items))
    unit = workload.unit.sampled(mix, chosen)
    return replace(workload, unit=unit, fills=picked(workload.fills), origins=picked(workload.origins))


def _order(mix: SetMix, chosen: Sequence[int]) -> list[int]:
    """Each shape keeps its share of the inferences."""
    if not mix.shapes:
        return list(range(len(chosen)))
    shapes = [mix.shape_of_set[index] for index in chosen]
    weights, counts = mix.weights(), Counter(shapes)
    return weighted_cycle([weights[shape] / counts[shape] for shape in shapes], max(1000, 20 * len(chosen)))
