"""What a model takes and gives, found out off the clock, so that another model can be held against it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from ..graph.structure import Graph
from ..support.errors import ExecnetError
from ..tensors.compare import identical, is_broken, leaves
from ..tensors.shelf import Shelf
from ..tensors.spec import Shape, Value, Values
from ..workload.draws import drawn_again
from .loaded_model import LoadedModel
from .presentation import Presenter

Draws = Sequence[list[Values]]
"""Each is the workload's input sets with other values."""
_Keep = Callable[[int, Values], Values]
"""From an input set's number and its outputs to what is kept of them."""
_FEW_VALUES = 64
_RESULTS_OF_FEW_VALUES, _RESULTS, FEWEST_RESULTS = 32, 4, 2
_RESULTS_IN_A_HURRY = 8
_MOST_BYTES = 64 * 2**20


class Shapes(NamedTuple):
    """Of one inference. The outputs are all that the model has, whichever of them were asked for."""

    inputs: tuple[Shape, ...]
    outputs: dict[str, Shape]


@dataclass
class Answers:
    signature: Graph = field(default_factory=Graph)
    """Only the inputs and outputs."""
    outputs: list[Values] = field(default_factory=list)
    """As they are shown: for the workload's own input sets, and then for the draws. Many or large ones are stored."""
    own: int = 0
    """How many of those are for the workload's own sets."""
    draws: list[list[Values]] = field(default_factory=list)
    repeats: list[Values] = field(default_factory=list)
    """The same inferences again, from the first. They show whether an output is random."""
    shapes: list[Shapes] = field(default_factory=list)
    """For `outputs`, and then for `repeats`."""
    broken: dict[int, str] = field(default_factory=dict)
    """By place in `outputs`: an output that held NaN or Inf before it was post-processed."""


def answers_of(
    model: LoadedModel, presenter: Presenter, shelf: Shelf, *, is_baseline: bool, draws: Draws, inferences: float
) -> Answers:
    """A baseline chooses its own draws, and is asked twice. A model that shares its inputs is given them.

    There is time for about so many `inferences`.
    """
    graph, workload = model.signature, model.workload
    found = Answers(Graph(graph.inputs, graph.outputs, graph.overridable, traits=graph.traits))

    def keep(index: int, values: Values) -> Values:
        return dict(shelf.put(presenter.present(index, values)))

    model.not_checked += workload.unit.unchecked(model.name, is_compared=True)
    workload.shown[:] = workload.unit.compared_outputs(workload.shown)
    for index, _, values in model.outputs_of_every_set():
        _note(found, model, keep, index, values)
        workload.unit.note_compared(index, values)
    found.own = len(found.outputs)
    if workload.unit.is_long:
        return found
    if is_baseline:
        wanted = int(min(results_wanted(workload.sets[0], found.outputs[0]), max(_RESULTS_IN_A_HURRY, inferences / 2)))
        _note_own_draws(found, model, keep, wanted)
        _note_repeats(found, model, keep, wanted)
    for sets in draws:
        _note_draw(found, model, keep, sets)
    if len(workload.outputs) < len(graph.outputs):
        _note_other_outputs(found, model)
    return found


def _note_own_draws(found: Answers, model: LoadedModel, keep: _Keep, wanted: int) -> None:
    workload = model.workload
    with suppress(ExecnetError):  # a model need not take values that nobody has asked for
        for draw in range(1, math.ceil(wanted / found.own) if workload.is_generated else 0):
            sets = drawn_again(workload, model.settings.inputs.seed, draw)
            if not identical(sets, workload.sets):
                _note_draw(found, model, keep, sets)


def _note_repeats(found: Answers, model: LoadedModel, keep: _Keep, wanted: int) -> None:
    for sets in cycle([model.workload.sets, *found.draws]):
        with model.using(replace(model.workload, sets=sets)):
            for index, _, values in islice(model.outputs_of_every_set(), wanted - len(found.repeats)):
                found.shapes.append(_shapes_of(model, index, values))
                found.repeats.append(keep(index, values))
        if len(found.repeats) == wanted:
            return


def results_wanted(inputs: Values, outputs: Values) -> int:
    """It takes many inputs to judge an output of a few numbers."""
    is_small = any(sum(array.size for _, array in leaves(value)) < _FEW_VALUES for value in outputs.values())
    room = _MOST_BYTES // max(1, sum(array.nbytes for _, array in leaves([inputs, outputs])))
    return max(FEWEST_RESULTS, min(_RESULTS_OF_FEW_VALUES if is_small else _RESULTS, room))


def _note(found: Answers, model: LoadedModel, keep: _Keep, index: int, values: Values) -> None:
    found.broken |= {len(found.outputs): name for name in model.workload.shown if is_broken(values[name])}
    found.shapes.append(_shapes_of(model, index, values))
    found.outputs.append(keep(index, values))


def _note_draw(found: Answers, model: LoadedModel, keep: _Keep, sets: list[Values]) -> None:
    """All of it, or nothing if it fails."""
    drawn = Answers()
    with model.using(replace(model.workload, sets=sets)):
        for index, _, values in model.outputs_of_every_set():
            _note(drawn, model, keep, index, values)
    found.broken |= {len(found.outputs) + place: name for place, name in drawn.broken.items()}
    found.outputs += drawn.outputs
    found.shapes += drawn.shapes
    found.draws.append(sets)


def _note_other_outputs(found: Answers, model: LoadedModel) -> None:
    """Those that -o leaves out, perhaps because they cannot be fetched."""
    whole = replace(model.workload, outputs=model.signature.outputs, repeatable=False)
    seen: list[Shapes] = []
    with suppress(ExecnetError):
        for sets in (whole.sets, *found.draws):
            with model.using(replace(whole, sets=sets)):
                seen += [_shapes_of(model, index, values) for index, _, values in model.outputs_of_every_set()]
        found.shapes[: len(seen)] = seen


def _shapes_of(model: LoadedModel, index: int, values: Values) -> Shapes:
    inputs = tuple(array.shape for _, array in leaves(model.workload.sets[index]))
    return Shapes(inputs, {name: _shape_of(value) for name, value in values.items()})


def _shape_of(value: Value) -> Shape:
    """A sequence or a map counts as all its values in a row."""
    return value.shape if isinstance(value, np.ndarray) else (sum(array.size for _, array in leaves(value)),)
