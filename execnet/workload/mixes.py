"""Input sets of different shapes: how they are ordered, grouped, named and counted."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..graph.sizes import DimKey, key_of
from ..support.errors import UsageError, suggestion
from ..tensors.spec import Shape, Spec

MAX_GROUPS = 8
_MADE_UP = re.compile(r"DynamicDimension|^unk__\d|_dim_\d")


@dataclass(frozen=True)
class SetMix:
    """How often each input set runs, and which of them are alike."""

    order: list[int] = field(default_factory=lambda: [0])
    """The cycle in which the sets are run; a set that weighs more stands in it more often."""
    shapes: list[str] = field(default_factory=list)
    """If there are several: the name of each group of shapes, smallest first."""
    shape_of_set: list[int] = field(default_factory=list)
    has_ranges: bool = False
    """Whether a group holds several shapes, as in n=17..20."""
    items: list[float] = field(default_factory=list)
    """For each set, if --items counts them."""
    item_axes: list[tuple[str, int]] = field(default_factory=list)
    """The inputs and axes whose sizes give that count."""

    @property
    def size(self) -> int:
        """The number of input sets."""
        return max(self.order) + 1

    def weights(self) -> list[float]:
        """Each group's share of the inferences."""
        groups = [self.shape_of_set[index] for index in self.order] if self.shapes else [0]
        return [groups.count(group) / len(groups) for group in range(len(self.shapes) or 1)]


def weighted_cycle(weights: Sequence[float], parts: int = 1000) -> list[int]:
    """The shortest cycle that holds each index in its share, to one of so many parts."""
    counts = [max(1, round(parts * weight / sum(weights))) for weight in weights]
    common = math.gcd(*counts)
    return [index for index, count in enumerate(counts) for _ in range(count // common)]


def short_cycle(weights: Sequence[float]) -> list[int]:
    """One that holds each index in its share to within 5%, so that a slow model gets through it soon."""
    if sum(weights) > 1000 * min(weights):
        return weighted_cycle(weights)
    scaled = ([weight / min(weights) * fewest for weight in weights] for fewest in range(1, 12))
    counts = next(each for each in scaled if all(abs(round(count) - count) <= count / 20 for count in each))
    return [index for index, count in enumerate(counts) for _ in range(round(count))]


def shuffled_cycle(order: Sequence[int], seed: int) -> list[int]:
    """Several shuffles end to end, so that the shares hold over each of them."""
    draw = random.Random(seed)
    return [index for _ in range(-(-100 // len(order))) for index in draw.sample(list(order), len(order))]


def mix_of(order: list[int], specs: Sequence[Spec], shapes: Sequence[Mapping[str, Shape]], items: str | None) -> SetMix:
    """`shapes` has those of each input set. Many shapes are gathered into ranges."""
    axes = _item_axes(items, specs, shapes[0]) if items else []
    counts: list[float] = [math.prod(each[name][axis] for name, axis in axes) for each in shapes if axes]
    sizes = [_sizes(specs, each) for each in shapes]
    keys = [key for key in dict.fromkeys(key for each in sizes for key in each) if len({s.get(key) for s in sizes}) > 1]
    points = [tuple(each.get(key, 0) for key in keys) for each in sizes]
    distinct = sorted(set(points), key=lambda point: (math.prod(point), point))
    if len(distinct) < 2:
        return SetMix(order, items=counts, item_axes=axes)
    count = len(distinct) if len(distinct) <= MAX_GROUPS else MAX_GROUPS // 2
    group_of = {point: rank * count // len(distinct) for rank, point in enumerate(distinct)}
    names = []
    for group in range(count):
        columns = zip(*(point for point in distinct if group_of[point] == group), strict=True)
        spans = [
            f"{min(column)}" if min(column) == max(column) else f"{min(column)}..{max(column)}" for column in columns
        ]
        names.append(_group_name(dict(zip(keys, spans, strict=True)), specs, shapes[0]))
    return SetMix(order, names, [group_of[point] for point in points], count < len(distinct), counts, axes)


def _sizes(specs: Sequence[Spec], shapes: Mapping[str, Shape]) -> dict[DimKey, int]:
    return {
        key_of(spec, axis) if axis < len(spec.shape or ()) else (spec.name, axis): size
        for spec in specs
        for axis, size in enumerate(shapes[spec.name])
    }


def _group_name(spans: dict[DimKey, str], specs: Sequence[Spec], shapes: Mapping[str, Shape]) -> str:
    """Names that an exporter made up say less than the shape itself."""
    if any(_MADE_UP.search(_name(key)) for key in spans):
        for spec in specs:
            if spans.keys() <= (sizes := _sizes([spec], shapes)).keys() and len(sizes) == len(shapes[spec.name]):
                return "x".join(spans.get(key, str(size)) for key, size in sizes.items())
    return " ".join(f"{_name(key)}={span}" for key, span in spans.items())


def _name(key: DimKey) -> str:
    return key if isinstance(key, str) else f"{key[0]}:{key[1]}"


def _item_axes(expression: str, specs: Sequence[Spec], shapes: Mapping[str, Shape]) -> list[tuple[str, int]]:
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
