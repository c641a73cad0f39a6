"""What every scheduler does: a plan goes in, and a row for each inference comes out into its traffic's samples."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ..support import clock

NO_DEADLINE = 2**62
WorkerSetup = Callable[[int], None]
Ending = Literal["done", "overloaded"]


def deadline_after(seconds: float) -> int:
    return NO_DEADLINE if math.isinf(seconds) else clock.now_ns() + round(seconds * 1e9)


@dataclass(frozen=True)
class Arrivals:
    """An open loop: requests are due at these times, whether or not the workers keep up."""

    kind: str
    """'constant' or 'poisson'."""
    rate: float
    seed: int = 0


@dataclass(frozen=True)
class Plan:
    """One stretch of work. Each traffic adds which input set runs next, on which queue and in which stream."""

    seconds: float = math.inf
    count: float = math.inf
    """For each traffic. The plan ends at whichever bound comes first."""
    in_flight: int = 1
    arrivals: Arrivals | None = None
    enough: Callable[[], bool] | None = None
    """An open loop cannot pause for its caller to look at the samples, so it asks this twice per second."""
    order: Sequence[int] | None = None
    """The input sets to run, in place of the traffic's own cycle."""
    as_requests: bool = False
    """Hand every inference to the pool or to a future, and record a failure instead of raising it."""
    by_cpu_clock: bool = False
    """Leave out the time in which other processes had the CPU. For one worker with one thread."""
    inputs: Iterable[Any] | None = None
    """Each request's own inputs as they come, or the error that stands in their place. The plan ends with them."""
    pauses_for_outputs: bool = False
    """No CPU is spare, so the workers wait while their outputs are handled. That work would slow their inferences."""


class Scheduler(Protocol):
    name: str

    def run(self, plan: Plan) -> Ending:
        """Raises the error of the first inference that fails, unless the plan is `as_requests`."""

    def close(self) -> None: ...
