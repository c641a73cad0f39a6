"""A .tflite model's structure, in ONNX's operator names so that the same rules can guess its inputs."""

import math
import mmap
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ...graph.structure import RESIZABLE, VARIABLES, Constant, Graph, Node, Quantization
from ...support.errors import UsageError, reason, suggestion
from ...tensors import dtypes
from ...tensors.spec import Spec
from .library import schema
from .metadata import normalizations

_SMALL = 8192
# fmt: off
_AS_IN_ONNX = {
    "ABS": "Abs", "ADD": "Add", "BATCH_MATMUL": "MatMul", "BROADCAST_TO": "Expand", "CAST": "Cast",
    "CONCATENATION": "Concat", "CONV_2D": "Conv", "DEPTHWISE_CONV_2D": "Conv", "DEQUANTIZE": "DequantizeLinear",
    "DIV": "Div", "EMBEDDING_LOOKUP": "Gather", "EQUAL": "Equal", "EXPAND_DIMS": "Unsqueeze", "FILL": "ConstantOfShape",
    "FLOOR_DIV": "Div", "FLOOR_MOD": "Mod", "FULLY_CONNECTED": "Gemm", "GATHER": "Gather", "GATHER_ND": "GatherND",
    "GREATER": "Greater", "GREATER_EQUAL": "GreaterOrEqual", "IF": "If", "LESS": "Less", "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log", "LOGISTIC": "Sigmoid", "MUL": "Mul", "ONE_HOT": "OneHot", "PAD": "Pad", "POW": "Pow",
    "QUANTIZE": "QuantizeLinear", "RANGE": "Range", "RELU": "Relu", "RESHAPE": "Reshape", "RESIZE_BILINEAR": "Resize",
    "RESIZE_NEAREST_NEIGHBOR": "Resize", "RFFT2D": "DFT", "SELECT": "Where", "SELECT_V2": "Where", "SQRT": "Sqrt",
    "SQUEEZE": "Squeeze", "STRIDED_SLICE": "Slice", "SUB": "Sub", "TANH": "Tanh", "TILE": "Tile", "TOPK_V2": "TopK",
    "TRANSPOSE": "Transpose", "CONV_3D": "Conv", "PADV2": "Pad",
}
# fmt: on


def read(path: Path, signature: str | None) -> "Reader":
    model_type = schema().Model
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return Reader(path, model_type.GetRootAs(data), len(data), signature)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    except (struct.error, LookupError, ValueError, TypeError, AttributeError, OverflowError):
        raise UsageError(f"{path} is cut off or damaged. Download or export it again.") from None


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def _names_of(enumeration: Any) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


