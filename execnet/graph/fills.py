"""Values that suit an input's role, in the words of --fill."""

import math
from collections.abc import Mapping

from msgspec import Struct

from ..tensors import dtypes
from ..tensors.spec import Shape, Spec
from .roles import Role

_FIXED = {
    "mask": "ones",
    "scale": "ones",
    "repeats": "ones",
    "positions": "positions",
    "segments": "zeros",
    "start": "zeros",
    "state": "zeros",
    "digits": "42",
    "overlap": "0.5",
    "least score": "0.25",
}
SMALL_VOCABULARY = 100
_COUNTS = {"trip count": 100, "top count": 10, "box count": 100}
_USUAL_LENGTH, _USUAL_SIDE, _NEW_TOKENS = 64, 512, 32
_SETTING_THE_WORK = {*_COUNTS, "token limit", "output size", "zoom", "repeats"}


class Context(Struct):
    """What one input's values may depend on."""

    shapes: Mapping[str, Shape]
    length: int | None
    """The size of the dimension that a length describes, if there is one."""
    cached: int
    new_tokens: int
    sample_rate: int
    vocabulary: int


def sets_the_work(role: Role, context: Context) -> bool:
    """Whether its value is assumed, and decides how long an inference takes."""
    return role.kind in _SETTING_THE_WORK or (role.kind == "length" and context.length is None)


def fill_for(spec: Spec, role: Role, context: Context) -> str:
    floating = dtypes.is_float(spec.dtype)
    if role.kind == "constant":
        return str(context.sample_rate) if str(context.sample_rate) in role.constants else role.constants[0]
    if role.kind in _FIXED and (spec.dtype != "string" or role.kind == "digits"):
        return _FIXED[role.kind]
    if spec.dtype == "string":
        return "random"
    if role.kind == "index":
        return _indexes(spec, role, context)
    if role.kind == "branch":
        return "ones" if context.cached else "zeros"
    if role.kind in ("output size", "zoom"):
        return _sizes(context.shapes[spec.name], context.shapes.get(role.resized), is_zoom=role.kind == "zoom")
    length, total = context.length or _USUAL_LENGTH, context.cached + context.new_tokens
    counts = _COUNTS | {
        "length": length,
        "token limit": length + _NEW_TOKENS,
        "last position": total - 1,
        "total length": total,
        "sample rate": context.sample_rate,
    }
    if role.kind in counts:
        return str(counts[role.kind] if floating else min(counts[role.kind], dtypes.integer_range(spec.dtype)[1]))
    if role.kind == "positive":
        return "0.5..1.5" if floating else "ones"
    if role.kind == "audio" and floating:
        return "-0.5..0.5"
    return "ones" if spec.dtype == "bool" else "random"


def _indexes(spec: Spec, role: Role, context: Context) -> str:
    # A table of unknown size surely has a row 0; a name alone promises only a vocabulary.
    shapes = context.shapes
    rows = [size or (shapes[name][axis] if name in shapes else 1) for name, axis, size in role.tables]
    most = 2**24 if dtypes.is_float(spec.dtype) else dtypes.integer_range(spec.dtype)[1]
    highest = min(min(rows or [context.vocabulary]) - 1 - role.offset, most)
    return f"0..{highest}" if highest > 0 else "zeros"


def _sizes(own: Shape, resized: Shape | None, *, is_zoom: bool) -> str:
    """The values of an input that holds a shape. A picture doubles, and its batch and channels stay."""
    count = math.prod(own)
    if is_zoom:
        values = [1] * min(2, max(0, count - 2)) + [2] * (count - 2 if count > 2 else count)
    elif resized and count == len(resized):
        values = [size * (2 if axis > 1 else 1) for axis, size in enumerate(resized)]
    else:
        values = [1] * (count - 2) + [_USUAL_SIDE if count > 1 else 2 * _USUAL_LENGTH] * min(count, 2)
    return ",".join(map(str, values)) if len(set(values)) > 1 else str(values[0] if values else 1)
