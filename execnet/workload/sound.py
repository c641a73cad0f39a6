"""Fitting a recording to an input: its type, its length and its sample rate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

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
    samples = datum.value
    if spec.dtype == "int16":
        samples = np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
    if length is None or length == samples.size:
        return [replace(datum, value=samples)]
    missing = -samples.size % length
    pieces = np.pad(samples, (0, missing)).reshape(-1, length)
    if len(pieces) == 1:
        note(
            "sound-padded",
            f"{datum.origin} is shorter than the {length:,} samples that '{spec.name}' takes, so silence was added.",
        )
    else:
        padded = " The last ends in added silence." if missing else ""
        note("sound-cut", f"{datum.origin} was cut into {len(pieces):,} input sets of {length:,} samples.{padded}")
    places = numbered(datum.source, len(pieces))
    return [replace(datum, value=piece, place=place) for piece, place in zip(pieces, places, strict=True)]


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
