"""Input sets that are read as they are needed, so that many take the memory of a few."""

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..support import system
from ..support.errors import UsageError, reason
from ..tensors.spec import Shape, Value, Values

SMALL_BYTES = 64 * 2**20
_FEW_SETS, _FEW_IMAGES = 16, 64
# A comparison holds several copies of its inputs.
_SHARE_OF_MEMORY = 8
_SAMPLE_BYTES = 4096


class Reading(enum.Enum):
    """When the input sets are read."""

    AHEAD = enum.auto()
    IF_THEY_FIT = enum.auto()
    """Ahead, unless they would crowd the memory. They are then read between stretches of measuring."""
    IF_THEY_ARE_FEW = enum.auto()
    """Ahead, unless that would take long. Some of them may never be needed."""
    IN_STRETCHES = enum.auto()
    """Between stretches of measuring, however small they are."""
    IN_TURN = enum.auto()
    """Each by the worker that runs it, unless they are small. One that cannot be read fails alone."""

    def is_lazy(self, sets: int, byte_count: int, images: int) -> bool:
        if self is Reading.AHEAD or sets < 2:
            return False
        is_much = images > _FEW_IMAGES or (sets > _FEW_SETS and byte_count > SMALL_BYTES)
        if self is Reading.IN_STRETCHES or (self in (Reading.IN_TURN, Reading.IF_THEY_ARE_FEW) and is_much):
            return True
        return byte_count > SMALL_BYTES and byte_count > system.available_memory() // _SHARE_OF_MEMORY


@dataclass(frozen=True, slots=True)
class Deferred:
    """How to get a value that was not kept."""

    read: Callable[[], Value]
    files: tuple[Path, ...]


def outline(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """It stands in for an array of this shape, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _at(function: Callable[[int], Any], indices: Sequence[int], place: int) -> Any:
    return function(indices[place])


class LazySets(Sequence[Values]):
    """Any thread may ask for a set."""

    def __init__(
        self,
        make: Callable[[int], Values],
        shapes: Sequence[dict[str, Shape]],
        files_of: Callable[[int], tuple[Path, ...]],
        *,
        reading: Reading,
        largest_bytes: int,
        recipe: str | None,
    ) -> None:
        """`recipe` says how the files become values. It is None if the fingerprint must be that of the values."""
        self._make, self.shapes, self.files_of = make, shapes, files_of
        self.reading, self.largest_bytes, self.recipe = reading, largest_bytes, recipe
        self.most_held_bytes = 0
        self._held: dict[int, Values] = {}
        self._last: tuple[int, Values] = (-1, {})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_held": {}, "_last": (-1, {}), "most_held_bytes": 0}

    def __len__(self) -> int:
        return len(self.shapes)

    @overload
    def __getitem__(self, index: int) -> Values: ...

    @overload
    def __getitem__(self, index: slice) -> list[Values]: ...

    def __getitem__(self, index: int | slice) -> Values | list[Values]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        if index in self._held:
            return self._held[index]
        last = self._last
        if last[0] != index:
            last = self._last = (index, self._make(index))
        return last[1]

    def only(self, chosen: Sequence[int]) -> "LazySets":
        make, files_of = (partial(_at, function, chosen) for function in (self._make, self.files_of))
        details: dict[str, Any] = {"reading": self.reading, "largest_bytes": self.largest_bytes, "recipe": self.recipe}
        return LazySets(make, [self.shapes[index] for index in chosen], files_of, **details)

    def hold(self, indices: Iterable[int]) -> None:
        """Read these now, and let go of all others."""
        wanted = dict.fromkeys(indices)
        self._held = {index: values for index, values in self._held.items() if index in wanted}
        for index in wanted:
            self._held[index] = self[index]
        held_bytes = sum(getattr(value, "nbytes", 0) for values in self._held.values() for value in values.values())
        self.most_held_bytes = max(self.most_held_bytes, held_bytes)

    def holds(self, indices: Iterable[int]) -> bool:
        return all(index in self._held for index in indices)

    def first_readable(self, indices: Iterable[int]) -> int | None:
        for index in indices:
            try:
                self[index]
            except UsageError:
                if self.reading is not Reading.IN_TURN:
                    raise
            else:
                return index
        return None

    def hash_of_files(self, identity: str) -> str:
        """In turn, most files may never be read, so their sizes and their ends stand for them."""
        import hashlib

        digest = hashlib.sha256(f"{identity}{self.recipe}".encode(errors="replace"))
        for shapes in self.shapes:
            digest.update(str(shapes).encode(errors="replace"))
        for path in dict.fromkeys(path for index in range(len(self)) for path in self.files_of(index)):
            try:
                with path.open("rb", buffering=0) as file:
                    if self.reading is Reading.IN_TURN:
                        start, size = file.read(_SAMPLE_BYTES), file.seek(0, 2)
                        file.seek(max(0, size - _SAMPLE_BYTES))
                        digest.update(b"%d%b" % (size, start))
                    while piece := file.read(2**18):
                        digest.update(piece)
            except OSError as error:  # its inference has said so
                digest.update(reason(error).encode())
        return digest.hexdigest()
