"""The scheduler that is written in C. Python starts its workers, plans its arrivals and collects its completions."""

import ctypes
import math
import threading
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int, c_int64, c_void_p
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..stats.samples import ROW
from ..support import clock, pauses, system
from ..support.errors import Cancelled
from . import arrivals
from .engine import NativeCalls, Outcome, Request
from .futures import Futures, wait
from .interface import NO_DEADLINE, Ending, Plan, WorkerSetup
from .traffic import Ticket, Traffic

_RING = 1 << 15
_LOOK_EVERY_NS = 50_000_000
# Collecting takes a CPU from a worker for a moment, so it is done rarely.
_COLLECT_EVERY_NS = 500_000_000
_TELL_EVERY_NS = 10_000_000
# An inference that takes longer than this to end is slowed little by what is done beside it.
_DRAIN_NS = 20_000_000
_NEGLIGIBLE_SHARE = 0.05
_RUNNING, _DONE, _OVERLOADED = range(3)
# A completion is laid out as a row is, but has other things in three of its fields.
_OTHER_FIELDS = {"items": ("result", "u8"), "step": ("traffic", "i4"), "output": ("kept", "i4")}
_COMPLETION = np.dtype([_OTHER_FIELDS.get(name, (name, kind)) for name, kind, *_ in ROW.descr])


class _Traffic(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("run", "keep", "contexts", "order", "firsts")),
        *((name, c_int64) for name in ("order_length", "priority", "streams", "next_id", "end_id", "keep_below")),
    )


class _Plan(ctypes.Structure):
    _fields_ = (
        ("traffic", c_void_p),
        *((name, c_int64) for name in ("traffic_count", "workers", "in_flight", "duration_ns")),
        *((name, c_int64) for name in ("max_backlog", "max_delay_ns", "as_futures", "open_loop", "keep_going")),
    )


def library_path() -> Path | None:
    return next(Path(__file__).parent.glob("_native*.so"), None)


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path()))
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "new": (c_void_p, []),
        "free": (None, []),
        "work": (None, [c_int]),
        "feed": (c_int64, [c_void_p, c_void_p, c_int64]),
        "wait": (c_int, [c_int64]),
        "collect": (c_int64, [c_void_p, c_void_p]),
        "stop": (None, [c_int]),
        "pause": (None, [c_int64]),
        "resume": (None, []),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, f"execnet_{name}")
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    return library


def can_serve(mode: str, traffic: Sequence[Traffic]) -> bool:
    """State is carried from step to step in Python, and the synchronous mode has no hand-over to speed up."""
    if mode == "sync" or ctypes.sizeof(c_void_p) != 8 or any(each.new_state for each in traffic):
        return False
    return library_path() is not None and all(each.memories[0].native_calls() for each in traffic)


class _Copies:
    """The copies of outputs that one plan's inferences keep. One that equals its input set's first is not made."""

    def __init__(self, calls: NativeCalls, input_sets: int) -> None:
        self._calls, self._firsts = calls, (c_void_p * input_sets)()
        self._read: dict[int, Any] = {}
        self.address = ctypes.addressof(self._firsts)

    def take(self, copy: int, input_set: int) -> Any:
        if not copy:
            raise MemoryError
        if copy == self._firsts[input_set]:
            if copy not in self._read:
                self._read[copy] = self._calls.read_outputs(copy)
            return self._read[copy]
        try:
            return self._calls.read_outputs(copy)
        finally:
            self._calls.free_outputs(copy)

    def close(self) -> None:
        self._read.clear()
        for copy in filter(None, self._firsts):
            self._calls.free_outputs(copy)


