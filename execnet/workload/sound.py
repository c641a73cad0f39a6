"""Fitting a recording to an input: its sample rate, its length, its scale and its features."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
import numpy as np

from ..graph.config import PREPROCESSOR, Config
from ..graph.roles import Role, kind_by_name
from ..graph.sizes import DimKey, FreeDim, key_of
from ..results.notices import Note
from ..settings import MAX_INPUT_SETS
from ..support.errors import UsageError
from ..tensors import audio, dtypes, formats, mel
from ..tensors.spec import Spec, show_shape
from .choices import Choices
from .datum import DataSet, Datum, numbered
from .lazy import Deferred, outline
from .prompts import CannotPrepare

_USUAL_RATES = {"8000", "16000", "22050", "24000", "32000", "44100", "48000"}
_RATES = range(1000, 768_001)
_Size = Annotated[int, msgspec.Meta(ge=2, le=4096)]


class Extractor(msgspec.Struct, frozen=True):
    """What preprocessor_config.json says about sound."""

    feature_extractor_type: str | None = None
    do_normalize: bool | None = None
    return_attention_mask: bool = False
    feature_size: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 80
    n_fft: _Size = 400
    hop_length: _Size = 160
    chunk_length: Annotated[float, msgspec.Meta(ge=1, le=600)] = 30

    @property
    def is_whisper(self) -> bool:
        return self.feature_extractor_type == "WhisperFeatureExtractor"

    @property
    def normalizes(self) -> bool:
        is_usual = self.feature_extractor_type == "Wav2Vec2FeatureExtractor"
        return not self.is_whisper and (is_usual if self.do_normalize is None else self.do_normalize)


class _Steps(msgspec.Struct, frozen=True):
    """From a recording to the values of an input."""

    extractor: Extractor
    dtype: str
    own_rate: int
    rate: int
    length: int
    """The samples in each piece."""
    is_mel: bool

    @property
    def normalizes(self) -> bool:
        return self.extractor.normalizes and self.dtype != "int16"

    @property
    def shape(self) -> tuple[int, ...]:
        how = self.extractor
        return (how.feature_size, self.length // how.hop_length) if self.is_mel else (self.length,)

    def described(self, origin: str) -> str:
        done = [f"resampled to {self.rate:,} Hz"] * (self.rate != self.own_rate) + ["normalized"] * self.normalizes
        if self.is_mel:
            done.append(f"as {self.shape[0]} log-mel bands of {self.length / self.rate:g} s")
        return f"{', '.join([origin.removesuffix(')'), *done])})" if done else origin

    def piece(self, samples: np.ndarray, at: int) -> np.ndarray:
        """Of samples that have the right rate."""
        own, how = samples[at * self.length : (at + 1) * self.length], self.extractor
        piece = np.pad(own, (0, self.length - own.size))
        if self.is_mel:
            return mel.log_mel(piece, self.rate, how.feature_size, how.n_fft, how.hop_length)
        if self.dtype == "int16":
            return np.clip(np.rint(piece * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
        if self.normalizes:  # a model without a mask was trained with the silence counted
            counted = piece[: own.size] if how.return_attention_mask else piece
            counted[:] = (counted - counted.mean()) / np.sqrt(counted.var() + 1e-7)
        return piece


class SoundFitter(msgspec.Struct):
    specs: Sequence[Spec]
    roles: Mapping[str, Role]
    choices: Choices
    dims: Mapping[DimKey, FreeDim]
    config: Config
    note: Note
    preparation: str = ""
    """What the model's files had to say about the sound, if there was any."""
    seconds: list[float] = []
    """For each input set that has sound, its length without the added silence."""

    def in_chunks(self, data: list[DataSet]) -> list[DataSet]:
        """An input of a set length gets a recording piece by piece, as one input set after another."""
        if not any(datum.sample_rate for each in data for datum in each.values()):
            return data
        extractor, sets = self._extractor(), list[DataSet]()
        if rate := self.config.facts.get("sample rate"):
            self.preparation = f"{rate} {extractor}"
        for given in data:
            pieces = {
                spec.name: self._pieces(given, spec, extractor)
                for spec in self.specs
                if spec.name in given and given[spec.name].sample_rate
            }
            if len({len(each) for each in pieces.values()}) > 1:
                raise UsageError(f"The recordings for {' and '.join(pieces)} differ in length. Make them equally long.")
            together = zip(*pieces.values(), strict=True) if pieces else [()]
            sets += [given | {name: datum for part in each for name, datum in part.items()} for each in together]
            _require_few(len(sets))
        return sets

    def _extractor(self) -> Extractor:
        if self.config.unreadable:
            raise CannotPrepare(f"{self.config.unreadable} It says how to prepare the sound, so correct it.")
        try:
            return msgspec.convert(self.config.preparing.get(PREPROCESSOR, {}), Extractor)
        except msgspec.ValidationError as error:
            raise CannotPrepare(
                f"The model's {PREPROCESSOR} cannot be applied to the sound: {error}. Correct it."
            ) from None

    def _rate(self, given: DataSet, own: int) -> int:
        """The user's value for an input of the rate, or the configured rate, or one that the graph tests for."""
        rate, known = self.config.facts.get("sample rate"), set[int]()
        for spec in self.specs:
            tested = {int(each) for each in self.roles[spec.name].constants if each in _USUAL_RATES}
            known |= tested
            if tested or kind_by_name(spec) == "sample rate":
                value: Any = given[spec.name].value if spec.name in given else self.choices.fills.get(spec.name, "")
                chosen = np.ravel(value)
                text = str(chosen[0]).removesuffix(".0") if chosen.size else ""
                if text.isdecimal() and int(text) in _RATES:
                    return int(text)
        if rate and rate not in _RATES:
            raise UsageError(f"The model's configuration gives a sample rate of {rate:,} Hz. Correct it.")
        return rate or (own if own in known else max(known, default=own))

    def _sizes(self, spec: Spec) -> list[int | None]:
        """None where an axis takes any size."""
        sizes: list[int | None] = []
        for axis, dim in enumerate(self.choices.shapes.get(spec.name, spec.shape or (None,))):
            if isinstance(dim, int) or spec.shape is None:
                sizes.append(dim if isinstance(dim, int) else None)
            else:
                key = key_of(spec, axis)
                usual = self.dims[key].sizes[0] if self.dims[key].kind in ("batch", "chunk", "fixed") else None
                sizes.append(self.choices.mixes[0][0].get(key, usual))
        return sizes

    def _steps(self, given: DataSet, spec: Spec, extractor: Extractor) -> _Steps:
        datum, sizes, is_float = given[spec.name], self._sizes(spec), dtypes.is_float(spec.dtype)
        own_rate = datum.sample_rate or 0
        rate = self._rate(given, own_rate)
        if extractor.is_whisper and is_float and len(sizes) == 3 and sizes[1] != 1:
            length = sizes[2] * extractor.hop_length if sizes[2] else round(extractor.chunk_length * rate)
            return _Steps(extractor, spec.dtype, own_rate, rate, length, is_mel=True)
        if sum(size != 1 for size in sizes) > 1 or not (is_float or spec.dtype == "int16"):
            raise UsageError(
                f"{datum.origin} is sound, but the input '{spec.name}' ({spec.dtype} {show_shape(spec.shape)}) does "
                "not take one channel of samples. For Whisper's spectrogram, put its preprocessor_config.json beside "
                "the model. Compute other features in --inputs."
            )
        whole = audio.resampled_size(datum.value.size, own_rate, rate)
        length = whole if None in sizes else math.prod(size or 1 for size in sizes)
        return _Steps(extractor, spec.dtype, own_rate, rate, length, is_mel=False)

    def _pieces(self, given: DataSet, spec: Spec, extractor: Extractor) -> list[DataSet]:
        datum, steps = given[spec.name], self._steps(given, spec, extractor)
        size, length = audio.resampled_size(datum.value.size, steps.own_rate, steps.rate), steps.length
        missing, count = -size % length, -(-size // length)
        _require_few(count)
        formats.require_room(8 * (size + missing), datum.origin, "Cut it into shorter files.")
        if count > 1:
            padded = " The last ends in added silence." if missing else ""
            self.note("sound-cut", f"{datum.origin} was cut into {count:,} input sets of {length:,} samples.{padded}")
        elif missing and not steps.is_mel:  # Whisper always gets silence
            shorter = f"is shorter than the {length:,} samples that '{spec.name}' takes"
            self.note("sound-padded", f"{datum.origin} {shorter}, so silence was added.")
        origin = steps.described(datum.origin)
        samples = datum.value if datum.deferred else audio.resampled(datum.value, steps.own_rate, steps.rate)
        pieces = []
        for at, place in enumerate(numbered(datum.source, count)):
            piece = replace(datum, origin=origin, place=place, sample_rate=steps.rate, shaped=steps.is_mel)
            if datum.deferred:
                piece.value = outline(steps.shape, datum.value.dtype)
                piece.deferred = Deferred(partial(_read_piece, datum.deferred.read, steps, at), datum.deferred.files)
            else:
                piece.value = steps.piece(samples, at)
            pieces.append({spec.name: piece})
            self.seconds.append(min(length, size - at * length) / steps.rate)
        if missing and not steps.is_mel:
            last = pieces[-1][spec.name]
            for mask in self.specs:
                is_open = mask.name not in given and mask.name not in self.choices.fills
                if is_open and kind_by_name(mask) == "mask" and mask.shape == spec.shape:
                    pieces[-1][mask.name] = Datum(origin, np.arange(length) < length - missing, False, place=last.place)
        return pieces


def _require_few(sets: int) -> None:
    if sets > MAX_INPUT_SETS:
        raise UsageError(f"The sound makes more than the limit of {MAX_INPUT_SETS:,} input sets. Give less of it.")


def _read_piece(read: Callable[[], np.ndarray], steps: _Steps, at: int) -> np.ndarray:
    return steps.piece(read() if steps.own_rate == steps.rate else _read_at(read, steps.own_rate, steps.rate), at)


@lru_cache(maxsize=1)
def _read_at(read: Callable[[], np.ndarray], own_rate: int, rate: int) -> np.ndarray:
    """The pieces of a recording come one after another."""
    return audio.resampled(read(), own_rate, rate)
