"""A value as the record that reports print."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..results.records import Output
from . import dtypes
from .spec import Value

_FIRST_VALUES = 10
_FIRST_ELEMENTS = 4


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
    if top_k and array.ndim == 2 and 1 < len(array) <= 64 and array.shape[1] > 1:  # a batch: rank each row
        return [_tensor(f"{name}[{index}]", row, full, top_k, labels) for index, row in enumerate(array)]
    return [_tensor(name, array, full, top_k, labels)]


def _tensor(name: str, array: np.ndarray, full: bool, top_k: int, labels: Sequence[str]) -> Output:
    flat = dtypes.widened(array).reshape(-1)
    shown = flat if full else flat[:_FIRST_VALUES]
    record = Output(name, dtypes.name_of(array), list(array.shape), [_plain(v) for v in shown], len(shown) < len(flat))
    if flat.dtype.kind in "iuf" and len(finite := flat[np.isfinite(flat)]):
        record.min, record.max = _plain(finite.min()), _plain(finite.max())
        if top_k and len(flat) > 1:
            classes = array.shape[-1] if array.shape[-1] > 1 else len(flat)
            for index in np.argsort(-flat.astype(np.float64), kind="stable")[:top_k].tolist():
                label = labels[index % classes] if index % classes < len(labels) else ""
                record.top.append((index, label, _plain(flat[index])))
    return record


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        # Through text, so that a float32 keeps its own short digits.
        return float(str(value)) if math.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else str(value)