class NativeScheduler:
    name = "native"

    def __init__(self, mode: str, traffic: Sequence[Traffic], on_worker_start: WorkerSetup, stop: threading.Event):
        def set_up(worker: int) -> None:
            on_worker_start(worker)
            system.sharpen_sleep()

        self._traffic, self._stop, self._as_futures = traffic, stop, mode == "futures"
        self._calls: list[list[NativeCalls]] = [
            [calls for memory in each.memories if (calls := memory.native_calls())] for each in traffic
        ]
        self._workers = len(traffic[0].memories) * (len(traffic) if self._as_futures else 1)
        self._batch = np.empty(_RING, _COMPLETION)
        self._threads = Futures(self._workers, set_up)
        self._threads.release()

    def run(self, plan: Plan) -> Ending:
        began, first_id = clock.now_ns(), self._traffic[0].next_id
        rest = plan
        while (state := self._run_until_paused(rest)) is None:
            # No request arrives during a pause, so the open loop starts again with what is left of the plan.
            seconds = plan.seconds - pauses.working_seconds_since(began)
            rest = replace(plan, seconds=seconds, count=plan.count - (self._traffic[0].next_id - first_id))
        for each in self._traffic:
            each.finish_plan(began, raising=not plan.as_requests)
        return "overloaded" if state == _OVERLOADED else "done"

    def _run_until_paused(self, plan: Plan) -> int | None:
        library, pauses_before = _library(), len(pauses.look())
        orders = [np.array(plan.order or each.order, np.int32) for each in self._traffic]
        contexts = [(c_void_p * len(calls))(*(each.context for each in calls)) for calls in self._calls]
        self._copies = [_Copies(calls[0], 1 + order.max()) for calls, order in zip(self._calls, orders, strict=True)]
        traffic = (_Traffic * len(orders))(*map(partial(self._described, plan), range(len(orders)), contexts, orders))
        duration_ns = NO_DEADLINE if math.isinf(plan.seconds) else round(plan.seconds * 1e9)
        sizes = (len(orders), self._workers, plan.in_flight, duration_ns, arrivals.MAX_BACKLOG, arrivals.MAX_DELAY_NS)
        kind = (self._as_futures, plan.arrivals is not None, plan.as_requests)
        scheduler = library.execnet_new(byref(_Plan(ctypes.addressof(traffic), *sizes, *kind)))
        if not scheduler:
            raise MemoryError
        feeder = _feeder(scheduler, plan, len(orders))
        next(feeder, None)
        working = [
            self._threads.submit(worker, partial(library.execnet_work, scheduler, worker))
            for worker in range(self._workers)
        ]
        try:
            state = self._collect(scheduler, plan, feeder, pauses_before)
        except BaseException:
            library.execnet_stop(scheduler, True)
            while self._take_batch(scheduler, plan, discard=True) == _RUNNING:
                library.execnet_wait(scheduler, _LOOK_EVERY_NS)
            raise
        finally:
            wait(working)
            library.execnet_free(scheduler)
            for each, copies, described in zip(self._traffic, self._copies, traffic, strict=True):
                each.next_id = described.next_id
                copies.close()
        is_over = self._stop.is_set() or any(each.first_error for each in self._traffic)
        return None if plan.arrivals and not is_over and len(pauses.look()) > pauses_before else state

    def _described(self, plan: Plan, index: int, contexts: Any, order: np.ndarray) -> _Traffic:
        each, calls = self._traffic[index], self._calls[index][0]
        places = (calls.run, calls.keep, ctypes.addressof(contexts), order.ctypes.data, self._copies[index].address)
        end_id = int(min(each.next_id + plan.count, NO_DEADLINE))
        keep_below = int(min(each.keep_first, NO_DEADLINE)) if each.keep else 0
        return _Traffic(*places, len(order), each.priority, each.streams, each.next_id, end_id, keep_below)

    def _collect(self, scheduler: int, plan: Plan, feeder: Iterator[None], pauses_before: int) -> int:
        library = _library()
        last_batch = last_question = clock.now_ns()
        handling_ns, is_told = 0, any(each.tell for each in self._traffic)
        look_ns, collect_ns = (_TELL_EVERY_NS, 0) if is_told else (_LOOK_EVERY_NS, _COLLECT_EVERY_NS)
        while True:
            has_come = library.execnet_wait(scheduler, look_ns)
            if self._stop.is_set() or (plan.arrivals and len(pauses.look()) > pauses_before):
                library.execnet_stop(scheduler, plan.arrivals is not None)
            if not has_come and clock.now_ns() - last_batch < collect_ns:
                continue
            next(feeder, None)
            began = clock.now_ns()
            is_much_work = has_come or handling_ns > (began - last_batch) * _NEGLIGIBLE_SHARE
            if plan.pauses_for_outputs and is_much_work:
                library.execnet_pause(scheduler, _DRAIN_NS)
                began = clock.now_ns()
            try:
                state = self._take_batch(scheduler, plan)
                if self._stop.is_set():
                    library.execnet_stop(scheduler, plan.arrivals is not None)
            finally:
                library.execnet_resume(scheduler)
            if state != _RUNNING:
                return state
            last_batch = clock.now_ns()
            handling_ns = last_batch - began
            if plan.enough and last_batch - last_question >= arrivals.ASK_EVERY_NS:
                last_question = last_batch
                if plan.enough():
                    library.execnet_stop(scheduler, False)

    def _take_batch(self, scheduler: int, plan: Plan, *, discard: bool = False) -> int:
        """Hand the completions so far to their traffic, in the order in which they completed."""
        state = c_int()
        batch = self._batch[: _library().execnet_collect(scheduler, self._batch.ctypes.data, byref(state))]
        if plan.as_requests:  # two workers may reach the ring in another order than they ended
            batch = batch[batch["end"].argsort(kind="stable")]
        parts = [batch]
        if len(self._traffic) > 1:
            parts = [batch[batch["traffic"] == index] for index in range(len(self._traffic))]
        # Everything is read, and so freed, before any of it can raise.
        results = [self._read_results(index, part) for index, part in enumerate(parts)]
        if not discard:
            for each, part, found in zip(self._traffic, parts, results, strict=True):
                _deliver(each, part.view(ROW), found)
        return state.value

    def _read_results(self, index: int, completions: np.ndarray) -> dict[int, Any]:
        """By place in the batch: the error of each inference that failed, and the outputs of each that kept them."""
        calls, copies = self._calls[index][0], self._copies[index]
        places = np.flatnonzero(completions["failed"] | completions["kept"])
        found = completions[["failed", "result", "input_set"]][places].tolist()
        return {
            place: calls.take_error(result) if failed else copies.take(result, input_set)
            for place, (failed, result, input_set) in zip(places.tolist(), found, strict=True)
        }

    def close(self) -> None:
        self._threads.close()


