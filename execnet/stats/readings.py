"""What one side measured in one round, and the log-ratio of two such readings."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..support.units import PROCESS_METRICS
from .intervals import QUANTILES
from .samples import Grouping

_FEWEST_BEYOND_A_TAIL = 5
_SMALLEST_MB = 0.1


@dataclass
class Reading:
    grouping: Grouping
    weights: list[float]
    """Each group's share of the real workload. The blocks may hold other shares."""
    queued: bool = False
    items: float = 1.0
    blocks: list[np.ndarray] = field(default_factory=list)
    load_ms: float = 0.0
    first_ms: float = 0.0
    memory_mb: float = 0.0
    cold_ms: float = 0.0
    _costs: dict[tuple[str, int | None], list[float]] = field(default_factory=dict)

    @staticmethod
    def span_ns(rows: np.ndarray) -> float:
        return max(1.0, float(rows["end"].max() - rows["start"].min()))

    def _latencies(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(1, rows["end"] - rows["scheduled" if self.queued else "start"])

    def _by_group(self, rows: np.ndarray, group: int | None) -> list[tuple[float, np.ndarray]]:
        latencies, groups = self._latencies(rows), self.grouping.of(rows)
        wanted = enumerate(self.weights) if group is None else [(group, 1.0)]
        return [(weight, latencies[groups == index]) for index, weight in wanted if weight]

    def _block_cost(self, rows: np.ndarray, metric: str, group: int | None) -> float:
        parts = self._by_group(rows, group)
        if not all(len(latencies) for _, latencies in parts):
            return math.nan
        centre = np.median if metric == "p50" else np.mean
        cost = sum(weight * float(centre(latencies)) for weight, latencies in parts)
        if metric == "throughput":  # time an item: the latency, shared among those that ran at once
            cost *= self.span_ns(rows) / float(self._latencies(rows).sum()) / self.items
        return cost

    def _tail(self, quantile: float, group: int | None) -> float:
        parts = self._by_group(np.concatenate(self.blocks), group)
        values = np.concatenate([latencies for _, latencies in parts])
        if len(values) * (1 - quantile) < _FEWEST_BEYOND_A_TAIL or not all(len(latencies) for _, latencies in parts):
            return math.nan
        shares = np.concatenate([np.full(len(latencies), weight / len(latencies)) for weight, latencies in parts])
        order = values.argsort()
        return float(values[order][np.searchsorted(shares[order].cumsum(), quantile - 1e-9)])

    def costs(self, metric: str, group: int | None = None) -> list[float]:
        """Higher is worse: one for each block, or one for the round. NaN where there were too few samples."""
        whole = {"load": self.load_ms, "memory": max(_SMALLEST_MB, self.memory_mb), "cold": self.cold_ms}
        if metric in whole:
            return [whole[metric]]
        if (metric, group) not in self._costs:
            if QUANTILES.get(metric, 0.5) > 0.5:
                self._costs[metric, group] = [self._tail(QUANTILES[metric], group)]
            else:
                self._costs[metric, group] = [self._block_cost(rows, metric, group) for rows in self.blocks]
        return self._costs[metric, group]

    def value(self, metric: str, group: int | None = None) -> float | None:
        """In the metric's own unit."""
        costs = [cost for cost in self.costs(metric, group) if not math.isnan(cost)]
        if not costs:
            return None
        cost = float(np.median(costs))
        return cost if metric in PROCESS_METRICS else 1e9 / cost if metric == "throughput" else cost / 1e6

    def time_per_inference_ns(self) -> float | None:
        rate = self.value("throughput")
        return rate and 1e9 * self.items / rate


def log_ratio(baseline: Reading, candidate: Reading, metric: str, group: int | None = None) -> float | None:
    """The median over the pairs of blocks that ran one after the other."""
    pairs = zip(baseline.costs(metric, group), candidate.costs(metric, group), strict=True)
    ratios = [ratio for before, after in pairs if not math.isnan(ratio := math.log(after / before))]
    return float(np.median(ratios)) if ratios else None
