"""Calls that run side by side in child processes, where a crash, a hang or a lack of memory costs only that call."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ..process import child
from ..settings import Settings
from ..support import clock, progress
from ..support.errors import ExecnetError, ModelError

_LOOK_EVERY_SECONDS = 0.02


class OutOfTime(ModelError):
    pass


class Call(NamedTuple):
    doing: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class _Busy(NamedTuple):
    place: int
    began_ns: int


class Crew(AbstractContextManager["Crew"]):
    def __init__(self, settings: Settings, size: int, *, reuses: bool) -> None:
        """With `reuses`, a process that has answered takes further calls."""
        self.size, self._settings, self._reuses = size, settings, reuses
        self._idle: list[child.Child] = []
        self._busy: dict[child.Child, _Busy] = {}

    def map(self, calls: Sequence[Call], seconds: float, seconds_each: float = math.inf) -> list[Any]:
        """For each call, its value or its `ExecnetError`."""
        results: list[Any] = [OutOfTime("The budget ended before it was done.")] * len(calls)
        began, waiting = clock.now_ns(), list(enumerate(calls))
        while (waiting or self._busy) and clock.seconds_since(began) < seconds:
            while waiting and len(self._busy) < self.size:
                self._start(*waiting.pop(0))
            progress.report(", ".join(dict.fromkeys(calls[each.place].doing for each in self._busy.values())))
            for place, result in self._finished(seconds_each):
                results[place] = result
        self._end_busy()
        return results

    def _start(self, place: int, call: Call) -> None:
        process = self._idle.pop() if self._idle else child.Child(self._settings)
        self._busy[process] = _Busy(place, clock.now_ns())
        process.send(call.function, *call.arguments)

    def _finished(self, seconds_each: float) -> Iterator[tuple[int, Any]]:
        for process, (place, began_ns) in list(self._busy.items()):
            try:
                result = process.receive(_LOOK_EVERY_SECONDS)
            except TimeoutError:
                if clock.seconds_since(began_ns) < seconds_each:
                    continue
                result = OutOfTime(f"It was stopped after {seconds_each:.0f} s, which is its share of the budget.")
            except ExecnetError as error:
                result = error
            del self._busy[process]
            if self._reuses and not isinstance(result, ExecnetError):
                self._idle.append(process)
            else:
                process.close()
            yield place, result

    def _end_busy(self) -> None:
        while self._busy:
            self._busy.popitem()[0].close()

    def __exit__(self, *_: object) -> None:
        self._end_busy()
        while self._idle:
            self._idle.pop().close()
