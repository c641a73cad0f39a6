"""How often the answer of `--find-rate` holds on simulated machines whose speed drifts.

python scripts/simulate_rate_search.py [SEARCHES]
"""

import heapq
import math
import statistics
import sys
from dataclasses import dataclass

import numpy as np

from execnet_bench import Settings
from execnet_bench.benchmarking import rate_search
from execnet_bench.stats.samples import ROW, Samples

RUN_SECONDS = 10


@dataclass
class Machine:
    """Its speed wanders by `drift` and forgets its past in `memory` seconds. Neighbours add bursts, and stalls."""

    service_ms: float = 4.0
    drift: float = 0.0
    memory: float = 60.0
    bursts_a_minute: float = 0.0
    stalls_a_minute: float = 0.0
    workers: int = 1
    limit: str = "p99<30ms"

    def start(self, seed: int) -> None:
        self.limits = Settings.of(require=self.limit).limits.all
        self.draw, self.seconds = np.random.default_rng(seed), 0.0
        self._level = self.draw.normal(0, self.drift)

    def _slowness(self, seconds: int) -> np.ndarray:
        """For each second."""
        kept, levels = math.exp(-1 / self.memory), []
        for _ in range(seconds):
            self._level = kept * self._level + self.draw.normal(0, self.drift * math.sqrt(1 - kept**2))
            levels.append(self._level)
        return np.exp(levels) * np.where(self.draw.random(seconds) < self.bursts_a_minute / 60, 1.5, 1)

    def run(self, rate: float) -> rate_search.Outcome:
        seconds = math.ceil(rate_search.trial_seconds(rate, self.limits, RUN_SECONDS))
        self.seconds += seconds
        arrivals = np.sort(self.draw.uniform(0, seconds, self.draw.poisson(rate * seconds)))
        services = self.service_ms / 1e3 * self.draw.lognormal(0, 0.12, len(arrivals))
        services *= self._slowness(seconds)[arrivals.astype(int)]
        services += 0.1 * (self.draw.random(len(arrivals)) < self.stalls_a_minute / 60 / rate)
        free, starts = [0.0] * self.workers, []
        for arrival, service in zip(arrivals.tolist(), services.tolist(), strict=True):
            starts.append(max(arrival + 5e-5, free[0]))
            heapq.heapreplace(free, starts[-1] + service)
        rows, samples = np.zeros(len(arrivals), ROW), Samples(queued=True)
        rows["scheduled"] = rows["issued"] = arrivals * 1e9
        rows["start"], rows["end"] = np.array(starts) * 1e9, (starts + services) * 1e9
        samples.add(rows)
        is_overloaded = samples.busy_workers(rate) >= self.workers
        verdict = rate_search.trial_verdict(rate, [samples], self.limits, overloaded=is_overloaded)
        return rate_search.Outcome(verdict.held, [samples])

    def search(self) -> float | None:
        capacity = self.workers * 1e3 / self.service_ms / self._slowness(1)[0]
        return rate_search.highest_rate(capacity, self.limits, self.workers, self.run)


def score(machine: Machine, searches: int) -> tuple[float, float, float]:
    """The share of new runs that hold the rate, the share that break at 1.5 times it, and a search's mean seconds."""
    found = []
    for seed in range(searches):
        machine.start(seed)
        rate, seconds = machine.search(), machine.seconds
        if rate is None:
            found.append((False, False, seconds))
        else:
            found += [(machine.run(rate).held, not machine.run(1.5 * rate).held, seconds) for _ in range(2)]
    held, broke, seconds = map(statistics.mean, zip(*found, strict=True))
    return held, broke, seconds


MACHINES = {
    "steady": Machine(),
    "5% drift": Machine(drift=0.05),
    "10% drift": Machine(drift=0.1),
    "10% drift, quick": Machine(drift=0.1, memory=5),
    "20% drift": Machine(drift=0.2),
    "5% drift, bursts": Machine(drift=0.05, bursts_a_minute=4),
    "5% drift, a stall in 3 minutes": Machine(drift=0.05, stalls_a_minute=1 / 3),
    "10% drift, a tight limit": Machine(service_ms=7, drift=0.1),
    "10% drift, two workers": Machine(service_ms=7, drift=0.1, workers=2),
}

if __name__ == "__main__":
    for name, each in MACHINES.items():
        held, broke, seconds = score(each, int(sys.argv[1]) if sys.argv[1:] else 100)
        print(f"{name:32} held {held:4.0%}   1.5 times broke {broke:4.0%}   {seconds:.0f} s a search", flush=True)
