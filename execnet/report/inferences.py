"""The blocks for each inference of a run: its row, and its outputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..results.records import Output, Run
from ..support.units import counted, listed
from . import generation
from .blocks import Block, Lines, Table, Text
from .columns import Columns, Numbers, Words

_WHOLE_UP_TO = 30
_ROWS_AT_EACH_END = 8
_OUTPUTS_AT_EACH_END = 3
_LISTED_RANGES = 6
_FIRST_VALUES = 6
_DIGITS = 4


def listing(run: Run, *, short: bool = False) -> Iterator[Block]:
    """`short` is for a terminal, where only the last lines stay in view."""
    is_full = bool(run.settings.get("full-output"))
    short = short and not is_full
    if run.samples.id:
        yield from _table(run, short)
    if own := list(generation.sequences(run)):
        yield from own
    elif run.outputs and is_full:
        yield Lines(_every_output(run))
    elif run.outputs:
        yield from _distinct_outputs(run, short)


def show_shape(shape: list[int] | None) -> str:
    return "" if shape is None else f" [{', '.join(map(str, shape))}]"


def _source(run: Run, input_set: int) -> str:
    if named := run.source_of(input_set):
        return named
    return f"input set {input_set}" if run.input_sets > 1 else ""


def _kept(count: int, at_each_end: int = _ROWS_AT_EACH_END) -> list[int]:
    """The places that a shortened list keeps."""
    if count <= _WHOLE_UP_TO:
        return list(range(count))
    return [*range(at_each_end), *range(count - at_each_end, count)]


def _table(run: Run, short: bool) -> Iterator[Block]:
    rows, decimals = run.samples, 4 if run.summary and run.summary.p50_ms < 0.1 else 3
    scheduled, start, end = map(np.asarray, (rows.scheduled_ns, rows.start_ns, rows.end_ns))
    has_sources = any(run.sources)
    counts = {"id": rows.id, "worker": rows.worker}
    counts |= {"input set": rows.input_set} if run.input_sets > 1 and not (short and has_sources) else {}
    counts |= {"stream": rows.stream, "step": rows.step} if rows.stream else {}
    times = {"wait ms": start - scheduled, "start ms": start, "end ms": end, "duration ms": end - start}
    unit = 10 ** (6 - decimals)
    columns: dict[str, Numbers | Words] = {name: Numbers(np.asarray(each)) for name, each in counts.items()}
    columns |= {name: Numbers((each + unit // 2) // unit, decimals) for name, each in times.items()}
    failed = np.zeros(len(rows.id), np.uint8)
    if rows.status.count("ok") < len(rows.id):
        failed[:] = np.array(rows.status, object) == "failed"
    columns["status"] = Words(failed, ["ok", "failed"])
    align = "r" * (len(columns) - 1) + "v"
    if has_sources:  # last, since it may hold spaces
        sets, places = np.unique(rows.input_set, return_inverse=True)
        columns["source"], align = Words(places, [_source(run, each) or "-" for each in sets.tolist()]), align + "l"
    whole = Columns(list(columns.values()))
    if not short or len(rows.id) <= _WHOLE_UP_TO:
        yield Table(list(columns), whole, align, "Inferences", ends_in_path=has_sources)
        return
    failures = np.flatnonzero(failed)
    kept = sorted({*_kept(len(rows.id)), *failures[_kept(len(failures))].tolist()})
    cells = []
    for before, at in zip([-1, *kept], kept, strict=False):
        if at > before + 1:
            cells.append(["...", *[""] * (len(columns) - 1)])
        cells.append(whole.row(at))
    yield Table(list(columns), cells, align, "Inferences", ends_in_path=has_sources)
    unseen = len(failures) - int(failed[kept].sum())
    among = f", of which {unseen:,} failed" if unseen else ""
    if left_out := len(rows.id) - len(kept):
        yield Text(f"Not shown: {counted(left_out, 'row')}{among}. --format plain prints them all.", "quiet")


def _place(run: Run, row: int) -> str:
    source = _source(run, run.samples.input_set[row])
    return f"inference {run.samples.id[row]}" + (f" ({source})" if source else "")


def _every_output(run: Run) -> Iterator[str]:
    for row, index in enumerate(run.samples.output):
        for output in run.outputs[index] if index >= 0 else ():
            words = (", " if output.dtype == "map" else " ").join(_words(output, rounded=False))
            yield from _lines(_place(run, row), output, words, rounded=False)


def _distinct_outputs(run: Run, short: bool) -> Iterator[Block]:
    """Inferences that gave the same outputs for one input set are shown once, in the order of their ids."""
    rows = run.samples
    ids, sets, indices = map(np.asarray, (rows.id, rows.input_set, rows.output))
    if not len(order := np.flatnonzero(indices >= 0)):
        return
    order = order[np.lexsort((ids[order], sets[order], indices[order]))]
    edges = np.flatnonzero(np.r_[True, np.diff(indices[order]) | np.diff(sets[order]), True])
    groups = ids[order[edges[:-1]]].argsort()
    kept = _kept(len(groups), _OUTPUTS_AT_EACH_END) if short else range(len(groups))

    def lines() -> Iterator[str]:
        for before, at in zip([-1, *kept], kept, strict=False):
            if at > before + 1:
                yield "..."
            alike = order[edges[groups[at]] : edges[groups[at] + 1]]
            for output in run.outputs[indices[alike[0]]]:
                rounded = short or output.abridged
                yield from _lines(_place(run, alike[0]), output, _values(output, rounded), rounded=short)
            if len(alike) > 1:
                yield f"  the same for inferences {_ids(ids[alike], short)}"

    yield Lines(lines())
    if left_out := len(groups) - len(kept):
        yield Text(f"Not shown: {counted(left_out, 'more result')}. --format plain prints them all.", "quiet")


def _ids(ids: np.ndarray, short: bool) -> str:
    steps = np.diff(ids)
    if len(ids) > 4 and steps[0] > 1 and (steps == steps[0]).all():
        return f"{ids[0]}, {ids[1]}, {ids[2]}, ..., {ids[-1]}"
    firsts, lasts = ids[np.r_[True, steps > 1]].tolist(), ids[np.r_[steps > 1, True]].tolist()
    ranges = [
        str(first) if first == last else f"{first}{' to' if last > first + 1 else ','} {last}"
        for first, last in zip(firsts, lasts, strict=True)
    ]
    return listed(ranges, _LISTED_RANGES if short else len(ranges))


def _lines(place: str, output: Output, values: str, *, rounded: bool) -> Iterator[str]:
    head = f"{place}: {output.name} {output.dtype}{show_shape(output.shape)}"
    yield head if output.top or not output.values else f"{head} = {values}"
    for rank, (at, label, value) in enumerate(output.top, 1):
        yield f"  {rank}. {f'{label} ' if label else ''}[{at}] {_number(value, rounded)}"


def _values(output: Output, rounded: bool) -> str:
    words = _words(output, rounded=rounded)
    if output.abridged:
        words = [*words[:_FIRST_VALUES], "..."]
    text = ", ".join(words)
    if output.shape or output.dtype == "map":
        text = f"{{{text}}}" if output.dtype == "map" else f"[{text}]"
    if output.abridged and output.min is not None:
        low, high = (_number(_as_stored(each, output), rounded) for each in (output.min, output.max))
        text += f", min {low}, max {high}"
    return text


def _as_stored(bound: Any, output: Output) -> Any:
    """A saved result holds the bounds of whole numbers as floats."""
    return int(bound) if "int" in output.dtype and float(bound).is_integer() else bound


def _words(output: Output, *, rounded: bool) -> list[str]:
    if output.dtype == "map":
        return [f"{pair[0]}: {_number(pair[-1], rounded)}" for pair in output.values if isinstance(pair, list) and pair]
    return [repr(each) if output.dtype == "string" else _number(each, rounded) for each in output.values]


def _number(value: Any, rounded: bool) -> str:
    if not (rounded and isinstance(value, float)):
        return str(value)
    return f"{value:.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.{_DIGITS}g}"
