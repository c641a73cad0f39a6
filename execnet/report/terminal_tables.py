"""A table in a terminal of any width. Nothing is cut, and no word or number is split."""

import itertools
from collections.abc import Iterator, Sequence

from rich.text import Text as RichText

from .wrapping import width_of, words_of, wrapped

_GAP = 2
Cell = tuple[str, str]
"""Its text and its style."""


def table_lines(headers: Sequence[str], rows: Sequence[Sequence[Cell]], align: str, width: int) -> Iterator[RichText]:
    """Text columns wrap. If that is not enough, each row's name gets a line to itself, and then each cell does."""
    if widths := _fitted(headers, rows, align, width):
        yield from _header(headers, widths, align)
        for row in rows:
            yield from _row(row, widths, align)
    elif widths := _fitted(["", *headers[1:]], [[("", ""), *row[1:]] for row in rows], align, width):
        yield from _header(["", *headers[1:]], widths, align)
        for row in rows:
            yield from (RichText(line, row[0][1]) for line in wrapped(row[0][0], width))
            yield from _row([("", ""), *row[1:]], widths, align)
    else:
        for row in rows:
            yield from (RichText(line, "bold") for line in wrapped(row[0][0], width))
            for header, (text, style) in zip(headers[1:], row[1:], strict=True):
                if text:
                    yield from (RichText(line, style) for line in wrapped(f"  {header}: {text}", width, "    "))


def _fitted(headers: Sequence[str], rows: Sequence[Sequence[Cell]], align: str, width: int) -> list[int] | None:
    columns = [[row[at][0] for row in rows] for at in range(len(headers))]
    widths = [max(map(width_of, (header, *cells))) for header, cells in zip(headers, columns, strict=True)]
    stacked = [max(map(width_of, (*header.split(" "), *cells))) for header, cells in zip(headers, columns, strict=True)]
    narrowest = [
        least if side == "r" else max(width_of(word) for text in (header, *cells) for word in words_of(text))
        for header, cells, side, least in zip(headers, columns, align, stacked, strict=True)
    ]
    room = width - _GAP * (len(headers) - 1)
    if sum(narrowest) > room:
        return None
    if sum(widths) > room:
        widths = stacked
    while sum(widths) > room:
        widest = max((at for at in range(len(widths)) if widths[at] > narrowest[at]), key=widths.__getitem__)
        widths[widest] = max(narrowest[widest], min(widths[widest] - 1, room))
    return widths


def _header(headers: Sequence[str], widths: Sequence[int], align: str) -> Iterator[RichText]:
    yield from _row([(header, "bold") for header in headers], widths, align)
    yield RichText("─" * (sum(widths) + _GAP * (len(widths) - 1)), "dim")


def _row(cells: Sequence[Cell], widths: Sequence[int], align: str) -> Iterator[RichText]:
    pieces = [wrapped(text, width) for (text, _), width in zip(cells, widths, strict=True)]
    for texts in itertools.zip_longest(*pieces, fillvalue=""):
        line = RichText()
        for text, (_, style), width, side in zip(texts, cells, widths, align, strict=True):
            padding = " " * (width - width_of(text))
            line.append(padding + text if side == "r" else text + padding, style).append(" " * _GAP)
        line.rstrip()
        yield line
