"""From what a caller gives a `Pool` to an input set that fits the model, and that the caller can no longer change."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..measuring.loaded_model import LoadedModel
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Shape, Values
from ..workload.names import unknown

_ORIGIN = "The input set"


class InputChecker:
    def __init__(self, model: LoadedModel) -> None:
        assert model.planner
        self._planner = model.planner
        self._specs = {spec.name: spec for spec in model.workload.inputs}
        self._names = {spec.alias: name for name, spec in self._specs.items() if spec.alias}
        self._names |= {name: name for name in self._specs}
        self._types = {n: dtypes.numpy_type(spec.dtype) for n, spec in self._specs.items() if spec.is_numeric_tensor}
        self._fitting_shapes: dict[str, Shape | None] = dict.fromkeys(self._specs)
        """The last that each input admitted."""
        self._takes_a_bare_map = len(self._specs) == 1 and "map" in model.workload.inputs[0].containers

    def checked(self, given: Any) -> Values:
        """Arrays that fit as they are skip the conversion, which takes longer than a tiny model does."""
        if type(given) is np.ndarray and len(self._specs) == 1:
            given = dict.fromkeys(self._specs, given)
        if type(given) is not dict or len(given) != len(self._specs):
            return self._converted(given)
        values = {}
        for name in self._specs:
            array = given.get(name)
            if type(array) is not np.ndarray or name not in self._types or array.dtype != self._types[name]:
                return self._converted(given)
            if array.shape != self._fitting_shapes[name]:
                if not self._specs[name].admits(array.shape):
                    return self._converted(given)
                self._fitting_shapes[name] = array.shape
            values[name] = array.copy()
        return values

    def _converted(self, given: Any) -> Values:
        if isinstance(given, Mapping) and not (self._takes_a_bare_map or self._planner.encoder.is_sentence(given)):
            given = {self._name_of(key, value): value for key, value in given.items()}
        values = self._planner.set_from(given, _ORIGIN)
        return {name: each.copy() if type(each) is np.ndarray else copy.deepcopy(each) for name, each in values.items()}

    def _name_of(self, key: object, value: object) -> str:
        """A file's record may hold more than the inputs, and nulls. Here they are mistakes, such as a misspelt mask."""
        if not isinstance(key, str) or key not in self._names:
            raise unknown(str(key), self._specs, "input", _ORIGIN)
        name = self._names[key]
        if value is None and "optional" not in self._specs[name].containers:
            raise UsageError(f"{_ORIGIN} has None for '{name}'. Give it a value.")
        return name
