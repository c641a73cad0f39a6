"""Everything that a model is fed."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..graph.decoder import Decoder
from ..graph.quantization import Quantization
from ..results.notices import Notice
from ..results.records import Input
from ..settings import Given
from ..stats.samples import Grouping
from ..tensors import dtypes
from ..tensors.compare import leaves
from ..tensors.spec import Spec, Values
from .state import Feedback

GENERATED = "generated"


@dataclass
class Workload:
    inputs: list[Spec]
    outputs: list[Spec]
    """What is fetched: the chosen outputs, then any that are only fed back."""
    shown: list[str]
    sets: list[Values]
    sources: dict[str, str]
    order: list[int] = field(default_factory=lambda: [0])
    """The cycle in which the sets are run; a set that weighs more stands in it more often."""
    shapes: list[str] = field(default_factory=list)
    """In a mix, the name of each group of shapes."""
    shape_of_set: list[int] = field(default_factory=list)
    items: list[float] = field(default_factory=list)
    feedback: Feedback | None = None
    steps: int | None = None
    repeatable: bool = False
    """Whether one input set surely always gives outputs of the same shapes."""
    guesses: list[Given] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    decoder: Decoder | None = None
    """If it is set, each inference generates a whole sequence, and its input set is that of the first step."""
    runtime: str = ""
    """Set once it may be passed on to another model."""
    subgraph: int = 0
    traits: set[str] = field(default_factory=set)
    quantization: dict[str, Quantization] = field(default_factory=dict)
    """Of the integer inputs and outputs that stand for real numbers."""

    @property
    def is_generated(self) -> bool:
        return all(source == GENERATED for source in self.sources.values())

    @property
    def has_state(self) -> bool:
        return self.feedback is not None

    @property
    def checked_steps(self) -> int:
        """With state: how many steps are run where the outputs are checked."""
        return self.steps or 2

    def grouping(self) -> Grouping:
        if self.feedback:
            return Grouping(["first step", "later steps"])
        return Grouping(self.shapes, self.shape_of_set or None, self.decoder.new_tokens if self.decoder else 0)

    @property
    def prompt_lengths(self) -> list[int]:
        return [values[self.decoder.tokens].shape[1] for values in self.sets] if self.decoder else []

    def one_set_per_shape(self) -> list[int]:
        by_shape = {tuple(array.shape for _, array in leaves(values)): index for index, values in enumerate(self.sets)}
        return list(by_shape.values())

    def group_weights(self) -> list[float]:
        """Each group's share of the inferences."""
        if self.feedback:
            return [1 / self.steps, 1 - 1 / self.steps] if self.steps else [0.0, 1.0]
        groups = [self.shape_of_set[index] for index in self.order] if self.shapes else [0]
        return [groups.count(group) / len(groups) for group in range(len(self.shapes) or 1)]

    def balanced_cycle(self) -> list[int]:
        """Every input set, with the shapes in turn, so that a rare shape is measured as well as a common one.

        The sets are shuffled, so that any stretch of the cycle is a fair sample. Steps keep their order.
        """
        if self.feedback:
            return self.order
        draw = random.Random(0)
        groups: list[list[int]] = [[] for _ in self.shapes or [""]]
        for index in draw.sample(range(len(self.sets)), len(self.sets)):
            groups[self.shape_of_set[index] if self.shapes else 0].append(index)
        longest = max(map(len, groups))
        return [sets[turn % len(sets)] for turn in range(longest) for sets in draw.sample(groups, len(groups))]

    def shuffled(self, seed: int) -> "Workload":
        """So that no shape always follows the same other one. Steps keep their order."""
        if not self.shapes or self.feedback:
            return self
        return replace(self, order=shuffled_cycle(self.order, seed))

    def records(self) -> list[Input]:
        first = self.sets[0]
        return [
            Input(
                spec.name,
                spec.type_name,
                list(first[spec.name].shape) if isinstance(first.get(spec.name), np.ndarray) else None,
                self.sources[spec.name],
            )
            for spec in self.inputs
            if self.decoder is None or spec.name == self.decoder.tokens
        ]

    def fingerprint(self) -> str:
        import hashlib

        digest = hashlib.sha256(repr((sorted(self.order), self.shown, self.feedback, self.steps)).encode())
        if self.decoder:
            digest.update(f"{self.decoder.new_tokens} new tokens".encode())
        for values in self.sets:
            for place, array in leaves(values):
                digest.update(f"{place}{array.shape}".encode(errors="replace"))
                digest.update(repr(array.tolist()).encode() if array.dtype.kind in "OU" else dtypes.packed(array).data)
        return digest.hexdigest()


def weighted_cycle(weights: Sequence[float]) -> list[int]:
    """The shortest cycle that holds each index in its share, to a thousandth."""
    counts = [max(1, round(1000 * weight / sum(weights))) for weight in weights]
    common = math.gcd(*counts)
    return [index for index, count in enumerate(counts) for _ in range(count // common)]


def shuffled_cycle(order: Sequence[int], seed: int) -> list[int]:
    """Several shuffles end to end, so that the shares hold over each of them."""
    draw = random.Random(seed)
    return [index for _ in range(-(-100 // len(order))) for index in draw.sample(list(order), len(order))]
