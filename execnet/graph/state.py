"""A model that carries state: which output is the next value of which input, and how masks and positions follow."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice, product

import numpy as np

from ..tensors.spec import Spec
from .flow import Flow
from .roles import Role

FOLLOWING = ("mask", "positions", "branch", "last position", "total length")
_CARRIED = ("state", "cache")
_EXTENDING = ("Concat", "GroupQueryAttention")
_MOST_CANDIDATES = 16


def later_values(kind: str, before: np.ndarray, count: int) -> list[np.ndarray]:
    """An input of this role in each of the next steps, which take one token each."""
    steps = range(1, count + 1)
    if kind == "mask":  # views of the last, since copies would show in the memory figure
        last = np.concatenate([before, np.ones((*before.shape[:-1], count), before.dtype)], -1)
        return [last[..., : before.shape[-1] + step] for step in steps]
    if kind in ("positions", "segments") and before.ndim:
        before = before[..., -1:]
    if kind in ("positions", "last position", "total length"):
        return [np.asarray(before + step, before.dtype) for step in steps]
    return [np.ones_like(before) if kind == "branch" else before] * count


def fits(output: Spec, spec: Spec) -> bool:
    if output.type_name != spec.type_name or not output.shape or not spec.shape:
        return output.type_name == spec.type_name
    sizes = [
        (a, b) for a, b in zip(output.shape, spec.shape, strict=False) if isinstance(a, int) and isinstance(b, int)
    ]
    return len(output.shape) == len(spec.shape) and all(a == b for a, b in sizes)


def next_values(
    inputs: Sequence[Spec], outputs: Sequence[Spec], roles: Mapping[str, Role], flow: Flow | None
) -> dict[str, str]:
    """From input to output: by what the graph computes, or else by their names."""
    free = {spec.name: spec for spec in outputs if spec.shape != ()}
    sources = {flow.origin(name, ("Identity",)): name for name in free} if flow else {}
    by_ending = defaultdict(list)
    for kind, name in product(_CARRIED, free):
        by_ending[kind, _ending(name, kind)].append(name)
    pairs = {}
    for spec in inputs:
        kind, names = roles[spec.name].kind, _later_names(spec.name)
        if kind == "cache" and (extended := [sources[each] for each in _extended(spec.name, flow) if each in sources]):
            names = extended
        elif kind in _CARRIED and (ending := _ending(spec.name, kind)):
            names += by_ending[kind, ending][:_MOST_CANDIDATES]
        elif kind in _CARRIED:
            names += islice((name for name in free if free[name].shape), _MOST_CANDIDATES)
        if fitting := [name for name in names if name in free and fits(free[name], spec)]:
            import difflib

            pairs[spec.name] = max(fitting, key=lambda name: difflib.SequenceMatcher(None, name, spec.name).ratio())
            del free[pairs[spec.name]]
    return pairs


def _extended(cache: str, flow: Flow | None) -> list[str]:
    uses = flow.consumers.get(cache, ()) if flow else ()
    return [name for node, slot in uses if node.op in _EXTENDING for name in node.outputs[max(0, slot - 2) :][:1]]


def _ending(name: str, kind: str) -> tuple[str, ...]:
    """What past_key_values.0.key shares with present.0.key, past_0 with present_0, and state.h with next.h."""
    parts = (*re.findall("[0-9]+", name), *re.findall("key|value", name.replace("key_values", "")))
    return parts if parts and kind == "cache" else tuple(name.split(".")[1:])


def _later_names(name: str) -> list[str]:
    stem = name.removesuffix("_in")
    return [f"{stem}_out", f"{stem}N", f"{stem}n", f"new_{stem}", f"next_{stem}", f"{stem}_next"]
