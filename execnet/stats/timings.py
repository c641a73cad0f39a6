"""The inferences that a metric is computed from. A whole run, a round and a block all take this form."""

import math

import numpy as np
from msgspec import Struct

from .series import Series, bucket_edge, rank


class Timings(Struct):
    latencies_ns: np.ndarray
    weights: np.ndarray | None
    """How much each latency counts. None if all count the same."""
    count: int
    min_ns: float
    mean_ns: float
    max_ns: float
    seconds: float = math.inf
    """The time that all of them took together."""
    items_per_inference: float = 1.0
    cpu_ns: float | None = None
    """The CPU time of all of them together, where it is known."""
    of_unit: dict[str, float] = {}
    """The metrics that only this kind of unit has, by name."""

    @classmethod
    def exact(cls, latencies_ns: np.ndarray, weights: np.ndarray | None = None) -> "Timings":
        mean = float(latencies_ns.mean() if weights is None else latencies_ns @ weights / weights.sum())
        return cls(latencies_ns, weights, len(latencies_ns), float(latencies_ns.min()), mean, float(latencies_ns.max()))

    @classmethod
    def of_series(cls, series: Series) -> "Timings":
        """Its percentiles are good to 0.1%."""
        histogram = series.histogram()
        centres = bucket_edge(histogram.first + 0.5) * bucket_edge(1) ** np.arange(len(histogram.counts))
        latencies = np.clip(centres, series.min, series.max)
        return cls(latencies, histogram.counts, series.count, series.min, series.mean, series.max)

    def quantile_ns(self, quantile: float) -> float:
        """The nearest rank: the smallest latency with at least this share of the inferences at or below it."""
        if self.weights is None:
            index = rank(self.count, quantile) - 1
            return float(np.partition(self.latencies_ns, index)[index])
        order = self.latencies_ns.argsort()
        totals = self.weights[order].cumsum()
        return float(self.latencies_ns[order[np.searchsorted(totals, totals[-1] * quantile * (1 - 1e-12))]])

    @property
    def items_per_second(self) -> float:
        return self.count * self.items_per_inference / self.seconds

    @property
    def cpu_ms(self) -> float | None:
        return None if self.cpu_ns is None else self.cpu_ns / self.count / 1e6
