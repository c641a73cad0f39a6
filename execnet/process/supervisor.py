"""Work runs on a thread of its own, so that the main thread stays free for signals, time-outs and the progress bar."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from ..runtimes.bound import open_networks
from ..support import clock, interrupts, pauses, progress
from ..support.errors import ModelError
from ..support.options import show_duration

T = TypeVar("T")
_TO_FINISH, _TO_CANCEL = 0.15, 0.3


class Supervisor:
    def __init__(self, timeout: float | None = None) -> None:
        self.stop = threading.Event()
        self.interrupted = False
        self.status: Callable[[], tuple[str, float | None]] = lambda: ("loading", None)
        self._timeout = timeout

    def run(self, work: Callable[[], Any]) -> Any:
        """The work's value, or None after an interruption. Raises what the work raises, or on a time-out."""
        outcome: dict[str, Any] = {}
        done = threading.Event()

        def guarded() -> None:
            try:
                outcome["value"] = work()
            except BaseException as error:
                outcome["error"] = error
            done.set()

        thread = threading.Thread(target=guarded, name="execnet-work", daemon=True)
        with interrupts.deferred(), pauses.watching():
            thread.start()
            self._watch(done)
            if done.is_set():
                thread.join()
                if "error" in outcome:
                    raise outcome.pop("error")
                return outcome["value"]
            self._end(thread)
        if not self.interrupted:
            limit = show_duration(self._timeout or 0)
            raise ModelError(
                f"An inference ran longer than --timeout {limit}, and was ended. Raise it, or use smaller inputs."
            )
        return None

    def _watch(self, done: threading.Event) -> None:
        try:
            while not done.wait(min(pauses.LOOK_EVERY_SECONDS, (self._timeout or 1) / 4)):
                pauses.look()
                interrupts.check()
                age, now = max((each.longest_running_ns() for each in open_networks()), default=0), clock.now_ns()
                if self._timeout and age - pauses.between(now - age, now) > self._timeout * 1e9:
                    return
                progress.report(*self.status())
        except KeyboardInterrupt:
            self.interrupted = True

    def _end(self, thread: threading.Thread) -> None:
        self.stop.set()
        thread.join(_TO_FINISH if self.interrupted else 0)
        if thread.is_alive():
            for network in open_networks():
                network.cancel()
            thread.join(_TO_CANCEL)
        if thread.is_alive():  # the runtime looks at its flag only between nodes
            interrupts.abandon(thread)


def within_timeout(timeout: float | None, work: Callable[[], T]) -> T:
    value: T = Supervisor(timeout).run(work) if timeout else work()
    return value
