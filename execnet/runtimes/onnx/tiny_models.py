"""Models that only put a question to the runtime. Importing onnx to make them would show in the memory figures."""

from ...tensors import dtypes
from .reader import GRAPH, MODEL, NODE, OPSET, TENSOR_TYPE, TYPE, VALUE_INFO
from .wire import encoded


def one_node(operator: str, input_type: str, *, is_scalar: bool = False) -> bytes:
    """y = operator(x), where y holds floats. Their shapes are left open, unless both are scalars."""
    shape = encoded(TENSOR_TYPE.shape, b"") if is_scalar else b""
    node = encoded(NODE.input, b"x") + encoded(NODE.output, b"y") + encoded(NODE.op_type, operator.encode())
    graph = encoded(GRAPH.node, node) + encoded(GRAPH.name, b"probe")
    graph += encoded(GRAPH.input, _port(b"x", input_type, shape)) + encoded(GRAPH.output, _port(b"y", "float32", shape))
    opset = encoded(OPSET.version, 13)
    return encoded(MODEL.ir_version, 8) + encoded(MODEL.graph, graph) + encoded(MODEL.opset_import, opset)


def _port(name: bytes, dtype: str, shape: bytes) -> bytes:
    tensor = encoded(TENSOR_TYPE.elem_type, dtypes.NUMBER[dtype]) + shape
    return encoded(VALUE_INFO.name, name) + encoded(VALUE_INFO.type, encoded(TYPE.tensor_type, tensor))
