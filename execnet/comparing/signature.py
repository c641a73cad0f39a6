"""How a model's inputs and outputs have changed, in ways that would break the code that calls it."""

from collections.abc import Iterator, Sequence

from ..measuring.answers import Answers
from ..runtimes.interface import BORROWED
from ..tensors.spec import Dim, Spec, show_shape


def changes(before: Answers, after: Answers, *, on_the_same_inputs: bool) -> list[str]:
    old, new = before.signature, after.signature
    if BORROWED in old.traits | new.traits:  # a function declares nothing, so only what it gave counts
        seen = {spec.name: _seen_shape(spec.name, before, after, on_the_same_inputs) for spec in old.outputs}
        return [f"output '{name}' {shape}" for name, shape in seen.items() if shape]
    inputs, outputs = ({spec.name: spec for spec in specs} for specs in ([*new.overridable, *new.inputs], new.outputs))
    # An input that has gained a default can still be given.
    taken = [*new.inputs, *(spec for spec in new.overridable if any(spec.name == each.name for each in old.inputs))]
    found = [*_names("input", old.inputs, taken), *_names("output", old.outputs, new.outputs)]
    for spec in old.inputs:
        if now := inputs.get(spec.name):
            found += _type("input", spec, now)
            if not _takes_all_of(now, spec):
                found.append(f"input '{spec.name}' takes {show_shape(now.shape)} in place of {show_shape(spec.shape)}")
    kept = [spec for spec in old.outputs if spec.name in outputs]
    found += [*_order("inputs", old.inputs, new.inputs), *_order("outputs", old.outputs, new.outputs)]
    for spec in kept:
        now = outputs[spec.name]
        found += _type("output", spec, now)
        shape = _seen_shape(spec.name, before, after, on_the_same_inputs)
        if not (on_the_same_inputs and all(_was_seen(spec.name, side) for side in (before, after))):
            shape = shape or _declared_shape(spec, now)
        found += [f"output '{spec.name}' {shape}"] if shape else []
    return found


def _names(role: str, old: Sequence[Spec], new: Sequence[Spec]) -> Iterator[str]:
    before, after = [spec.name for spec in old], [spec.name for spec in new]
    gone, added = [name for name in before if name not in after], [name for name in after if name not in before]
    if len(gone) == len(added):
        yield from (f"{role} '{name}' is now '{other}'" for name, other in zip(gone, added, strict=True))
    else:
        yield from (f"{role} '{name}' is gone" for name in gone)
        yield from (f"{role} '{name}' is new" for name in added)


def _order(role: str, old: Sequence[Spec], new: Sequence[Spec]) -> Iterator[str]:
    before, after = [spec.name for spec in old], [spec.name for spec in new]
    if [name for name in before if name in after] != [name for name in after if name in before]:
        yield f"the {role} are in another order"


def _type(role: str, old: Spec, new: Spec) -> Iterator[str]:
    if old.type_name != new.type_name:
        yield f"{role} '{old.name}' is {new.type_name} in place of {old.type_name}"


def _takes_all_of(new: Spec, old: Spec) -> bool:
    if new.shape is None or old.shape is None:
        return new.shape is None
    pairs = zip(old.shape, new.shape, strict=False)
    return len(old.shape) == len(new.shape) and all(size == was for was, size in pairs if isinstance(size, int))


def _was_seen(name: str, side: Answers) -> bool:
    return name in side.shapes[0].outputs


def _seen_shape(name: str, before: Answers, after: Answers, on_the_same_inputs: bool) -> str:
    if not (_was_seen(name, before) and _was_seen(name, after)):
        return ""
    old, new = ([each.outputs[name] for each in side.shapes if name in each.outputs] for side in (before, after))
    if all(0 in shape for shape in new) and not all(0 in shape for shape in old):
        return "is now empty"
    varying = _varying_axes(name, before) | _varying_axes(name, after)
    for was, shape in zip(old, new, strict=False) if on_the_same_inputs else [(old[0], new[0])]:
        other = {axis for axis, sizes in enumerate(zip(was, shape, strict=False)) if sizes[0] != sizes[1]} - varying
        if len(was) != len(shape) or (on_the_same_inputs and other):
            return _in_place_of(shape, was)
    return ""


def _varying_axes(name: str, side: Answers) -> set[int]:
    """Those whose size follows the inputs' values or chance, as the number of boxes that a detector finds does."""
    first: dict[object, tuple[int, ...]] = {}
    axes = set()
    for each in (each for each in side.shapes if name in each.outputs):
        pairs = zip(first.setdefault(each.inputs, each.outputs[name]), each.outputs[name], strict=False)
        axes |= {axis for axis, (one, other) in enumerate(pairs) if one != other}
    return axes


def _declared_shape(old: Spec, new: Spec) -> str:
    """Only what both declare counts."""
    if old.shape is None or new.shape is None:
        return ""
    fixed = [sizes for sizes in zip(old.shape, new.shape, strict=False) if all(isinstance(each, int) for each in sizes)]
    is_other = len(old.shape) != len(new.shape) or any(was != size for was, size in fixed)
    return _in_place_of(new.shape, old.shape) if is_other else ""


def _in_place_of(new: tuple[Dim, ...], old: tuple[Dim, ...]) -> str:
    return f"is {show_shape(new)} in place of {show_shape(old)}"
