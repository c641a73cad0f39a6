"""Any number of durations in constant memory."""

import itertools
import math

import numpy as np

_GROWTH = math.log(1.001)
_MAX_BLOCKS = 64


def rank(count: int, quantile: float) -> int:
    """The nearest rank, from 1: the smallest value with at least this share of the samples at or below it."""
    return min(count, max(1, math.ceil(round(count * quantile, 9))))


def bucket_edge(bucket: float) -> float:
    return math.exp(bucket * _GROWTH)


class Histogram:
    """Counts in buckets 0.1% wide, stored from the lowest bucket used to the highest."""

    def __init__(self) -> None:
        self.first = 0
        self.counts = np.zeros(0, np.int64)
        self.count = 0
        self.total = 0
        self.last_time_ns = 0

    def add(self, durations: np.ndarray, time_ns: int) -> None:
        buckets = (np.log(np.maximum(durations, 1)) / _GROWTH).astype(np.int64)
        first = int(buckets.min())
        self._add_counts(first, np.bincount(buckets - first), int(durations.sum()), time_ns)

    def _add_counts(self, first: int, counts: np.ndarray, total: int, time_ns: int) -> None:
        if not self.count:
            self.first = first
        before = max(0, self.first - first)
        after = max(0, first + len(counts) - self.first - len(self.counts))
        if before or after:
            grown = np.zeros(before + len(self.counts) + after, np.int64)
            grown[before : before + len(self.counts)] = self.counts
            self.first, self.counts = self.first - before, grown
        self.counts[first - self.first :][: len(counts)] += counts
        self.count += int(counts.sum())
        self.total += total
        self.last_time_ns = max(self.last_time_ns, time_ns)

    @classmethod
    def merged(cls, parts: "list[Histogram]") -> "Histogram":
        whole = cls()
        for part in parts:
            whole._add_counts(part.first, part.counts, part.total, part.last_time_ns)
        return whole

    def bucket_at(self, quantile: float) -> int:
        return self.first + int(np.searchsorted(np.cumsum(self.counts), rank(self.count, quantile)))

    def quantile(self, quantile: float) -> float:
        return bucket_edge(self.bucket_at(quantile) + 0.5)

    def count_below(self, bucket: int) -> int:
        return int(self.counts[: max(0, bucket - self.first)].sum())

    def count_above(self, duration: float) -> int:
        return self.count - self.count_below(math.ceil(math.log(max(duration, 1)) / _GROWTH))


class Series:
    """Durations in order, as up to 64 blocks of equal count. When they fill, neighbours merge."""

    def __init__(self) -> None:
        self.blocks: list[Histogram] = []
        self.count = 0
        self.min = math.inf
        self.max = 0.0
        self._block_size = 1

    def add(self, durations: np.ndarray, times_ns: np.ndarray) -> None:
        if not len(durations):
            return
        while self.count + len(durations) > self._block_size * _MAX_BLOCKS:
            self.blocks = [Histogram.merged(self.blocks[i : i + 2]) for i in range(0, len(self.blocks), 2)]
            self._block_size *= 2
        done = 0
        while done < len(durations):
            if self.count % self._block_size == 0:
                self.blocks.append(Histogram())
            part = durations[done : done + self._block_size - self.count % self._block_size]
            done += len(part)
            self.count += len(part)
            self.blocks[-1].add(part, int(times_ns[done - 1]))
        self.min = min(self.min, float(durations.min()))
        self.max = max(self.max, float(durations.max()))

    def histogram(self) -> Histogram:
        return Histogram.merged(self.blocks)

    def batches(self, count: int) -> list[Histogram]:
        """The series cut into at most `count` successive parts of about equal size."""
        count = min(count, len(self.blocks))
        edges = [round(index * len(self.blocks) / count) for index in range(count + 1)]
        return [Histogram.merged(self.blocks[low:high]) for low, high in itertools.pairwise(edges)]

    @property
    def mean(self) -> float:
        return sum(block.total for block in self.blocks) / self.count
