"""What one side measured in one round, and the log-ratio of two such readings."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..metrics import Metric
from ..stats.samples import Grouping
from ..stats.timings import Timings
from ..workload.units.unit import Unit

FEWEST_BEYOND_A_TAIL = 5


class Block(NamedTuple):
    """The inferences of one turn."""

    rows: np.ndarray
    cpu_ns: float
    waited_ns: float = 0.0
    """How long it slept or waited, where the CPU clock was used."""
    scheduler: str = "back to back"
    queued_ns: float = 0.0
    """How long its threads waited for a CPU, where it has several."""

    @property
    def span_ns(self) -> float:
        return max(1.0, float(self.rows["end"].max() - self.rows["start"].min()))


@dataclass
class Reading:
    unit: Unit
    grouping: Grouping
    queued: bool = False
    blocks: list[Block] = field(default_factory=list)
    of_process: dict[str, float] = field(default_factory=dict)
    """The metrics whose scope is the process, by name."""
    _values: dict[tuple[str, int | None, int | None], float | None] = field(default_factory=dict)

    def timings(self, blocks: list[Block], group: int | None = None, *, by_medians: bool = False) -> Timings | None:
        """Weighted back to the real mix. None if a group is missing.

        With `by_medians`, each group is its median: the median of a mix would otherwise jump at the edge between two.
        """
        rows = np.concatenate([block.rows for block in blocks])
        latencies = np.maximum(1, rows["end"] - rows["scheduled" if self.queued else "start"]).astype(float)
        total_ns, groups = latencies.sum(), self.grouping.of(rows)
        shares = self.grouping.weights if group is None else np.eye(len(self.grouping.weights))[group]
        counts = np.bincount(groups, minlength=len(shares))
        if not counts[shares > 0].all():
            return None
        weights = (shares / np.maximum(1, counts))[groups]
        if by_medians:
            for index in np.flatnonzero(counts):
                own = groups == index
                latencies[own] = self._typical(latencies[own], rows["input_set"][own])
        counted = weights > 0
        timings = Timings.exact(latencies[counted], weights[counted])
        # Wall and CPU time are known for a block as a whole. Each inference gets its share by its latency.
        share = float(timings.count * timings.mean_ns / total_ns)
        timings.seconds = share * sum(block.span_ns for block in blocks) / 1e9
        timings.cpu_ns = share * sum(block.cpu_ns for block in blocks)
        timings.items_per_inference = float(rows["items"] @ weights / weights.sum()) or 1.0
        by_group = (rows[groups == index] for index in np.flatnonzero(shares))
        timings.of_unit = self.unit.own_metrics(by_group, timings, queued=self.queued)
        return timings

    def _typical(self, latencies: np.ndarray, input_sets: np.ndarray) -> float:
        """A range's median would hide one slow shape, so a range takes the mean of its input sets' medians."""
        if not self.grouping.has_ranges:
            return float(np.median(latencies))
        return float(np.mean([np.median(latencies[input_sets == each]) for each in np.unique(input_sets)]))

    def value(self, metric: Metric, group: int | None = None, block: int | None = None) -> float | None:
        """Over the round, or over one of its blocks. None if there were too few inferences."""
        if metric.scope == "process":
            return self.of_process.get(metric.name)
        key = (metric.name, group, block)
        if key not in self._values:
            blocks = self.blocks if block is None else [self.blocks[block]]
            timings = self.timings(blocks, group, by_medians=metric.quantile == 0.5) if blocks else None
            if timings and metric.is_tail and timings.count * (1 - (metric.quantile or 0)) < FEWEST_BEYOND_A_TAIL:
                timings = None
            self._values[key] = metric.value(timings) if timings else None
        return self._values[key]


def log_ratio(baseline: Reading, candidate: Reading, metric: Metric, group: int | None = None) -> float | None:
    """Above zero if the candidate is worse.

    A median is taken in each pair of blocks that ran together, and then over the pairs, which cancels the machine's
    drift within the round. Every other statistic, and a range of shapes, needs all of the round's inferences.
    """
    if metric.quantile == 0.5 and not baseline.grouping.has_ranges:
        ratios = log_ratios_of_blocks(baseline, candidate, metric, group)
        return statistics.median(ratios) if ratios else None
    return _log_ratio(baseline.value(metric, group), candidate.value(metric, group), metric)


def log_ratios_of_blocks(
    baseline: Reading, candidate: Reading, metric: Metric, group: int | None = None
) -> list[float]:
    places = range(min(len(baseline.blocks), len(candidate.blocks)))
    values = ((baseline.value(metric, group, place), candidate.value(metric, group, place)) for place in places)
    return [ratio for before, after in values if (ratio := _log_ratio(before, after, metric)) is not None]


def _log_ratio(before: float | None, after: float | None, metric: Metric) -> float | None:
    return math.log(metric.cost(after) / metric.cost(before)) if before and after else None
