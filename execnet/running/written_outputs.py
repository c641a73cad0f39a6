"""-w: a file for each output, which holds that output for every input set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..measuring.coverage import batch_sizes, reached
from ..measuring.loaded_model import LoadedModel
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import dtypes, formats
from ..tensors.joining import joined_shape
from ..tensors.shelf import Shelf, Stored, fetched
from ..tensors.spec import Shape, Spec, Value, Values, show_shape

_CURE = "Use --output-dir, which writes a folder for each inference."


def output_spec(model: LoadedModel, name: str) -> Spec:
    declared = () if model.settings.outputs.postprocess else model.workload.outputs
    return next((spec for spec in declared if spec.name == name), Spec(name, ""))


class WrittenOutputs:
    """The files come in groups of one for each output, and the inferences use the groups in turn."""

    def __init__(self, model: LoadedModel, paths: Sequence[Path], total: int) -> None:
        """Refuses, before anything runs, what is already known not to fit."""
        self._model, self._paths, self._total = model, paths, total
        workload = model.workload
        self._due = reached(model, total) if len(workload.sets) > 1 or workload.unit.has_state else [0]
        self._latest: dict[int, tuple[int, Values]] = {}
        """By group, if there are groups enough that none has to hold several input sets."""
        self._parts: dict[int, dict[int, Values]] = {}
        """Otherwise by group, and then by input set or step."""
        self._shelf = Shelf()
        self._succeeded = 0
        if model.settings.outputs.postprocess:  # what it returns is known only once it has run
            return
        groups = self._groups(workload.shown)
        if groups > total:
            raise UsageError(f"-w has files for {groups} inferences, but only {total} will run. Raise -I.")
        for index, path in enumerate(paths):
            spec = output_spec(model, workload.shown[index % len(workload.shown)])
            formats.check_format(path, spec)
            if groups == 1 and len(self._due) > 1:
                self._require_joinable(path, spec)

    def _groups(self, names: list[str]) -> int:
        if not names or len(self._paths) % len(names):
            raise UsageError(
                f"-w has {counted(len(self._paths), 'file')} for {counted(len(names), 'output')} "
                f"({', '.join(names[:8])}). Give one for each, choose outputs with -o, or use --output-dir."
            )
        return len(self._paths) // len(names)

    def _require_joinable(self, path: Path, spec: Spec) -> None:
        workload = self._model.workload
        if spec.containers[:1] == ("map",):
            raise UsageError(f"{path} cannot hold the map '{spec.name}' of several input sets. {_CURE}")
        if spec.containers or not workload.unit.mix.shapes or workload.unit.has_state or workload.unit.loop:
            return
        sizes: dict[object, set[int]] = {dim: set() for dim in (spec.shape or ())[1:] if isinstance(dim, str)}
        for number in {workload.unit.mix.shape_of_set[number]: number for number in self._due}.values():
            values = workload.sets[number]
            for each in (each for each in workload.inputs if not each.containers and each.name in values):
                for dim, size in zip(each.shape or (), values[each.name].shape, strict=False):
                    sizes.get(dim, set()).add(size)
        if varying := next((dim for dim, found in sizes.items() if len(found) > 1), None):
            raise UsageError(
                f"{path} cannot hold '{spec.name}' for all input sets, since they differ in '{varying}'. {_CURE}"
            )

    def add(self, values: Values, input_set: int, step: int, ids: Sequence[int]) -> None:
        groups = self._groups(list(values))
        self._succeeded += len(ids)
        if len(self._due) <= groups:
            for each in ids:
                if each >= self._latest.get(each % groups, (0,))[0]:
                    self._latest[each % groups] = (each, values)
            return
        number = self._model.workload.unit.expected_set(input_set, step)
        for group in {each % groups for each in ids}:
            if number not in (parts := self._parts.setdefault(group, {})):
                parts[number] = self._shelf.put(values)

    def finish(self) -> None:
        for group, (_, values) in self._latest.items():
            for path, name in self._named_paths(group, values):
                formats.write_value(path, values[name], output_spec(self._model, name))
        if self._parts and self._is_whole():
            self._write_joined()
        elif self._parts:
            self._model.notices.add(
                "outputs-not-written",
                "-w wrote nothing, since some input sets gave no output and the later rows would have moved up. "
                "To keep the outputs that there are, use --output-dir.",
            )

    def _named_paths(self, group: int, values: Values) -> list[tuple[Path, str]]:
        return list(zip(self._paths[group * len(values) :], values, strict=False))

    def _is_whole(self) -> bool:
        parts = next(iter(self._parts.values()))
        has_one_group = len(self._paths) == len(next(iter(parts.values())))
        return len(parts) >= len(self._due) if has_one_group else self._succeeded >= self._total

    def _write_joined(self) -> None:
        planned = []  # so that no file is replaced if another cannot be
        for group, parts in self._parts.items():
            numbers = sorted(parts)
            first, batches = parts[numbers[0]], batch_sizes(self._model.workload, numbers)
            if any(each.keys() != first.keys() for each in parts.values()):
                raise UsageError(f"-w cannot join the outputs, since their names differ between input sets. {_CURE}")
            for path, name in self._named_paths(group, first):
                column = [parts[number][name] for number in numbers]
                planned.append((path, name, column, _joined_shape(path, name, column, batches)))
        for path, name, column, shape in planned:
            spec = output_spec(self._model, name)
            if isinstance(column[0], list):
                formats.write_value(path, [each for part in column for each in fetched(part)], spec)
            else:
                formats.write_joined(path, map(fetched, column), shape, spec)


def _joined_shape(path: Path, name: str, column: Sequence[Value], batches: Sequence[int]) -> Shape:
    forms = [_form(value) for value in column]
    kinds = {kind for kind, _ in forms}
    if "" in kinds:
        raise UsageError(f"{path} cannot hold '{name}' for several input sets, since it is not a tensor. {_CURE}")
    shape = joined_shape([shape for _, shape in forms], batches)
    if shape is None or len(kinds) > 1:
        other = next(form for form in forms if form != forms[0])
        both = " for one and ".join(f"{kind} {show_shape(sizes)}" for kind, sizes in (forms[0], other))
        raise UsageError(f"{path} cannot hold '{name}' for all input sets, since it is {both} for another. {_CURE}")
    return shape


def _form(value: Value) -> tuple[str, Shape]:
    """Its type and its shape. The type is empty for what cannot be joined."""
    if isinstance(value, np.ndarray | Stored):
        array = np.asarray(value)
        return dtypes.name_of(array), array.shape
    return ("sequence", (len(value),)) if isinstance(value, list) else ("", ())
