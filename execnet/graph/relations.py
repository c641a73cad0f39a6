"""Sizes that depend on each other, and choosing all sizes so that they agree."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from ..support.errors import UsageError
from ..tensors.spec import Spec
from .flow import ELEMENTWISE, Flow
from .sizes import DimKey, FreeDim, key_of

Factor = DimKey | int
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "And", "Or", "Equal", "Less", "Greater", "Where"}
_UNARY = ELEMENTWISE - _BROADCASTING
# Axes of these kinds most likely agree, even if nothing ties them together.
_ALIKE = ("batch", "sequence", "encoder", "caption", "cache", "head size", "heads", "latent")


class Relation(Struct, frozen=True):
    """`whole` is the sum of `terms`, each of which is a product."""

    whole: DimKey
    terms: tuple[tuple[Factor, ...], ...]
    is_required: bool = True
    """False if broadcasting could make other sizes work too."""

    @property
    def keys(self) -> set[DimKey]:
        return {self.whole, *(factor for term in self.terms for factor in term if not isinstance(factor, int))}

    def total(self, sizes: Mapping[DimKey, int]) -> int:
        return sum(math.prod(each if isinstance(each, int) else sizes[each] for each in term) for term in self.terms)

    def solved_for(self, key: DimKey, sizes: Mapping[DimKey, int]) -> int | None:
        if key == self.whole:
            return self.total(sizes)
        known = {each: sizes.get(each, 0) for each in self.keys}
        base, with_one = (self.total(known | {key: size}) for size in (0, 1))
        size = (sizes[self.whole] - base) // (with_one - base) if with_one > base else -1
        return size if size >= 0 and self.total(known | {key: size}) == sizes[self.whole] else None


def relations(specs: Sequence[Spec], dims: Mapping[DimKey, FreeDim], flow: Flow | None) -> list[Relation]:
    found = [relation for key in dims if (relation := _from_name(key, dims))]
    named = {relation.whole for relation in found}
    first = {dim.kind: key for key, dim in reversed(list(dims.items())) if key not in named}
    for key, dim in dims.items():
        if dim.kind == "total" and key not in named:
            found.append(Relation(key, ((first.get("cache", 0),), (first.get("sequence", 1),))))
    return found + (list(_from_operators({spec.name: spec for spec in specs}, flow)) if flow else [])


def _from_name(key: DimKey, dims: Mapping[DimKey, FreeDim]) -> Relation | None:
    """A dimension that is named as a sum or product of others, such as 'height * 2 + 1'."""
    if not isinstance(key, str) or not re.search(r"[+*]", key):
        return None
    terms = [[word.strip() for word in term.split("*")] for term in key.split("+")]
    if not all(word.isdecimal() or word in dims for term in terms for word in term):
        return None
    # Exporters write 'past + 1' for a mask that must cover any number of new tokens.
    if ["1"] in terms and dims[key].kind == "total" and any(dim.kind == "sequence" for dim in dims.values()):
        return None
    return Relation(key, tuple(tuple(int(word) if word.isdecimal() else word for word in term) for term in terms))


def _from_operators(specs: Mapping[str, Spec], flow: Flow) -> Iterator[Relation]:
    """Inputs that meet in one operator."""
    for node in flow.graph.nodes:
        if node.op not in _BROADCASTING and node.op not in ("Concat", "MatMul"):
            continue
        met = [spec for name in node.inputs if (spec := specs.get(flow.origin(name, _UNARY))) and spec.shape]
        for other in met[1:]:
            ranks = len(met[0].shape or ()), len(other.shape or ())
            pairs: Iterable[tuple[int, int]] = [(-at, -at) for at in range(1, min(ranks) + 1)]
            if node.op == "MatMul":
                pairs = [(-1, -min(2, ranks[1]))]
            elif node.op == "Concat":
                pairs = [pair for pair in pairs if (pair[0] - node.attributes.get("axis", 0)) % ranks[0]]
            for first, second in pairs:
                yield from _equal(_factor(met[0], first), _factor(other, second), node.op in _BROADCASTING)


def _factor(spec: Spec, axis: int) -> Factor:
    dim = (spec.shape or ())[axis]
    return dim if isinstance(dim, int) else key_of(spec, axis % len(spec.shape or ()))


def _equal(first: Factor, second: Factor, may_broadcast: bool) -> Iterator[Relation]:
    if isinstance(first, int):
        first, second = second, first
    if not isinstance(first, int) and first != second and not (may_broadcast and second == 1):
        yield Relation(first, ((second,),), is_required=not may_broadcast)


class Solution(Struct):
    sizes: dict[DimKey, int]
    assumed: list[DimKey] = []
    """Those that nothing gave, and that do not follow from others."""


def solve(
    dims: Mapping[DimKey, FreeDim], rules: Sequence[Relation], given: Mapping[DimKey, int], tried: Mapping[DimKey, int]
) -> Solution:
    """`given` is the user's. `tried` replaces a guess, where one is needed."""
    solution = Solution({})
    sizes = solution.sizes
    of_kind: dict[str, int] = {}
    touching = defaultdict(list)
    for rule in rules:
        for key in rule.keys:
            touching[key].append(rule)

    def settle(new: Mapping[DimKey, int]) -> None:
        sizes.update(new)
        waiting = list(new)
        while waiting:
            key = waiting.pop()
            if key in dims:
                of_kind.setdefault(dims[key].kind, sizes[key])
            for rule in touching[key]:
                waiting += _derive(rule, sizes)

    settle(given)
    for rule in rules:
        settle({key: sizes[key] for key in _derive(rule, sizes)})
    wholes = {rule.whole for rule in rules if len(rule.terms) > 1 or len(rule.terms[0]) > 1}
    # With only a total given, the cache stays empty and the new tokens make up the total.
    first_kind = "cache" if "total" in of_kind else "sequence"
    order = sorted(dims, key=lambda key: (not dims[key].is_derived, key in wholes, dims[key].kind != first_kind))
    for key in (key for key in order if key not in sizes):
        dim = dims[key]
        if key in tried:
            size = tried[key]
        elif dim.kind in _ALIKE and dim.kind in of_kind:
            settle({key: of_kind[dim.kind]})
            continue
        elif dim.kind == "sequence" and of_kind.get("cache"):  # after a prompt, tokens come one at a time
            size = 1
        else:
            size = dim.sizes[0]
        if not dim.is_derived or key in tried:
            solution.assumed.append(key)
        settle({key: size})
    return solution


def _derive(rule: Relation, sizes: dict[DimKey, int]) -> list[DimKey]:
    """Add the one size that a relation lacks, and return its key."""
    unknown = [key for key in rule.keys if key not in sizes]
    if len(unknown) != 1:
        return []
    size = rule.solved_for(unknown[0], sizes)
    if size is None:
        known = " and ".join(f"{key}={sizes[key]}" for key in sorted(rule.keys - {unknown[0]}, key=str))
        raise UsageError(f"No size of '{unknown[0]}' fits {known}. Change one of them.")
    if size == 1 and not rule.is_required:
        return []
    sizes[unknown[0]] = size
    return unknown
