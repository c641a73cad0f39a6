"""Blocks as GitHub-flavoured Markdown."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator

from ..results.result import Result
from . import document
from .blocks import Block, Facts, Folded, Heading, Lines, Table, Text, printable, tone_of

_MAX_ROWS = 1000
_MARKS = {"good": "✅ ", "bad": "❌ ", "unsure": "⚠️ "}


def escaped(text: str) -> str:
    """Neither markup, nor a link, a mention or an emoji."""
    return re.sub(r"[\\`*_\[\]<>|&#~$!@]|:(?=[\w/])|(?<=www)\.", r"\\\g<0>", printable(text))


def lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if drawn := list(_block_lines(block)):
            yield from (*drawn, "")


def _block_lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, note):
            yield f"### {escaped(text)}" + (f" ({escaped(note)})" if note else "")
        case Text(text, tone):
            yield _MARKS.get(tone, "") + re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", escaped(text).lstrip())
        case Facts(pairs):
            yield from (
                f"- **{escaped(label.strip())}**: {escaped(value)}" if label else f"  - {escaped(value)}"
                for label, value in pairs
            )
        case Lines(texts, language):
            kept = [printable(text) for text in itertools.islice(texts, _MAX_ROWS + 1)]
            fence = "`" * max([3, *(len(run) + 1 for text in kept for run in re.findall("`+", text))])
            yield from (fence + language, *kept[:_MAX_ROWS], fence)
            if len(kept) > _MAX_ROWS:
                yield from ("", f"Only the first {_MAX_ROWS:,} lines are shown.")
        case Folded(label, blocks):
            if inside := list(lines(blocks)):
                yield from (f"<details><summary>{html.escape(label)}</summary>", "", *inside, "</details>")
        case Table(headers, rows, align, title):
            if title:
                yield from (f"**{escaped(title)}**", "")
            yield f"| {' | '.join(headers)} |"
            yield f"|{'|'.join('--:' if each == 'r' else '---' for each in align)}|"
            remaining = iter(rows)
            for row in itertools.islice(remaining, _MAX_ROWS):
                marks = (
                    _MARKS.get(tone_of(cell), "") if each == "v" else "" for cell, each in zip(row, align, strict=True)
                )
                yield f"| {' | '.join(mark + escaped(cell) for mark, cell in zip(marks, row, strict=True))} |"
            if next(remaining, None) is not None:
                yield from ("", f"Only the first {_MAX_ROWS:,} rows are shown.")


def markdown(result: Result) -> Iterator[str]:
    return (f"{line}\n" for line in lines(document.blocks(result, is_page=True)))
