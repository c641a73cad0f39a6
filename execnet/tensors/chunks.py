"""Going through a large tensor piece by piece, so that no step needs a second copy of it."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from . import dtypes

CHUNK_VALUES = 2**14
"""With larger pieces, the allocator asks the system for new pages at every step, which doubles the time."""


def chunks(array: np.ndarray, size: int = 0) -> Iterator[np.ndarray]:
    """Its values in their usual order, as flat pieces of a type that NumPy can compute with."""
    return map(dtypes.widened, chunks_as_they_are(array, size))


def chunks_as_they_are(array: np.ndarray, size: int = 0) -> Iterator[np.ndarray]:
    size = size or CHUNK_VALUES
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + size] for start in range(0, array.size, size))


def regrouped(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same values as float64, in chunks of the usual size whatever the sizes of these flat pieces."""
    held: list[np.ndarray] = []
    room = CHUNK_VALUES
    for piece in pieces:
        rest = piece
        while rest.size >= room:
            yield np.concatenate([*held, rest[:room]], dtype=np.float64)
            held, rest, room = [], rest[room:], CHUNK_VALUES
        if rest.size:
            held.append(rest)
            room -= rest.size
    if held:
        yield np.concatenate(held, dtype=np.float64)


def slabs(array: np.ndarray, axis: int) -> Iterator[np.ndarray]:
    """Pieces that hold whole runs along `axis`, which is their axis 1. Equal shapes are cut in the same places."""
    axis %= array.ndim
    outer, length, inner = math.prod(array.shape[:axis]), array.shape[axis], math.prod(array.shape[axis + 1 :])
    cube = array.reshape(outer, length, inner)
    runs = max(1, CHUNK_VALUES // max(1, length))
    rows = max(1, runs // max(1, inner))
    for row in range(0, outer, rows):
        for column in range(0, inner, runs):
            yield dtypes.widened(cube[row : row + rows, :, column : column + runs])
