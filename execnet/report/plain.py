"""Blocks as plain text, for a pipe: never wrapped, cut or coloured."""

from collections.abc import Iterable, Iterator

from .blocks import Block, Facts, Heading, Lines, Table, Text, printable, unfolded
from .columns import Columns


def lines(blocks: Iterable[Block]) -> Iterator[str]:
    """A long table comes as many lines at a time."""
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
    pads = [str.rjust if side == "r" else str.ljust for side in table.align]
    rows: list[list[str]] = []
    if isinstance(table.rows, Columns):
        needed = [column.width() for column in table.rows.columns]
    else:
        rows = [[printable(cell).strip() for cell in row] for row in table.rows]
        needed = [max((len(row[at]) for row in rows), default=0) for at in range(len(pads))]
    widths = [max(len(header) + 2, width) for header, width in zip(table.headers, needed, strict=True)]
    for row in [table.headers, ["-" * width for width in widths], *rows]:
        yield "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
    if isinstance(table.rows, Columns):
        yield from table.rows.text(widths)
