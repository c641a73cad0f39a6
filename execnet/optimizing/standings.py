"""The candidates so far, and which of them leads on the goal."""

import math

from ..results.records import Attempt
from . import limits
from .candidate import Candidate


class Standings(list[Candidate]):
    def __init__(self, original: Attempt, goal: str, tolerance: float) -> None:
        super().__init__()
        self._original, self._goal, self._tolerance = original, goal, tolerance

    def cost(self, candidate: Candidate) -> float:
        """On the goal, as a ratio to the original."""
        record, original = candidate.record, self._original
        if record.ratio is None:
            return math.inf
        if self._goal == "size":
            return (record.bytes or math.inf) / (original.bytes or 1)
        return (record.memory_mb or math.inf) / (original.memory_mb or 1) if self._goal == "memory" else record.ratio

    def gains(self, candidate: Candidate, over: Candidate | None = None, by: float = 0.0) -> bool:
        """Whatever the goal, a model that is slower is of no use."""
        is_slower = (candidate.record.ratio or math.inf) > 1 + self._tolerance
        margin = 1 + max(by, self._tolerance)
        return not is_slower and self.cost(candidate) * margin < (self.cost(over) if over else 1)

    @property
    def contenders(self) -> list[Candidate]:
        return sorted((each for each in self if each.holds and self.gains(each)), key=self.cost)

    @property
    def leader(self) -> Candidate | None:
        """Of those that are about equally good, the one that needs no settings and is closest to the original."""
        contenders = self.contenders
        tied = [each for each in contenders if not self.gains(contenders[0], over=each)]
        return min(tied, key=lambda each: (bool(each.options), limits.error_of(each.record.agreement)), default=None)

    @property
    def worth_a_repair(self) -> list[Candidate]:
        """The most promising first. A small error takes few nodes to mend, and so leaves more of the gain."""

        def promise(each: Candidate) -> float:
            return math.log(self.cost(each)) / math.sqrt(max(1e-3, limits.error_of(each.record.agreement)))

        broken = (each for each in self if each.record.status in ("breaks_limit", "near_limit") and each.is_quantized)
        return sorted(filter(self.gains, broken), key=promise)
