"""Outputs that become the next step's inputs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ..graph.roles import Role
from ..support.errors import UsageError
from ..support.options import Assignment
from ..tensors.spec import Spec, Values, show_shape
from .names import unknown

_MOST_CANDIDATES = 16


@dataclass
class Feedback:
    feeds: dict[str, str]
    """Output to input."""
    masks: list[str] = field(default_factory=list)
    positions: list[str] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)
    """Switches that tell the model whether it has a cache."""
    token_axes: dict[str, int] = field(default_factory=dict)
    may_grow: bool = True
    item_axes: list[tuple[str, int]] = field(default_factory=list, repr=False)
    """The inputs and axes whose sizes --items multiplies. The repr is part of saved fingerprints, so it stays out."""
    counters: list[str] = field(default_factory=list, repr=False)
    """Lengths that grow by one with each step."""


class StreamState:
    """One stream's state. Where a cache grows, each later step takes one token, and masks and positions follow."""

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._carried: Values = {}
        self._cached: int | None = None
        self.fed: Values = {}

    def inputs(self, values: Values) -> Values:
        before, self.fed = self.fed, values | self._carried
        if self._cached is not None:
            self._follow_cache(before)
        return self.fed

    def items_fed(self) -> float:
        return math.prod(self.fed[name].shape[axis] for name, axis in self._feedback.item_axes)

    def _follow_cache(self, before: Values) -> None:
        feedback, fed = self._feedback, self.fed
        for name, axis in feedback.token_axes.items():
            fed[name] = np.take(fed[name], [-1], axis)
        for name in feedback.masks:
            added = np.ones((*before[name].shape[:-1], 1), before[name].dtype)
            fed[name] = np.concatenate([before[name], added], -1)
        for name in feedback.positions:
            fed[name] = before[name][..., -1:] + 1
        for name in feedback.counters:
            fed[name] = np.asarray(before[name] + 1)
        for name in feedback.branches:
            fed[name] = np.ones_like(fed[name])

    def advance(self, outputs: Values) -> None:
        for output, name in self._feedback.feeds.items():
            old, new = np.shape(self.fed[name]), np.shape(outputs[output])
            self._carried[name] = outputs[output]
            grown = [after for size, after in zip(old, new, strict=False) if after > size]
            if grown and not self._feedback.may_grow:
                raise UsageError(f"'{name}' grows with every step. Give --steps N, the length of a sequence.")
            self._cached = grown[0] if grown else self._cached


def resolve_feeds(given: Sequence[Assignment], outputs: Sequence[Spec], inputs: Sequence[Spec]) -> dict[str, str]:
    by_output, by_input = {spec.name: spec for spec in outputs}, {spec.name: spec for spec in inputs}
    feeds: dict[str, str] = {}
    for feed in given:
        pattern, target = feed.name, feed.value
        expression = "(.*)".join(map(re.escape, pattern.split("*")))
        matches = [match for name in by_output if (match := re.fullmatch(expression, name))]
        if not matches:
            raise unknown(pattern, by_output, "output", "--feed")
        for match in matches:
            name = "".join(a + b for a, b in zip(target.split("*"), (*match.groups(), ""), strict=True))
            if name not in by_input:
                raise unknown(name, by_input, "input", "--feed")
            output, taken = by_output[match[0]], by_input[name]
            if not _fits(output, taken):
                raise UsageError(
                    f"--feed: output '{output.name}' is {output.type_name} {show_shape(output.shape)}, which input "
                    f"'{name}', {taken.type_name} {show_shape(taken.shape)}, cannot take."
                )
            if name in feeds.values() or output.name in feeds:
                raise UsageError(f"--feed names '{output.name}' or '{name}' twice.")
            feeds[output.name] = name
    return feeds


def _fits(output: Spec, spec: Spec) -> bool:
    if output.type_name != spec.type_name or not output.shape or not spec.shape:
        return output.type_name == spec.type_name
    sizes = [
        (a, b) for a, b in zip(output.shape, spec.shape, strict=False) if isinstance(a, int) and isinstance(b, int)
    ]
    return len(output.shape) == len(spec.shape) and all(a == b for a, b in sizes)


def suggested_feeds(outputs: Sequence[Spec], inputs: Sequence[Spec], roles: Mapping[str, Role]) -> list[str]:
    """--feed values for the outputs that look like the next value of an input."""
    import difflib

    found: dict[str, None] = {}
    free = {out.name: out for out in outputs if out.shape}
    by_tail = defaultdict(list)
    for out in free.values():
        by_tail[_tail(out.name)].append(out.name)
    for spec in inputs:
        names: Iterable[str] = _later_names(spec.name)
        if roles[spec.name].kind in ("state", "cache"):
            alike = by_tail[_tail(spec.name)] if _tail(spec.name) else []
            names = [*names, *(alike[:_MOST_CANDIDATES] or islice(free, _MOST_CANDIDATES))]
        fitting = [free[name] for name in names if name in free and _fits(free[name], spec)]
        if not fitting or ".encoder." in spec.name:  # computed once, not step by step
            continue
        output = max(fitting, key=lambda out: difflib.SequenceMatcher(None, out.name, spec.name).ratio())
        del free[output.name]
        if _tail(output.name) and _tail(output.name) == _tail(spec.name):
            kind = "*.decoder.*" if ".decoder." in spec.name else "*"
            found[f"{output.name.partition('.')[0]}.{kind}={spec.name.partition('.')[0]}.{kind}"] = None
        elif not _tail(spec.name):
            found[f"{output.name}={spec.name}"] = None
    return list(found)


def _tail(name: str) -> str:
    return name.partition(".")[2]


def _later_names(name: str) -> list[str]:
    stem = name.removesuffix("_in")
    return [f"{stem}_out", f"{stem}N", f"{stem}n", f"new_{stem}", f"next_{stem}", f"{stem}_next"]
