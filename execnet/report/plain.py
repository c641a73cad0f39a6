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
    from tabulate import tabulate

    rows = iter(table.rows)
    head = [[printable(cell) for cell in row] for row in itertools.islice(rows, _MEASURED_ROWS)]
    align = ["right" if each == "r" else "left" for each in table.align] if head else None
    headers = ["" if header in table.unnamed else header for header in table.headers]
    drawn = tabulate(head, headers, disable_numparse=True, colalign=align).split("\n")
    yield from (line.rstrip() for line in drawn)
    # The rest is streamed in the same columns: tabulate would hold a million rows several times over.
    widths = [len(rule) for rule in drawn[1].split()]
    form = "  ".join(
        f"{{:{'>' if each == 'r' else '<'}{width}}}" for each, width in zip(table.align, widths, strict=True)
    )
    yield from (printable(form.format(*row)).rstrip() for row in rows)
