"""Which input sets a warm-up runs once more, so that the memory reaches the size that it has in a long run.

The runtime plans a shape's tensors on its first use, and allocates the planned block only on the second.
"""

import math

from ..tensors.compare import leaves
from ..tensors.spec import Shape
from ..workload.lazy import LazySets
from ..workload.workload import Workload


def shapes_of(workload: Workload, input_set: int) -> list[Shape]:
    if isinstance(workload.sets, LazySets):
        return list(workload.sets.shapes[input_set].values())
    return [array.shape for _, array in leaves(workload.sets[input_set])]


def second_pass(workload: Workload, first_pass: list[int], *, with_other_sets: bool) -> list[int]:
    """The largest shapes first, since there may be no time for all. Then the sets whose values alone are new."""
    largest_first = sorted(first_pass, key=lambda each: -sum(map(math.prod, shapes_of(workload, each))))
    others = []
    if with_other_sets and not (isinstance(workload.sets, LazySets) or workload.unit.is_long):
        others = sorted(set(range(workload.unit.mix.size)) - set(first_pass))
    return [*largest_first, *others] if len(first_pass) > 1 else others
