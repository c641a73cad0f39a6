"""A pool of workers that serves several networks from three priority queues."""

import enum
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any, Protocol

from ..support import clock
from ..support.errors import Cancelled, ModelError
from .callbacks import Callback
from .engine import Outcome

EXPIRE_RATE = 3


class Priority(enum.IntEnum):
    HIGH = 0
    MEDIUM = 1
    LOW = 2


class Memory(Protocol):
    """As much of a working memory as the pool needs. It passes requests on without looking at them."""

    @property
    def network_id(self) -> int: ...

    def execute(self, request: Any, /) -> Outcome: ...


_Job = tuple[Sequence[Memory], object, Callback]
"""The network's memories, the request and its callback."""


def attempt(memory: Memory, request: object) -> tuple[Outcome, BaseException | None]:
    """Run once. A failure is returned, not raised, so that the worker lives on."""
    began = clock.now_ns()
    try:
        outcome = memory.execute(request)
        return outcome if type(outcome) is Outcome else Outcome(*outcome), None
    except BaseException as error:
        return Outcome(began, clock.now_ns()), error


def _notify(callback: Callback, worker: int, outcome: Outcome, error: BaseException | None) -> None:
    """A faulty callback must cost neither a worker, nor the other jobs their notice."""
    try:
        callback.notify(worker, outcome, error)
    except BaseException:
        sys.excepthook(*sys.exc_info())


def start_thread(set_up: Callable[[int], None], work: Callable[[int], None], index: int) -> threading.Thread:
    """Returns once the thread is set up, or raises what that raised. A dead worker would leave jobs waiting."""
    outcome: SimpleQueue[BaseException | None] = SimpleQueue()

    def run() -> None:
        try:
            set_up(index)
        except BaseException as error:
            outcome.put(error)
            return
        outcome.put(None)
        work(index)

    thread = threading.Thread(target=run, name=f"execnet-worker-{index}", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise ModelError(f"The system refused to start worker {index}. Ask for fewer at once.") from None
    if error := outcome.get():
        raise error
    return thread


class Threadpool(AbstractContextManager["Threadpool"]):
    """Worker i uses working memory i of each network. A running job is never pre-empted."""

    def __init__(
        self,
        size: int,
        on_worker_start: Callable[[int], None] = lambda _: None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_end` is called by the last worker to stop."""
        if size < 1:
            raise ValueError("A pool needs at least one worker.")
        self._size = size
        self._queues: list[deque[_Job]] = [deque() for _ in Priority]
        self._memories: dict[int, Sequence[Memory]] = {}
        self._lock = threading.RLock()
        # These cost a fraction of what a Condition does, and a job wakes only one thread.
        self._wake_ups: list[SimpleQueue[bool]] = [SimpleQueue() for _ in range(size)]
        self._idle: deque[SimpleQueue[bool]] = deque()
        self._terminating = False
        self._workers: list[threading.Thread] = []
        self._stopped, self._on_end, self._ended = 0, on_end, threading.Event()
        try:
            for index in range(size):
                self._workers.append(start_thread(on_worker_start, self._work, index))
        except BaseException:
            self.terminate()
            raise

    def load_working_memories(self, memories: Sequence[Memory]) -> int:
        """Register a network, and return its id."""
        if len(memories) != self._size:
            raise ValueError(f"The pool needs {self._size} working memories, one per worker; got {len(memories)}.")
        network_id = memories[0].network_id
        if any(memory.network_id != network_id for memory in memories):
            raise ValueError("The working memories belong to different networks.")
        with self._lock:
            if network_id in self._memories:
                raise ValueError(f"Network {network_id} is already loaded.")
            self._memories[network_id] = tuple(memories)
        return network_id

    def unload_working_memories(self, network_id: int) -> None:
        """Accept no more jobs for a network. Those already queued hold on to its memories, and still run."""
        with self._lock:
            self._require(network_id)
            del self._memories[network_id]

    def _require(self, network_id: int) -> Sequence[Memory]:
        if network_id not in self._memories:
            raise LookupError(f"Network {network_id} is not loaded.")
        return self._memories[network_id]

    def schedule(self, network_id: int, request: object, priority: Priority, callback: Callback) -> None:
        with self._lock:
            if self._terminating:
                raise RuntimeError("The pool has been terminated.")
            if self._idle:  # in this order, Ctrl-C can cause a needless wake-up, but cannot lose one
                self._idle[0].put(True)
                self._idle.popleft()
            self._queues[priority].append((self._require(network_id), request, callback))

    def held(self) -> AbstractContextManager[object]:
        """Inside, no worker takes a job: several can be queued before their priorities are weighed."""
        return self._lock

    def cancel_queued(self) -> None:
        with self._lock:
            jobs = [queue.popleft() for queue in self._queues for _ in range(len(queue))]
        for _, _, callback in jobs:
            now = clock.now_ns()
            _notify(callback, -1, Outcome(now, now), Cancelled("The inference was taken off the queue."))

    def terminate(self, *, wait: bool = True) -> None:
        """Run what is queued, then stop the workers. May be called again, and from a callback."""
        with self._lock:
            self._terminating = True
        for wake_up in self._wake_ups:
            wake_up.put(True)
        if wait and self._workers and threading.current_thread() not in self._workers:
            self._ended.wait()  # a join that Ctrl-C breaks off takes its thread for ended, before Python 3.13
            for worker in self._workers:
                worker.join()

    def __exit__(self, *_: object) -> None:
        self.terminate()

    def _work(self, index: int) -> None:
        turns = [0, 0]
        while job := self._take(turns, self._wake_ups[index]):
            memories, request, callback = job
            outcome, error = attempt(memories[index], request)
            _notify(callback, index, outcome, error)
            del job, memories, request, callback, outcome, error
        with self._lock:
            self._stopped += 1
            if self._stopped < len(self._workers):
                return
        try:
            self._on_end()
        finally:
            self._ended.set()

    def _take(self, turns: list[int], wake_up: SimpleQueue[bool]) -> _Job | None:
        """`turns` counts this worker's High and Medium jobs: after three, the next queue down gets one."""
        high, medium, low = self._queues
        while True:
            with self._lock:
                while high or medium or low:
                    if high and turns[0] < EXPIRE_RATE:
                        turns[0] += 1
                        return high.popleft()
                    if medium and turns[1] < EXPIRE_RATE:
                        turns[:] = 0, turns[1] + 1
                        return medium.popleft()
                    turns[:] = 0, 0
                    if low:
                        return low.popleft()
                if self._terminating:
                    return None
                self._idle.append(wake_up)
            wake_up.get()
