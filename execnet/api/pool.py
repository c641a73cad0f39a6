"""`Pool`: a model on the workers of a `Threadpool`, behind standard futures."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, Unpack

from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import worker_setup
from ..schedule.callbacks import Callback
from ..schedule.threadpool import Priority, Threadpool
from ..settings import Settings
from ..support.errors import UsageError
from . import pool_model
from .pool_inputs import InputChecker
from .pool_jobs import Chunk, Inference, Job, Worker
from .pool_map import in_order

if TYPE_CHECKING:
    from . import option_types
    from .commands import Model

_PRIORITIES: dict[object, Priority] = {key: each for each in Priority for key in (each, each.name.lower())}
_forks: list[None] = []
"""It grows in a forked child. Asking for the process's id would cost each `submit` a system call."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Pool(AbstractContextManager["Pool"]):
    """Runs a model on several threads: two, unless `workers` says otherwise. Safe to use from any thread."""

    def __init__(
        self,
        model: Model,
        workers: int | None = None,
        *,
        settings: Settings | None = None,
        **options: Unpack[option_types.PoolOptions],
    ) -> None:
        chosen = pool_model.checked_settings(settings, workers, options)
        with ExitStack() as cleanup:
            loaded = cleanup.enter_context(pool_model.loaded(model, chosen))
            self._checked = InputChecker(loaded).checked
            self._workers = _Workers(loaded, cleanup)
        weakref.finalize(self, self._workers.end).atexit = False

    def submit(
        self,
        inputs: Any,
        *,
        priority: Priority | str = Priority.MEDIUM,
        callback: Callable[[Future[Inference]], object] | Callback | None = None,
    ) -> Future[Inference]:
        """Queue one inference on a copy of `inputs`. A bad input fails the future, and raises nothing here.

        `callback` is a function that takes the finished future, or a callback from an `AsyncCallbackManager`.
        """
        level = _priority(priority)
        job = Job(callback)
        try:
            job.inputs = self._checked(inputs)
        except Exception as error:
            self._workers.require_open()
            job.refuse(error)
        else:
            self._workers.queue(job, level)
        return job.future

    def map(self, inputs: Iterable[Any], *, priority: Priority | str = Priority.MEDIUM) -> Iterator[Inference]:
        """The inference of each input set, in order. It reads only a little ahead of the results that are taken."""
        level = _priority(priority)
        self._workers.require_open()
        if isinstance(inputs, Mapping):
            raise UsageError("map takes several input sets, and this is one. Put it in a list, or use submit.")

        def queue(chunk: Chunk) -> None:
            self._workers.queue(chunk, level)

        return in_order(iter(inputs), self._checked, queue, self._workers.count)

    def close(self, *, cancel_futures: bool = False) -> None:
        """Finish what is queued, or cancel it, and then free the model. May be called again, and from a callback."""
        self._workers.close(cancel_futures)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._workers.interrupt()
        else:
            self.close()


def _priority(given: Priority | str) -> Priority:
    if given not in _PRIORITIES:
        raise UsageError(f"There is no priority {given!r}. Choose from: high, medium, low.")
    return _PRIORITIES[given]


class _Workers:
    """The threads and their model. They do not refer to the Pool, so a Pool that is dropped can end them."""

    def __init__(self, model: LoadedModel, cleanup: ExitStack) -> None:
        """It takes over `cleanup` once the threads have started."""
        assert model.network
        self.count, self._network = len(model.memories), model.network
        self._is_open, self._forks = True, len(_forks)
        self._cleanup, self._freeing = ExitStack(), threading.Lock()
        self._threads = Threadpool(self.count, worker_setup(model.settings), self._free)
        self._threads.load_working_memories([Worker(memory) for memory in model.memories])
        self._cleanup = cleanup.pop_all()
        atexit.register(self.close)

    def require_open(self) -> None:
        if not self._is_open:
            raise RuntimeError("The pool is closed. Submit inputs, and take the results of map, before it closes.")
        if self._forks != len(_forks):
            raise RuntimeError("A pool's threads do not survive a fork. Make a pool in each process.")

    def queue(self, job: Job, priority: Priority) -> None:
        self.require_open()
        self._threads.schedule(self._network.id, job, priority, job)

    def end(self) -> None:
        """Take no more jobs. The last thread to run out of them frees the model."""
        self._is_open = False
        self._threads.terminate(wait=False)

    def close(self, cancel_futures: bool = False) -> None:
        if self._forks != len(_forks):
            return
        try:
            self.end()
            if cancel_futures:
                self._threads.cancel_queued()
            self._threads.terminate()
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def interrupt(self) -> None:
        """Also stop the running inferences, where the runtime can."""
        self.end()
        self._threads.cancel_queued()
        with self._freeing:
            self._network.cancel()
        self._threads.terminate()

    def _free(self) -> None:
        with self._freeing:
            self._cleanup.close()
        atexit.unregister(self.close)
