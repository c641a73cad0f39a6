"""Noticing that the whole process stood still, as it does after Ctrl-Z, so that a pause is never timed as work.

While a measurement is watched, `look` is called at least ten times a second. A much longer gap between two looks, in
which the process used next to no CPU time, is a pause. This needs no signal, so it also works inside a library.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import clock

LOOK_EVERY_SECONDS = 0.1
_SHORTEST_NS = 400_000_000
_lock = threading.Lock()
_watchers = 0
_last_look = (0, 0)
_pauses: list[tuple[int, int]] = []


@contextmanager
def watching() -> Iterator[None]:
    """The caller promises to `look` every LOOK_EVERY_SECONDS."""
    global _watchers, _last_look
    with _lock:
        if not _watchers:
            _last_look = clock.now_ns(), clock.cpu_ns()
        _watchers += 1
    try:
        yield
    finally:
        with _lock:
            _watchers -= 1


def look() -> list[tuple[int, int]]:
    """The start and the end of every pause so far, including one that has only just ended."""
    global _last_look
    with _lock:
        if _watchers:
            (then, cpu_then), now, cpu_now = _last_look, clock.now_ns(), clock.cpu_ns()
            # Every CPU may have been busy from the last look until the pause began.
            busy_before = min(1.2 * LOOK_EVERY_SECONDS * 1e9 * (os.cpu_count() or 1), 0.6 * (now - then))
            if now - then > _SHORTEST_NS and cpu_now - cpu_then < busy_before:
                _pauses.append((then, now))
            _last_look = now, cpu_now
        return _pauses


def between(start_ns: int, end_ns: int) -> int:
    """The nanoseconds of this span in which the process stood still."""
    return sum(max(0, min(end_ns, last) - max(start_ns, first)) for first, last in look())


def working_seconds_since(start_ns: int) -> float:
    now = clock.now_ns()
    return (now - start_ns - between(start_ns, now)) / 1e9
