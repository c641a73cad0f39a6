"""Blocks as plain text, for a pipe: never wrapped, cut or coloured."""

import itertools
from collections.abc import Iterable, Iterator

from .blocks import Block, Facts, Heading, Lines, Table, Text, printable, unfolded

_MEASURED_ROWS = 2000


def lines(blocks: Iterable[Block]) -> Iterator[str]:
    gap = False
    for block in unfolded(blocks):
        drawn = block_lines(block)
        if (first := next(drawn, None)) is not None:
            if gap:
                yield ""
            yield first
            yield from drawn
            gap = not isinstance(block, Heading)


def block_lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, note):
            yield printable(f"{text} ({note})" if note else text)
        case Text(text):
            yield printable(text)
        case Facts(pairs):
            width = max((len(printable(label)) for label, _ in pairs), default=0)
            yield from (f"  {printable(label):{width}}  {printable(value)}" for label, value in pairs)
        case Lines(texts):
            yield from map(printable, texts)
        case Table():
            yield from _table(block)


def _table(table: Table) -> Iterator[str]:
    """The columns are as wide as the first rows need, so that a million more can be streamed."""
    rows = ([printable(cell).strip() for cell in row] for row in table.rows)
    head = list(itertools.islice(rows, _MEASURED_ROWS))
    headers = table.headers
    widths = [max([len(header) + 2, *(len(row[at]) for row in head)]) for at, header in enumerate(headers)]
    pads = [str.rjust if side == "r" else str.ljust for side in table.align]
    for row in itertools.chain([headers, ["-" * width for width in widths]], head, rows):
        yield "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
