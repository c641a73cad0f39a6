"""The outputs of several input sets as one value in one file, and the way back."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .spec import Shape, Value, Values


def batch_size(inputs: Values) -> int:
    """The first axis of the first input that has several."""
    return next((len(each) for each in inputs.values() if isinstance(each, np.ndarray) and each.ndim > 1), 1)


def joined_shape(shapes: Sequence[Shape], batches: Sequence[int]) -> Shape | None:
    """Along the batch axis if they have one, and else along a new one. None if nobody could take them apart again."""
    first = shapes[0]
    if all(shape == (batch, *first[1:]) for shape, batch in zip(shapes, batches, strict=True)):
        return (sum(batches), *first[1:])
    if any(shape != first for shape in shapes):
        return None
    return (len(shapes), *first[1:]) if first[:1] == (1,) else (len(shapes), *first)


class Parts:
    """Where each input set's output lies in a joined value."""

    def __init__(self, batches: Sequence[int]) -> None:
        self._layouts = [[0, *accumulate(batches)], range(len(batches) + 1)]

    def part(self, whole: Value, index: int, like: Value, *, shaped: bool) -> Value:
        """None unless `whole` is joined from values such as `like`. Without `shaped`, its own shape means nothing."""
        if isinstance(whole, np.ndarray) and isinstance(like, np.ndarray):
            if shaped and whole.ndim > 1 and whole.shape[1:] not in (like.shape, like.shape[1:]):
                return None
            span = self._span(whole.size, index, like.size)
            return span and whole.reshape(-1)[span].reshape(like.shape)
        if isinstance(whole, list) and isinstance(like, list):
            span = self._span(len(whole), index, len(like))
            return span and whole[span]
        return None

    def _span(self, whole: int, index: int, size: int) -> slice | None:
        for starts in self._layouts:
            if 0 < size < whole and whole * (starts[index + 1] - starts[index]) == size * starts[-1]:
                start = whole * starts[index] // starts[-1]
                return slice(start, start + size)
        return None
