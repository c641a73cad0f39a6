"""Making two models' outputs comparable: under the same names, in the same layout, and as real numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from ..graph.structure import Quantization
from ..measuring.shared_inputs import BY_HAND, pairs_by_hand, with_shapes_of
from ..measuring.survey import Survey
from ..results.notices import Notices
from ..runtimes.interface import BORROWED
from ..support.errors import UsageError, suggestion
from ..tensors import dtypes
from ..tensors.shelf import converted, fetched
from ..tensors.spec import Spec, Value, Values
from ..workload.counterparts import Counterpart, counterparts, is_same_scale

_MOST_COMPARED = 2**16


@dataclass
class PairedOutputs:
    baseline: list[Values]
    candidate: list[Values]
    names: dict[str, str] = field(default_factory=dict)
    """The candidate's own name for each output that now has the baseline's."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """The pairing of the inputs and the outputs, if it is more than equal names."""
    notices: Notices = field(default_factory=Notices)


def require_known_names(before: Survey, after: Survey) -> None:
    for pair in pairs_by_hand(after.subject).items():
        for side, name in zip((before, after), pair, strict=True):
            specs = (*side.workload.inputs, *side.workload.outputs)
            known = [each for spec in specs for each in (spec.name, spec.alias) if each]
            if name not in known:
                raise UsageError(f"--pair: {side.name} has no input or output '{name}'. {suggestion(name, known)}")


def paired(before: Survey, after: Survey) -> PairedOutputs:
    found = PairedOutputs(
        [dict(each) for each in before.answers.outputs], [dict(each) for each in after.answers.outputs]
    )
    across_runtimes, inputs = before.workload.runtime != after.workload.runtime, after.input_pairs
    remarks = [("input", name, inputs.names[name], how) for name, how in inputs.remarks.items()]
    if not any(side.subject.settings.outputs.postprocess for side in (before, after)):
        remarks += _pair_outputs(found, before, after, by_shape=across_runtimes)
    _pair_the_rest_by_order(found)
    if across_runtimes or any(how not in ("by name", "by order") for *_, how in remarks):
        found.lines = [(role, f"{theirs} = {ours} ({how})") for role, theirs, ours, how in remarks]
    return found


def _shown(side: Survey) -> list[Spec]:
    first = side.answers.outputs[0]
    return with_shapes_of([spec for spec in side.workload.outputs if spec.name in first], fetched(first))


def _misfit(before: Survey, after: Survey) -> Callable[[Counterpart], float]:
    """How far apart two outputs are, from 0 to 1. Only the first input set counts, so that probes are paired alike."""

    def numbers(side: Survey, name: str) -> Value:
        return fetched({name: real(side.answers.outputs[0][name], side.workload.quantization.get(name))})[name]

    @cache
    def misfit(pair: Counterpart) -> float:
        both = numbers(before, pair.target), pair.arranged(numbers(after, pair.source))
        if not all(isinstance(each, np.ndarray) and each.dtype.kind in "biuf" for each in both):
            return 1.0
        size = min(each.size for each in both)
        places = (
            np.random.default_rng(0).integers(size, size=_MOST_COMPARED) if size > _MOST_COMPARED else np.arange(size)
        )
        old, new = (np.nan_to_num(np.take(each, places).astype(float), posinf=0, neginf=0) for each in both)
        return float(np.abs(old - new).sum() / (np.abs(old).sum() + np.abs(new).sum() or 1))

    return misfit


def _pair_outputs(
    found: PairedOutputs, before: Survey, after: Survey, *, by_shape: bool
) -> list[tuple[str, str, str, str]]:
    by_hand = {ours: theirs for theirs, ours in pairs_by_hand(after.subject).items()}
    pairs = counterparts(
        _shown(after), _shown(before), by_hand, _misfit(before, after), by_shape=by_shape, by_values=True
    )
    lines = []
    renamed: list[Values] = [{} for _ in found.candidate]
    for each in pairs:
        scales = before.workload.quantization.get(each.target), after.workload.quantization.get(each.source)
        if is_same_scale(*scales):
            scales = None, None
        for values in found.baseline:
            values[each.target] = real(values[each.target], scales[0])
        for values, own in zip(found.candidate, renamed, strict=True):
            own[each.target] = converted(real(values.pop(each.source), scales[1]), each.arranged)
        found.names[each.target] = each.source
        remarks = [*each.remarks, "dequantized"] if any(scales) else each.remarks
        lines.append(("output", each.target, each.source, ", ".join(remarks)))
    theirs, ours = [name for name in found.baseline[0] if name not in found.names], list(found.candidate[0])
    if (
        by_shape and BORROWED in before.workload.traits and pairs and theirs and not ours
    ):  # exports often leave some out
        found.baseline = [{name: values[name] for name in found.names} for values in found.baseline]
        found.notices.add("output-not-exported", f"{after.name} does not have the output {', '.join(theirs)}.")
    elif by_shape and theirs and ours:
        found.notices.add(
            "unpaired-outputs", f"The outputs {', '.join(theirs)} could not be paired with {', '.join(ours)}. {BY_HAND}"
        )
    elif any(each.basis == "order" for each in pairs):
        found.notices.add(
            "paired-by-order",
            f"Several outputs fit equally well, in shape and in values, and were paired by their order. {BY_HAND}",
        )
    found.candidate = [rest | own for own, rest in zip(renamed, found.candidate, strict=True)]
    if any(name in found.names for name in ours):  # its name now stands for the output that was paired by hand
        found.notices.add("unpaired-outputs", f"The candidate's output {', '.join(ours)} is not compared. {BY_HAND}")
    return lines


def _pair_the_rest_by_order(found: PairedOutputs) -> None:
    """Only if the export has renamed them all. What a post-processing function returns can differ from set to set."""
    theirs, ours = ({name: None for values in side for name in values} for side in (found.baseline, found.candidate))
    if len(theirs) == len(ours) and not theirs.keys() & ours.keys():
        found.names = dict(zip(theirs, ours, strict=True))
        found.candidate = [
            {name: each[own] for name, own in found.names.items() if own in each} for each in found.candidate
        ]
        renamed = ", ".join(f"'{own}' with '{name}'" for name, own in found.names.items())
        found.notices.add(
            "paired-by-order", f"The outputs have other names, and were paired by their order: {renamed}."
        )


def real(value: Value, scale: Quantization | None) -> Value:
    return converted(value, partial(_dequantized, scale)) if scale and value is not None else value


def _dequantized(scale: Quantization, value: Value) -> Value:
    return scale.dequantize(value) if dtypes.is_integer(dtypes.name_of(value)) else value
