"""An ONNX model's structure, flattened: subgraphs and functions become more nodes in one list."""

import math
import mmap
from pathlib import Path
from types import SimpleNamespace as Fields
from typing import Any

import numpy as np

from ...graph.structure import Constant, Graph, Node
from ...support.errors import UsageError, reason
from ...tensors import dtypes
from ...tensors.spec import Dim, Spec, real_name
from .wire import Message

# The field numbers of onnx.proto, under the names that they have there.
# fmt: off
MODEL = Fields(ir_version=1, producer_name=2, producer_version=3, doc_string=6, graph=7, opset_import=8,
               metadata_props=14, functions=25)
OPSET = Fields(domain=1, version=2)
ENTRY = Fields(key=1, value=2)
GRAPH = Fields(node=1, name=2, initializer=5, input=11, output=12, value_info=13, sparse_initializer=15)
FUNCTION = Fields(name=1, input=4, output=5, node=7, domain=10, overload=13)
NODE = Fields(input=1, output=2, name=3, op_type=4, attribute=5, domain=7, overload=8)
ATTRIBUTE = Fields(name=1, f=2, i=3, s=4, t=5, g=6, ints=8, strings=9, tensors=10, sparse_tensor=22, sparse_tensors=23)
TENSOR = Fields(dims=1, data_type=2, float_data=4, int32_data=5, int64_data=7, name=8, raw_data=9, double_data=10,
                uint64_data=11, external_data=13, data_location=14)
SPARSE_TENSOR = Fields(values=1, indices=2, dims=3)
VALUE_INFO = Fields(name=1, type=2)
TYPE = Fields(tensor_type=1, sequence_type=4, map_type=5, optional_type=9)
TENSOR_TYPE = Fields(elem_type=1, shape=2)
SEQUENCE_OR_OPTIONAL = Fields(elem_type=1)
MAP = Fields(key_type=1, value_type=2)
SHAPE = Fields(dim=1)
DIMENSION = Fields(dim_value=1, dim_param=2, denotation=3)
# fmt: on
_SMALL = 8192
_EXTERNAL = 1
_MAX_NODES = 2_000_000
_CONTAINERS = {TYPE.sequence_type: "sequence", TYPE.map_type: "map", TYPE.optional_type: "optional"}


