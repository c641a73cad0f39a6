"""Going through a large tensor piece by piece, so that no step needs a second copy of it."""

import math
from collections.abc import Iterator

import numpy as np

from . import dtypes

CHUNK_VALUES = 2**16
"""As float64, a few such pieces fit into a CPU's cache."""


def chunks(array: np.ndarray, size: int = 0) -> Iterator[np.ndarray]:
    """Its values in their usual order, as flat pieces of a type that NumPy can compute with."""
    size = size or CHUNK_VALUES
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, size):
        yield dtypes.widened(flat[start : start + size])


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
