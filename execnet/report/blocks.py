"""A report as a list of blocks, which each renderer draws in its own way."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

Tone = Literal["", "good", "bad", "unsure", "quiet"]
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub reads a line that starts with "::", and its older form and Azure's anywhere in a line.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(vso)?\[)")


def printable(text: str) -> str:
    """Names come from models, and must not steer a terminal, break a line or give a CI runner a command."""
    if not text.isprintable():
        text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    if "::" in text or "##" in text:
        text = _CI_COMMAND.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):x}", text)
    return text


class Heading(Struct):
    text: str
    note: str = ""


class Text(Struct):
    text: str
    tone: Tone = ""


class Facts(Struct):
    pairs: Sequence[tuple[str, str]]


class Table(Struct):
    headers: Sequence[str]
    rows: Iterable[Sequence[str]]
    """A list, or `Columns` where there may be a million."""
    align: str
    """'l' or 'r' for each column; 'v' for a verdict, which is coloured."""
    title: str = ""
    """For pages. Plain text has none."""
    ends_in_path: bool = False
    """A terminal that is too narrow leaves out the start of the last column's cells."""

    def without_empty_columns(self) -> "Table":
        kept = [at for at in range(len(self.headers)) if any(row[at] for row in self.rows)]
        headers, align = [self.headers[at] for at in kept], "".join(self.align[at] for at in kept)
        return Table(headers, [[row[at] for at in kept] for row in self.rows], align, self.title)


class Lines(Struct):
    """Kept as they are: never wrapped."""

    lines: Iterable[str]
    language: str = ""


class Picture(Struct):
    """Drawn by the renderers that can."""

    kind: str
    """A key of the table at the end of charts.py."""
    subject: Any


class Folded(Struct):
    """Details. Markdown hides them until they are asked for, and the other renderers show them."""

    label: str
    blocks: Iterable["Block"]


Block = Heading | Text | Facts | Table | Lines | Picture | Folded
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("ok", "pass", "same", "unchanged", "faster", "smaller", "best"), "good"),
    **dict.fromkeys(("failed", "FAIL", "slower", "larger", "error", "not comparable", "breaks limit"), "bad"),
    **dict.fromkeys(("inconclusive", "undecided", "new", "tie", "accepted"), "unsure"),
}


def tone_of(verdict: str) -> Tone:
    """By its first words, since a reason may follow."""
    return _TONES.get(verdict.partition(":")[0], "")


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Folded):
            yield from unfolded(block.blocks)
        else:
            yield block
