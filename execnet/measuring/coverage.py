"""Which input sets, or steps of a stream, a number of inferences comes to."""

from collections.abc import Sequence

from ..tensors.joining import batch_size
from ..workload.units.step import Step
from ..workload.workload import Workload
from .concurrency import concurrency
from .loaded_model import LoadedModel


def reached(model: LoadedModel, total: int) -> Sequence[int]:
    """In rising order, and numbered as by `Unit.expected_set`."""
    unit, turns = model.workload.unit, -(-total // (concurrency(model.settings, total).streams or 1))
    if isinstance(unit, Step):
        return range(min(turns, unit.steps or turns))
    return sorted(set(unit.mix.order[:turns]))


def batch_sizes(workload: Workload, numbers: Sequence[int]) -> list[int]:
    """For those that `reached` gives. The sets are read only if they differ in shape."""
    if not workload.unit.mix.shapes or workload.unit.has_state:
        return [batch_size(workload.sets[0])] * len(numbers)
    return [batch_size(workload.sets[number]) for number in numbers]
