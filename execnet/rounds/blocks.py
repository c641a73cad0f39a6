"""How a round is cut into blocks, and when it has had enough of them."""

import math
from dataclasses import dataclass

from ..metrics import Metric
from .readings import FEWEST_BEYOND_A_TAIL
from .side import Side

_IN_TURN_NS = 4_000_000
_AT_ONCE_NS = 10_000_000  # several of the kernel's time slices
_REFILL_NS = 1_000_000
NO_REFILL_ABOVE_NS = 10_000_000
_PER_WORKER = 3
_FEWEST_FOR_AN_AVERAGE = 20
# An open loop needs long enough for a backlog to build.
_ARRIVALS, _FEWEST_ARRIVALS = 250, 16
_SHORTEST_OPEN_NS, _LONGEST_OPEN_NS = 300_000_000, 1_500_000_000


@dataclass
class Turns:
    """One side's way through its cycle of input sets in one round."""

    side: Side
    multiple: int
    """A block is a multiple of this, so that it holds every shape, worker and step equally often."""
    dropped: int
    count: int
    position: int
    measured: int = 0

    @classmethod
    def of(cls, side: Side, pace_ns: float, position: int, *, at_once: bool) -> "Turns":
        concurrency = side.concurrency
        refill = _REFILL_NS / pace_ns if pace_ns < NO_REFILL_ABOVE_NS else 0
        per_worker = _PER_WORKER if concurrency.workers > 1 and not concurrency.rate else 1
        multiple, dropped = side.workload.unit.block(
            max(concurrency.in_flight, concurrency.streams), refill, per_worker
        )
        wanted = (_AT_ONCE_NS if at_once else _IN_TURN_NS) / pace_ns
        if concurrency.rate:
            duration_ns = min(_LONGEST_OPEN_NS, max(_SHORTEST_OPEN_NS, _ARRIVALS * pace_ns))
            wanted = max(_FEWEST_ARRIVALS, duration_ns / pace_ns)
            dropped = multiple * round(wanted / 5 / multiple)
        cycle = len(side.cycle)
        if wanted >= math.lcm(multiple, cycle):
            multiple = math.lcm(multiple, cycle)
        return cls(side, multiple, dropped, multiple * max(1, round(wanted / multiple)), position)

    def next_block(self) -> tuple[list[int], int]:
        """The input sets, which the block cycles through, and its number of inferences."""
        cycle, count = self.side.cycle, self.count
        left = len(cycle) - self.measured % len(cycle)
        if self.count < len(cycle) and left < count and left % self.multiple == 0:
            count = left  # so that the round can end with the cycle
        start = self.position + self.measured
        self.measured += count
        pieces = [cycle[(start + turn) % len(cycle)] for turn in range(min(count, len(cycle)))]
        return [input_set for piece in pieces for input_set in piece], count

    @property
    def has_whole_cycles(self) -> bool:
        cycle = len(self.side.cycle)
        return self.measured >= cycle and self.measured % cycle < self.multiple

    def has_enough_for(self, metric: Metric) -> bool:
        if metric.is_tail:
            groups = len(self.side.workload.unit.mix.shapes) or 1
            return self.measured * (1 - (metric.quantile or 0)) >= groups * (FEWEST_BEYOND_A_TAIL + 1)
        return not metric.is_average or self.measured >= _FEWEST_FOR_AN_AVERAGE


def plan_turns(sides: list[Side], *, at_once: bool) -> list[Turns]:
    """Sides of like speed run the very same inferences."""
    slowest, position = max(side.pace_ns for side in sides), min(side.position for side in sides)
    return [
        Turns.of(side, slowest if slowest < 3 * side.pace_ns else side.pace_ns, position, at_once=at_once)
        for side in sides
    ]
