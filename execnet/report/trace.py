"""A Chrome trace, for ui.perfetto.dev: one lane per worker, queue waits, and operators within their inferences."""

import json
from collections.abc import Iterator
from typing import Any

from ..results.records import Run
from ..results.result import Result
from .blocks import printable

Event = dict[str, Any]


def trace(result: Result) -> Iterator[str]:
    yield '{"displayTimeUnit": "ms", "traceEvents": ['
    for at, event in enumerate(_events(result)):
        yield f"{',' if at else ''}\n{json.dumps(event)}"
    yield "\n]}\n"


def _named(kind: str, name: str, process: int, thread: int = 0) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "pid": process, "tid": thread, "args": {"name": printable(name)}}


def _events(result: Result) -> Iterator[Event]:
    # The models of one command share their workers; merged results do not.
    shared = bool(result.command) and result.command[1:2] != ["report"] and result.kind in ("run", "bench")
    for index, run in enumerate(result.runs, 1):
        process = 1 if shared else index
        if run.samples.id:
            yield _named("process", "inferences" if shared else run.name, process)
            yield from (
                _named("thread", f"worker {worker}", process, worker + 1) for worker in sorted(set(run.samples.worker))
            )
            yield from _inferences(run, process, index)
        if run.profile:
            yield _named("process", f"{run.name}: profiled runs", process := len(result.runs) + index)
            for name, operator, thread, start, duration in run.profile.events:
                event = {"ph": "X", "name": printable(name), "cat": "operator" if operator else "inference"}
                yield event | {
                    "pid": process,
                    "tid": thread,
                    "ts": start,
                    "dur": duration,
                    "args": {"operator": operator},
                }


def _inferences(run: Run, process: int, index: int) -> Iterator[Event]:
    rows, name = run.samples, printable(run.name)
    columns = zip(
        rows.id, rows.worker, rows.input_set, rows.status, rows.scheduled_ns, rows.start_ns, rows.end_ns, strict=True
    )
    for inference_id, worker, input_set, status, scheduled, start, end in columns:
        place = {"pid": process, "tid": worker + 1}
        if start > scheduled:  # waits overlap, so they are asynchronous events
            wait = place | {"name": "queue wait", "cat": "queue", "id": f"{index}-{inference_id}"}
            yield from (wait | {"ph": phase, "ts": time / 1e3} for phase, time in (("b", scheduled), ("e", start)))
        details = {"id": inference_id, "input_set": input_set, "status": status}
        if source := run.source_of(input_set):
            details["source"] = printable(source)
        yield place | {
            "ph": "X",
            "name": name,
            "cat": "inference",
            "ts": start / 1e3,
            "dur": (end - start) / 1e3,
            "args": details,
        }
