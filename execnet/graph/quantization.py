"""The scale and zero point of a model's quantized inputs and outputs."""

import numpy as np

from .flow import Flow
from .structure import Node, Quantization

# (operator, slot of the tensor): the slot of its scale, which the zero point follows.
_TAKING = {
    ("DequantizeLinear", 0): 1,
    ("QLinearConv", 0): 1,
    **{(op, slot): slot + 1 for op in ("QLinearMatMul", "QLinearAdd", "QLinearMul", "QGemm") for slot in (0, 3)},
}
_GIVING = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6, "QLinearMul": 6, "QGemm": 7}
_KEEPING = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "MaxPool")


def _parameters(flow: Flow, node: Node, slot: int, rearranged: bool) -> Quantization | None:
    scale, zero_point = flow.values(node, slot), flow.values(node, slot + 1)
    has_zero_point = slot + 1 < len(node.inputs) and node.inputs[slot + 1]
    if scale is None or (has_zero_point and zero_point is None) or (scale.size > 1 and rearranged):
        return None
    offsets = np.zeros(1, np.int64) if zero_point is None else zero_point.astype(np.int64)
    return Quantization(scale, offsets, node.attributes.get("axis", 1))


def of_input(flow: Flow | None, name: str) -> Quantization | None:
    if flow is None:
        return None
    if name in flow.graph.scalings:
        return flow.graph.scalings[name]
    for node, slot, path in flow.uses(name, _KEEPING):
        if (node.op, slot) in _TAKING:
            return _parameters(flow, node, _TAKING[node.op, slot], any(each.op != "Identity" for each in path))
    return None


def of_output(flow: Flow | None, name: str) -> Quantization | None:
    if flow is None:
        return None
    if name in flow.graph.scalings:
        return flow.graph.scalings[name]
    origin = flow.origin(name, _KEEPING)
    node = flow.producers.get(origin)
    if node is None or node.op not in _GIVING:
        return None
    return _parameters(flow, node, _GIVING[node.op], origin != flow.origin(name, ("Identity",)))
