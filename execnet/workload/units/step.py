"""A step of a stream: a call whose outputs become the next step's inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from ...graph.state import later_values
from ...results.records import NotChecked
from ...schedule.engine import WorkingMemory
from ...schedule.traffic import Traffic
from ...stats.samples import Grouping
from ...support.errors import UsageError
from ...support.units import counted
from ...tensors.spec import Values
from .unit import Unit

_STEPS_WITHOUT_AN_END = 2


@dataclass
class Step(Unit):
    steps: int | None = None
    """After this many, a stream starts afresh."""
    feeds: dict[str, str] = field(default_factory=dict)
    """Output to input."""
    followers: dict[str, str] = field(default_factory=dict)
    """The inputs that follow a growing cache, each with its role."""
    token_axes: dict[str, int] = field(default_factory=dict)

    runs_in_streams = has_state = True

    def new_state(self) -> "_Stream":
        return _Stream(self, may_grow=True)

    def traffic(self, memories: Sequence[WorkingMemory], *, endless: bool) -> Traffic:
        traffic = super().traffic(memories, endless=endless)
        traffic.steps, traffic.new_state = self.steps, partial(_Stream, self, may_grow=bool(self.steps) or not endless)
        return traffic

    def shuffled(self, seed: int) -> Self:
        return self

    def whole_pass(self, streams: int, *, at_once: bool) -> int | None:
        return self.steps and self.steps * (streams if at_once else 1)

    def profiled_runs(self, usual: int, most: int) -> int:
        return max(usual, min(self.steps or 0, most))

    def grouping(self) -> Grouping:
        first = 1 / self.steps if self.steps else 0.0
        return _FirstAndLater(["first step", "later steps"], [first, 1 - first])

    def cycle(self) -> list[list[int]]:
        return [self.mix.order]

    def block(self, at_once: int, refill: float, per_worker: int) -> tuple[int, int]:
        whole_streams = at_once * (self.steps or _STEPS_WITHOUT_AN_END)
        return whole_streams, min(whole_streams, at_once * math.ceil(refill / at_once))

    def untimed_sets(self, turns: np.ndarray) -> int:
        return 0

    def catching_up(self, turns: np.ndarray) -> list[int]:
        return []

    def checked(self) -> list[tuple[int, int]]:
        order = self.mix.order
        return [(order[step % len(order)], step) for step in range(self.steps or _STEPS_WITHOUT_AN_END)]

    def unchecked(self, name: str, *, is_compared: bool) -> list[NotChecked]:
        found, steps = [], self.steps or _STEPS_WITHOUT_AN_END
        if self.mix.size > steps:
            what = f"The output of {counted(self.mix.size - steps, 'input set')}"
            found.append(NotChecked(name, what, f"a sequence ends after {steps} steps. Raise --steps"))
        if is_compared and not self.steps:
            found.append(NotChecked(name, "Any step after the second", "the case has no --steps"))
        return found

    def expected_sets(self) -> tuple[int, str]:
        return self.steps or 1, "step"

    def expected_set(self, input_set: int, step: int) -> int:
        return step

    def identity(self, shown: list[str]) -> str:
        masks, positions, branches = (
            [name for name in self.followers if self.followers[name] == kind]
            for kind in ("mask", "positions", "branch")
        )
        return (
            f"({sorted(self.mix.order)}, {shown}, Feedback(feeds={self.feeds}, masks={masks}, positions={positions}, "
            f"branches={branches}, token_axes={self.token_axes}, may_grow=True), {self.steps})"
        )


class _FirstAndLater(Grouping):
    @property
    def recurring(self) -> list[str]:
        return self.names[1:]  # a stream without an end has one first step, however long it runs

    def of(self, rows: np.ndarray) -> np.ndarray:
        return (rows["step"] > 0).astype(int)


class _Stream:
    """One stream's state. Where a cache grows, each later step takes one token, and masks and positions follow."""

    def __init__(self, unit: Step, *, may_grow: bool) -> None:
        self._unit, self._may_grow = unit, may_grow
        self._carried: Values = {}
        self._fed: Values = {}
        self._has_grown = False

    def inputs(self, values: Values) -> Values:
        fed = values | self._carried
        if self._has_grown:
            for name, axis in self._unit.token_axes.items():
                fed[name] = np.take(fed[name], [-1], axis)
            for name, kind in self._unit.followers.items():
                (fed[name],) = later_values(kind, self._fed[name], 1)
        self._fed = fed
        return fed

    def items_fed(self) -> float:
        return math.prod(self._fed[name].shape[axis] for name, axis in self._unit.mix.item_axes)

    def advance(self, outputs: Values) -> None:
        for output, name in self._unit.feeds.items():
            self._carried[name] = outputs[output]
            sizes = zip(np.shape(self._fed[name]), np.shape(outputs[output]), strict=False)
            if any(after > before for before, after in sizes):
                if not self._may_grow:
                    raise UsageError(f"'{name}' grows with every step. Give --steps N, the length of a sequence.")
                self._has_grown = True
