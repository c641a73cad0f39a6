"""An ONNX model's structure, flattened: subgraphs and functions become more nodes in one list."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from ...graph.structure import Constant, Graph, Node
from ...support.errors import UsageError, reason
from ...tensors import dtypes
from ...tensors.spec import Spec, real_name
from .wire import Message

_SMALL = 8192
_MAX_NODES = 2_000_000


def is_ort_format(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ORTM"


def read_graph(path: Path) -> Graph:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model = Message(data, 0, len(data))
            if not model.has(7) or not model.has(1):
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
    """The numbers are the field numbers of onnx.proto."""

    def __init__(self, model: Message) -> None:
        self.graph = graph = Graph()
        self._functions = {(each.text(10), each.text(1), each.text(13)): each for each in model.messages(25)}
        self._calls = self._depth = 0
        graph.opsets = {each.text(1) or "ai.onnx": each.integer(2) for each in model.messages(8)}
        about = {
            "ir_version": str(model.integer(1)),
            "producer": f"{model.text(2)} {model.text(3)}".strip(),
            "description": model.text(6),
        }
        graph.metadata = {key: value for key, value in about.items() if value} | _entries(model, 14)
        main = model.message(7)
        self._read_graph(main, "")
        for spec in map(_spec, main.messages(11)):
            (graph.overridable if spec.name in graph.constants else graph.inputs).append(spec)
        graph.outputs = [_spec(each) for each in main.messages(12)]

    def _read_graph(self, body: Message, scope: str) -> None:
        for tensor in body.messages(5):
            self._add_constant(scope + tensor.text(8), tensor)
        for sparse in body.messages(15):
            name = scope + sparse.message(1).text(8)
            self.graph.constants[name] = Constant("", tuple(sparse.integers(3)))
            self._note_files(sparse.message(1), sparse.message(2))
        for spec in map(_spec, body.messages(13)):
            if spec.shape is not None:
                self.graph.shapes[scope + spec.name] = spec.shape
        for node in body.messages(1):
            self._read_node(node, scope)

    def _add_constant(self, name: str, tensor: Message) -> None:
        constant = self.graph.constants[name] = _constant(tensor)
        self.graph.parameters += math.prod(constant.shape)
        self._note_files(tensor)

    def _note_files(self, *tensors: Message) -> None:
        for tensor in tensors:
            if tensor.integer(14) == 1:
                self.graph.external_files.add(_entries(tensor, 13).get("location", ""))

    def _note_compiled_cache(self, node: Node, attributes: list[Message]) -> None:
        """An EPContext node can keep a provider's compiled model in a file of its own."""
        if node.attributes.get("embed_mode", 1) == 0 and node.attributes.get("main_context", 1):
            names = (each.text(4) for each in attributes if each.text(1) == "ep_cache_context")
            self.graph.external_files.update(filter(None, names))

    def _link(self, sources: list[str], targets: list[str]) -> None:
        pairs = zip(sources, targets, strict=False)
        self.graph.nodes += [Node("Identity", [a], [b], is_nested=True) for a, b in pairs if a and b]

    def _read_node(self, message: Message, scope: str) -> None:
        inputs, outputs = ([name and scope + name for name in message.texts(number)] for number in (1, 2))
        node = Node(
            message.text(4), inputs, outputs, message.text(3), message.text(7), is_nested=bool(self._depth or scope)
        )
        if len(self.graph.nodes) > _MAX_NODES:
            raise ValueError
        if function := self._functions.get((node.domain, node.op, message.text(8))):
            self._calls += 1
            inner = f"{self._calls}\0"
            self._link(inputs, [inner + name for name in function.texts(4)])
            for each in function.messages(7):
                self._read_node(each, inner)
            self._link([inner + name for name in function.texts(5)], outputs)
            return
        self.graph.operators[node.op if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op}"] += 1
        self.graph.nodes.append(node)
        for attribute in message.messages(5):
            self._read_attribute(node, attribute, scope)
        if node.op == "EPContext":
            self._note_compiled_cache(node, list(message.messages(5)))

    def _read_attribute(self, node: Node, attribute: Message, scope: str) -> None:
        if attribute.has(6):
            body = attribute.message(6)
            if node.op in ("Loop", "Scan", "SequenceMap"):
                self._link(node.inputs, [scope + each.text(1) for each in body.messages(11)])
            self._depth += 1
            self._read_graph(body, scope)
            self._depth -= 1
            if node.op == "If":
                self._link([scope + each.text(1) for each in body.messages(12)], node.outputs)
            return
        self._note_files(*attribute.messages(10))
        for sparse in (*attribute.messages(22), *attribute.messages(23)):
            self._note_files(sparse.message(1), sparse.message(2))
        value: Any = None
        if attribute.has(5):
            self._add_constant(node.outputs[0] if node.op == "Constant" else f"{node.outputs}", attribute.message(5))
        elif attribute.has(2) or attribute.has(3):
            value = attribute.floats(2)[0] if attribute.has(2) else attribute.integer(3)
        elif attribute.has(8):
            value = attribute.integers(8)
        elif attribute.has(9):
            value = attribute.texts(9)
        if value is not None:
            node.attributes[attribute.text(1)] = value
            if node.op == "Constant" and (array := np.array(value)).dtype.kind != "U":
                self.graph.constants[node.outputs[0]] = Constant(array.dtype.name, array.shape, array)


def _entries(message: Message, number: int) -> dict[str, str]:
    return {each.text(1): each.text(2) for each in message.messages(number)}


def _constant(tensor: Message) -> Constant:
    constant = Constant(dtypes.BY_NUMBER.get(tensor.integer(2), ""), tuple(tensor.integers(1)))
    name, count = constant.dtype, math.prod(constant.shape)
    if count > _SMALL or name in ("", "string") or tensor.integer(14) == 1:
        return constant
    if name in ("int4", "uint4"):  # zero points; read by hand, to spare the import of ml_dtypes
        data = np.array(list(tensor.bytes(9)) or tensor.integers(5), np.int16)
        values = np.stack([data & 15, data >> 4 & 15], axis=1).reshape(-1)[:count]
        values = np.where(values > 7, values - 16, values) if name == "int4" else values
    elif dtypes.is_exotic(name):
        return constant
    elif tensor.has(9):
        values = np.frombuffer(tensor.bytes(9), name)
    elif name == "float16":
        values = np.array(tensor.integers(5), np.uint16).view(np.float16)
    else:
        listed = tensor.floats(4) or tensor.floats(10, "d") or [n for f in (5, 7, 11) for n in tensor.integers(f)]
        values = np.array(listed).astype(name)
    if values.size == count:
        constant.values = values.reshape(constant.shape)
    return constant


def _spec(value_info: Message) -> Spec:
    kind = value_info.message(2)
    containers: list[str] = []
    key = ""
    while number := next((number for number in (4, 5, 9) if kind.has(number)), None):
        containers.append({4: "sequence", 5: "map", 9: "optional"}[number])
        if number == 5:
            key = dtypes.BY_NUMBER.get(kind.message(5).integer(1), "")
        kind = kind.message(number).message(2 if number == 5 else 1)
    tensor = kind.message(1)
    dims = list(tensor.message(2).messages(1))
    shape = tuple(dim.integer(1) if dim.integer(1, -1) >= 0 else real_name(dim.text(2)) for dim in dims)
    return Spec(
        value_info.text(1),
        dtypes.BY_NUMBER.get(tensor.integer(1), ""),
        shape if tensor.has(2) else None,
        tuple(containers),
        key,
        tuple(dim.text(3) for dim in dims),
    )
