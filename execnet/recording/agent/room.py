"""The size limit, which all of an application's processes share without a lock."""

from __future__ import annotations

import os

_BLOCK = 4096
# The rest is for the finished lists, which are written before the unfinished ones are removed.
_SHARES = {"files": 3 / 4, "calls": 1 / 20, "shapes": 1 / 20}


def opened(path: str, flags: int = 0) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0) | flags, 0o600)


def append(path: str, data: bytes) -> int:
    """Returns the size of the file afterwards."""
    descriptor = opened(path, os.O_APPEND)
    try:
        os.write(descriptor, data)
        return os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)


class Room:
    """A process claims a block by appending one byte to a ledger. What it frees, only it can use again."""

    def __init__(self, folder: str, kind: str, limit: int) -> None:
        self._ledger = os.path.join(folder, f"{kind}.room")
        self._blocks = int(limit * _SHARES[kind]) // _BLOCK
        self._spare = 0

    def take(self, size: int, share: float = 1.0) -> bool:
        """With `share`, only if no more than that much of the room is then taken."""
        if size > self._spare:
            blocks, most = -((self._spare - size) // _BLOCK), self._blocks * share
            if append(self._ledger, b"") + blocks > most or append(self._ledger, b"." * blocks) > most:
                return False
            self._spare += blocks * _BLOCK
        self._spare -= size
        return True

    def free(self, size: int) -> None:
        self._spare += size
