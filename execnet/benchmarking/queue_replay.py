"""What a trial's requests would have met at another rate, or on a slower machine."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from ..metrics import METRICS, Limit
from ..stats.samples import Samples
from ..stats.timings import Timings

_MOST_REQUESTS, _MOST_RUNS = 30_000, 20
_SHARE_THAT_MUST_HOLD = 0.8
_HALVINGS = 7


def latencies_in_queue(arrivals: np.ndarray, services: np.ndarray, workers: int) -> np.ndarray:
    """Each request goes to the worker that is free first, in the order of arrival."""
    if workers == 1:
        done = np.cumsum(services)
        return np.asarray(done + np.maximum.accumulate(arrivals - (done - services)) - arrivals)
    free, ends = [-math.inf] * workers, []
    for arrival, service in zip(arrivals.tolist(), services.tolist(), strict=True):
        ends.append(max(arrival, free[0]) + service)
        heapq.heapreplace(free, ends[-1])
    return np.asarray(ends - arrivals)


class Replay:
    """The service times keep their order, and so their bursts. Each replayed run shuffles the arrivals."""

    def __init__(self, rate: float, samples: Sequence[Samples], workers: int) -> None:
        rows = np.concatenate([each.rows for each in samples])
        models = np.repeat(np.arange(len(samples)), [len(each.rows) for each in samples])
        order = np.argsort(rows["scheduled"], kind="stable")[:_MOST_REQUESTS]
        rows, self._models, self._workers = rows[order], models[order], workers
        arrivals = (rows["scheduled"] - rows["scheduled"][0]).astype(float)
        self._services = np.maximum(1.0, rows["end"] - rows["start"])
        # What the queue does not explain, such as a worker's waking, is taken to be the same at every rate.
        explained = latencies_in_queue(arrivals, self._services, workers)
        self._overheads = np.maximum(0.0, rows["end"] - rows["scheduled"] - explained)
        gaps = np.diff(arrivals, append=arrivals[-1] + 1e9 / rate / len(samples))
        gaps *= 1e9 / len(samples) / gaps.mean()  # for one request a second, however many happened to come
        draw = np.random.default_rng(0)
        self._runs = [draw.permutation(gaps).cumsum() for _ in range(min(_MOST_RUNS, _MOST_REQUESTS // len(rows)))]

    def highest_rate(self, limits: Sequence[Limit], slowdown: float, low: float, high: float) -> float:
        """The highest between `low` and `high` at which most runs hold the limits, or 0."""
        if not self._holds(low, limits, slowdown):
            return 0.0
        for _ in range(_HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self._holds(middle, limits, slowdown) else (low, middle)
        return low

    def _holds(self, rate: float, limits: Sequence[Limit], slowdown: float) -> bool:
        services, held = self._services * slowdown, 0
        if services.sum() >= self._workers * self._runs[0][-1] / rate:
            return False
        for arrivals in self._runs:
            latencies = latencies_in_queue(arrivals / rate, services, self._workers) + self._overheads
            timings = [Timings.exact(latencies[self._models == model]) for model in np.unique(self._models)]
            held += all(limit.holds(METRICS[limit.metric].value(each) or 0.0) for limit in limits for each in timings)
        return held >= _SHARE_THAT_MUST_HOLD * len(self._runs)
