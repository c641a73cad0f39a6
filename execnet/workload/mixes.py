"""Input sets of different shapes: how they are grouped, named and counted."""

import math
from collections.abc import Mapping, Sequence

from ..graph.sizes import DimKey, key_of
from ..support.errors import UsageError, suggestion
from ..tensors.spec import Shape, Spec

MAX_GROUPS = 8


def groups(specs: Sequence[Spec], shapes: Sequence[Mapping[str, Shape]]) -> tuple[list[str], list[int]]:
    """The groups' names, smallest first, and each set's group. Many shapes are gathered into ranges."""
    sizes = [_sizes(specs, each) for each in shapes]
    keys = [key for key in dict.fromkeys(key for each in sizes for key in each) if len({s.get(key) for s in sizes}) > 1]
    points = [tuple(each.get(key, 0) for key in keys) for each in sizes]
    distinct = sorted(set(points), key=lambda point: (math.prod(point), point))
    if len(distinct) < 2:
        return [], []
    count = len(distinct) if len(distinct) <= MAX_GROUPS else MAX_GROUPS // 2
    group_of = {point: rank * count // len(distinct) for rank, point in enumerate(distinct)}
    names = []
    for group in range(count):
        columns = zip(*(point for point in distinct if group_of[point] == group), strict=True)
        spans = [
            f"{min(column)}" if min(column) == max(column) else f"{min(column)}..{max(column)}" for column in columns
        ]
        names.append(" ".join(f"{_name(key)}={span}" for key, span in zip(keys, spans, strict=True)))
    return names, [group_of[point] for point in points]


def _sizes(specs: Sequence[Spec], shapes: Mapping[str, Shape]) -> dict[DimKey, int]:
    return {
        key_of(spec, axis) if axis < len(spec.shape or ()) else (spec.name, axis): size
        for spec in specs
        for axis, size in enumerate(shapes[spec.name])
    }


def _name(key: DimKey) -> str:
    return key if isinstance(key, str) else f"{key[0]}:{key[1]}"


def item_axes(expression: str, specs: Sequence[Spec], shapes: Mapping[str, Shape]) -> list[tuple[str, int]]:
    """The inputs and axes that --items names: dimensions by name or as INPUT:AXIS, multiplied."""
    known: dict[str, tuple[str, int]] = {}
    for spec in specs:
        for axis in range(len(shapes[spec.name])):
            known[f"{spec.name}:{axis}"] = (spec.name, axis)
            if spec.shape and axis < len(spec.shape) and isinstance(name := spec.shape[axis], str):
                known.setdefault(name, (spec.name, axis))
    factors = [expression] if expression in known else [part.strip() for part in expression.split("*")]
    for factor in factors:
        if factor not in known:
            raise UsageError(f"--items: the model has no dimension '{factor}'. {suggestion(factor, known)}")
    return [known[factor] for factor in factors]
