"""More generated values for a workload's input sets. They are used to judge outputs, and are never timed."""

import numpy as np

from ..tensors import dtypes
from ..tensors.generate import generate
from ..tensors.spec import Value, Values
from .workload import Workload


def drawn_again(workload: Workload, seed: int, draw: int) -> list[Values]:
    """The same sets, with the same shapes and fills. `draw` counts from 1."""
    sets = []
    for index, (values, fills) in enumerate(zip(workload.sets, workload.fills, strict=True), draw * len(workload.sets)):
        sets.append(dict(values))
        for spec in workload.inputs:
            if isinstance(old := values[spec.name], np.ndarray):
                new = generate(spec, old.shape, fills[spec.name], seed, index)
                sets[-1][spec.name] = new if np.array_equal(new, old) else _narrowed(new, seed, index)
    return sets


def _narrowed(value: Value, seed: int, index: int) -> Value:
    """Into a random part of its range. Noise over the whole range always looks alike to a model that averages it."""
    if not dtypes.is_float(dtypes.name_of(value)):
        return value
    real = value.astype(np.float64)
    start, end = np.sort(np.random.default_rng([seed, index]).random(2))
    low, high = real.min(), real.max()
    return np.asarray(low + start * (high - low) + (real - low) * (end - start)).astype(value.dtype)
