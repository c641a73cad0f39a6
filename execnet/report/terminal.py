"""Blocks for a terminal: colour, and pictures drawn in text."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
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
_SHORTEST_PATH = 12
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
    head = list(itertools.islice(table.rows, _RICH_ROWS + 1))
    if len(head) > _RICH_ROWS:
        yield from plain.block_lines(table)
        return
    headers = table.headers
    if table.ends_in_path:
        head = _with_paths_cut(headers, head, width)
    rows = [
        [
            RichText(printable(cell), _STYLES[tone_of(cell)] if side == "v" else "")
            for cell, side in zip(row, table.align, strict=True)
        ]
        for row in head
    ]
    align = table.align[:-1] + "p" if table.ends_in_path else table.align
    if fitted := _fitted(headers, rows, align, width):
        yield fitted
        return
    for name, *cells in head:
        yield RichText(printable(name), "bold")
        yield from _facts([pair for pair in zip(headers[1:], cells, strict=True) if pair[1]], width)


def _with_paths_cut(headers: Sequence[str], rows: list[Sequence[str]], width: int) -> list[Sequence[str]]:
    """The end of a path says the most. The other columns' headers may take two lines."""
    taken = sum(
        max(map(cell_len, [*header.split(), *(row[at] for row in rows)])) + _GAP
        for at, header in enumerate(headers[:-1])
    )
    room = max(_SHORTEST_PATH, width - taken)

    def cut(path: str) -> str:
        if cell_len(path) <= room:
            return path
        path = path[-room:]
        while cell_len(path) > room - 3:
            path = path[1:]
        return f"...{path}"

    return [[*row[:-1], cut(printable(row[-1]))] for row in rows]


def _fitted(headers: Sequence[str], rows: list[list[RichText]], align: str, width: int) -> RichTable | None:
    """None if a word, a path ('p'), or a number and its unit would have to be split, as rich alone would do."""
    least, spare = [], []
    for at, header in enumerate(headers):
        cells = [row[at].plain for row in rows]
        whole = [*header.split(), *(cells if align[at] in "rp" else " ".join(cells).split())]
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
    end_ns = max((int(np.max(run.samples.end_ns, initial=0)) for run in runs), default=0)
    if sum(len(run.samples.id) for run in runs) < 2 or end_ns <= 0 or width < 10:
        return
    lanes: dict[int, list[tuple[str, str]]] = {}
    for colour, run in zip(itertools.cycle(_COLOURS), runs, strict=False):
        workers, starts, ends = map(np.asarray, (run.samples.worker, run.samples.start_ns, run.samples.end_ns))
        for worker in range(min(_LANES, workers.max(initial=-1) + 1)):
            if not len(own := np.flatnonzero(workers == worker)):
                continue
            lane = lanes.setdefault(worker, [("·", "dim")] * width)
            firsts = np.clip(np.rint(starts[own] * (width / end_ns)), 0, width - 1).astype(int)
            # Of the inferences that start in one cell, only the last can be seen.
            for turn, at in enumerate(np.flatnonzero(np.diff(firsts, append=-1))):
                first = firsts[at]
                length = max(1, min(width, round(ends[own[at]] * width / end_ns)) - first)
                lane[first : first + length] = [("█▓"[turn % 2], colour)] * length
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
