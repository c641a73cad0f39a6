"""Fitting a recording to an input: its type, its length and its sample rate."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..graph.roles import Role
from ..graph.sizes import DimKey, FreeDim, key_of
from ..results.notices import Note
from ..settings import MAX_INPUT_SETS
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Spec, show_shape
from .choices import Choices
from .data import DataSet, Datum, numbered
from .lazy import outline

_USUAL_RATES = {"8000", "16000", "22050", "24000", "32000", "44100", "48000"}


def in_chunks(
    data: list[DataSet],
    specs: Sequence[Spec],
    choices: Choices,
    dims: Mapping[DimKey, FreeDim],
    note: Note,
) -> list[DataSet]:
    """An input of a set length gets a recording piece by piece, as one input set after another."""
    if not any(datum.sample_rate for each in data for datum in each.values()):
        return data
    by_name = {spec.name: spec for spec in specs}
    sets: list[DataSet] = []
    for given in data:
        pieces = {
            name: _pieces(datum, by_name[name], _length(by_name[name], datum, choices, dims), note)
            for name, datum in given.items()
            if datum.sample_rate
        }
        counts = {len(each) for each in pieces.values()} or {1}
        if len(counts) > 1:
            raise UsageError(f"The recordings for {' and '.join(pieces)} differ in length. Make them equally long.")
        if len(sets) + max(counts) > MAX_INPUT_SETS:
            raise UsageError(f"The sound makes more than the limit of {MAX_INPUT_SETS:,} input sets. Give less of it.")
        sets += [given | {name: each[at] for name, each in pieces.items()} for at in range(max(counts))]
    return sets


def _length(spec: Spec, datum: Datum, choices: Choices, dims: Mapping[DimKey, FreeDim]) -> int | None:
    """How many samples one inference takes. None if it takes any number."""
    sizes: list[int | None] = []
    for axis, dim in enumerate(choices.shapes.get(spec.name, spec.shape or (None,))):
        if isinstance(dim, int) or spec.shape is None:
            sizes.append(dim if isinstance(dim, int) else None)
        else:
            key = key_of(spec, axis)
            usual = dims[key].sizes[0] if dims[key].kind in ("batch", "chunk", "fixed") else None
            sizes.append(choices.mixes[0][0].get(key, usual))
    if sum(size != 1 for size in sizes) > 1 or not (dtypes.is_float(spec.dtype) or spec.dtype == "int16"):
        raise UsageError(
            f"{datum.origin} is sound, but the input '{spec.name}' ({spec.dtype} {show_shape(spec.shape)}) does not "
            "take one channel of samples. If it takes features, such as a spectrogram, compute them in --inputs."
        )
    return None if None in sizes else math.prod(size or 1 for size in sizes)


def _pieces(datum: Datum, spec: Spec, length: int | None, note: Note) -> list[Datum]:
    size = datum.value.size
    length = length or size
    missing, count = -size % length, -(-size // length)
    if count == 1 and missing:
        note(
            "sound-padded",
            f"{datum.origin} is shorter than the {length:,} samples that '{spec.name}' takes, so silence was added.",
        )
    elif count > 1:
        padded = " The last ends in added silence." if missing else ""
        note("sound-cut", f"{datum.origin} was cut into {count:,} input sets of {length:,} samples.{padded}")
    pieces = []
    for at, place in enumerate(numbered(datum.source, count)):
        if datum.deferred:
            later = replace(datum.deferred, read=partial(_read_piece, datum.deferred.read, at, length, spec.dtype))
            pieces.append(replace(datum, value=outline((length,), datum.value.dtype), deferred=later, place=place))
        else:
            pieces.append(replace(datum, value=_piece(datum.value, at, length, spec.dtype), place=place))
    return pieces


def _read_piece(read: Callable[[], np.ndarray], at: int, length: int, dtype: str) -> np.ndarray:
    return _piece(read(), at, length, dtype).copy()  # a view would keep the whole recording


def _piece(samples: np.ndarray, at: int, length: int, dtype: str) -> np.ndarray:
    piece = samples[at * length : (at + 1) * length]
    if dtype == "int16":
        piece = np.clip(np.rint(piece * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
    return piece if piece.size == length else np.pad(piece, (0, length - piece.size))


def note_other_rate(rate: int, configured: int | None, roles: Iterable[Role], note: Note) -> None:
    """A model may test its input of the rate against the rates that it knows."""
    known = {each for role in roles for each in role.constants if each in _USUAL_RATES}
    known = {str(configured)} if configured else known
    if not known or str(rate) in known:
        return
    wanted = " or ".join(f"{int(each):,}" for each in sorted(known))
    note(
        "sample-rate",
        f"The sound has {rate:,} Hz, but the model expects {wanted} Hz. It is not resampled, so convert it first.",
    )
