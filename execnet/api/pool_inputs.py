"""From what a caller gives a `Pool` to an input set that fits the model, and that the caller can no longer change."""

import copy
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..graph.flow import Flow
from ..graph.roles import role_of, words_of
from ..measuring.loaded_model import LoadedModel
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec, Values
from ..workload.names import assignments, unknown, with_short_names

_ORIGIN = "The input set"
_FOLLOWING_FROM_THE_REST = ("mask", "segments", "positions")


def _kind(spec: Spec, flow: Flow | None) -> str:
    """To the graph, segment ids are indexes like any others, and a benchmark would draw them at random."""
    words = words_of(spec.name)
    if words >= {"token", "type", "ids"} or words >= {"segment", "ids"}:
        return "segments"
    kind = role_of(spec, flow).kind
    return "" if kind == "segments" else kind


class InputChecker:
    def __init__(self, model: LoadedModel) -> None:
        assert model.planner
        self._planner, self._planning = model.planner, threading.Lock()
        specs = model.workload.inputs
        self._specs = {spec.name: spec for spec in specs}
        self._names = {spec.alias: spec.name for spec in specs if spec.alias} | {spec.name: spec.name for spec in specs}
        self._types = {spec.name: dtypes.numpy_type(spec.dtype) for spec in specs if spec.is_numeric_tensor}
        self._fitting_shapes: dict[str, Shape | None] = dict.fromkeys(self._specs)
        """The last that each input admitted."""
        fills = dict(assignments(with_short_names(model.settings, specs).inputs.fill, self._specs, "input", "--fill"))
        unfilled = [] if None in fills else [spec for spec in specs if spec.name not in fills]
        self._absent = {spec.name: None for spec in unfilled if spec.containers[:1] == ("optional",)}
        derived = () if model.planner.has_cache else _FOLLOWING_FROM_THE_REST  # with a cache, they depend on the past
        needed = [spec for spec in unfilled if spec.name not in self._absent]
        kinds = {spec.name: _kind(spec, model.file.flow) for spec in needed}
        self._needed = [name for name, kind in kinds.items() if kind not in derived] or list(kinds)
        self._segments = {name for name, kind in kinds.items() if kind == "segments"}
        self._bare = self._needed or list(self._specs)
        """The inputs that a value without a name could be meant for."""

    def checked(self, given: Any) -> Values:
        if type(given) is not dict:
            given = dict(given) if isinstance(given, Mapping) else self._named(given)
        if len(given) != len(self._specs):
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

    def _named(self, value: Any) -> Values:
        if len(self._bare) != 1:
            raise UsageError(f"{_ORIGIN} does not name its inputs. Give a dictionary with: {', '.join(self._bare)}.")
        return {self._bare[0]: value}

    def _converted(self, given: Values) -> Values:
        for name in given:
            if name not in self._names:
                raise unknown(str(name), self._specs, "input", _ORIGIN)
        record = {self._names[name]: value for name, value in given.items() if value is not None}
        if missing := [name for name in self._needed if name not in record]:
            raise UsageError(f"{_ORIGIN} has no value for '{missing[0]}'. Give one, or make the pool with fill=.")
        with self._planning:
            values = copy.deepcopy(self._planner.set_from(self._absent | record, _ORIGIN))
        return values | {name: np.zeros_like(values[name]) for name in self._segments - record.keys()}
