"""What the user fixed about the inputs, checked against the model."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, structs

from ..graph.sizes import DimKey, key_of
from ..graph.structure import RESIZABLE, Graph
from ..settings import Settings
from ..support import units
from ..support.errors import UsageError
from ..support.options import Mix
from ..tensors.spec import Shape, Spec, parse_shape, show_shape
from .names import assignments, name_list, unknown, with_short_names


class Choices(Struct):
    order: list[str]
    """The inputs that unnamed files and shapes stand for."""
    shapes: dict[str, Shape] = {}
    fills: dict[str | None, str] = {}
    mixes: list[tuple[dict[DimKey, int], float]] = []
    """Each combination of --dim sizes, with its weight."""


def read_choices(settings: Settings, inputs: Sequence[Spec], overridable: Sequence[Spec]) -> Choices:
    specs = {spec.name: spec for spec in (*inputs, *overridable)}
    options = settings.inputs
    choices = Choices(name_list(options.input_name, specs, "input", "-i") or [spec.name for spec in inputs])
    choices.fills = dict(assignments(options.fill, specs, "input", "--fill"))
    choices.shapes = _shapes(options.input_tensor_shape, specs, choices.order)
    sizes = _dims(settings, inputs)
    for combination in itertools.product(*sizes.values()):
        chosen = {key: size for key, (size, _) in zip(sizes, combination, strict=True)}
        choices.mixes.append((chosen, math.prod(weight for _, weight in combination)))
    return choices


def resized(signature: Graph, settings: Settings) -> Graph:
    """With the sizes of -s in place of fixed ones, if the runtime allows that. The outputs' sizes are then unknown."""
    if RESIZABLE not in signature.traits or not settings.inputs.input_tensor_shape:
        return signature

    def freed(specs: Sequence[Spec]) -> list[Spec]:
        return [replace(spec, shape=(None,) * len(spec.shape or ())) for spec in specs]

    shapes = read_choices(with_short_names(settings, signature.inputs), freed(signature.inputs), ()).shapes
    inputs = [
        replace(spec, shape=shapes[spec.name]) if spec.name in shapes and not spec.admits(shapes[spec.name]) else spec
        for spec in signature.inputs
    ]
    if inputs == signature.inputs:
        return signature
    return structs.replace(signature, inputs=inputs, outputs=freed(signature.outputs))


def _shapes(texts: Sequence[str], specs: dict[str, Spec], order: list[str]) -> dict[str, Shape]:
    pairs = assignments(texts, specs, "input", "-s")
    named = {name: text for name, text in pairs if name is not None}
    unnamed = [part for name, text in pairs if name is None for part in text.split(":")]
    rest = [name for name in order if name not in named]
    if unnamed and len(unnamed) != len(rest):
        raise UsageError(
            f"-s has {units.counted(len(unnamed), 'unnamed shape')} for {units.counted(len(rest), 'input')} "
            f"({', '.join(rest)}). Give one for each, or name them: -s NAME=1x3x224x224."
        )
    shapes = {}
    for name, text in (named | dict(zip(rest, unnamed, strict=False))).items():
        try:
            shapes[name] = parse_shape(text)
        except ValueError as error:
            raise UsageError(f"Bad shape '{text[:80]}' for '{name}': {error}.") from None
        if not specs[name].admits(shapes[name]):
            wanted = show_shape(specs[name].shape)
            raise UsageError(f"-s gives '{name}' the shape {show_shape(shapes[name])}, but the model takes {wanted}.")
    return shapes


def _dims(settings: Settings, inputs: Sequence[Spec]) -> dict[DimKey, Mix]:
    names = dict.fromkeys(dim for spec in inputs for dim in spec.shape or () if isinstance(dim, str))
    fixed: dict[DimKey, Mix] = {}
    for one in settings.session.fix_dim:
        if one.name not in names:
            raise unknown(one.name, names, "free dimension", "--fix-dim")
        fixed[one.name] = ((one.size, 1.0),)
    for one in settings.session.fix_denotation:
        name = one.name
        places = [(s, axis) for s in inputs for axis, each in enumerate(s.denotations) if each.lower() == name.lower()]
        if not places:
            raise unknown(name, {d for s in inputs for d in s.denotations if d}, "denotation", "--fix-denotation")
        fixed |= {key_of(spec, axis): ((one.size, 1.0),) for spec, axis in places}
    given = {dim.name: dim.mix for dim in settings.inputs.dim}
    if stray := next((name for name in given if name not in names), None):
        raise unknown(stray, names, "free dimension", "--dim")
    if clash := next((name for name in given if fixed.get(name, given[name]) != given[name]), None):
        raise UsageError(f"'{clash}' is fixed at load, so --dim cannot give it another size. Leave one out.")
    fixed.update(given.items())
    return fixed
