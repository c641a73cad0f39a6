"""The scheduler that a case's settings ask for."""

import math
import threading
from collections.abc import Sequence

from ..schedule.dispatch import WorkerSetup
from ..schedule.loops import BackToBack, Dispatched, Loop
from ..schedule.open_loop import OpenLoop
from ..schedule.traffic import Traffic
from ..settings import Settings
from ..support import system
from ..support.units import duration
from .concurrency import Concurrency


def worker_setup(settings: Settings) -> WorkerSetup:
    if not settings.threads.pin_workers:
        return lambda _: None
    cpus = system.allowed_cpus()
    return lambda worker: system.pin_thread([cpus[worker % len(cpus)]], "--pin-workers")


def closed_loop(settings: Settings, shape: Concurrency, traffic: Sequence[Traffic], stop: threading.Event) -> Loop:
    if len(traffic) == 1 and not shape.streams and (shape.in_flight == shape.workers or shape.rate):
        return BackToBack(traffic[0], worker_setup(settings), stop)
    return Dispatched(shape.mode, traffic, shape.in_flight, worker_setup(settings), stop)


def warm_up_bounds(asked: str) -> tuple[float, float]:
    """--warmup as the seconds and the count that a loop measures for."""
    return (math.inf, int(asked)) if asked.isdecimal() else (duration(asked), math.inf)


def arrival_kind(settings: Settings) -> str:
    """Paced streams arrive evenly, one after another through the period."""
    return "constant" if settings.load.period else settings.load.arrival or "poisson"


def open_loop(settings: Settings, rate: float, traffic: Sequence[Traffic], stop: threading.Event) -> OpenLoop:
    return OpenLoop(traffic, rate, arrival_kind(settings), settings.inputs.seed, worker_setup(settings), stop)
