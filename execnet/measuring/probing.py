"""What a model gives for the probes: the baseline chooses them, and the candidate is given those that ran."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, product

import numpy as np

from ..support.errors import ExecnetError, ModelError, OutOfMemory
from ..tensors.chunks import chunks
from ..tensors.compare import identical, is_blank, is_broken, leaves
from ..tensors.shelf import Shelf
from ..tensors.spec import Value, Values
from ..workload import probes
from ..workload.mixes import SetMix
from ..workload.probes import Probe
from ..workload.units.unit import Unit
from ..workload.workload import Workload
from .answers import FEWEST_RESULTS, Answers, results_wanted
from .loaded_model import LoadedModel
from .presentation import Presenter
from .shared_inputs import model_on

_ROUNDING = 1e-3


@dataclass
class Reply:
    """To one probe."""

    probe: Probe
    outputs: list[Values] = field(default_factory=list)
    """For each of its sets, unless it could not be run."""
    is_refused: bool = False
    """Whether the model itself was the cause of that."""


def own_replies(model: LoadedModel, presenter: Presenter, shelf: Shelf, answers: Answers) -> list[Reply]:
    """A probe counts only if the model gives numbers for it."""
    replies: list[Reply] = []
    with suppress(ExecnetError):  # a narrow type may not hold a probe's values
        replies.extend(_reply(model, presenter, shelf, probe) for probe in _probes(model, answers))
    return [each for each in replies if each.outputs and not is_broken(each.outputs)]


def replies_to(
    asked: Sequence[Probe], shared: Workload, model: LoadedModel, presenter: Presenter, shelf: Shelf
) -> list[Reply]:
    """One for each of another model's probes, whose sets are paired and converted as its input sets are."""
    subject, replies = replace(model.subject, given=()), []
    for probe in asked:
        replies.append(Reply(replace(probe, sets=[])))
        with suppress(ExecnetError):  # the signature says so if it no longer takes them
            sets = model_on(subject, replace(shared, sets=probe.sets))[0].workload.sets
            reply = _reply(model, presenter, shelf, replace(probe, sets=list(sets)))
            replies[-1] = replace(reply, probe=replies[-1].probe)
    return replies


def _probes(model: LoadedModel, answers: Answers) -> Iterator[Probe]:
    workload, seed = model.workload, model.settings.inputs.seed
    if model.planner is None:
        return
    guessed, wanted = model.planner.guessed(), results_wanted(workload.sets[0], answers.outputs[0])
    by_place = dict(islice(_first_steps(workload, answers), max(2, wanted // 4)))
    sets = list(by_place.values())
    yield from probes.with_masks_and_states(by_place, guessed, seed)
    if wanted > FEWEST_RESULTS:  # otherwise it is too large to be doubled
        yield from probes.with_another_batch(sets, model.planner.batch_axes)
    series = [[each.get(name) for each in answers.outputs] for name in answers.outputs[0]]
    says_little = _is_constant if answers.draws else lambda values: all(map(is_blank, values))
    if any(map(_is_empty, series)) or all(map(says_little, series)):
        yield from probes.with_strong_noise(sets[0], guessed, seed, wanted)


def _first_steps(workload: Workload, answers: Answers) -> Iterator[tuple[int, Values]]:
    """The sets that ran with no state fed back, each with the place of its outputs."""
    runs = product([workload.sets, *answers.draws], workload.unit.checked())
    return ((place, sets[index]) for place, (sets, (index, step)) in enumerate(runs) if not step)


def _is_empty(values: Sequence[Value]) -> bool:
    return not any(array.size for _, array in leaves(values))


def _is_constant(values: Sequence[Value]) -> bool:
    def is_close(first: np.ndarray, other: np.ndarray) -> bool:
        if first.shape != other.shape or first.dtype.kind != "f":
            return identical(first, other)
        return all(np.allclose(*pair, _ROUNDING, 0) for pair in zip(chunks(first), chunks(other), strict=True))

    pairs = (pair for value in values[1:] for pair in zip(leaves(values[0]), leaves(value), strict=False))
    return all(is_close(first, other) for (_, first), (_, other) in pairs)


def _reply(model: LoadedModel, presenter: Presenter, shelf: Shelf, probe: Probe) -> Reply:
    unit = Unit(SetMix(list(range(len(probe.sets)))))
    try:
        with model.using(replace(model.workload, sets=probe.sets, unit=unit, repeatable=False, binds_ahead=False)):
            shown = (presenter.present(index, values) for index, _, values in model.outputs_of_every_set())
            return Reply(probe, [dict(shelf.put(each)) for each in shown])
    except ExecnetError as error:
        return Reply(probe, is_refused=isinstance(error, ModelError) and not isinstance(error, OutOfMemory))
