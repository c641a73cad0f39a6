"""`Pool.map`. Handing a job to a thread costs as much as a small inference, so quick ones go in chunks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from ..support import clock
from ..tensors.spec import Values
from .pool_jobs import Chunk, Inference

CHUNK_NS = 2_000_000
"""About the longest that a chunk keeps other work waiting, and that gathering one delays its first set."""
MAX_CHUNK = 256
_CHUNKS_PER_WORKER = 2


def in_order(
    inputs: Iterator[Any], checked: Callable[[Any], Values], queue: Callable[[Chunk], None], workers: int
) -> Iterator[Inference]:
    feeder, position = _Feeder(map(checked, inputs), queue, _CHUNKS_PER_WORKER * workers + 1), 0
    try:
        while feeder.top_up():
            results = feeder.next_results()
            for result in results:
                if isinstance(result, Exception):
                    raise _located(result, position)
                yield result
                position += 1
        if feeder.error:
            raise _located(feeder.error, position)
    finally:
        feeder.cancel()


def _located(error: Exception, position: int) -> Exception:
    error.add_note(f"map stopped at input set {position}, counting from 0.")
    return error


class _Feeder:
    def __init__(self, sets: Iterator[Values], queue: Callable[[Chunk], None], most_pending: int) -> None:
        self._sets, self._queue, self._most_pending = sets, queue, most_pending
        self._pending: deque[Chunk] = deque()
        self._size, self._has_more = 1, True
        self.error: Exception | None = None
        """What ended the reading. It waits until the results before it have been taken."""

    def top_up(self) -> bool:
        """Whether any results are still to come."""
        while self._has_more and len(self._pending) < self._most_pending:
            if sets := self._gather():
                self._submit(Chunk(sets))
            if self._pending and self._pending[0].future.done():  # a slow source must not hold finished results back
                break
        return bool(self._pending)

    def _gather(self) -> list[Values]:
        sets, now = [], clock.now_ns
        deadline = now() + CHUNK_NS
        try:
            for values in islice(self._sets, self._size):
                sets.append(values)
                if now() > deadline:
                    return sets
        except Exception as error:
            self.error = error
        self._has_more = len(sets) == self._size
        return sets

    def _submit(self, chunk: Chunk) -> None:
        try:
            self._queue(chunk)
            self._pending.append(chunk)
        except RuntimeError as closed:
            self.error, self._has_more = closed, False

    def next_results(self) -> Sequence[Inference | Exception]:
        results = self._pending[0].future.result()
        self._pending.popleft()
        first, last = results[0], results[-1]
        if isinstance(first, Inference) and isinstance(last, Inference):
            fitting = CHUNK_NS * len(results) // max(1, last.end_ns - first.start_ns)
            self._size = max(1, min(fitting, 2 * self._size, MAX_CHUNK))
        return results

    def cancel(self) -> None:
        for chunk in self._pending:
            chunk.future.cancel()
