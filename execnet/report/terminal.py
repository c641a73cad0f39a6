"""Blocks for a terminal: colour, and pictures drawn in text."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text as RichText

from ..results.records import Run
from ..support.units import show_ms
from . import plain
from .blocks import Block, Facts, Heading, Lines, Picture, Table, Text, printable, tone_of, unfolded
from .terminal_tables import table_lines
from .wrapping import width_of, wrapped, wrapped_command, wrapped_message

_STYLES = {"": "", "good": "green", "bad": "bold red", "unsure": "yellow", "quiet": "dim"}
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_RICH_ROWS = 300
_LANES = 24
_BARS = " ▁▂▃▄▅▆▇█"
_HISTOGRAM_HEIGHT = 4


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
                console.print(each, soft_wrap=True)
        gap = not isinstance(block, Heading)


def _drawn(block: Block, console: Console) -> Iterator[str | RichText]:
    match block:
        case Heading(text, note) if width_of(f"{text}  {note}") <= console.width:
            yield RichText.assemble((printable(text), "bold"), (f"  {printable(note)}" if note else "", "dim"))
        case Heading(text, note):
            yield from (RichText(line, "bold") for line in wrapped(printable(text), console.width))
            yield from (RichText(line, "dim") for line in wrapped(printable(note), console.width) if note)
        case Text(text, tone):
            yield from (RichText(line, _STYLES[tone]) for line in wrapped_message(printable(text), console.width))
        case Facts(pairs):
            yield from _facts(pairs, console.width)
        case Lines(texts, language):
            for text in map(printable, texts):
                yield from _line(text, language, console.width)
        case Table():
            yield from _table(block, console)
        case Picture("timeline", runs) if not console.options.ascii_only:
            yield from _timeline(runs, min(console.width, 110) - 14)
        case Picture("histogram", runs) if not console.options.ascii_only:
            yield from _histogram(runs[0])


def _facts(pairs: Sequence[tuple[str, str]], width: int) -> Iterator[RichText]:
    labels = [printable(label) for label, _ in pairs]
    margin = min(max(map(width_of, labels), default=0), width // 3) + 4
    for label, (_, value) in zip(labels, pairs, strict=True):
        lines = wrapped(printable(value), width - margin)
        is_beside = width_of(label) + 4 <= margin and margin + width_of(lines[0]) <= width
        if not is_beside and label:
            yield from (RichText(line, "dim") for line in wrapped(f"  {label}", width, "  "))
        for place, line in enumerate(lines):
            start = f"  {label}" if is_beside and not place else ""
            padding = " " * max(0, min(margin, width - width_of(line)) - width_of(start))
            yield RichText.assemble((start, "dim"), padding, line)


def _line(text: str, language: str, width: int) -> list[str]:
    if language == "sh":
        return wrapped_command(text, width)
    if language == "python" and len(text) > width:  # inside its brackets, a call may go on in the next line
        return [re.sub(r"""("(?:\\.|[^"])*"|'(?:\\.|[^'])*')|(?<=[(,]) ?(?!\))""", _break_outside_quotes, text)]
    return wrapped(text, width, "    ")


def _break_outside_quotes(match: re.Match[str]) -> str:
    return match[1] or "\n    "


def _table(table: Table, console: Console) -> Iterator[str | RichText]:
    rows = iter(table.rows)
    head = list(itertools.islice(rows, _RICH_ROWS + 1))
    if len(head) > _RICH_ROWS and not isinstance(table.rows, list):
        for line in plain.block_lines(Table(table.headers, itertools.chain(head, rows), table.align)):
            yield from wrapped(line, console.width)
        return
    cells = [
        [
            (printable(cell), _STYLES[tone_of(cell)] if side == "v" else "")
            for cell, side in zip(row, table.align, strict=True)
        ]
        for row in (*head, *rows)
    ]
    headers = ["" if header in table.unnamed else header for header in table.headers]
    for drawn in table_lines(headers, cells, table.align, console.width):
        if console.options.ascii_only:
            drawn.plain = drawn.plain.replace("─", "-")
        yield drawn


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
