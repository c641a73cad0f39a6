"""What execnet_answer in native.c needs to know about input sets that come with their requests.

Inputs of the same shapes nearly always give outputs of the same shapes. So room for the outputs is made ahead, and one
call can bind, run and read many sets. native.c checks each output against what was expected.
"""

import struct
from collections.abc import Callable, Sequence
from ctypes import addressof, c_char
from typing import Any

import numpy as np

from ...tensors import dtypes
from ...tensors.spec import Spec, Values

_MOST_KNOWN = 1024
_FITS_NOTHING = struct.pack("3q", 0, 0, 0)
_first_byte: Callable[[Any], c_char] = c_char.from_buffer


def _form(array: np.ndarray) -> bytes:
    name = dtypes.name_of(array)
    words = dtypes.NUMBER[name], dtypes.byte_count(name, array.size), array.ndim, *array.shape
    return struct.pack(f"{len(words)}q", *words)


def _is_exotic(array: np.ndarray) -> bool:
    return dtypes.is_exotic(dtypes.name_of(array))


class Forms:
    """The types and shapes of one kind of input set, and of the outputs that it gave last."""

    def __init__(self, inputs: Values, output_count: int) -> None:
        self._inputs = [(name, array.shape, array.dtype) for name, array in inputs.items()]
        self._outputs: list[tuple[str, tuple[int, ...], np.dtype]] = []
        self._needs_packing = any(map(_is_exotic, inputs.values()))
        self._of_inputs = b"".join(map(_form, inputs.values()))
        self.packed = self._of_inputs + _FITS_NOTHING * output_count
        self._no_room = [0] * output_count
        self.is_steady = False
        """Whether the last outputs were as expected. If not, room for more than one set would be wasted."""

    def expect(self, outputs: Values) -> None:
        if not any(map(_is_exotic, outputs.values())):  # those must be unpacked, and not only copied
            self._outputs = [(name, array.shape, array.dtype) for name, array in outputs.items()]
            self.packed = self._of_inputs + b"".join(map(_form, outputs.values()))
            self._no_room = []

    def lay_out(self, sets: Sequence[Values]) -> tuple[list[int], list[Values], list[np.ndarray]]:
        """For the first sets that have these forms: their addresses, room for their outputs, and what must be held."""
        places: list[int] = []
        rooms: list[Values] = []
        held: list[np.ndarray] = []
        for values in sets if self.is_steady else sets[:1]:
            for name, shape, dtype in self._inputs:
                array = values[name]
                if array.shape != shape or array.dtype != dtype:
                    return places, rooms, held
                if self._needs_packing:
                    held.append(array := dtypes.packed(array))
                try:
                    places.append(addressof(_first_byte(array)))  # a third of the time of `array.ctypes.data`
                except (TypeError, ValueError):  # it is read-only, empty or strided
                    held.append(array := dtypes.packed(array))
                    places.append(array.ctypes.data)
            room = {}
            for name, shape, dtype in self._outputs:
                room[name] = array = np.empty(shape, dtype)
                places.append(addressof(_first_byte(array)) if array.size else 0)
            places += self._no_room
            rooms.append(room)
        return places, rooms, held


class KnownForms:
    def __init__(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        self._names, self._output_count = [spec.name for spec in inputs], len(outputs)
        self._known: dict[tuple[object, ...], Forms] = {}

    def of(self, values: Values) -> Forms:
        key = tuple([(values[name].shape, values[name].dtype) for name in self._names])
        if (forms := self._known.get(key)) is None:
            if len(self._known) == _MOST_KNOWN:
                self._known.clear()
            forms = self._known[key] = Forms({name: values[name] for name in self._names}, self._output_count)
        return forms
