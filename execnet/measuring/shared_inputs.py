"""Giving one model the inputs that another was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .. import runtimes
from ..graph import quantization
from ..graph.model_file import ModelFile
from ..graph.roles import channel_axes
from ..graph.structure import RESIZABLE, Quantization
from ..recording import is_recording
from ..support.errors import UsageError
from ..tensors.spec import Spec, Value, Values, shape_flag
from ..workload.counterparts import Counterpart, counterparts, rescaled, without_doubt
from ..workload.datum import Datum
from ..workload.lazy import Deferred, LazySets, Reading, outline
from ..workload.workload import Workload
from .answers import Draws
from .loaded_model import LoadedModel
from .subject import Subject

_MAKING_DATA = ("input-tensor-data", "input-tensor-shape", "input-name", "dim", "fill", "input-sets", "inputs")
_CONVERTING_DATA = ("quantize-input", "mean", "std", "items")
BY_HAND = "To pair them yourself, give --pair BASELINE_NAME=CANDIDATE_NAME for each."


class NotComparable(UsageError):
    """The candidate cannot take the baseline's inputs."""


@dataclass
class InputPairs:
    names: dict[str, str] = field(default_factory=dict)
    """For each input of the other model, the one that took its values."""
    remarks: dict[str, str] = field(default_factory=dict)
    """How, for each of them."""
    is_whole: bool = True
    """False if the model got other values, so that only the speeds can be compared."""


def with_shapes_of(specs: list[Spec], values: Values) -> list[Spec]:
    return [replace(spec, shape=getattr(values.get(spec.name), "shape", None)) for spec in specs]


def pairs_by_hand(subject: Subject) -> dict[str, str]:
    return {pair.name: pair.value for pair in subject.settings.judging.pair}


def without_its_inputs(subject: Subject) -> Subject:
    return subject.with_options(dict.fromkeys((*_MAKING_DATA, *_CONVERTING_DATA)))


def model_on(subject: Subject, shared: Workload) -> tuple[LoadedModel, InputPairs]:
    bare, file = without_its_inputs(subject), subject.open()
    across_runtimes = shared.runtime != runtimes.for_file(subject.path).name
    if handover := shared.unit.handover(shared.sets):
        model = _model_given(bare.with_options(handover.options), handover.sets)
        return model, InputPairs(dict(zip(shared.chosen_inputs, model.workload.chosen_inputs, strict=True)))
    ours = file.graph.inputs if file.graph else shared.inputs
    targets = [*ours, *(file.graph.overridable if file.graph else ())]
    sources = with_shapes_of(shared.inputs, shared.sets[0])
    misfit = partial(_misplaces_channels, shared.channel_axes, channel_axes(file.flow))
    found = counterparts(sources, targets, pairs_by_hand(subject), misfit, by_shape=across_runtimes)
    given, taken = {each.source for each in found}, {each.target for each in found}
    theirs_left = [spec.name for spec in shared.inputs if spec.name not in given]
    ours_left = [spec.name for spec in ours if spec.name not in taken]
    if across_runtimes and theirs_left and ours_left:
        model = LoadedModel(bare)
        model.notices.add(
            "unpaired-inputs",
            f"The inputs {', '.join(theirs_left)} could not be paired with {', '.join(ours_left)}, so each model has "
            f"inputs of its own, and only their speed is compared. Check that their sizes agree. {BY_HAND}",
        )
        return model, InputPairs(is_whole=False)
    if len(theirs_left) == len(ours_left):  # exporters rename inputs, but keep their order
        found += [Counterpart(theirs, name, "order") for theirs, name in zip(theirs_left, ours_left, strict=True)]
    found, doubtful = without_doubt(found, sources, targets, shared.sets[0])
    if doubtful:
        flags = " ".join(f"--pair {each.source}={each.target}" for each in doubtful)
        raise UsageError(
            f"{subject.name} has renamed inputs of one shape, so they cannot be told apart. "
            f"If their order is the same, give {flags}."
        )
    if shared.inputs and not found:
        raise NotComparable(
            f"{subject.name} takes other inputs ({', '.join(ours_left)}) than the baseline ({', '.join(theirs_left)})."
        )
    sets, pairs = _converted(shared, found, {spec.name: spec for spec in targets}, file)
    if any(map(is_recording, data := subject.settings.inputs.input_tensor_data)):  # so it may resize its inputs too
        bare = bare.with_options({"input-tensor-data": data})
    if subject.settings.inputs.input_tensor_shape and file.graph and RESIZABLE in file.graph.traits:
        shapes = {each.target: each.arranged(shared.sets[0][each.source]).shape for each in found}
        resized = [spec.name for spec in ours if spec.name in shapes and not spec.admits(shapes[spec.name])]
        bare = bare.with_options({"input-tensor-shape": [f"{name}={shape_flag(shapes[name])}" for name in resized]})
    model = _model_given(bare, sets, Reading.AHEAD if shared.binds_ahead else Reading.IN_STRETCHES)
    _warn_of_differences(model, shared, found)
    return model, pairs


