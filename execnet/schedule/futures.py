"""Futures, as std::async gives them: a thread for each inference in flight."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from .threadpool import start_thread

if TYPE_CHECKING:
    from concurrent.futures import Future


def wait(futures: Iterable[Future[Any]]) -> None:
    """Until all have ended. It raises none of their errors."""
    for future in futures:
        future.exception()


class Futures:
    """Each lane is a thread. Nothing runs until `release`, so that the first inferences start together."""

    def __init__(self, lanes: int, on_worker_start: Callable[[int], None] = lambda _: None) -> None:
        from concurrent.futures import Future  # a synchronous run is spared this import

        self._new_future: Callable[[], Future[Any]] = Future
        self._released = threading.Event()
        self._inboxes: list[SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]] = []
        self._threads: list[threading.Thread] = []
        try:
            for lane in range(lanes):
                self._inboxes.append(SimpleQueue())
                self._threads.append(start_thread(on_worker_start, self._work, lane))
        except BaseException:
            self.close()
            raise

    def submit(self, lane: int, work: Callable[[], Any]) -> Future[Any]:
        future = self._new_future()
        self._inboxes[lane].put((work, future))
        return future

    def release(self) -> None:
        self._released.set()

    def close(self) -> None:
        self.release()
        for inbox in self._inboxes:
            inbox.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self, lane: int) -> None:
        self._released.wait()
        while job := self._inboxes[lane].get():
            work, future = job
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
