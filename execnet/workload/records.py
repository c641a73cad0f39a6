"""Input sets that arrive one at a time. What a record's names and shapes decide is worked out only once."""

import threading
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from ..results.notices import Notice, Notices
from ..support.errors import UsageError, suggestion
from ..tensors.spec import Shape, Spec, Value, Values
from ..tensors.tables import note_unused, quoted
from .datum import DataSet, Datum
from .encoding import SentenceEncoder
from .making import Layout, SetMaker
from .targets import Targets

_MOST_REMEMBERED = 1024
_MOST_REMEMBERED_BYTES = 16 * 2**20
# From one type to another, no value up to this size is lost or overflows.
_SURELY_FITS = {
    (np.dtype(source), np.dtype(target)): float(size) ** 2
    for source, target, size in (
        ("float64", "float32", 1e38),
        ("float64", "float16", 65000),
        ("float32", "float64", 1e18),
        ("int64", "float32", 2**24),
        ("int64", "float64", 2**52),
        ("int64", "int32", 2**31 - 1),
        ("int32", "int64", 2**32),
    )
}


class FirstNotices(Notices):
    """Only the first of each code, since each record would add one of its own."""

    def add(self, code: str, text: str) -> None:
        if all(each.code != code for each in self):
            self.append(Notice(code, text))


class _Field(NamedTuple):
    key: str
    """The record's name for it."""
    spec: Spec
    dtype: np.dtype | None
    """If it takes plain numbers as they are."""


class _Form(NamedTuple):
    shapes: list[Shape]
    """For each field."""
    others: Values
    """Every input in the model's order, with the values of those that are generated."""


class RecordConverter:
    def __init__(
        self,
        targets: Targets,
        maker: SetMaker,
        lay_out: Callable[[DataSet], Layout],
        needed: Collection[str],
        encoder: SentenceEncoder,
    ) -> None:
        self._targets, self._maker, self._lay_out, self._needed = targets, maker, lay_out, needed
        self._fields: dict[tuple[str, ...], list[_Field]] = {}
        self._forms: dict[tuple[object, ...], _Form] = {}
        self._remembered_bytes = 0
        self._lock = threading.Lock()
        self._encoder = encoder

    def convert(self, record: Any, origin: str) -> Values:
        names = tuple(record) if type(record) is dict else ()
        if (fields := self._fields.get(names)) is None:
            if self._encoder.is_sentence(record):
                record = self._encoder.values_of(record, origin, self._targets.note)
            record = self._targets.with_names(record, origin)
            names = tuple(record)
            fields = self._fields.get(names) or self._learn_names(names, origin)
        given = [self._read(record[field.key], field, origin) for field in fields]
        key = (names, *[getattr(value, "shape", None) for value in given])
        form = self._forms.get(key) or self._learn_shapes(key, fields, given, origin)
        values = form.others.copy()
        for (_, spec, dtype), value, shape in zip(fields, given, form.shapes, strict=True):
            quick = None if dtype is None else _quickly_cast(value, dtype)
            if quick is None:
                values[spec.name] = self._maker.converted(Datum(origin, value), spec, shape)
            else:
                values[spec.name] = quick if quick.shape == shape else quick.reshape(shape)
        return values

    def _read(self, value: Value, field: _Field, origin: str) -> Value:
        if field.dtype is not None:
            try:
                array = np.asarray(value)
                if array.dtype.kind in "biuf":
                    return array
            except (ValueError, TypeError, OverflowError):
                pass  # the slower way says what is wrong
        return self._targets.value(value, field.spec, origin)

    def _learn_names(self, keys: tuple[str, ...], origin: str) -> list[_Field]:
        if not all(isinstance(key, str) for key in keys):
            raise UsageError(f"{origin} has a key that is not text. Name each value for its input.")
        specs = {spec.name: spec for spec in self._maker.specs}
        names = self._targets.names_for(keys)
        left = [key for key, name in names.items() if name is None]
        if missing := [name for name in self._needed if name not in names.values()]:
            hint = f"It has {quoted(left)}, which the model does not. " if left else ""
            raise UsageError(
                f"{origin} has no value for {quoted(missing)}. {hint}Add it, or give --fill {missing[0]}=VALUE."
            )
        if left and len(left) == len(keys):
            raise UsageError(f"{origin} names none of the model's inputs. {suggestion(left[0], specs)}")
        if stored := [name for name in names.values() if name is not None and name not in specs]:
            raise UsageError(
                f"{origin} gives '{stored[0]}', for which the model stores a value. "
                f"To replace that, add --fill {stored[0]}=zeros."
            )
        fields = [_Field(key, specs[name], self._plain_type(specs[name])) for key, name in names.items() if name]
        with self._lock:
            note_unused(self._targets.note, origin, left)
            if len(self._fields) >= _MOST_REMEMBERED:
                self._fields.clear()
            if keys:
                self._fields[keys] = fields
        return fields

    def _plain_type(self, spec: Spec) -> np.dtype | None:
        plain = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16")
        is_plain = spec.dtype in plain and not spec.containers and spec.name not in self._maker.quantization
        return np.dtype(spec.dtype) if is_plain else None

    def _learn_shapes(self, key: tuple[object, ...], fields: list[_Field], given: list[Value], origin: str) -> _Form:
        data = {field.spec.name: Datum(origin, value) for field, value in zip(fields, given, strict=True)}
        with self._lock:
            layout = self._lay_out(data)
            others = self._maker.values(data, layout, 0) | dict.fromkeys(data)
            if len(self._forms) >= _MOST_REMEMBERED or self._remembered_bytes > _MOST_REMEMBERED_BYTES:
                self._forms.clear()
                self._remembered_bytes = 0
            self._remembered_bytes += sum(getattr(value, "nbytes", 0) for value in others.values())
            form = self._forms[key] = _Form([layout.shapes[name] for name in data], others)
        return form


def _quickly_cast(array: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """None if its values need a closer look."""
    if array.dtype == dtype:
        return array if array.flags.c_contiguous and array.flags.aligned else None
    if (most := _SURELY_FITS.get((array.dtype, dtype))) is None:
        return None
    real = array if array.dtype.kind == "f" else array.astype(np.float64)
    # The sum of the squares bounds each of them, and is the cheapest look at all values. NaN fails it.
    return array.astype(dtype, "C") if array.size <= 4096 and float(np.vdot(real, real)) < most else None
