"""What one measured inference is. As it stands it is one call of the model, and other kinds say how they differ."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...graph.decoder import Decoder
from ...results.records import NotChecked, Run
from ...schedule.engine import Outcome, WorkingMemory
from ...schedule.traffic import Traffic
from ...stats.samples import Grouping, Samples
from ...stats.timings import Timings
from ...tensors.spec import Values
from ..mixes import SetMix, shuffled_cycle


class Handover(NamedTuple):
    """From these, another model plans the same work in its own tensors."""

    options: dict[str, object]
    sets: list[Values]


@dataclass
class Unit:
    mix: SetMix = field(default_factory=SetMix)

    compared_metrics: ClassVar[tuple[str, ...]] = ("p50",)
    """Unless the user names one."""
    least_budget_seconds: ClassVar[float] = 0.0
    """It lengthens the usual budget of a comparison or a sweep."""
    fewest_per_group: ClassVar[int] = 0
    """Above 0 if each group has intervals of its own, which need this many."""
    warm_ups_together: ClassVar[int] = 3
    """For each worker, while the others run too."""
    runs_in_streams: ClassVar[bool] = False
    has_state: ClassVar[bool] = False
    """Whether its inputs depend on the one before it."""
    is_long: ClassVar[bool] = False
    """It can take seconds. So each stream needs a worker, and none is run only to have a look."""

    # How it is run

    @property
    def loop(self) -> Decoder | None:
        """What the runtime does with an input set, if that is more than one call."""
        return None

    @property
    def calls(self) -> int:
        return 1

    def first_fetched(self, outputs: list[str]) -> list[str]:
        """The graph's outputs that its first call fetches."""
        return outputs

    def new_state(self) -> Any:
        return None

    def traffic(self, memories: Sequence[WorkingMemory], *, endless: bool) -> Traffic:
        """With `endless`, the number of inferences is not known."""
        return Traffic(memories, Samples(cap=0), self.mix.order, self.mix.items)

    def shuffled(self, seed: int) -> Self:
        """So that no shape always follows the same other one."""
        if not self.mix.shapes:
            return self
        return replace(self, mix=replace(self.mix, order=shuffled_cycle(self.mix.order, seed)))

    def warm_up(self, input_sets: Sequence[int], workers: int) -> list[tuple[int, int]]:
        """Each input set to run, with its worker. The first inference has already run."""
        return [(input_set, worker) for worker in range(workers) for input_set in input_sets]

    def whole_pass(self, streams: int, *, at_once: bool) -> int | None:
        """How many take every stream to its end, if streams have one. `at_once` is whether a number was asked for."""
        return None

    def profiled_runs(self, usual: int, most: int) -> int:
        return usual

    # How it is measured

    def grouping(self) -> Grouping:
        mix = self.mix
        return Grouping(mix.shapes, mix.weights(), mix.shape_of_set, has_ranges=mix.has_ranges)

    def cycle(self) -> list[list[int]]:
        """Every input set, in the pieces between which a block of a round may end.

        The shapes take turns, so that a rare one is measured as well as a common one. The sets are shuffled, so that
        any stretch of the cycle is a fair sample.
        """
        mix, draw = self.mix, random.Random(0)
        groups: list[list[int]] = [[] for _ in mix.shapes or [""]]
        for index in draw.sample(range(mix.size), mix.size):
            groups[mix.shape_of_set[index] if mix.shapes else 0].append(index)
        longest = max(map(len, groups))
        return [[sets[turn % len(sets)]] for turn in range(longest) for sets in draw.sample(groups, len(groups))]

    @property
    def can_be_sampled(self) -> bool:
        return not self.has_state

    def sampled(self, mix: SetMix, chosen: Sequence[int]) -> Self:
        """For only these input sets, whose mix is given."""
        return replace(self, mix=mix)

    def block(self, at_once: int, refill: float, per_worker: int) -> tuple[int, int]:
        """What a block must be a multiple of, and how many to drop before it so that `refill` have run."""
        each_shape = at_once * (len(self.mix.shapes) or 1)
        return each_shape * per_worker, each_shape * math.ceil(refill / each_shape)

    def untimed_sets(self, turns: np.ndarray) -> int:
        """`turns` is how often each input set was timed."""
        return self.mix.size - int(np.count_nonzero(turns))

    def catching_up(self, turns: np.ndarray) -> list[int]:
        """The input sets to run so that all have had the same number of turns, if they should."""
        if self.mix.size < len(self.mix.order):
            return []
        return list(np.repeat(np.arange(len(turns)), turns.max() - turns).tolist())

    def own_metrics(self, groups: Iterable[np.ndarray], timings: Timings, *, queued: bool) -> dict[str, float]:
        """Those that only this kind has, over the rows of each group."""
        return {}

    # Which outputs count

    def checked(self) -> list[tuple[int, int]]:
        """The input set and the step of each inference whose outputs are checked, in the order in which they run."""
        return [(input_set, 0) for input_set in range(self.mix.size)]

    def unchecked(self, name: str, *, is_compared: bool) -> list[NotChecked]:
        """What those leave out, for the run of that name."""
        return []

    def expected_sets(self) -> tuple[int, str]:
        """How many sets --expect must have, and what each stands for."""
        return self.mix.size, "input set"

    def expected_set(self, input_set: int, step: int) -> int:
        return input_set

    def readable(self, outputs: Values) -> Values:
        """What a printed row holds beside these outputs."""
        return {}

    def compared_outputs(self, shown: list[str]) -> list[str]:
        return shown

    def note_compared(self, input_set: int, outputs: Values) -> None:
        """Another model's outputs may be compared with these."""

    # How another model gets the same work

    def chosen_inputs(self, inputs: list[str]) -> list[str]:
        """Those from which the others follow."""
        return inputs

    def handover(self, sets: Sequence[Values]) -> Handover | None:
        """None if the other model takes the very same tensors."""
        return None

    def follow(self, other: "Unit", names: Mapping[str, str]) -> None:
        """`names` gives this model's name for each input of the other."""
        self.mix = replace(other.mix, item_axes=[(names.get(name, name), axis) for name, axis in other.mix.item_axes])

    # What is saved

    def identity(self, shown: list[str]) -> str:
        """Its part of the fingerprint. Saved results hold the hash, so this text must never change."""
        return f"({sorted(self.mix.order)}, {shown}, None, None)"

    def add_to(self, run: Run, samples: Samples | None) -> None:
        """Fill in the fields that only this kind has."""

    def add_kept(self, run: Run, marked: Mapping[int, Outcome]) -> None:
        """Likewise, for the inferences that are listed with their outputs and have marks, by id."""
