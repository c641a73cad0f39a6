"""A value as the record that reports print."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..results.records import Output
from . import dtypes
from .chunks import chunks
from .spec import Value

_FIRST_VALUES = 10
_FIRST_ELEMENTS = 4
_MOST_RANKED_ROWS = 10_000


def describe(
    name: str, value: Value, *, full: bool = False, top_k: int = 0, labels: Sequence[str] = ()
) -> list[Output]:
    """One record for a tensor or a map; for a sequence, one for it and one for each of its first elements."""
    if value is None:
        return [Output(name, "none", None)]
    if isinstance(value, list):
        shown = value if full else value[:_FIRST_ELEMENTS]
        parts = [describe(f"{name}[{i}]", each, full=full, top_k=top_k, labels=labels) for i, each in enumerate(shown)]
        return [Output(name, "sequence", [len(value)]), *(record for part in parts for record in part)]
    if isinstance(value, dict):
        keys = [labels[key] if isinstance(key, int) and 0 <= key < len(labels) else str(key) for key in value]
        scores = np.array(list(value.values()))
        record = _tensor(name, scores.astype(np.float32) if scores.dtype.kind == "f" else scores, full, top_k, keys)
        record.dtype, record.values = "map", [list(pair) for pair in zip(keys, record.values, strict=False)]
        return [record]
    array = np.asarray(value)
    is_a_batch = array.ndim == 2 and 1 < len(array) <= _MOST_RANKED_ROWS and array.shape[1] > 1
    if top_k and is_a_batch:
        return [_tensor(f"{name}[{index}]", row, full, top_k, labels) for index, row in enumerate(array)]
    return [_tensor(name, array, full, top_k, labels)]


def _tensor(name: str, array: np.ndarray, full: bool, top_k: int, labels: Sequence[str]) -> Output:
    flat = array.reshape(-1)
    shown = dtypes.widened(flat if full else flat[:_FIRST_VALUES])
    record = Output(name, dtypes.name_of(array), list(array.shape), [_plain(v) for v in shown], len(shown) < len(flat))
    if shown.dtype.kind in "iuf" and (ends := [end for part in chunks(flat) for end in _finite_ends(part)]):
        record.min, record.max = _plain(min(ends)), _plain(max(ends))
        if top_k and len(flat) > 1:
            classes = array.shape[-1] if array.shape[-1] > 1 else len(flat)
            places = _largest(flat, top_k)
            for index, value in zip(places.tolist(), dtypes.widened(flat[places]), strict=True):
                label = labels[index % classes] if index % classes < len(labels) else ""
                record.top.append((index, label, _plain(value)))
    return record


def _finite_ends(part: np.ndarray) -> tuple[Any, ...]:
    low, high = part.min(), part.max()
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = part[np.isfinite(part)]
    return (finite.min(), finite.max()) if finite.size else ()


def _largest(flat: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, ranked. Of equal ones the earlier comes first, and NaN comes last."""
    places, keys, start = np.zeros(0, np.intp), np.zeros(0), 0
    for part in chunks(flat):
        own, last = -part.astype(np.float64), min(count, len(part)) - 1
        near = np.flatnonzero(~(own > np.partition(own, last)[last]))
        places, keys = np.concatenate([places, start + near]), np.concatenate([keys, own[near]])
        best = np.argsort(keys, kind="stable")[:count]
        places, keys, start = places[best], keys[best], start + len(part)
    return places


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        # Through text, so that a float32 keeps its own short digits.
        return float(str(value)) if math.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else str(value)
