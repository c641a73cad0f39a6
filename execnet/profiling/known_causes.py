"""The table of known causes of slowness. Add one only after scripts/check_cures.py has measured its cure."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..graph.flow import Flow
from ..graph.structure import Node
from ..runtimes.traces import Kernel

_PRODUCTS = ("Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm")
_LAYOUT = ("Transpose", "ReorderInput", "ReorderOutput")
_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
# By the bits of a weight. With more rows, level 4 gains little or nothing.
_MOST_ROWS = {4: 32, 8: 128}


class Step(NamedTuple):
    """A kernel that ran on onnxruntime's CPU provider, and its place in the graph."""

    kernel: Kernel
    node: Node
    """Without a graph, it holds only the operator."""
    flow: Flow


class Entry(NamedTuple):
    code: str
    sign: Callable[[Step], bool]
    """Whether this kernel's time is the cause's."""
    cause: str
    """It follows 'N% of the time goes to'."""
    cure: str
    only_on_x86: bool = False
    only_after_fusion: bool = False
    """Any quantized model shows the sign if the runtime was told not to fuse its nodes."""


def _before(flow: Flow, names: Iterable[str]) -> list[Node]:
    found = (flow.producers.get(flow.origin(name, _LAYOUT)) for name in names if name)
    return [node for node in found if node]


def _after(flow: Flow, node: Node) -> list[Node]:
    return [use.node for name in node.outputs[:1] for use in flow.uses(name, _LAYOUT) if use.node.op not in _LAYOUT]


def _has_int8_activations(flow: Flow, node: Node) -> bool:
    """These operators all take a tensor, its scale and its zero point first."""
    if len(node.inputs) < 3 or flow.origin(node.inputs[0]) in flow.graph.constants:
        return False
    zero_point = flow.graph.constants.get(node.inputs[2])
    return zero_point is not None and zero_point.dtype == "int8"


def _is_unfused_product(flow: Flow, node: Node) -> bool:
    if node.op not in _PRODUCTS:
        return False
    sources = [each for each in _before(flow, node.inputs[:2]) if each.op == _DEQUANTIZE]
    sinks = [each for each in _after(flow, node) if each.op == _QUANTIZE]
    return len(sources) == 2 and bool(sinks) and any(_has_int8_activations(flow, each) for each in sources + sinks)


def _is_dynamic_convolution(step: Step) -> bool:
    return step.node.op == "ConvInteger"


def _is_signed_convolution(step: Step) -> bool:
    return step.node.op == "QLinearConv" and _has_int8_activations(step.flow, step.node)


def _is_left_in_float(step: Step) -> bool:
    """A quantized product that ran in float, or one of the conversions around it."""
    _, node, flow = step
    near = [node]
    if node.op in (_DEQUANTIZE, _QUANTIZE):
        near = _after(flow, node) if node.op == _DEQUANTIZE else _before(flow, node.inputs[:1])
    return any(_is_unfused_product(flow, each) for each in near)


def _unpacks_weights_for_few_rows(step: Step) -> bool:
    kernel, node, _ = step
    if node.op != "MatMulNBits" or not node.inputs or node.attributes.get("accuracy_level") == 4:
        return False
    sizes = kernel.shapes.partition(" ")[0].removesuffix(",").split("x")
    most = _MOST_ROWS.get(node.attributes.get("bits", 4), 0)
    return all(map(str.isdecimal, sizes)) and math.prod(map(int, sizes[:-1])) <= most


KNOWN_CAUSES = (
    Entry(
        "dynamic-convolutions",
        _is_dynamic_convolution,
        "ConvInteger, the slow operator that dynamic quantization uses for convolutions",
        "Quantize statically to uint8, or leave them in float (execnet optimize FLOAT_MODEL -d DATA tries both).",
    ),
    Entry(
        "int8-convolutions",
        _is_signed_convolution,
        "QLinearConv with int8 activations, which has no fast kernel on x86",
        "Quantize the float model again with activation_type=QuantType.QUInt8.",
        only_on_x86=True,
    ),
    Entry(
        "unfused-int8",
        _is_left_in_float,
        "quantized Conv or MatMul nodes that run in float, because their activations are int8",
        "Quantize the float model again with activation_type=QuantType.QUInt8.",
        only_on_x86=True,
        only_after_fusion=True,
    ),
    Entry(
        "nbits-in-float",
        _unpacks_weights_for_few_rows,
        "MatMulNBits nodes that unpack their weights to float, which is slow for inputs this short",
        "Quantize the float model again with accuracy_level=4, and check the outputs, which then change a little.",
    ),
)
