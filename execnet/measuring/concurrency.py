"""How many at once: the one reading of -P, -n, --mode and their kin."""

import math

from msgspec import Struct

from ..settings import DECLARATIONS, MAX_IN_FLIGHT, MAX_THREADS, Settings
from ..support import system
from ..workload.kinds import kind_of

_QUEUED_PER_WORKER = 4


class Concurrency(Struct, frozen=True):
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
    mode = load.mode or (
        "pool" if asking_for_a_pool(settings) else "futures" if asking_for_several(settings) else "sync"
    )
    cpus = usable_cpus(settings)
    asked = load.simultaneous_iterations
    streams = load.streams or (1 if load.period else 0)
    total = total and max(total, len(settings.providers.device))  # every device gets a worker
    if mode == "sync":
        workers = in_flight = 1
    elif mode == "futures":
        workers = in_flight = min(asked or streams or cpus, total or MAX_IN_FLIGHT)
    else:
        one_is_enough = not (load.mode or load.concurrent or asked or load.priority)
        workers = load.thread_pool_size or (1 if one_is_enough else min(cpus, asked or total or cpus))
        in_flight = asked or streams or workers * (_QUEUED_PER_WORKER if load.priority else 1)
        in_flight = min(in_flight, total or MAX_IN_FLIGHT)
    if kind_of(settings).runs_in_streams:
        streams = streams or in_flight
    return Concurrency(mode, workers, in_flight, streams, streams / load.period if load.period else load.rate)


def asking_for_a_pool(settings: Settings) -> list[str]:
    """The flags that do."""
    keys = ("thread-pool-size", "priority", "rate", "period", "find-rate")
    return [DECLARATIONS[key].flag for key in keys if settings[key]]


def asking_for_several(settings: Settings) -> list[str]:
    """The flags that ask for several inferences at once."""
    flags = [DECLARATIONS[key].flag for key in ("concurrent", "simultaneous-iterations") if settings[key]]
    if kind_of(settings).is_long and (settings.load.streams or 1) > 1:
        flags.append("--streams")
    return flags


def deadline_ns(settings: Settings) -> float:
    """A paced step is late once the next one is due."""
    return (settings.load.period or math.inf) * 1e9


def arrival_kind(settings: Settings) -> str:
    """Paced streams arrive evenly, one after another through the period."""
    return "constant" if settings.load.period else settings.load.arrival or "poisson"
