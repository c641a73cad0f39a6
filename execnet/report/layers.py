"""The blocks for `compare --layers`."""

from collections.abc import Iterator

from ..results.records import NEWLY_NOT_FINITE, Layer, Layers
from ..support.units import counted
from .blocks import Block, Heading, Table, Text

_WORST_LISTED = 5
_LEAST_LOSS_DB = 0.5


def _decibels(value: float | None) -> str:
    return "equal" if value is None else f"{value:.1f} dB"


def _worst(found: Layers) -> list[Layer]:
    losing = [each for each in found.tensors if each.loss_db >= _LEAST_LOSS_DB]
    return sorted(losing, key=lambda each: -each.loss_db)[:_WORST_LISTED]


def cause(found: Layers) -> str:
    broken = next((each for each in found.tensors if each.problem == NEWLY_NOT_FINITE), None)
    if broken:
        return f"NaN or Inf first appears at {broken.node} ({broken.operator})."
    if worst := _worst(found):
        first = worst[0]
        start = "equal inputs" if first.input_snr_db is None else _decibels(first.input_snr_db)
        return f"{first.node} ({first.operator}) loses the most accuracy: from {start} to {_decibels(first.snr_db)}."
    if any(each.snr_db is not None or each.problem for each in found.tensors):
        return "No single node loses much accuracy."
    return "Every tensor that both models compute is equal."


def layers(found: Layers, *, every_tensor: bool) -> Iterator[Block]:
    sets = counted(found.input_sets, "input set")
    yield Heading("Where the outputs start to differ", f"from {found.baseline} to {found.candidate}, on {sets}")
    yield Text(cause(found))
    if worst := _worst(found):
        rows = [
            [each.node, each.operator, _decibels(each.input_snr_db), _decibels(each.snr_db), _decibels(each.loss_db)]
            for each in worst
        ]
        yield Table(["node", "operator", "SNR before", "SNR after", "loss"], rows, "llrrr", "The nodes that lose most")
    differing = [each for each in found.tensors if each.snr_db is not None or each.problem]
    if differing and every_tensor:
        rows = [
            [
                each.tensor,
                each.operator,
                *((each.problem, "") if each.problem else (_decibels(each.snr_db), f"{each.cosine:.6f}")),
            ]
            for each in differing
        ]
        yield Table(["tensor", "operator", "SNR", "cosine"], rows, "llrr", "The tensors that differ, in graph order")
    notes = (
        ["SNR is the signal-to-noise ratio. Higher is better, and 20 dB means an error of a tenth."]
        if differing
        else []
    )
    if equal := len(found.tensors) - len(differing):
        notes.append(f"Equal on both sides: {counted(equal, 'tensor')}.")
    if found.unmatched:
        notes.append(f"Only in the baseline: {counted(found.unmatched, 'tensor')}.")
    yield Text(" ".join(notes), "quiet")
