"""Values that suit an input's role, in the words of --fill."""

from collections.abc import Mapping

from ..tensors import dtypes
from ..tensors.spec import Shape, Spec
from .roles import Role

_FIXED = {
    "mask": "ones",
    "scale": "ones",
    "positions": "positions",
    "segments": "zeros",
    "start": "zeros",
    "state": "zeros",
    "branch": "zeros",
    "sample rate": "16000",
}


def fill_for(spec: Spec, role: Role, shapes: Mapping[str, Shape], sequence_length: int) -> str:
    """`sequence_length` is the size of the dimension that a length describes."""
    floating = dtypes.is_float(spec.dtype)
    if role.kind == "constant":
        return role.constants[0]
    if spec.dtype == "string":
        return "random"
    if role.kind == "index":
        # A table of unknown size surely has a row 0; a name alone promises a small vocabulary.
        rows = [size or (shapes[name][axis] if name in shapes else 1) for name, axis, size in role.tables] or [100]
        highest = min(min(rows) - 1 - role.offset, 2**24 if floating else dtypes.integer_range(spec.dtype)[1])
        return f"0..{highest}" if highest > 0 else "zeros"
    if role.kind == "length":
        return str(sequence_length if floating else min(sequence_length, dtypes.integer_range(spec.dtype)[1]))
    if role.kind in _FIXED:
        return _FIXED[role.kind]
    if role.kind == "positive":
        return "0.5..1.5" if floating else "ones"
    if role.kind == "audio" and floating:
        return "-0.5..0.5"
    return "ones" if spec.dtype == "bool" else "random"
