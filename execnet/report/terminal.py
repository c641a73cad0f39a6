"""Blocks for a terminal: colour, and pictures drawn in text."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from ..results.records import Run
from ..support.units import show_ms
from . import plain
from .blocks import Block, Facts, Heading, Lines, Picture, Table, Text, printable, tone_of, unfolded

_STYLES = {"": "", "good": "green", "bad": "bold red", "unsure": "yellow", "quiet": "dim"}
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_RICH_ROWS = 300
_LANES = 24
_BARS = " ▁▂▃▄▅▆▇█"
_HISTOGRAM_HEIGHT = 4
_GAP = 2
_BEFORE_A_COMMAND = re.compile(r"(?<=:) (?=(?:execnet|git|pip|\S*python\S*) .*[^.]$)")
Drawn = str | RichText | RichTable
"""A plain string is written as it is. Everything else is a rich Text, so nothing is ever read as markup."""


def show(blocks: Iterable[Block], console: Console | None = None) -> None:
    console = console or Console(highlight=False, markup=False, emoji=False)
    gap = False
    for block in unfolded(blocks):
        drawn = _drawn(block, console)
        if (first := next(drawn, None)) is None:
            continue
        if gap:
            console.print()
        for each in itertools.chain([first], drawn):
            if isinstance(each, str):
                console.file.write(f"{each}\n")
            else:
                console.print(each, soft_wrap=isinstance(each, RichText))
        gap = not isinstance(block, Heading)


def _drawn(block: Block, console: Console) -> Iterator[Drawn]:
    match block:
        case Heading(text, note) if cell_len(f"{text}  {note}") <= console.width:
            yield RichText.assemble((printable(text), "bold"), (f"  {printable(note)}" if note else "", "dim"))
        case Heading(text, note):
            yield from (RichText(line, "bold") for line in wrapped(text, console.width))
            yield from (RichText(line, "dim") for line in wrapped(note, console.width) if note)
        case Text(text, tone):
            yield from (RichText(line, _STYLES[tone]) for line in wrapped(text, console.width))
        case Facts(pairs):
            yield from _facts(pairs, console.width)
        case Lines(texts, ""):
            yield from (line for text in texts for line in _at_spaces(printable(text), console.width, "    "))
        case Lines(texts):  # code, which only the terminal itself can wrap so that it can still be pasted
            yield from map(printable, texts)
        case Table():
            yield from _table(block, console.width)
        case Picture("timeline", runs) if not console.options.ascii_only:
            yield from _timeline(runs, min(console.width, 110) - 14)
        case Picture("histogram", runs) if not console.options.ascii_only:
            yield from _histogram(runs[0])


def wrapped(message: str, width: int) -> list[str]:
    """A long message that ends in a command shows it on one line of its own, to be pasted."""
    text = printable(message)
    prose, *command = _BEFORE_A_COMMAND.split(text, 1) if len(text) > width else [text]
    return [*_at_spaces(prose, width), *command]


def _at_spaces(text: str, width: int, indent: str = "") -> list[str]:
    """Unlike rich, this leaves a path whole that is wider than the terminal."""
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _facts(pairs: Sequence[tuple[str, str]], width: int) -> Iterator[Drawn]:
    rows = [[RichText(), RichText(printable(label), "dim"), RichText(printable(value))] for label, value in pairs]
    if rows and (table := _fitted(["", "", ""], rows, "lll", width)):
        yield table
        return
    for label, value in pairs:
        yield from _at_spaces(printable(f"  {label}  {value}"), width, "    ")


def _table(table: Table, width: int) -> Iterator[Drawn]:
    remaining = iter(table.rows)
    head = list(itertools.islice(remaining, _RICH_ROWS + 1))
    if len(head) > _RICH_ROWS:
        yield from plain.block_lines(Table(table.headers, itertools.chain(head, remaining), table.align))
        return
    headers = table.headers
    rows = [
        [
            RichText(printable(cell), _STYLES[tone_of(cell)] if side == "v" else "")
            for cell, side in zip(row, table.align, strict=True)
        ]
        for row in head
    ]
    if fitted := _fitted(headers, rows, table.align, width):
        yield fitted
        return
    for name, *cells in head:
        yield RichText(printable(name), "bold")
        yield from _facts([pair for pair in zip(headers[1:], cells, strict=True) if pair[1]], width)


def _fitted(headers: Sequence[str], rows: list[list[RichText]], align: str, width: int) -> RichTable | None:
    """None if a word, or a number and its unit, would have to be split. Left alone, rich would split or cut them."""
    least, spare = [], []
    for at, header in enumerate(headers):
        cells = [row[at].plain for row in rows]
        whole = [*header.split(), *(cells if align[at] == "r" else " ".join(cells).split())]
        least.append(max(map(cell_len, whole), default=0))
        spare.append(max(map(cell_len, [header, *cells])) - least[-1])
    room = width - sum(least) - _GAP * (len(headers) - 1)
    if room < 0:
        return None
    while sum(spare) > room:
        spare[spare.index(max(spare))] -= 1
    table = RichTable(box=None, show_header=any(headers), header_style="bold underline", pad_edge=False)
    for header, side, size, more in zip(headers, align, least, spare, strict=True):
        table.add_column(RichText(header), justify="right" if side == "r" else "left", width=size + more)
    for row in rows:
        table.add_row(*row)
    return table


def _timeline(runs: Sequence[Run], width: int) -> Iterator[RichText]:
    """One lane per worker. Neighbouring inferences differ in shade, and models in colour."""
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