class Reader:
    def __init__(self, path: Path, model: Any, size: int, signature: str | None) -> None:
        self._path, self._model, self._size = path, model, size
        self.graph = graph = Graph(traits={RESIZABLE})
        signatures = {_text(each.SignatureKey()): each for each in self._all(model, "SignatureDefs")}
        chosen, graph.subgraph = self._choose(signatures, signature)
        body = model.Subgraphs(graph.subgraph)
        self._tensors = self._all(body, "Tensors")
        self._own_names = _distinct([_text(each.Name()) for each in self._tensors])
        listed = [*self._all(chosen, "Outputs"), *self._all(chosen, "Inputs")] if chosen else []
        short = {each.TensorIndex(): _text(each.Name()) for each in listed}
        self.names = _distinct([short.get(index, name) for index, name in enumerate(self._own_names)], first=short)
        self._types = {number: name.lower() for number, name in _names_of(schema().TensorType).items()}
        for name, tensor in zip(self.names, self._tensors, strict=True):
            self._add_tensor(name, tensor)
        graph.inputs = [self._spec(index) for index in dict.fromkeys(self._all(body, "Inputs"))]
        graph.outputs = [self._spec(index) for index in dict.fromkeys(self._all(body, "Outputs"))]
        stated = normalizations(model, graph.subgraph)
        graph.normalizations = {spec.name: stated[at] for at, spec in enumerate(graph.inputs) if at in stated}
        self._inner_names = {graph.subgraph: self.names}
        self._add_nodes(graph.subgraph)
        about = {"description": _text(model.Description()), "signatures": ", ".join(signatures)}
        graph.metadata = {key: value for key, value in about.items() if value}
        if len(signatures) > 1 and signature is None:
            graph.notices.add(
                "several-signatures",
                f"The model has the signatures {', '.join(signatures)}, and {_text(chosen.SignatureKey())} is used. "
                "Choose with --signature NAME.",
            )

    def _all(self, table: Any, field: str) -> list[Any]:
        count = getattr(table, f"{field}Length")()
        if count * 4 > self._size:
            raise ValueError("a vector is longer than the file")
        return [getattr(table, field)(at) for at in range(count)]

    def _choose(self, signatures: dict[str, Any], asked: str | None) -> tuple[Any, int]:
        """A signature and its subgraph. A number names a subgraph, whose tensors then keep their own names."""
        count = self._model.SubgraphsLength()
        if not count:
            raise ValueError("it has no graph")
        if asked is None and signatures:
            asked = "serving_default" if "serving_default" in signatures else next(iter(signatures))
        if asked is None:
            return None, 0
        if asked in signatures:
            return signatures[asked], range(count)[signatures[asked].SubgraphIndex()]
        if not (asked.isdecimal() and int(asked) < count):
            choices = suggestion(asked, [*signatures, *map(str, range(min(count, 4)))])
            raise UsageError(f"{self._path} has no signature or subgraph '{asked}'. {choices}")
        return None, int(asked)

    def _add_tensor(self, name: str, tensor: Any) -> None:
        graph, dtype, shape = self.graph, self._types.get(tensor.Type(), ""), tuple(self._all(tensor, "Shape"))
        if (found := tensor.Quantization()) and found.ScaleLength() and dtypes.is_integer(dtype):
            zero_point = np.array(found.ZeroPointAsNumpy() if found.ZeroPointLength() else [0])
            graph.scalings[name] = Quantization(np.array(found.ScaleAsNumpy()), zero_point, found.QuantizedDimension())
        if tensor.IsVariable():
            graph.traits.add(VARIABLES)
        buffer = self._model.Buffers(tensor.Buffer()) if 0 < tensor.Buffer() < self._model.BuffersLength() else None
        if buffer is None or not (buffer.DataLength() or buffer.Size()):
            graph.shapes[name] = self._free_shape(tensor)
            return
        data = buffer.DataAsNumpy() if buffer.DataLength() else np.zeros(0, np.uint8)
        if buffer.Offset() + buffer.Size() > self._size:
            raise ValueError("its weights are cut off")
        constant = graph.constants[name] = Constant(dtype, shape)
        graph.parameters += math.prod(shape)
        is_plain = dtype in dtypes.NUMBER and dtype != "string" and not dtypes.is_exotic(dtype)
        if is_plain and _SMALL >= data.size == dtypes.byte_count(dtype, math.prod(shape)):
            constant.values = data.copy().view(dtype).reshape(shape)

    def _free_shape(self, tensor: Any) -> tuple[int | None, ...]:
        sizes = self._all(tensor, "ShapeSignature") or self._all(tensor, "Shape")
        return tuple(None if size < 0 else size for size in sizes)

    def _spec(self, index: int) -> Spec:
        name, own_name, tensor = self.names[index], self._own_names[index], self._tensors[index]
        dtype = self._types.get(tensor.Type(), "")
        if dtype not in dtypes.NUMBER or dtypes.is_exotic(dtype):
            raise UsageError(f"'{name}' of {self._path} has the type {dtype}, which LiteRT cannot pass to Python.")
        return Spec(name, dtype, self._free_shape(tensor), alias=own_name if own_name != name else "", index=index)

    def _names_in(self, subgraph: int) -> list[str]:
        if subgraph in self._inner_names:
            return self._inner_names[subgraph]
        tensors = self._all(self._model.Subgraphs(subgraph), "Tensors")
        return [f"subgraph {subgraph}/{name}" for name in _distinct([_text(each.Name()) for each in tensors])]

    def node_names(self, subgraph: int) -> list[str]:
        """A node has the name of its first output."""
        names, operators = self._names_in(subgraph), self._all(self._model.Subgraphs(subgraph), "Operators")
        return [names[each.Outputs(0)] if each.OutputsLength() else "" for each in operators]

    def _add_nodes(self, subgraph: int, *, ends_loop: bool = False) -> None:
        graph, names, built_in = self.graph, self._names_in(subgraph), _names_of(schema().BuiltinOperator)
        # TensorFlow 2.3 and earlier wrote only the field that is now deprecated.
        kinds = [
            _text(each.CustomCode()) or built_in.get(max(each.BuiltinCode(), each.DeprecatedBuiltinCode()), "UNKNOWN")
            for each in self._all(self._model, "OperatorCodes")
        ]
        for operator in self._all(self._model.Subgraphs(subgraph), "Operators"):
            kind = kinds[operator.OpcodeIndex()]
            inputs, outputs = (
                [names[at] if at >= 0 else "" for at in self._all(operator, side)] for side in ("Inputs", "Outputs")
            )
            graph.operators[kind] += 1
            if kind in ("VAR_HANDLE", "ASSIGN_VARIABLE"):
                graph.traits.add(VARIABLES)
            node = Node(_AS_IN_ONNX.get(kind, kind), inputs, outputs, next(iter(outputs), ""))
            node.is_nested = subgraph != graph.subgraph
            if ends_loop:
                node.attributes["ends_loop"] = 1
            _arrange_as_in_onnx(node, kind, operator)
            graph.nodes.append(node)
            if kind == "WHILE" and (loop := _options(operator, "While")):
                self._add_subgraph(loop.CondSubgraphIndex(), inputs, ends_loop=True)
                self._add_subgraph(loop.BodySubgraphIndex(), inputs)
            elif kind == "IF" and (branches := _options(operator, "If")):
                self._add_subgraph(branches.ThenSubgraphIndex(), inputs[1:])
                self._add_subgraph(branches.ElseSubgraphIndex(), inputs[1:])

    def _add_subgraph(self, subgraph: int, given: list[str], *, ends_loop: bool = False) -> None:
        """Its inputs are joined to what it is `given`, so that an input of the model can be followed into it."""
        body = self._model.Subgraphs(range(self._model.SubgraphsLength())[subgraph])
        names = self._names_in(subgraph)
        pairs = zip(given, self._all(body, "Inputs"), strict=False)
        self.graph.nodes += [Node("Identity", [outer], [names[at]], is_nested=True) for outer, at in pairs]
        if subgraph not in self._inner_names:
            self._inner_names[subgraph] = names
            for name, tensor in zip(names, self._all(body, "Tensors"), strict=True):
                self._add_tensor(name, tensor)
            self._add_nodes(subgraph, ends_loop=ends_loop)


def _options(operator: Any, kind: str) -> Any:
    if not (table := operator.BuiltinOptions()):
        return None
    options = getattr(schema(), f"{kind}Options")()
    options.Init(table.Bytes, table.Pos)
    return options


def _arrange_as_in_onnx(node: Node, kind: str, operator: Any) -> None:
    if kind == "EMBEDDING_LOOKUP":
        node.inputs.reverse()
    elif kind == "FULLY_CONNECTED":
        node.attributes["transB"] = 1
    elif node.op == "Conv":
        node.attributes["channels_last"] = 1
    elif node.op == "Resize":
        node.inputs[1:1] = ["", ""]
    elif kind in ("GATHER", "CONCATENATION") and (options := _options(operator, kind.title())):
        node.attributes["axis"] = options.Axis()


def _distinct(names: list[str], first: Collection[int] = ()) -> list[str]:
    """A file need not name its tensors, nor name them differently. Those in `first` have the first claim."""
    taken: set[str] = set()
    distinct = list(names)
    for index in sorted(range(len(names)), key=lambda index: index not in first):
        if not names[index] or names[index] in taken:
            distinct[index] = f"{names[index] or 'tensor'}#{index}"
        taken.add(distinct[index])
    return distinct
