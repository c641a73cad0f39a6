"""Blocks for a terminal: colour, and pictures drawn in text."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from ..results import Run
from ..support.units import show_ms
from . import plain
from .blocks import Block, Facts, Heading, Lines, Picture, Table, Text, printable, tone_of

_STYLES = {"": "", "good": "green", "bad": "bold red", "unsure": "yellow", "quiet": "dim"}
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_RICH_ROWS = 300
_LANES = 24
_BARS = " ▁▂▃▄▅▆▇█"
_HISTOGRAM_HEIGHT = 4


def show(blocks: Iterable[Block], console: Console | None = None) -> None:
    console = console or Console(highlight=False, markup=False, emoji=False)
    gap = False
    for block in blocks:
        drawn = _drawn(block, console)
        if (first := next(drawn, None)) is None:
            continue
        if gap:
            console.print()
        for each in itertools.chain([first], drawn):
            if isinstance(each, str):
                console.file.write(f"{each}\n")
            else:
                console.print(each)
        gap = not isinstance(block, Heading)


def _drawn(block: Block, console: Console) -> Iterator[str | RichText | RichTable]:
    match block:
        case Heading(text, note):
            yield RichText.assemble((printable(text), "bold"), (f"  {printable(note)}" if note else "", "dim"))
        case Text(text, tone):
            yield RichText(printable(text), _STYLES[tone])
        case Facts(pairs) if pairs:
            grid = RichTable.grid(padding=(0, 0, 0, 2), pad_edge=True)
            grid.add_column(style="dim", no_wrap=True)
            grid.add_column(overflow="fold")
            for label, value in pairs:
                grid.add_row(RichText(printable(label)), RichText(printable(value)))
            yield grid
        case Lines():
            yield from plain.block_lines(block)
        case Table():
            yield from _table(block, console.width)
        case Picture("timeline", runs) if not console.options.ascii_only:
            yield from _timeline(runs, min(console.width, 110) - 14)
        case Picture("histogram", runs) if not console.options.ascii_only:
            yield from _histogram(runs[0])


def _table(table: Table, width: int) -> Iterator[str | RichTable]:
    rows = iter(table.rows)
    head = list(itertools.islice(rows, _RICH_ROWS + 1))
    if len(head) > _RICH_ROWS:
        yield from plain.block_lines(Table(table.headers, itertools.chain(head, rows), table.align))
        return
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim")
    too_wide = sum(max(map(len, column)) + 2 for column in zip(table.headers, *head, strict=True)) - 2 > width
    for header, align in zip(table.headers, table.align, strict=True):
        stacked = header.replace(" ", "\n") if too_wide else header
        drawn.add_column(stacked, justify="right" if align == "r" else "left", no_wrap=align != "l", overflow="fold")
    for row in head:
        styles = (_STYLES[tone_of(cell)] if align == "v" else "" for cell, align in zip(row, table.align, strict=True))
        drawn.add_row(*(RichText(printable(cell), style) for cell, style in zip(row, styles, strict=True)))
    yield drawn


def _timeline(runs: Sequence[Run], width: int) -> Iterator[RichText]:
    """A lane a worker. Neighbouring inferences differ in shade, and models in colour."""
    end_ns = max((max(run.samples.end_ns, default=0) for run in runs), default=0)
    if sum(len(run.samples.id) for run in runs) < 2 or end_ns <= 0 or width < 10:
        return
    lanes: dict[int, list[tuple[str, str]]] = {}
    for colour, run in zip(itertools.cycle(_COLOURS), runs, strict=False):
        rows, turns = run.samples, dict[int, int]()
        for worker, start, end in zip(rows.worker, rows.start_ns, rows.end_ns, strict=True):
            if 0 <= worker < _LANES:
                lane = lanes.get(worker) or lanes.setdefault(worker, [("·", "dim")] * width)
                first = max(0, min(width - 1, round(start * width / end_ns)))
                length = max(1, min(width, round(end * width / end_ns)) - first)
                turns[worker] = turns.get(worker, -1) + 1
                lane[first : first + length] = [("█▓"[turns[worker] % 2], colour)] * length
    for worker, lane in sorted(lanes.items()):
        yield RichText.assemble((f"  worker {worker:<3}", "dim"), *lane)
    yield RichText(f"{'':12}0{show_ms(end_ns / 1e6):>{width - 1}}", "dim")
    if len(runs) > 1:
        yield RichText.assemble(
            " " * 12,
            *(
                (f"█ {printable(run.name)}  ", colour)
                for colour, run in zip(itertools.cycle(_COLOURS), runs, strict=False)
            ),
        )


def _histogram(run: Run) -> Iterator[RichText]:
    bins = run.histogram[:-1] if len(run.histogram) > 2 else run.histogram  # the last holds all beyond the 99th
    tallest = max((count for _, _, count in bins), default=0)
    if len(bins) < 8 or not tallest or not run.summary or run.summary.count < 20:
        return
    heights = [max(count > 0, round(count / tallest * _HISTOGRAM_HEIGHT * 8)) for _, _, count in bins]
    for level in reversed(range(_HISTOGRAM_HEIGHT)):
        yield RichText("  " + "".join(_BARS[max(0, min(8, height - level * 8))] for height in heights), "cyan")
    low, high = show_ms(bins[0][0]), show_ms(bins[-1][1])
    yield RichText(f"  {low} {high:>{max(0, len(bins) - len(low) - 1)}}  (log scale, to p99)", "dim")
