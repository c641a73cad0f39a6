"""What to try when the first guess at the inputs does not run, and what to advise when nothing does."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from ..graph.flow import Flow
from ..graph.roles import Role
from ..graph.sizes import DimKey, FreeDim, free_axes, table_lengths
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec

SEQUENCE_KINDS = ("sequence", "frames", "audio", "chunk")
_UNKNOWN_RANK = ((1, 16), (16,), (1, 3, 224, 224), (1, 16, 16), ())
_MOST_HALVINGS = 5
_MOST_TRACED_INPUTS = 32


class Guess(Struct):
    """Where one attempt departs from the first guess."""

    sizes: dict[DimKey, int] = {}
    fills: dict[str, str] = {}
    rankless: Shape = _UNKNOWN_RANK[0]


class Guessed(Struct):
    """Only what the user did not give, so that no other guess can touch that."""

    specs: Sequence[Spec]
    roles: Mapping[str, Role]
    dims: Mapping[DimKey, FreeDim]
    fills: Mapping[str, str]
    flow: Flow | None
    of_images: Collection[DimKey] = ()
    """The sides that images gave."""

    def others(self) -> Iterator[Guess]:
        """The likeliest first."""
        specs = [spec for spec in self.specs if spec.name in self.fills and spec.dtype != "string"]
        discrete = [spec.name for spec in specs if not dtypes.is_float(spec.dtype)]
        ladders = [*self._other_sizes(), self._other_fills(specs, discrete)]
        if any(spec.shape is None for spec in specs):
            ladders.append([Guess(rankless=shape) for shape in _UNKNOWN_RANK[1:]])
        for rung in range(max(map(len, ladders))):
            yield from (ladder[rung] for ladder in ladders if rung < len(ladder))
        if self.dims:
            yield Guess(dict.fromkeys(self.dims, 1), dict.fromkeys(discrete, "zeros"))

    def _other_sizes(self) -> Iterator[list[Guess]]:
        by_kind: dict[str, list[DimKey]] = {}
        for key, dim in self.dims.items():
            by_kind.setdefault(dim.kind, []).append(key)
        hinted = table_lengths(self.flow)
        for kind, keys in by_kind.items():
            sizes = [*(hinted if kind in SEQUENCE_KINDS else ()), *self.dims[keys[0]].sizes[1:]]
            yield [Guess(dict.fromkeys(keys, size)) for size in dict.fromkeys(sizes)]
        if len(sides := by_kind.get("image") or by_kind.get("large image", [])) == 2:  # perhaps a line of text
            width = {} if sides[1] in self.of_images else {sides[1]: 320}
            yield [Guess({sides[0]: height, **width}) for height in (48, 32, 64)]

    def _other_fills(self, specs: Sequence[Spec], discrete: Sequence[str]) -> list[Guess]:
        counts = [name for name in discrete if self.roles[name].kind in ("top count", "output size", "length")]
        changes = [dict.fromkeys(counts, "ones"), *(dict.fromkeys(discrete, fill) for fill in ("zeros", "ones"))]
        changes += [{s.name: value} for s in specs for value in dict.fromkeys(self.roles[s.name].constants[1:3])]
        changes += [{name: fill} for name in discrete[:4] for fill in ("zeros", "ones")]
        changes += [{spec.name: "ones" for spec in specs}]
        fresh = {str(each): each for each in changes if any(self.fills[name] != fill for name, fill in each.items())}
        return [Guess(fills=change) for change in fresh.values()]

    def smaller(self) -> Iterator[Guess]:
        """For when memory has run out: every guessed size is halved, again and again."""
        sizes = {key: dim.sizes[0] for key, dim in self.dims.items() if dim.kind != "fixed" and dim.sizes[0] > 8}
        counts = {
            name: int(fill)
            for name, fill in self.fills.items()
            if self.roles[name].kind == "output size" and fill.isdecimal()
        }
        if sizes or counts:
            for halvings in range(1, _MOST_HALVINGS + 1):
                fills = {name: str(max(1, count >> halvings)) for name, count in counts.items()}
                yield Guess({key: max(1, size >> halvings) for key, size in sizes.items()}, fills)

    def advice(self, node_name: str | None, message: str) -> str:
        """Which guessed input to set, after every guess has failed at this node."""

        def is_guessed(spec: Spec) -> bool:
            return spec.name in self.fills or any(key in self.dims for key in free_axes(spec).values())

        guessed = [spec for spec in self.specs if is_guessed(spec)]
        if not guessed:
            return ""
        if self.flow is not None and node_name and len(guessed) <= _MOST_TRACED_INPUTS:
            flow, everything = self.flow, {node.op for node in self.flow.graph.nodes}

            def distance(spec: Spec) -> float:
                uses = flow.uses(spec.name, everything)
                return next((len(use.path) for use in uses if use.node.name == node_name), math.inf)

            guessed.sort(key=distance)
        guessed.sort(key=lambda spec: not re.search(rf"\b{re.escape(spec.name)}\b", message))
        name = guessed[0].name
        ways = f"{'' if guessed[0].is_static else f'-s {name}=SHAPE, '}--fill {name}=VALUE or -d {name}=FILE"
        others = f" (also guessed: {', '.join(spec.name for spec in guessed[1:6])})" if guessed[1:] else ""
        return f"No guess for the input '{name}' ran{others}. Set it with {ways}."
