"""From data and its layout to the values of an input set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from ..graph.sizes import DimKey
from ..graph.structure import Quantization
from ..settings import Inputs
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.generate import generate
from ..tensors.spec import Shape, Spec, Value, Values
from . import fitting
from .datum import DataSet, Datum
from .pictures import ImageInput


class Layout(Struct, eq=False):
    """The shapes and fills of an input set. Sets whose data has the same shapes share one."""

    shapes: dict[str, Shape]
    sizes: dict[DimKey, int]
    fills: dict[str, str] = {}
    guessed: set[DimKey] = set()
    assumed: list[DimKey] = []
    """Those of the guessed sizes that nothing supports."""
    setting_the_work: list[str] = []
    """The inputs whose assumed value decides how much work there is."""


class SetMaker(Struct):
    specs: list[Spec]
    options: Inputs
    quantization: dict[str, Quantization]
    """Of the inputs whose data is to be quantized."""
    images: dict[str, ImageInput] = {}

    def values(self, data: DataSet, layout: Layout, index: int) -> Values:
        values = {}
        for spec in self.specs:
            shape = layout.shapes[spec.name]
            if spec.name in data:
                values[spec.name] = self.converted(data[spec.name], spec, shape)
            else:
                values[spec.name] = generate(spec, shape, layout.fills[spec.name], self.options.seed, index)
        return values

    def converted(self, datum: Datum, spec: Spec, shape: Shape) -> Value:
        value, quantized = datum.value, self.quantization.get(spec.name)
        if datum.image:
            return fitting.typed(self.images[spec.name].read(datum.image, shape), spec, datum.origin)
        if datum.deferred:
            value = datum.deferred.read()
            if isinstance(datum.value, np.ndarray) and np.shape(value) != datum.value.shape:
                raise UsageError(f"{datum.source} changed while it was being used. Run this again once it is final.")
        if isinstance(value, np.ndarray):
            value = value.reshape(shape)
        if quantized is not None:
            value = quantized.quantize(dtypes.cast(value, "float32", datum.origin), spec.dtype)
        return fitting.typed(value, spec, datum.origin)


class Recipes(Struct):
    """All that it takes to make any set of a workload, in any process."""

    maker: SetMaker
    data: Sequence[DataSet]
    layouts: Sequence[Layout]
    """For each set. Each mix of sizes goes through all the data."""

    def make(self, index: int) -> Values:
        return self.maker.values(self.data[index % len(self.data)], self.layouts[index], index)

    def files_of(self, index: int) -> tuple[Path, ...]:
        files: list[Path] = []
        for datum in self.data[index % len(self.data)].values():
            files += [datum.image] if datum.image else datum.deferred.files if datum.deferred else ()
        return tuple(files)

    def held_values(self) -> list[Value]:
        """The data that is in memory, and so in none of the files."""
        data = {id(datum): datum for each in self.data for datum in each.values()}  # sets may share one
        return [datum.value for datum in data.values() if not (datum.image or datum.deferred)]