def _deliver(traffic: Traffic, rows: np.ndarray, results: dict[int, Any]) -> None:
    rows["step"], rows["output"] = 0, -1
    rows["items"] = np.array(traffic.items)[rows["input_set"]] if traffic.items else 0
    cancelled = [place for place, result in results.items() if isinstance(result, Cancelled)]
    places = list(range(len(rows)) if traffic.tell else results)
    fields = ["id", "input_set", "stream", "scheduled", "issued", "worker", "start", "end"]
    try:
        for place, row in zip(places, rows[fields][places].tolist(), strict=True):
            inference_id, input_set, stream, scheduled, issued, worker, start, end = row
            ticket = Ticket(inference_id, Request(input_set), stream, 0, scheduled, issued)
            result = results.pop(place, None)
            error = result if isinstance(result, BaseException) else None
            if isinstance(error, Cancelled):
                continue
            traffic.first_error = traffic.first_error or error
            if traffic.keep and error is None and result is not None:
                rows["output"][place] = traffic.keep(ticket, result)
            if traffic.tell:
                traffic.tell(ticket, worker, Outcome(start, end, None if error else result), error)
    finally:
        traffic.add(np.delete(rows, cancelled) if cancelled else rows)


def _feeder(scheduler: int, plan: Plan, traffic_count: int) -> Iterator[None]:
    """Each step fills the scheduler's ring of planned arrivals."""
    if not plan.arrivals:
        return
    feed = partial(_library().execnet_feed, scheduler)
    for offsets, traffic in arrivals.planned_arrivals(plan, traffic_count):
        while (taken := feed(offsets.ctypes.data, traffic.ctypes.data, len(offsets))) < len(offsets):
            offsets, traffic = offsets[taken:], traffic[taken:]
            yield
    feed(None, None, 0)  # no more will come
