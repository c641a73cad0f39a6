"""A sequence that is generated from what an encoder made of its input. Its first mark is the encoder's end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...results.records import Prompts
from ...stats.samples import Grouping
from ...tensors.spec import Values
from ..mixes import SetMix
from .sequence import TokenSequence
from .unit import Handover, Unit


@dataclass(kw_only=True)
class EncodedSequence(TokenSequence):
    source: str
    """The encoder's main input."""
    seconds: list[float]
    """For each input set, the length of its sound. Empty for other inputs."""

    compared_metrics = ("encoder", "decoder", "ttft")
    marks_before_tokens = 1

    @property
    def lacking_metrics(self) -> set[str]:
        return set() if self.seconds else {"rtfx"}

    def sampled(self, mix: SetMix, chosen: Sequence[int]) -> Self:
        seconds = [self.seconds[index] for index in chosen] if self.seconds else []
        return replace(super().sampled(mix, chosen), seconds=seconds)

    def _spans(self) -> list[str]:
        return super()._spans() if any(self.prompt_lengths) else list(self.mix.shapes) or [""]

    def grouping(self) -> Grouping:
        return super().grouping() if any(self.prompt_lengths) else Unit.grouping(self)

    def _series(self, rows: np.ndarray, at_once: float, *, queued: bool) -> dict[str, np.ndarray]:
        encoder, whole = rows["first_mark"].astype(float) / 1e6, (rows["end"] - rows["start"]) / 1e6
        series = super()._series(rows, at_once, queued=queued)
        series |= {"encoder": encoder, "decoder": whole - encoder, "sequence": whole}
        if self.seconds:
            series["rtfx"] = at_once * self.batch * np.array(self.seconds)[rows["input_set"]] * 1e3 / whole
        return series

    def _describe(self, found: Prompts, rows: np.ndarray) -> None:
        found.new_tokens = float(np.median(self._counts(rows)))
        if self.seconds:
            found.sound_s = float(np.median(np.array(self.seconds)[rows["input_set"]]))

    def chosen_inputs(self, inputs: list[str]) -> list[str]:
        return [self.source]

    def handover(self, sets: Sequence[Values]) -> Handover:
        options = super().handover([]).options | {"with-encoder": True}
        return Handover(options, [{self.source: values[self.source]} | values for values in sets])

    def follow(self, other: Unit, names: Mapping[str, str]) -> None:
        super().follow(other, names)
        if isinstance(other, EncodedSequence):
            self.seconds = other.seconds
