"""The scale and zero point of a model's quantized inputs and outputs."""

from dataclasses import dataclass

import numpy as np

from ..support.errors import UsageError
from ..tensors import dtypes
from .flow import Flow
from .structure import Node

# (operator, slot of the tensor): the slot of its scale, which the zero point follows.
_TAKING = {
    ("DequantizeLinear", 0): 1,
    ("QLinearConv", 0): 1,
    **{(op, slot): slot + 1 for op in ("QLinearMatMul", "QLinearAdd", "QLinearMul", "QGemm") for slot in (0, 3)},
}
_GIVING = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6, "QLinearMul": 6, "QGemm": 7}
_KEEPING = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "MaxPool")


@dataclass
class Quantization:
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


def _parameters(flow: Flow, node: Node, slot: int, rearranged: bool) -> Quantization | None:
    scale, zero_point = flow.values(node, slot), flow.values(node, slot + 1)
    has_zero_point = slot + 1 < len(node.inputs) and node.inputs[slot + 1]
    if scale is None or (has_zero_point and zero_point is None) or (scale.size > 1 and rearranged):
        return None
    offsets = np.zeros(1, np.int64) if zero_point is None else zero_point.astype(np.int64)
    return Quantization(scale, offsets, node.attributes.get("axis", 1))


def of_input(flow: Flow, name: str) -> Quantization | None:
    if name in flow.graph.scalings:
        return Quantization(*flow.graph.scalings[name])
    for node, slot, path in flow.uses(name, _KEEPING):
        if (node.op, slot) in _TAKING:
            return _parameters(flow, node, _TAKING[node.op, slot], any(each.op != "Identity" for each in path))
    return None


def of_output(flow: Flow, name: str) -> Quantization | None:
    if name in flow.graph.scalings:
        return Quantization(*flow.graph.scalings[name])
    origin = flow.origin(name, _KEEPING)
    node = flow.producers.get(origin)
    if node is None or node.op not in _GIVING:
        return None
    return _parameters(flow, node, _GIVING[node.op], origin != flow.origin(name, ("Identity",)))
