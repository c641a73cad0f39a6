"""Realistic sizes for free dimensions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..tensors import dtypes
from ..tensors.spec import Spec
from .flow import CARRYING, Flow
from .roles import Role, words_of

DimKey = str | tuple[str, int]
"""A named dimension is one thing wherever it stands; an unnamed one is its input and axis."""

# The first size is the guess; the others are what the search tries.
SIZES = {
    "batch": (1, 2),
    "sequence": (128, 64, 77, 32, 16, 512, 1),
    "cache": (0, 16, 1),
    "image": (224, 256, 640, 384, 512, 299, 32),
    "large image": (640, 512, 224, 1024, 416),
    "line": (320, 224, 128),
    "channels": (3, 1),
    "audio": (16000, 512, 480000, 1536),
    "chunk": (512, 256, 1536, 16000),
    "frames": (300, 3000, 100, 80),
    "features": (16, 1, 2, 3, 4),
    "total": (0,),  # the cache and the new tokens together
}
_BY_DENOTATION = {"DATA_BATCH": "batch", "DATA_CHANNEL": "channels", "DATA_TIME": "sequence"}
_BY_NAME = (
    ("batch", {"batch", "batchsize", "bs"}),
    ("total", {"total"}),
    ("cache", {"past", "cache", "kv"}),
    ("channels", {"channel", "channels"}),
    ("image", {"height", "width"}),
    ("audio", {"samples", "audio"}),
    ("frames", {"frames"}),
    ("sequence", {"seq", "sequence", "tokens", "length", "len", "time", "phonemes", "steps"}),
)


@dataclass
class FreeDim:
    kind: str
    sizes: tuple[int, ...]


def key_of(spec: Spec, axis: int) -> DimKey:
    dim = (spec.shape or ())[axis]
    return dim if isinstance(dim, str) else (spec.name, axis)


def free_dims(specs: Sequence[Spec], roles: Mapping[str, Role], flow: Flow | None) -> dict[DimKey, FreeDim]:
    """Where a name stands in several places, the surest evidence wins."""
    best: dict[DimKey, tuple[int, FreeDim]] = {}
    kinds = {role.kind for role in roles.values()}
    dense = flow is not None and _is_dense(flow)
    batched = any(len(spec.shape or ()) > 1 and not isinstance((spec.shape or ())[0], int) for spec in specs)
    for spec in specs:
        for axis, dim in enumerate(spec.shape or ()):
            if isinstance(dim, int):
                continue
            role = roles[spec.name]
            if axis in role.dims:
                sureness, found = 9, FreeDim("fixed", (role.dims[axis],))
            else:
                sureness, kind = _kind(spec, axis, role, kinds, batched)
                kind = "large image" if kind == "image" and dense else kind
                kind = "chunk" if kind == "audio" and "state" in kinds else kind
                found = FreeDim(kind, SIZES[kind])
            if sureness > best.get(key_of(spec, axis), (-1, found))[0]:
                best[key_of(spec, axis)] = (sureness, found)
    dims = {key: found for key, (_, found) in best.items()}
    if not any(dim.kind == "sequence" for dim in dims.values()):
        for free in dims.values():  # a model that takes one token at a time is past its prompt
            free.sizes = (32, 0, 1) if free.kind == "cache" else free.sizes
    return dims


def _is_dense(flow: Flow) -> bool:
    """Whether the model detects or segments. A transformer resizes only its own table of positions."""
    resized = (node.inputs[0] for node in flow.graph.nodes if node.op in ("Resize", "Upsample") and node.inputs)
    scales_features = any(flow.origin(name, CARRYING) not in flow.graph.constants for name in resized)
    return scales_features or "NonMaxSuppression" in flow.graph.operators


def _kind(spec: Spec, axis: int, role: Role, kinds: set[str], batched: bool) -> tuple[int, str]:
    shape = spec.shape or ()
    rank, dim = len(shape), shape[axis]
    words = words_of(dim) if isinstance(dim, str) else set()
    named = next((kind for kind, names in _BY_NAME if words & names), "")
    if kind := _BY_DENOTATION.get(spec.denotations[axis] if axis < len(spec.denotations) else ""):
        return 8, kind
    if named == "batch":
        return 7, "batch"
    if axis == role.cache_axis:
        return 7, "cache"
    if axis == 0 and rank > 1 and named not in ("sequence", "frames", "image"):
        return 5, "batch"
    if role.kind == "state":
        return 4, "cache" if named == "cache" else "batch"
    if role.kind == "mask" and "cache" in kinds and axis == rank - 1 and "encoder" not in words:
        return 2, "total"
    if role.kind in ("audio", "frames"):
        return 6, role.kind if axis == rank - 1 or role.channels_last else "channels"
    if rank >= 4 and role.kind != "cache" and (role.kind == "image" or named in ("", "image", "channels")):
        last = role.channels_last or (shape[-1] in (1, 3, 4) and shape[1] not in (1, 3, 4))
        if named == "channels" or (named != "image" and axis == (rank - 1 if last else 1)):
            return 4, "channels"
        spatial = shape[1:-1] if last else shape[2:]
        return 6, "line" if any(isinstance(size, int) and size < 100 for size in spatial) else "image"
    if named:
        return 3, named
    if role.kind == "image":
        return 3, "channels" if rank == 3 and axis == 0 else "image"
    if rank == 1 and (batched or role.kind == "length" or spec.dtype == "string"):
        return 1, "batch"
    if axis == rank - 1 and rank > 2 and dtypes.is_float(spec.dtype):
        return 0, "features"
    return 3 if role.kind == "index" else 1, "batch" if spec.dtype == "string" else "sequence"


def computed(expression: str, sizes: Mapping[DimKey, int]) -> int | None:
    """The size of a dimension that is named as a sum or product of others, such as 'height * 2 + 1'."""
    if not re.search(r"[+*]", expression):
        return None
    total = 0
    for term in expression.split("+"):
        product = 1
        for factor in map(str.strip, term.split("*")):
            if not factor.isdecimal() and factor not in sizes:
                return None
            product *= int(factor) if factor.isdecimal() else sizes[factor]
        total += product
    return total


def table_lengths(flow: Flow | None) -> list[int]:
    """Lengths that the weights hint at: a table of positions that is added whole fixes the length of what it meets."""
    if flow is None:
        return []
    shapes = (flow.shape(node, slot) for node in flow.graph.nodes if node.op == "Add" for slot in (0, 1))
    rows = {shape[-2] for shape in shapes if shape and len(shape) > 1 and isinstance(shape[-2], int) and shape[-2] > 8}
    return [count * stride for count in sorted(rows)[:2] for stride in (1, 2, 4)]
