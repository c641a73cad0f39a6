"""What was measured: rows up to a cap, and series that cover every inference."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from ..support import pauses, system
from .series import Series
from .timings import Timings

ROW_CAP = 100_000
ROW = np.dtype(
    [
        ("id", "i8"),
        ("scheduled", "i8"),
        ("issued", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("items", "f8"),
        ("step", "i4"),
        ("output", "i4"),
        ("worker", "i2"),
        ("input_set", "i2"),
        ("stream", "i2"),
        ("failed", "i2"),
        ("first_mark", "f4"),  # counted from the start
        ("second_mark", "f4"),
    ]
)
_BYTES_PER_LISTED_ROW = 256  # the row, its columns in the result, and its text in JSON


def most_rows() -> int:
    """How many rows the free memory can take all the way to a report."""
    return system.available_memory() // _BYTES_PER_LISTED_ROW


class Grouping:
    """Which inferences are alike, such as those of one shape. Without names, all are."""

    def __init__(
        self,
        names: Sequence[str] = (),
        weights: Sequence[float] = (1.0,),
        group_of_set: Sequence[int] = (),
        *,
        has_ranges: bool = False,
    ) -> None:
        """`weights` is each group's share of the real workload. With `has_ranges`, a group holds several shapes."""
        self.names, self.weights, self.has_ranges = list(names), np.array(weights), has_ranges
        self.is_by_set = bool(group_of_set)
        self._group_of_set = np.array(group_of_set)

    @property
    def recurring(self) -> list[str]:
        """The groups that a longer run surely adds to."""
        return self.names

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self._group_of_set[rows["input_set"]] if self.is_by_set else np.zeros(len(rows), int)


class Samples:
    def __init__(
        self,
        grouping: Grouping | None = None,
        *,
        cap: int = ROW_CAP,
        queued: bool = False,
        deadline_ns: float = math.inf,
        lists_paused: bool = False,
    ) -> None:
        """With `queued`, latency counts from the scheduled time, and its parts are kept apart.

        An inference that a pause of the process touched counts in no figure. With `lists_paused` its row is kept.
        """
        self.grouping = grouping or Grouping()
        self.queued = queued
        self.latency = Series()
        self.groups = {name: Series() for name in self.grouping.names}
        self.parts = {name: Series() for name in ("service", "queue wait", "our lateness")} if queued else {}
        self.count_by_set = np.zeros(0, np.int64)
        self.failed = 0
        self.missed = 0
        self.paused = 0
        self.items = 0.0
        self.cpu_ns: float | None = None
        self._lists_paused = lists_paused
        self.first_scheduled_ns = self.first_start_ns = 2**63 - 1
        self.last_end_ns = 0
        self.active_ns = 0.0
        """Time spent measuring, where there were pauses between blocks."""
        self._deadline_ns = deadline_ns
        self._rows = np.empty(cap, ROW)  # untouched pages cost nothing, so it grows without a copy
        self._kept = 0
        self._lock = threading.Lock()

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._kept]

    @property
    def count(self) -> int:
        return self.latency.count

    @property
    def holds_every_row(self) -> bool:
        return self._kept == self.count + self.failed + (self.paused if self._lists_paused else 0)

    def latencies(self, rows: np.ndarray) -> np.ndarray:
        return rows["end"] - rows["scheduled" if self.queued else "start"]

    def add(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        every_row = rows
        for first, last in pauses.look():
            rows = rows[(rows["end"] <= first) | (rows["scheduled"] >= last) | (rows["failed"] > 0)]
        with self._lock:
            self.paused += len(every_row) - len(rows)
            listed = every_row if self._lists_paused else rows
            kept = listed[: len(self._rows) - self._kept]
            self._rows[self._kept :][: len(kept)] = kept
            self._kept += len(kept)
            self.first_scheduled_ns = min(self.first_scheduled_ns, int(every_row["scheduled"].min()))
            self.first_start_ns = min(self.first_start_ns, int(every_row["start"].min()))
            self.last_end_ns = max(self.last_end_ns, int(every_row["end"].max()))
            if failed := int(np.count_nonzero(rows["failed"])):
                self.failed += failed
                rows = rows[rows["failed"] == 0]
            self._add_successes(rows)

    def _add_successes(self, rows: np.ndarray) -> None:
        latencies, ends = self.latencies(rows), rows["end"]
        self.latency.add(latencies, ends)
        self.items += float(rows["items"].sum())
        by_set = np.bincount(rows["input_set"], minlength=len(self.count_by_set))
        by_set[: len(self.count_by_set)] += self.count_by_set
        self.count_by_set = by_set
        if self.groups:
            groups = self.grouping.of(rows)
            for index, series in enumerate(self.groups.values()):
                series.add(latencies[groups == index], ends[groups == index])
        if self.queued:
            self.missed += int(np.count_nonzero(latencies > self._deadline_ns))
            self.parts["service"].add(ends - rows["start"], ends)
            self.parts["queue wait"].add(rows["start"] - rows["issued"], ends)
            self.parts["our lateness"].add(rows["issued"] - rows["scheduled"], ends)

    @property
    def seconds(self) -> float:
        return max(1.0, self.active_ns or self.last_end_ns - self.first_start_ns) / 1e9

    def timings(self) -> Timings:
        """Percentiles are exact while every row is kept."""
        if self.holds_every_row and not (self.paused and self._lists_paused):
            timings = Timings.exact(self.latencies(self.rows)[self.rows["failed"] == 0])
        else:
            timings = Timings.of_series(self.latency)
        timings.seconds, timings.cpu_ns = self.seconds, self.cpu_ns
        timings.items_per_inference = self.items / self.count or 1.0
        return timings

    def busy_workers(self, rate: float) -> float:
        """How many workers an open loop at this rate keeps busy."""
        return self.parts["service"].mean / 1e9 * rate if self.count else 0.0

    @property
    def alike(self) -> list[Series]:
        """Series whose members should take the same time: each group, or else the whole."""
        return [series for series in self.groups.values() if series.count] or [self.latency]


class RowsOnly(Samples):
    """For short blocks, between which there is no time to keep series."""

    def _add_successes(self, rows: np.ndarray) -> None:
        pass
