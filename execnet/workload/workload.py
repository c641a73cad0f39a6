"""Everything that a model is fed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..graph.structure import Quantization
from ..results.notices import Notice
from ..results.records import Input
from ..settings import Given
from ..tensors import dtypes
from ..tensors.compare import leaves
from ..tensors.spec import Spec, Values
from .lazy import LazySets
from .units.unit import Unit

GENERATED = "generated"


@dataclass
class Workload:
    inputs: list[Spec]
    outputs: list[Spec]
    """What is fetched: the chosen outputs, then any that are only fed back."""
    shown: list[str]
    sets: Sequence[Values]
    sources: dict[str, str]
    unit: Unit
    repeatable: bool = False
    """Whether one input set surely always gives outputs of the same shapes."""
    guesses: list[Given] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    runtime: str = ""
    """Set once it may be passed on to another model."""
    subgraph: int = 0
    traits: set[str] = field(default_factory=set)
    channel_axes: dict[str, int] = field(default_factory=dict)
    """By input, for another model that is given these values."""
    quantization: dict[str, Quantization] = field(default_factory=dict)
    """Of the integer inputs and outputs that stand for real numbers."""
    fills: list[dict[str, str]] = field(default_factory=list)
    """For each set: how its generated inputs were filled."""
    origins: list[str] = field(default_factory=list)
    """For each set: its file, and its row if the file has several. Empty if all are generated."""
    preparation: str = ""
    """It stands for what the model's own files said about the sentences or the sound in its data."""
    binds_ahead: bool = True
    """False if sets are read as they are needed, or come with their requests. Each is then bound in its turn."""
    first_readable: int | None = None
    """Where a set that cannot be read fails alone: the first that can."""
    has_image_sizes: bool = False
    """Whether images gave sizes that the model may turn out not to take."""

    @property
    def is_tentative(self) -> bool:
        """Whether other inputs can be tried if these do not run."""
        return bool(self.guesses) or self.has_image_sizes

    @property
    def is_generated(self) -> bool:
        return all(source == GENERATED for source in self.sources.values())

    @property
    def first_set(self) -> int:
        return self.unit.mix.order[0] if self.first_readable is None else self.first_readable

    @property
    def chosen_inputs(self) -> list[str]:
        return self.unit.chosen_inputs([spec.name for spec in self.inputs])

    def one_set_per_shape(self) -> list[int]:
        if isinstance(self.sets, LazySets):
            alike: dict[object, list[int]] = {}
            for index, shapes in enumerate(self.sets.shapes):
                alike.setdefault(tuple(shapes.values()), []).append(index)
            return [index for index in map(self.sets.first_readable, alike.values()) if index is not None]
        by_shape = {tuple(array.shape for _, array in leaves(values)): index for index, values in enumerate(self.sets)}
        return list(by_shape.values())

    def shuffled(self, seed: int) -> "Workload":
        return replace(self, unit=self.unit.shuffled(seed))

    def records(self) -> list[Input]:
        first, chosen = self.sets[self.first_readable or 0], set(self.chosen_inputs)
        return [
            Input(
                spec.name,
                spec.type_name,
                list(first[spec.name].shape) if isinstance(first.get(spec.name), np.ndarray) else None,
                self.sources[spec.name],
            )
            for spec in self.inputs
            if spec.name in chosen
        ]

    def fingerprint(self) -> str:
        identity = self.unit.identity(self.shown)
        if isinstance(self.sets, LazySets) and self.sets.recipe is not None:
            return self.sets.hash_of_files(identity)
        return hash_of(self.sets, identity)


def hash_of(sets: Iterable[Values], start: str = "") -> str:
    import hashlib

    digest = hashlib.sha256(start.encode())
    for values in sets:
        for place, array in leaves(values):
            digest.update(f"{place}{array.shape}".encode(errors="replace"))
            digest.update(repr(array.tolist()).encode() if array.dtype.kind in "OU" else dtypes.packed(array).data)
    return digest.hexdigest()
