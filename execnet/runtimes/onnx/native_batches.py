"""The `Batch` that execnet_answer in native.c takes, for input sets that come with their requests.

Inputs of the same shapes nearly always give outputs of the same shapes. So room for the outputs is made ahead, and one
call can bind, run and read many sets. native.c checks each output against what was expected.
"""

from array import array as word_array
from collections.abc import Callable, Sequence
from ctypes import addressof, c_char
from typing import Any

import numpy as np

from ...tensors import dtypes
from ...tensors.spec import Spec, Values

_FORMS, COUNT, DONE, FIRST_ROW = 3, 4, 5, 6
_MOST_ROWS = 128
_MOST_KNOWN = 1024
_FITS_NOTHING = [0, 0, 0]
_first_byte: Callable[[Any], c_char] = c_char.from_buffer


def _listed(values: Values) -> list[tuple[str, tuple[int, ...], np.dtype]]:
    return [(name, array.shape, array.dtype) for name, array in values.items()]


def _described(values: Values) -> list[int]:
    words = []
    for array in values.values():
        name = dtypes.name_of(array)
        words += [dtypes.NUMBER[name], dtypes.byte_count(name, array.size), array.ndim, *array.shape]
    return words


def _has_exotic(values: Values) -> bool:
    return any(dtypes.is_exotic(dtypes.name_of(array)) for array in values.values())


class _Forms:
    """The types and shapes of one kind of input set, and of the outputs that it gave last."""

    def __init__(self, inputs: Values, output_count: int) -> None:
        self.inputs, self.outputs, self.needs_packing = _listed(inputs), _listed({}), _has_exotic(inputs)
        self._of_inputs = _described(inputs)
        self.words = word_array("q", self._of_inputs + _FITS_NOTHING * output_count)
        self.is_steady = False
        """Whether the last outputs were as expected. If not, room for more than one set would be wasted."""

    def expect(self, outputs: Values) -> None:
        self.is_steady = False
        if not _has_exotic(outputs):  # those must be unpacked, and not only copied
            self.outputs, self.words = _listed(outputs), word_array("q", self._of_inputs + _described(outputs))


class Batch:
    """One worker's, which it fills afresh for each call."""

    def __init__(self, addresses: Sequence[int], inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        """`addresses` are those of the network, the worker and a binding."""
        self._names, self._output_count = [spec.name for spec in inputs], len(outputs)
        self.row_length = 2 + len(inputs) + len(outputs)
        self.words = word_array("q", [*addresses, 0, 0, 0]) + word_array("q", [0]) * (self.row_length * _MOST_ROWS)
        self.address = self.words.buffer_info()[0]
        self._known: dict[tuple[object, ...], _Forms] = {}
        self._forms: _Forms | None = None
        self._held: list[np.ndarray] = []
        """Copies of inputs, which the words point into."""

    def begin(self, values: Values) -> Values:
        """With this set as the only one. Returns the room for its outputs."""
        if self._held:
            self._held = []
        self.words[COUNT] = 1
        room = self._fill(self._forms, values, FIRST_ROW) if self._forms else None
        while room is None:
            room = self._fill(self._choose(values), values, FIRST_ROW)
        return room

    def lay_out(self, sets: Sequence[Values]) -> list[Values]:
        """As many of the first sets as can go together. Returns the room for the outputs of each."""
        rooms, row = [self.begin(sets[0])], FIRST_ROW
        forms = self._forms
        assert forms
        for values in sets[1:_MOST_ROWS] if forms.is_steady else ():
            row += self.row_length
            if (room := self._fill(forms, values, row)) is None:
                break
            rooms.append(room)
        self.words[COUNT], forms.is_steady = len(rooms), True
        return rooms

    def expect(self, outputs: Values) -> None:
        """From now on, for inputs like the last."""
        assert self._forms
        self._forms.expect(outputs)
        self.words[_FORMS] = self._forms.words.buffer_info()[0]

    def _choose(self, values: Values) -> _Forms:
        key = tuple((values[name].shape, values[name].dtype) for name in self._names)
        if key not in self._known:
            if len(self._known) == _MOST_KNOWN:
                self._known.clear()
            self._known[key] = _Forms({name: values[name] for name in self._names}, self._output_count)
        forms = self._forms = self._known[key]
        self.words[_FORMS] = forms.words.buffer_info()[0]
        return forms

    def _fill(self, forms: _Forms, values: Values, row: int) -> Values | None:
        """None if the set has other forms."""
        words, at, room = self.words, row + 2, {}
        for name, shape, dtype in forms.inputs:
            array = values[name]
            if array.shape != shape or array.dtype != dtype:
                return None
            if forms.needs_packing:
                self._held.append(array := dtypes.packed(array))
            try:
                words[at] = addressof(_first_byte(array))  # a third of the time of `array.ctypes.data`
            except (TypeError, ValueError):  # it is read-only, empty or strided
                self._held.append(array := dtypes.packed(array))
                words[at] = array.ctypes.data
            at += 1
        for name, shape, dtype in forms.outputs:
            room[name] = array = np.empty(shape, dtype)
            words[at] = addressof(_first_byte(array)) if array.size else 0
            at += 1
        return room
