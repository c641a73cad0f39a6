"""Keeping many outputs for later, without keeping them in memory."""

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..support import files
from ..support.errors import WriteError, reason
from .chunks import chunks_as_they_are
from .spec import Shape, Value

_MOST_HELD_BYTES = 16 * 2**20
_SMALLEST_STORED_BYTES = 1024
_ALIGNMENT = 64


@dataclass(frozen=True)
class Stored:
    """A tensor in a file. `np.asarray` gives it, and it takes memory only while that array is in use."""

    path: Path
    offset: int
    stored_type: np.dtype
    stored_shape: Shape
    steps: tuple[Callable[[Value], Value], ...] = ()

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        array = np.asarray(np.memmap(self.path, self.stored_type, "r", self.offset, self.stored_shape))
        for step in self.steps:
            array = step(array)
        return array


def fetched(value: Value) -> Value:
    """What was put on a shelf, as it was."""
    if isinstance(value, list):
        return [fetched(each) for each in value]
    if isinstance(value, dict):
        return {key: fetched(each) for key, each in value.items()}
    return np.asarray(value) if isinstance(value, Stored) else value


def converted(value: Value, step: Callable[[Value], Value]) -> Value:
    """`step(value)`. For a stored tensor, that is put off until it is read."""
    return replace(value, steps=(*value.steps, step)) if isinstance(value, Stored) else step(value)


class Shelf:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a `folder`, what it stores lasts as long as the shelf does."""
        self._folder, self._held_bytes = folder, 0
        self._name = os.urandom(8).hex()

    def put(self, value: Value) -> Value:
        """The same value, with `Stored` in place of its tensors once the first few have filled their room."""
        if isinstance(value, list):
            return [self.put(each) for each in value]
        if isinstance(value, dict):
            return {key: self.put(each) for key, each in value.items()}
        if not isinstance(value, np.ndarray) or value.dtype.hasobject or value.nbytes < _SMALLEST_STORED_BYTES:
            return value
        if self._held_bytes + value.nbytes > _MOST_HELD_BYTES:
            return self._store(value)
        self._held_bytes += value.nbytes
        return value

    def _store(self, array: np.ndarray) -> Stored:
        if self._folder is None:
            import shutil

            self._folder = files.scratch_folder()
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        path = self._folder / self._name
        try:
            with path.open("ab") as file:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                offset = file.tell()
                file.writelines(part.tobytes() for part in chunks_as_they_are(array))
        except OSError as error:
            raise WriteError(
                f"Cannot keep the outputs in {self._folder}: {reason(error)}. Free some space there, or set TMPDIR."
            ) from None
        return Stored(path, offset, array.dtype, array.shape)
