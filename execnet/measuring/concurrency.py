"""How many at once: the one reading of -P, -n, --mode and their kin."""

import math
from dataclasses import dataclass

from ..settings import MAX_IN_FLIGHT, MAX_THREADS, Settings
from ..support import system
from ..support.errors import UsageError

_QUEUED_PER_WORKER = 4


@dataclass(frozen=True)
class Concurrency:
    mode: str = "sync"
    workers: int = 1
    in_flight: int = 1
    streams: int = 0
    rate: float | None = None
    """Arrivals per second, in an open loop."""

    @property
    def most_at_once(self) -> int:
        return min(self.workers, self.streams or self.workers)


def usable_cpus(settings: Settings) -> int:
    return min(system.usable_cpus(), settings.threads.cpus or MAX_THREADS)


def concurrency(settings: Settings, total: int | None = None) -> Concurrency:
    """`total` is the number of inferences, where that is known."""
    load = settings.load
    mode = _mode(settings)
    cpus = usable_cpus(settings)
    asked = load.simultaneous_iterations
    streams = load.streams or (1 if load.period else 0)
    if asked and streams and asked > streams:
        raise UsageError(f"A stream has one inference in flight, so {asked} at once need --streams {asked} or more.")
    if mode == "sync":
        workers = in_flight = 1
    elif mode == "futures":
        workers = in_flight = min(asked or streams or cpus, total or MAX_IN_FLIGHT)
        if workers > MAX_THREADS:
            raise UsageError(f"Futures take a thread each, and the limit is {MAX_THREADS:,}. Use a pool: add -P K.")
    else:
        one_is_enough = not (load.mode or load.concurrent or asked or load.priority)
        workers = load.thread_pool_size or (1 if one_is_enough else min(cpus, asked or total or cpus))
        in_flight = asked or streams or workers * (_QUEUED_PER_WORKER if load.priority else 1)
        in_flight = min(in_flight, total or MAX_IN_FLIGHT)
    if settings.inputs.feed or settings.inputs.steps or settings.inputs.generates:
        streams = streams or in_flight
    if len(settings.providers.device) > workers:
        raise UsageError(f"--device names {len(settings.providers.device)} devices for {workers} worker(s). Add -P.")
    return Concurrency(mode, workers, in_flight, streams, streams / load.period if load.period else load.rate)


def _mode(settings: Settings) -> str:
    load = settings.load
    on_a_pool = {
        "-P": load.thread_pool_size,
        "--priority": load.priority,
        "--rate": load.rate,
        "--period": load.period,
        "--find-rate": settings.length.find_rate,
    }
    at_once: dict[str, object] = {"-n": load.concurrent, "--simultaneous-iterations": load.simultaneous_iterations}
    if settings.inputs.generates:  # a worker stays with a sequence to its end, so each stream needs one
        at_once["--streams"] = (load.streams or 1) > 1
    excluded = {"sync": on_a_pool | at_once, "futures": on_a_pool}.get(load.mode or "", {})
    if flag := next((flag for flag, given in excluded.items() if given), None):
        raise UsageError(f"--mode {load.mode} cannot go with {flag}. Leave one out.")
    return load.mode or ("pool" if any(on_a_pool.values()) else "futures" if any(at_once.values()) else "sync")


def deadline_ns(settings: Settings) -> float:
    """A paced step is late once the next one is due."""
    return (settings.load.period or math.inf) * 1e9


def arrival_kind(settings: Settings) -> str:
    """Paced streams arrive evenly, one after another through the period."""
    return "constant" if settings.load.period else settings.load.arrival or "poisson"
