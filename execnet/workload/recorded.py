"""-d RECORDING: the calls that fit a model, as its input sets."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ..graph.structure import RESIZABLE, Graph
from ..recording.reading import inputs_for, part_for
from ..recording.stored import Call
from ..settings import Inputs
from ..support.errors import UsageError, reason
from ..tensors import dtypes
from ..tensors.spec import Shape, Spec, Values
from .datum import DataSet, Datum
from .lazy import Deferred, outline


class RecordedSets(NamedTuple):
    fed: set[str]
    data: list[DataSet]
    shapes: list[dict[str, Shape]]
    """For each set. They also hold for the inputs whose values must be generated."""
    weights: list[float]


def recorded_sets(options: Inputs, model: Path, signature: Graph) -> RecordedSets:
    if len(options.input_tensor_data) > 1 or options.dim or options.input_tensor_shape or options.input_name:
        raise UsageError("A recording gives all the inputs and their sizes. Leave out any other -d, -s, -i and --dim.")
    part = part_for(Path(str(options.input_tensor_data[0])).expanduser(), model, signature)
    specs, calls = inputs_for(part, signature) or {}, part.calls()
    shapes = [
        {specs[name].name: sizes for name, sizes in call.shapes.inputs.items() if sizes is not None} for call in calls
    ]
    data = [_data(call, specs) for call in calls]
    return RecordedSets({spec.name for spec in specs.values()}, data, shapes, [call.calls for call in calls])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"Cannot read {path}, which is part of a recording: {reason(error)}. Record it again."
        ) from None


def _read(path: Path, key: str) -> np.ndarray:
    with _opened(path) as arrays:
        return arrays[key]


def _data(call: Call, specs: dict[str, Spec]) -> DataSet:
    if (path := call.values) is None:
        return {}
    with _opened(path) as arrays:
        kept = set(arrays)
    data = {}
    for place, (name, sizes) in enumerate(sorted(call.shapes.inputs.items())):
        if str(place) in kept and sizes is not None:
            value, later = outline(sizes, dtypes.numpy_type(specs[name].dtype)), partial(_read, path, str(place))
            data[specs[name].name] = Datum(str(path), value, deferred=Deferred(later, (path,)))
    return data


def shapes_in(values: Values) -> dict[str, Shape]:
    arrays = {name: value.value if isinstance(value, Datum) else value for name, value in values.items()}
    return {name: array.shape for name, array in arrays.items() if isinstance(array, np.ndarray)}


def freed_for(signature: Graph, shapes: list[dict[str, Shape]]) -> Graph:
    """Without the fixed sizes that the application changed, as LiteRT allows."""

    def freed(spec: Spec) -> Spec:
        return replace(spec, shape=(None,) * len(spec.shape or ()))

    changed = [
        spec
        for spec in signature.inputs
        if any(not spec.admits(each[spec.name]) for each in shapes if spec.name in each)
    ]
    if not changed or RESIZABLE not in signature.traits:
        return signature
    inputs = [freed(spec) if spec in changed else spec for spec in signature.inputs]
    return structs.replace(signature, inputs=inputs, outputs=[*map(freed, signature.outputs)])
