"""Making the user's data fit an input: its shape and its type."""

import math
from collections.abc import Mapping

import numpy as np

from ..graph.sizes import DimKey, FreeDim, key_of
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec, Value, shape_flag, show_shape
from .datum import Datum


def shaped(
    datum: Datum,
    spec: Spec,
    shape: Shape | None,
    sizes: Mapping[DimKey, int],
    dims: Mapping[DimKey, FreeDim],
) -> Value:
    """`shape` is from -s, and `sizes` from --dim."""
    array = datum.value
    if not isinstance(array, np.ndarray):
        return array
    wanted: list[int | None] | None = None if shape is None else list(shape)
    if wanted is None and spec.shape is not None:
        wanted = [dim if isinstance(dim, int) else sizes.get(key_of(spec, axis)) for axis, dim in enumerate(spec.shape)]
    if wanted is None:
        return array if datum.shaped else np.atleast_1d(array.squeeze())
    model = Spec(spec.name, spec.dtype, tuple(wanted))
    if datum.shaped:
        if model.admits(array.shape):
            return array
        if model.admits((1, *array.shape)):  # one sample, saved without its batch
            return array[None]
        if array.ndim == 1 and model.admits((array.size, 1)):  # a column
            return array[:, None]
        if array.ndim > 1 or (None in wanted and array.size > 1):
            shown = tuple(size if size is not None else (spec.shape or ())[axis] for axis, size in enumerate(wanted))
            raise UsageError(
                f"{datum.origin} has the shape {show_shape(array.shape)}, "
                f"but input '{spec.name}' takes {show_shape(shown)}."
            )
    free = [axis for axis, size in enumerate(wanted) if size is None]
    if free and datum.unevenness:
        raise UsageError(f"{datum.unevenness} Make the rows equal, or give -s {spec.name}=SHAPE to read one flat list.")
    if len(free) > 1 and array.ndim == len(wanted) == 2 and array.shape[1] > 1:
        return array
    if len(free) > 1:
        for axis in free:
            dim = dims[key_of(spec, axis)]
            wanted[axis] = dim.sizes[0] if dim.kind in ("batch", "fixed") else None
        free = [axis for axis, size in enumerate(wanted) if size is None]
    if len(free) > 1:
        raise UsageError(
            f"{datum.origin} keeps no shape, and '{spec.name}' has several free dimensions. Give -s {spec.name}=SHAPE."
        )
    fixed = math.prod(size for size in wanted if size is not None)
    if (not fixed or array.size % fixed) if free else array.size != fixed:
        needed = f"{'a multiple of ' if free else ''}{fixed:,}"
        raise UsageError(
            f"{datum.origin} has {array.size:,} values, "
            f"but input '{spec.name}' {show_shape(model.shape)} takes {needed}."
        )
    if free and array.ndim == len(wanted) == 2 and 1 not in array.shape and fixed > 1 and not model.admits(array.shape):
        raise UsageError(
            f"{datum.origin} has {array.shape[0]} rows of {array.shape[1]} columns, but input '{spec.name}' takes "
            f"{show_shape(spec.shape)}. Give it just the input's columns, or give -s."
        )
    fitted = array.reshape([-1 if size is None else size for size in wanted])
    # Rows that each hold the last axes whole are in the tensor's own order.
    row_sizes = {math.prod(fitted.shape[axis:]) for axis in range(fitted.ndim)}
    is_settled = shape is not None or (not free and fitted.squeeze().ndim < 2)  # a vector may be wrapped in lines
    if array.ndim == 2 and 1 not in array.shape and array.shape[1] not in row_sizes and not is_settled:
        raise UsageError(
            f"{datum.origin} has {array.shape[0]:,} rows of {array.shape[1]:,} values, but '{spec.name}' takes "
            f"{show_shape(spec.shape)}. Transpose the table or keep only the input's columns. "
            f"To take the values row by row, give -s {spec.name}={shape_flag(fitted.shape)}."
        )
    return fitted


def typed(value: Value, spec: Spec, origin: str) -> Value:
    if isinstance(value, list):
        return [typed(each, spec, origin) for each in value]
    if isinstance(value, dict):
        return dict(zip(value, dtypes.cast(np.array(list(value.values())), spec.dtype, origin).tolist(), strict=True))
    return None if value is None else dtypes.cast(value, spec.dtype, origin)