def _misplaces_channels(theirs: dict[str, int], ours: dict[str, int], pair: Counterpart) -> bool:
    """As far as the two graphs show where their channels are."""
    if pair.source not in theirs or pair.target not in ours:
        return False
    return theirs[pair.source] != (pair.axes[ours[pair.target]] if pair.axes else ours[pair.target])


def draws_for(subject: Subject, shared: Workload, draws: Draws) -> Draws:
    """The other model's draws, paired and converted as its input sets are."""
    sets = model_on(subject, replace(shared, sets=[each for draw in draws for each in draw]))[0].workload.sets
    return [list(sets[start : start + len(shared.sets)]) for start in range(0, len(sets), len(shared.sets))]


def _model_given(subject: Subject, sets: list[Values], reading: Reading = Reading.AHEAD) -> LoadedModel:
    try:
        return LoadedModel(replace(subject, given=sets), reading=reading)
    except UsageError as error:
        raise NotComparable(f"{subject.name} cannot take the baseline's inputs: {error}") from None


def _converted(
    shared: Workload, found: list[Counterpart], specs: dict[str, Spec], file: ModelFile
) -> tuple[list[Values], InputPairs]:
    pairs = InputPairs({each.source: each.target for each in found})
    sets: list[Values] = [{} for _ in range(len(shared.sets))]
    for each in found:
        spec = specs[each.target]
        scale = quantization.of_input(file.flow, spec.name) if "int" in spec.dtype else None
        scales = (shared.quantization.get(each.source), scale)
        outlines: dict[object, Value] = {}
        for index, own in enumerate(sets):
            read = partial(_converted_value, shared.sets, index, each, scales, spec.dtype)
            if not isinstance(shared.sets, LazySets):
                own[spec.name] = read()
                continue
            if (shape := shared.sets.shapes[index][each.source]) not in outlines:
                value = read()
                outlines[shape] = outline(value.shape, value.dtype) if isinstance(value, np.ndarray) else value
            own[spec.name] = Datum(
                "the given data", outlines[shape], deferred=Deferred(read, shared.sets.files_of(index))
            )
        _, done = rescaled(shared.sets[0][each.source], *scales, spec.dtype)
        pairs.remarks[each.source] = ", ".join(filter(None, (*each.remarks, done)))
    return sets, pairs


def _converted_value(
    sets: Sequence[Values],
    index: int,
    pair: Counterpart,
    scales: tuple[Quantization | None, Quantization | None],
    dtype: str,
) -> Value:
    return pair.arranged(rescaled(sets[index][pair.source], *scales, dtype)[0])


def _warn_of_differences(model: LoadedModel, shared: Workload, found: list[Counterpart]) -> None:
    sources, targets = {each.source for each in found}, {each.target for each in found}
    if renamed := [f"'{each.target}' got the values of '{each.source}'" for each in found if each.basis == "order"]:
        cure = f" {BY_HAND}" if len(renamed) > 1 else ""
        model.notices.add(
            "paired-by-order",
            f"The inputs have other names, and were paired by their order: {', '.join(renamed)}.{cure}",
        )
    if unused := [spec.name for spec in shared.inputs if spec.name not in sources]:
        model.notices.add("input-removed", f"{model.name} does not take the baseline's input {', '.join(unused)}.")
    if added := [spec.name for spec in model.workload.inputs if spec.name not in targets]:
        model.notices.add("input-added", f"The baseline has no input {', '.join(added)}, so its values were generated.")


def arranged_like(workload: Workload, shared: Workload, pairs: InputPairs) -> Workload:
    theirs = {ours: name for name, ours in pairs.names.items()}
    sources = {name: shared.sources.get(theirs.get(name, name), source) for name, source in workload.sources.items()}
    workload.unit.follow(shared.unit, pairs.names)
    return replace(workload, sources=sources, origins=shared.origins, guesses=shared.guesses)
