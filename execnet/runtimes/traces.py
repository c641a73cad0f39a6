"""What a runtime's profiler recorded."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..graph.structure import Graph


@dataclass
class Kernel:
    """One execution of one node. Times are in µs."""

    name: str
    operator: str
    provider: str
    shapes: str
    thread: int
    start: int
    duration: int
    output_bytes: int = field(default=0, kw_only=True)


class Trace(NamedTuple):
    inferences: list[tuple[int, int]]
    """The start and the duration of each, in µs."""
    kernels: list[Kernel]
    executed: Graph | None = None
    has_numbered_kernels: bool = False
    """Their names only count them, so they say nothing about which kernel of another model is the same."""
    has_launch_times: bool = False
    """A device ran the kernels, and their times are only those of handing them over."""
