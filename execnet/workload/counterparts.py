"""Which input or output of one model stands for which of another, and how a value passes from one to the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.structure import Quantization
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec, Value

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_TRANSPOSES: dict[tuple[int, ...], str] = {_TO_CHANNELS_LAST: "NCHW to NHWC", _TO_CHANNELS_FIRST: "NHWC to NCHW"}


@dataclass(frozen=True)
class Counterpart:
    """From a tensor with a known shape to a tensor of the other model."""

    source: str
    target: str
    basis: str
    """'name', 'shape', 'order' or 'hand'."""
    shape: Shape | None = None
    """What the value is reshaped to, if the two differ only by axes of size 1."""
    axes: tuple[int, ...] | None = None

    def arranged(self, value: Value) -> Value:
        if not isinstance(value, np.ndarray):
            return value
        if self.axes and value.ndim == len(self.axes):
            return np.ascontiguousarray(value.transpose(self.axes))
        return value.reshape(self.shape) if self.shape is not None and value.size == np.prod(self.shape) else value

    @property
    def remarks(self) -> list[str]:
        remarks = [f"by {self.basis}"]
        if self.axes:
            remarks.append(f"transposed from {_TRANSPOSES[self.axes]}")
        return remarks if self.shape is None else [*remarks, "reshaped"]


def _fitted(source: Spec, target: Spec, basis: str) -> Counterpart | None:
    """None if no arrangement of the source fits the target."""
    shape = tuple(dim for dim in source.shape or () if isinstance(dim, int))
    if source.shape is None or target.admits(shape):
        return Counterpart(source.name, target.name, basis)
    # The channels are the smaller axis, which tells the two layouts apart where both would fit.
    orders = sorted(_TRANSPOSES, key=lambda axes: (axes == _TO_CHANNELS_LAST) == (shape[1:2] > shape[-1:]))
    if len(shape) == 4:
        for axes in orders:
            if target.admits(tuple(shape[axis] for axis in axes)):
                return Counterpart(source.name, target.name, basis, axes=axes)
    wanted = tuple(dim if isinstance(dim, int) else 1 for dim in target.shape or ())
    if [size for size in wanted if size != 1] == [size for size in shape if size != 1]:
        return Counterpart(source.name, target.name, basis, wanted)
    return None


def counterparts(
    sources: Sequence[Spec], targets: Sequence[Spec], by_hand: Mapping[str, str], *, by_shape: bool
) -> list[Counterpart]:
    """`sources` have the shapes of real values. Those that no rule settles are left out."""
    left, free = {spec.name: spec for spec in sources}, {spec.name: spec for spec in targets}
    found: dict[str, Counterpart] = {}

    def take(source: Spec, target: Spec, basis: str) -> None:
        # Within one runtime, another shape under the same name is a change in the model, and not in its layout.
        fitted = _fitted(source, target, basis) if by_shape or basis == "hand" else None
        found[source.name] = fitted or Counterpart(source.name, target.name, basis)
        del left[source.name], free[target.name]

    def named(specs: Mapping[str, Spec], name: str) -> Spec | None:
        return specs.get(name) or next((spec for spec in specs.values() if name and spec.alias == name), None)

    for first, second in by_hand.items():
        if (source := named(left, first)) and (target := named(free, second)):
            take(source, target, "hand")
    for source in list(left.values()):
        if target := named(free, source.name) or named(free, source.alias):
            take(source, target, "name")
    if by_shape:
        for source in list(left.values()):
            fitting = [target for target in free.values() if _fitted(source, target, "")]
            rivals = [other for other in left.values() if fitting and _fitted(other, fitting[0], "")]
            if source.name in left and len(rivals) == len(fitting):
                for rival, target in zip(rivals, fitting, strict=True):
                    take(rival, target, "shape" if len(fitting) == 1 else "order")
    return [found[spec.name] for spec in sources if spec.name in found]


def is_same_scale(first: Quantization | None, second: Quantization | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first.scale, second.scale) and np.array_equal(first.zero_point, second.zero_point)


def rescaled(value: Value, source: Quantization | None, target: Quantization | None, dtype: str) -> tuple[Value, str]:
    """The same real numbers, as a tensor of `dtype` holds them, and a word for what was done."""
    if not isinstance(value, np.ndarray) or is_same_scale(source, target):
        return value, ""
    is_real = source is not None or dtypes.is_float(dtypes.name_of(value))
    if not is_real or (target is None and not dtypes.is_float(dtype)):
        return value, ""
    real = source.dequantize(value) if source else value
    if target is None:
        return real, "dequantized"
    return target.quantize(real, dtype).astype(dtype), "quantized"
