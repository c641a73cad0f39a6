"""The seam under the schedulers. The Python engine, the native engine and a test's fake all fit it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Request(NamedTuple):
    input_set: int = 0
    state: Any = None
    """A stream's state, which supplies the inputs and takes the outputs."""
    keep_outputs: bool = False
    inputs: Any = None
    """Values that came with the request, in place of an input set."""


class Outcome(NamedTuple):
    start_ns: int
    end_ns: int
    outputs: Any = None
    """A copy, if the request asked for one."""
    marks: Sequence[int] = ()
    """If the inference has several parts: when each ended."""


class NativeCalls(NamedTuple):
    """How the native scheduler runs inferences on one working memory. native.c describes the two functions."""

    run: int
    keep: int
    context: int
    read_outputs: Callable[[int], Any]
    """Reads what `keep` returned."""
    free_outputs: Callable[[int], object]
    take_error: Callable[[int], BaseException]
    """Reads and frees what a failed `run` returned."""


class WorkingMemory(Protocol):
    """One worker's bound inputs and outputs for one network. Used by one thread at a time."""

    @property
    def network_id(self) -> int: ...

    def execute(self, request: Request) -> Outcome:
        """Run once. Raises if the inference fails."""

    def repeat(self, input_sets: np.ndarray, starts: np.ndarray, ends: np.ndarray, deadline_ns: int) -> int:
        """Run these sets back to back, noting the times, until one ends past the deadline. Returns how many ran."""

    def native_calls(self) -> NativeCalls | None:
        """None if its inferences need Python."""
