"""Ctrl-C, SIGTERM and SIGHUP: stop at once, but let a measurement in progress hand over what it has."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from . import files, startup

_received: int | None = None
_deferring = 0
_abandoned: list[threading.Thread] = []
ignored_at_start: set[int] = set()
"""Those that `install` took over although the caller had them ignored."""


def _signals() -> list[int]:
    """Under nohup, a hang-up is meant to be ignored."""
    if ctrl_break := getattr(signal, "SIGBREAK", None):  # only on Windows
        return [signal.SIGINT, signal.SIGTERM, ctrl_break]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM]


def install(*, deferring: bool = False) -> None:
    """Take over the signals. For the command line and child processes; a library leaves them to its host."""
    global _received, _deferring
    _received, _deferring = None, int(deferring)
    for number in _signals():
        if signal.signal(number, _on_signal) == signal.SIG_IGN:
            ignored_at_start.add(number)
    # One that is raised inside a finalizer is lost, but stays noted for the next `check`.
    sys.unraisablehook = lambda lost: None if lost.exc_type is KeyboardInterrupt else sys.__unraisablehook__(lost)


def stop_deferring() -> None:
    """End what `install(deferring=True)` began, and act on a signal that has come since."""
    global _deferring
    _deferring = 0
    check()


def ignore() -> None:
    """For the last moments: the work is done, and a signal could only cut the runtime's shutdown in half."""
    for number in _signals():
        signal.signal(number, signal.SIG_IGN)


def _on_signal(number: int, _frame: FrameType | None) -> None:
    global _received
    if _received is not None:
        if number == signal.SIGINT:  # a second Ctrl-C means "now"
            try:
                files.remove_scratch_folders()
            finally:
                os._exit(128 + number)
        return
    _received = number
    if not _deferring:
        raise KeyboardInterrupt


def received() -> int | None:
    """The signal that asked this process to stop, if one has."""
    return _received


def check() -> None:
    if _received is not None:
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal is only noted; the code polls `received`, so its bookkeeping is never cut in half."""
    global _deferring
    step = int(threading.current_thread() is threading.main_thread())
    _deferring += step
    try:
        yield
    finally:
        _deferring -= step


def exit_code() -> int:
    return 128 + (_received or signal.SIGINT)


def abandon(thread: threading.Thread) -> None:
    """Give up waiting for a thread that is inside the runtime."""
    _abandoned.append(thread)


def has_stuck_work() -> bool:
    return any(thread.is_alive() for thread in _abandoned)


def leave(code: int) -> NoReturn:
    """End the process. With a thread stuck in the runtime, the interpreter's own ending would crash or hang."""
    ignore()
    if has_stuck_work() or startup.leaves_at_once:
        files.remove_scratch_folders()
        os._exit(code)
    sys.exit(code)
