"""A table's rows, held as columns, so that a million of them become text without a Python call for each."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from .blocks import printable

_ROWS_AT_ONCE = 4096
_SPACE, _POINT, _ZERO = b" .0"
_NOTHING = b"\xff"  # UTF-8 never holds this byte, so it can fill what is later removed


class Numbers(Struct):
    values: np.ndarray
    """Whole numbers, in units of the last decimal."""
    decimals: int = 0

    def cell(self, row: int) -> str:
        return self._text(int(self.values[row]))

    def _text(self, value: int) -> str:
        return f"{value / 10**self.decimals:.{self.decimals}f}" if self.decimals else str(value)

    def width(self) -> int:
        return max(len(self._text(int(each))) for each in (self.values.min(initial=0), self.values.max(initial=0)))

    def chunks(self, width: int, *, is_last: bool) -> Iterator[np.ndarray]:
        for start in range(0, len(self.values), _ROWS_AT_ONCE):
            values = self.values[start : start + _ROWS_AT_ONCE]
            if values.min() < 0 or values.max() >= 2**32:
                yield _matrix([self._text(each).rjust(width) for each in values.tolist()])
            else:
                yield self._digits(values.astype(np.uint32), width)

    def _digits(self, rest: np.ndarray, width: int) -> np.ndarray:
        text = np.full((width, len(rest)), _SPACE, np.uint8)
        places = [place for place in reversed(range(width)) if not self.decimals or place != width - 1 - self.decimals]
        for count, place in enumerate(places):
            if count > self.decimals and not rest.any():
                break
            higher = rest // 10
            digits = (rest - higher * 10).astype(np.uint8) + _ZERO
            text[place] = digits if count <= self.decimals else np.where(rest, digits, _SPACE)
            rest = higher
        if self.decimals:
            text[-1 - self.decimals] = _POINT
        return text.T


class Words(Struct):
    values: np.ndarray
    """For each row, an index into `words`."""
    words: Sequence[str]

    def cell(self, row: int) -> str:
        return self.words[self.values[row]]

    def width(self) -> int:
        return max(len(printable(word)) for word in self.words)

    def chunks(self, width: int, *, is_last: bool) -> Iterator[np.ndarray]:
        words = _matrix([printable(word).ljust(0 if is_last else width) for word in self.words])
        for start in range(0, len(self.values), _ROWS_AT_ONCE):
            yield words.take(self.values[start : start + _ROWS_AT_ONCE], axis=0)


def _matrix(texts: Sequence[str]) -> np.ndarray:
    """A row of bytes for each text."""
    encoded = [text.encode() for text in texts]
    longest = max(map(len, encoded))
    return np.frombuffer(b"".join(each.ljust(longest, _NOTHING) for each in encoded), np.uint8).reshape(-1, longest)


class Columns(Struct):
    columns: Sequence[Numbers | Words]

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.row, range(len(self.columns[0].values)))

    def row(self, at: int) -> list[str]:
        return [column.cell(at) for column in self.columns]

    def text(self, widths: Sequence[int]) -> Iterator[str]:
        """Many lines at a time. Numbers are aligned to the right, and words to the left."""
        chunks = (
            column.chunks(width, is_last=column is self.columns[-1])
            for column, width in zip(self.columns, widths, strict=True)
        )
        for parts in zip(*chunks, strict=True):
            lines = np.full((len(parts[0]), sum(part.shape[1] + 2 for part in parts) - 1), _SPACE, np.uint8)
            at = 0
            for part in parts:
                lines[:, at : at + part.shape[1]] = part
                at += part.shape[1] + 2
            lines[:, -1] = ord("\n")
            yield lines.tobytes().replace(_NOTHING, b"")[:-1].decode()
