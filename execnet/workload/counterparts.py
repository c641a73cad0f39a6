"""Which input or output of one model stands for which of another, and how a value passes from one to the other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..graph.roles import kind_by_name
from ..graph.structure import Quantization
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec, Value, Values

_TRANSPOSES: dict[tuple[int, ...], str] = {
    (0, 2, 3, 1): " from NCHW to NHWC",
    (0, 3, 1, 2): " from NHWC to NCHW",
    (0, 2, 3, 4, 1): " from NCDHW to NDHWC",
    (0, 4, 1, 2, 3): " from NDHWC to NCDHW",
}
_CLEARLY_LESS = 0.5


@dataclass(frozen=True)
class Counterpart:
    """From a tensor with a known shape to a tensor of the other model."""

    source: str
    target: str
    basis: str
    """'name', 'shape', 'values', 'role', 'order' or 'hand'."""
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
            remarks.append(f"transposed{_TRANSPOSES.get(self.axes, '')}")
        return remarks if self.shape is None else [*remarks, "reshaped"]


def _channel_moves(shape: Shape) -> list[tuple[int, ...]]:
    """The orders of axes that take the channels from the front to the back, or the other way."""
    rank, moves = len(shape), []
    for first in (1, 0) if rank < 4 and shape[:1] != (1,) else (1,):  # a small tensor may have no batch
        if rank - first > 1:
            both = [(*range(first), *range(first + 1, rank), first), (*range(first), rank - 1, *range(first, rank - 1))]
            moves += both if shape[first] <= shape[-1] else both[::-1]  # the channels are usually the smaller axis
    return moves


def _arrangements(source: Spec, target: Spec) -> list[Counterpart]:
    """Those of the source that fit the target, with the likeliest first."""
    shape = tuple(dim for dim in source.shape or () if isinstance(dim, int))
    plain = Counterpart(source.name, target.name, "shape")
    found = [plain] if source.shape is None or target.admits(shape) else []
    found += [
        replace(plain, axes=axes) for axes in _channel_moves(shape) if target.admits(tuple(shape[at] for at in axes))
    ]
    wanted = tuple(dim if isinstance(dim, int) else 1 for dim in target.shape or ())
    if plain not in found and [size for size in wanted if size != 1] == [size for size in shape if size != 1]:
        found.append(replace(plain, shape=wanted))
    return found


def counterparts(
    sources: Sequence[Spec],
    targets: Sequence[Spec],
    by_hand: Mapping[str, str],
    misfit: Callable[[Counterpart], float],
    *,
    by_shape: bool,
    by_values: bool = False,
) -> list[Counterpart]:
    """`sources` have the shapes of real values. Those that no rule settles are left out.

    `misfit` chooses among the layouts that fit. With `by_values`, it also chooses among tensors of one shape.
    """
    left, free = {spec.name: spec for spec in sources}, {spec.name: spec for spec in targets}
    found: dict[str, Counterpart] = {}

    def fitted(source: Spec, target: Spec) -> Counterpart | None:
        fitting = _arrangements(source, target)
        if len(fitting) > 1 and misfit(best := min(fitting, key=misfit)) < _CLEARLY_LESS * misfit(fitting[0]):
            return best
        return next(iter(fitting), None)

    def take(source: Spec, target: Spec, basis: str) -> None:
        # Within one runtime, another shape under the same name is a change in the model, and not in its layout.
        pair = fitted(source, target) if by_shape or basis == "hand" else None
        found[source.name] = replace(pair or Counterpart(source.name, target.name, basis), basis=basis)
        del left[source.name], free[target.name]

    def named(specs: Mapping[str, Spec], name: str) -> Spec | None:
        return specs.get(name) or next((spec for spec in specs.values() if name and spec.alias == name), None)

    for first, second in by_hand.items():
        if (source := named(left, first)) and (target := named(free, second)):
            take(source, target, "hand")
    for source in list(left.values()):
        if target := named(free, source.name) or named(free, source.alias):
            take(source, target, "name")
    if by_shape and by_values:
        pairs = (fitted(source, target) for source in left.values() for target in free.values())
        for pair in _clear_winners({pair: misfit(pair) for pair in pairs if pair}):
            take(left[pair.source], free[pair.target], "values")
    elif by_values and not found:  # all were renamed, and may have changed places too
        pairs = (each for s in sources for t in targets for each in _fits_as_it_is(s, t))
        if len(winners := _clear_winners({pair: misfit(pair) for pair in pairs})) == len(sources) == len(targets):
            for pair in winners:
                take(left[pair.source], free[pair.target], "values")
    for fits in (_fits_as_it_is, _arrangements) if by_shape else ():
        for source in list(left.values()):
            fitting = [target for target in free.values() if fits(source, target)]
            rivals = [other for other in left.values() if fitting and fits(other, fitting[0])]
            if source.name in left and len(rivals) == len(fitting):
                for rival, target in zip(rivals, fitting, strict=True):
                    take(rival, target, "shape" if len(fitting) == 1 else "order")
    return [found[spec.name] for spec in sources if spec.name in found]


def without_doubt(
    pairs: Sequence[Counterpart], sources: Sequence[Spec], targets: Sequence[Spec], values: Values
) -> tuple[list[Counterpart], list[Counterpart]]:
    """Order cannot tell inputs of one shape apart, but their roles may. Gives all pairs, and those still in doubt."""
    theirs, ours = ({spec.name: spec for spec in specs} for specs in (sources, targets))
    alike: dict[object, list[Counterpart]] = {}
    for pair in (pair for pair in pairs if pair.basis == "order"):
        alike.setdefault((theirs[pair.source].shape, dtypes.is_float(theirs[pair.source].dtype)), []).append(pair)
    found, doubtful = {pair.source: pair for pair in pairs}, []
    for group in (group for group in alike.values() if len(group) > 1):
        by_role = {kind_by_name(ours[pair.target]): pair for pair in group}
        roles = {kind_by_name(theirs[pair.source]): pair.source for pair in group}
        if len(roles) == len(group) and roles.keys() == by_role.keys():
            found |= {name: replace(by_role[role], source=name, basis="role") for role, name in roles.items()}
        elif not all(np.array_equal(values[pair.source], values[group[0].source]) for pair in group):
            doubtful += group
    return [*found.values()], doubtful


def _fits_as_it_is(source: Spec, target: Spec) -> list[Counterpart]:
    return [each for each in _arrangements(source, target) if each.axes is None and each.shape is None]


def _clear_winners(misfits: Mapping[Counterpart, float]) -> list[Counterpart]:
    """The pairs that have rivals for one of their tensors, and fit much better than those which are still open."""
    winners, beaten = [], set[Counterpart]()
    for pair in sorted(misfits, key=misfits.__getitem__):
        rivals = {each for each in misfits if (each.source == pair.source) != (each.target == pair.target)}
        if (
            rivals
            and pair not in beaten
            and all(misfits[pair] < _CLEARLY_LESS * misfits[each] for each in rivals - beaten)
        ):
            winners.append(pair)
            beaten |= rivals
    return winners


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
