"""A model's structure, in ONNX's operator names, whichever runtime has read it."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec import Struct, field

from ..results.notices import Notices
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Dim, Spec

VARIABLES, RESIZABLE = "variables", "resizable"


class Quantization(Struct):
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int

    def _along_axis(self, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.scale.size == 1:
            return self.scale.reshape(()), self.zero_point.reshape(-1)[0]
        if self.scale.ndim > 1 or array.ndim <= self.axis or array.shape[self.axis] != self.scale.size:
            raise UsageError("Only per-tensor and per-axis quantization can be applied. Leave out -q and -l.")
        shape = [1] * array.ndim
        shape[self.axis] = -1
        return self.scale.reshape(shape), np.broadcast_to(self.zero_point, self.scale.shape).reshape(shape)

    def quantize(self, array: np.ndarray, dtype: str) -> np.ndarray:
        scale, zero_point = self._along_axis(array)
        steps = np.rint(array.astype(np.float32) / scale.astype(np.float32)).astype(np.float64) + zero_point
        return np.asarray(np.clip(steps, *dtypes.integer_range(dtype)))

    def dequantize(self, array: np.ndarray) -> np.ndarray:
        scale, zero_point = self._along_axis(array)
        return np.asarray((dtypes.widened(array).astype(np.int64) - zero_point).astype(np.float32) * scale, np.float32)


class Node(Struct):
    op: str
    inputs: list[str]
    outputs: list[str]
    name: str = ""
    domain: str = ""
    attributes: dict[str, Any] = {}
    is_nested: bool = False
    """It is part of a subgraph or of a function."""


class Constant(Struct):
    dtype: str
    shape: tuple[int, ...]
    values: np.ndarray | None = None
    """Only for small numeric tensors."""


class Graph(Struct):
    inputs: list[Spec] = []
    outputs: list[Spec] = []
    overridable: list[Spec] = []
    """Initializers that are listed as inputs too."""
    nodes: list[Node] = []
    constants: dict[str, Constant] = {}
    shapes: dict[str, tuple[Dim, ...]] = {}
    operators: Counter[str] = field(default_factory=Counter)
    external_files: set[str] = field(default_factory=set)
    parameters: int = 0
    opsets: dict[str, int] = {}
    metadata: dict[str, str] = {}
    scalings: dict[str, Quantization] = {}
    """For a format in which each tensor carries its own scale and zero point."""
    normalizations: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {}
    """The mean and the deviation that the model states for an input's pixels of 0 to 255."""
    traits: set[str] = field(default_factory=set)
    """VARIABLES if it keeps state inside, and RESIZABLE if the runtime can change an input's fixed sizes."""
    subgraph: int = 0
    notices: Notices = field(default_factory=Notices)