def is_ort_format(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ORTM"


def read_graph(path: Path) -> Graph:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model = Message(data, 0, len(data))
            if not model.has(MODEL.graph) or not model.has(MODEL.ir_version):
                raise ValueError
            return _Reader(model).graph
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    except (IndexError, ValueError, TypeError, RecursionError) as error:
        with path.open("rb") as file:
            starts_well = file.read(1) == b"\x08"
        if isinstance(error, IndexError) and starts_well:
            raise UsageError(f"{path} is cut off or damaged. Download or export it again.") from None
        raise UsageError(f"{path} is not an ONNX model. Give an .onnx or .ort file.") from None


class _Reader:
    def __init__(self, model: Message) -> None:
        self.graph = graph = Graph()
        keys = (FUNCTION.domain, FUNCTION.name, FUNCTION.overload)
        self._functions = {tuple(map(each.text, keys)): each for each in model.messages(MODEL.functions)}
        self._calls = self._depth = 0
        for opset in model.messages(MODEL.opset_import):
            graph.opsets[opset.text(OPSET.domain) or "ai.onnx"] = opset.integer(OPSET.version)
        about = {
            "ir_version": str(model.integer(MODEL.ir_version)),
            "producer": f"{model.text(MODEL.producer_name)} {model.text(MODEL.producer_version)}".strip(),
            "description": model.text(MODEL.doc_string),
        }
        graph.metadata = {key: value for key, value in about.items() if value} | _entries(model, MODEL.metadata_props)
        main = model.message(MODEL.graph)
        self._read_graph(main, "")
        for spec in map(_spec, main.messages(GRAPH.input)):
            (graph.overridable if spec.name in graph.constants else graph.inputs).append(spec)
        graph.outputs = [_spec(each) for each in main.messages(GRAPH.output)]

    def _read_graph(self, body: Message, scope: str) -> None:
        for tensor in body.messages(GRAPH.initializer):
            self._add_constant(scope + tensor.text(TENSOR.name), tensor)
        for sparse in body.messages(GRAPH.sparse_initializer):
            name = scope + sparse.message(SPARSE_TENSOR.values).text(TENSOR.name)
            self.graph.constants[name] = Constant("", tuple(sparse.integers(SPARSE_TENSOR.dims)))
            self._note_files(*_parts(sparse))
        for spec in map(_spec, body.messages(GRAPH.value_info)):
            if spec.shape is not None:
                self.graph.shapes[scope + spec.name] = spec.shape
        for node in body.messages(GRAPH.node):
            self._read_node(node, scope)

    def _add_constant(self, name: str, tensor: Message) -> None:
        constant = self.graph.constants[name] = _constant(tensor)
        self.graph.parameters += math.prod(constant.shape)
        self._note_files(tensor)

    def _note_files(self, *tensors: Message) -> None:
        for tensor in tensors:
            if tensor.integer(TENSOR.data_location) == _EXTERNAL:
                self.graph.external_files.add(_entries(tensor, TENSOR.external_data).get("location", ""))

    def _note_compiled_cache(self, node: Node, attributes: list[Message]) -> None:
        """An EPContext node can keep a provider's compiled model in a file of its own."""
        if node.attributes.get("embed_mode", 1) == 0 and node.attributes.get("main_context", 1):
            names = (each.text(ATTRIBUTE.s) for each in attributes if each.text(ATTRIBUTE.name) == "ep_cache_context")
            self.graph.external_files.update(filter(None, names))

    def _link(self, sources: list[str], targets: list[str]) -> None:
        pairs = zip(sources, targets, strict=False)
        self.graph.nodes += [Node("Identity", [a], [b], is_nested=True) for a, b in pairs if a and b]

    def _read_node(self, message: Message, scope: str) -> None:
        inputs = [name and scope + name for name in message.texts(NODE.input)]
        outputs = [name and scope + name for name in message.texts(NODE.output)]
        op, name, domain = message.text(NODE.op_type), message.text(NODE.name), message.text(NODE.domain)
        node = Node(op, inputs, outputs, name, domain, is_nested=bool(self._depth or scope))
        if len(self.graph.nodes) > _MAX_NODES:
            raise ValueError
        if function := self._functions.get((node.domain, node.op, message.text(NODE.overload))):
            self._calls += 1
            inner = f"{self._calls}\0"
            self._link(inputs, [inner + name for name in function.texts(FUNCTION.input)])
            for each in function.messages(FUNCTION.node):
                self._read_node(each, inner)
            self._link([inner + name for name in function.texts(FUNCTION.output)], outputs)
            return
        self.graph.operators[node.op if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op}"] += 1
        self.graph.nodes.append(node)
        for attribute in message.messages(NODE.attribute):
            self._read_attribute(node, attribute, scope)
        if node.op == "EPContext":
            self._note_compiled_cache(node, list(message.messages(NODE.attribute)))

    def _read_attribute(self, node: Node, attribute: Message, scope: str) -> None:
        if attribute.has(ATTRIBUTE.g):
            body = attribute.message(ATTRIBUTE.g)
            if node.op in ("Loop", "Scan", "SequenceMap"):
                self._link(node.inputs, [scope + each.text(VALUE_INFO.name) for each in body.messages(GRAPH.input)])
            self._depth += 1
            self._read_graph(body, scope)
            self._depth -= 1
            if node.op == "If":
                self._link([scope + each.text(VALUE_INFO.name) for each in body.messages(GRAPH.output)], node.outputs)
            return
        self._note_files(*attribute.messages(ATTRIBUTE.tensors))
        for sparse in (*attribute.messages(ATTRIBUTE.sparse_tensor), *attribute.messages(ATTRIBUTE.sparse_tensors)):
            self._note_files(*_parts(sparse))
        value: Any = None
        if attribute.has(ATTRIBUTE.t):
            name = node.outputs[0] if node.op == "Constant" else f"{node.outputs}"
            self._add_constant(name, attribute.message(ATTRIBUTE.t))
        elif attribute.has(ATTRIBUTE.f):
            value = attribute.floats(ATTRIBUTE.f)[0]
        elif attribute.has(ATTRIBUTE.i):
            value = attribute.integer(ATTRIBUTE.i)
        elif attribute.has(ATTRIBUTE.ints):
            value = attribute.integers(ATTRIBUTE.ints)
        elif attribute.has(ATTRIBUTE.strings):
            value = attribute.texts(ATTRIBUTE.strings)
        if value is not None:
            node.attributes[attribute.text(ATTRIBUTE.name)] = value
            if node.op == "Constant" and (array := np.array(value)).dtype.kind != "U":
                self.graph.constants[node.outputs[0]] = Constant(array.dtype.name, array.shape, array)


def _entries(message: Message, number: int) -> dict[str, str]:
    return {each.text(ENTRY.key): each.text(ENTRY.value) for each in message.messages(number)}


def _parts(sparse: Message) -> tuple[Message, Message]:
    return sparse.message(SPARSE_TENSOR.values), sparse.message(SPARSE_TENSOR.indices)


def _constant(tensor: Message) -> Constant:
    constant = Constant(dtypes.BY_NUMBER.get(tensor.integer(TENSOR.data_type), ""), tuple(tensor.integers(TENSOR.dims)))
    name, count = constant.dtype, math.prod(constant.shape)
    if count > _SMALL or name in ("", "string") or tensor.integer(TENSOR.data_location) == _EXTERNAL:
        return constant
    if name in ("int4", "uint4"):  # zero points; read by hand, to spare the import of ml_dtypes
        data = np.array(list(tensor.bytes(TENSOR.raw_data)) or tensor.integers(TENSOR.int32_data), np.int16)
        values = np.stack([data & 15, data >> 4 & 15], axis=1).reshape(-1)[:count]
        values = np.where(values > 7, values - 16, values) if name == "int4" else values
    elif dtypes.is_exotic(name):
        return constant
    elif tensor.has(TENSOR.raw_data):
        values = np.frombuffer(tensor.bytes(TENSOR.raw_data), name)
    elif name == "float16":
        values = np.array(tensor.integers(TENSOR.int32_data), np.uint16).view(np.float16)
    else:
        whole = tensor.integers(TENSOR.int32_data) or tensor.integers(TENSOR.int64_data)
        whole = whole or tensor.integers(TENSOR.uint64_data)
        listed = tensor.floats(TENSOR.float_data) or tensor.floats(TENSOR.double_data, "d") or whole
        values = np.array(listed).astype(name)
    if values.size == count:
        constant.values = values.reshape(constant.shape)
    return constant


def _spec(value_info: Message) -> Spec:
    kind = value_info.message(VALUE_INFO.type)
    containers: list[str] = []
    key = ""
    while number := next(filter(kind.has, _CONTAINERS), None):
        containers.append(_CONTAINERS[number])
        container = kind.message(number)
        if number == TYPE.map_type:
            key = dtypes.BY_NUMBER.get(container.integer(MAP.key_type), "")
        kind = container.message(MAP.value_type if number == TYPE.map_type else SEQUENCE_OR_OPTIONAL.elem_type)
    tensor = kind.message(TYPE.tensor_type)
    dims = list(tensor.message(TENSOR_TYPE.shape).messages(SHAPE.dim))
    return Spec(
        value_info.text(VALUE_INFO.name),
        dtypes.BY_NUMBER.get(tensor.integer(TENSOR_TYPE.elem_type), ""),
        tuple(map(_size, dims)) if tensor.has(TENSOR_TYPE.shape) else None,
        tuple(containers),
        key,
        tuple(dim.text(DIMENSION.denotation) for dim in dims),
    )


def _size(dim: Message) -> Dim:
    size = dim.integer(DIMENSION.dim_value, -1)
    return size if size >= 0 else real_name(dim.text(DIMENSION.dim_param))
