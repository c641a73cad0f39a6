"""Just enough of the protobuf wire format to walk a model without touching its weights.

The onnx package would do, but it takes several times as long to import as the runtime does, and it copies every weight
into memory: both would show in the figures.
"""

import mmap
import struct
from collections.abc import Iterator
from typing import Any


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value - 2**64 if value >= 2**63 else value), at
    raise ValueError("a number does not end")


def encoded(number: int, data: bytes | int) -> bytes:
    """A field that holds text, a message or an integer below 128. `number` is below 16."""
    if isinstance(data, int):
        return bytes([number << 3, data])
    head, length = bytearray([number << 3 | 2]), len(data)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + data


class Message:
    """Fields by number. Raises ValueError, IndexError or TypeError on bytes that are not a whole message."""

    __slots__ = ("_data", "_fields")

    def __init__(self, data: mmap.mmap, at: int, end: int) -> None:
        self._data = data
        self._fields: dict[int, list[Any]] = {}
        while at < end:
            tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            kind = tag & 7
            value: int | tuple[int, int]
            if kind == 0:
                value, at = _varint(data, at)
            elif kind in (1, 2, 5):
                length, at = _varint(data, at) if kind == 2 else (8 if kind == 1 else 4, at)
                value, at = (at, at + length), at + length
                if length < 0:
                    raise ValueError("a negative length")
            else:
                raise ValueError("an unknown wire type")
            if tag < 8:
                raise ValueError("a field without a number")
            self._fields.setdefault(tag >> 3, []).append(value)
        if at != end:
            raise IndexError("a field runs past the end")

    def has(self, number: int) -> bool:
        return number in self._fields

    def integer(self, number: int, default: int = 0) -> int:
        return int(self._fields[number][-1]) if number in self._fields else default

    def integers(self, number: int) -> list[int]:
        values = []
        for entry in self._fields.get(number, ()):
            if isinstance(entry, int):
                values.append(entry)
                continue
            at, end = entry
            while at < end:
                value, at = _varint(self._data, at)
                values.append(value)
        return values

    def floats(self, number: int, code: str = "f") -> list[float]:
        data = self.bytes(number)
        return list(struct.unpack_from(f"<{len(data) // struct.calcsize(code)}{code}", data))

    def bytes(self, number: int) -> bytes:
        return b"".join(self._data[at:end] for at, end in self._fields.get(number, ()))

    def texts(self, number: int) -> list[str]:
        return [self._data[at:end].decode(errors="replace") for at, end in self._fields.get(number, ())]

    def text(self, number: int) -> str:
        return self.texts(number)[-1] if number in self._fields else ""

    def messages(self, number: int) -> Iterator["Message"]:
        return (Message(self._data, at, end) for at, end in self._fields.get(number, ()))

    def message(self, number: int) -> "Message":
        return Message(self._data, *self._fields.get(number, [(0, 0)])[-1])
