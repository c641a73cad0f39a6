"""A few lines' way to a .tflite model, for the tests and the benchmarks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class LiteBuilder:
    def __init__(self) -> None:
        self.model = schema.ModelT()
        self.model.version, self.model.buffers = 3, [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs, self.model.signatureDefs = [], [], []
        self.new_subgraph()

    def new_subgraph(self) -> None:
        self.graph = graph = schema.SubGraphT()
        graph.tensors, graph.inputs, graph.outputs, graph.operators = [], [], [], []
        self.model.subgraphs.append(graph)

    def tensor(self, name: str, shape: Sequence[int], dtype: Any = "float32", scaling: Any = None) -> int:
        """-1 is a free size, and `scaling` is a scale and a zero point."""
        tensor = schema.TensorT()
        tensor.name, tensor.type = name, getattr(schema.TensorType, str(dtype).upper())
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape)
        if scaling:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scaling[0]], [scaling[1]]
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *details: Any) -> int:
        self.graph.inputs.append(self.tensor(*details))
        return self.graph.inputs[-1]

    def output(self, *details: Any) -> int:
        self.graph.outputs.append(self.tensor(*details))
        return self.graph.outputs[-1]

    def constant(self, value: np.ndarray, scaling: Any = None) -> int:
        index = self.tensor(f"constant_{len(self.model.buffers)}", value.shape, value.dtype, scaling)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        return index

    def node(self, kind: str, inputs: Sequence[int], output: int | None, table: str = "", **options: Any) -> Any:
        """A kind that is not built in is a custom operator. `table` names the type of its options."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), 1
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), list(inputs)
        operator.outputs = [] if output is None else [output]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def sign(self, key: str, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        def listed(names: dict[str, int]) -> list[Any]:
            entries = [schema.TensorMapT() for _ in names]
            for entry, (name, index) in zip(entries, names.items(), strict=True):
                entry.name, entry.tensorIndex = name, index
            return entries

        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, len(self.model.subgraphs) - 1
        signature.inputs, signature.outputs = listed(inputs), listed(outputs)
        self.model.signatureDefs.append(signature)

    def save(self, path: Path) -> Path:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(builder.Output())
        return path


def dense_layers(path: Path, count: int, width: int = 8, dtype: str = "float32", batch: int = 1) -> Path:
    """Each layer halves its input. An integer model stands for the same real numbers as the float one."""
    graph, zero = LiteBuilder(), 128 if dtype == "uint8" else 0
    scaling = None if dtype == "float32" else (1 / 64, zero - 8)
    x = graph.input("x", [batch, width], dtype, scaling)
    identity = np.eye(width) * 0.5 if scaling is None else np.eye(width) * 32 + zero
    for layer in range(count):
        weights = graph.constant(identity.astype(dtype), scaling and (1 / 64, zero))
        bias = graph.constant(np.zeros(width, "int32" if scaling else dtype), scaling and (1 / 64**2, 0))
        make, name = (graph.output, "y") if layer == count - 1 else (graph.tensor, f"layer_{layer}")
        x = graph.node(
            "FULLY_CONNECTED", [x, weights, bias], make(name, [batch, width], dtype, scaling), "FullyConnected"
        )
    return graph.save(path)


def accumulator(path: Path) -> Path:
    """It gives the sum of all that it has been fed."""
    graph = LiteBuilder()
    for is_main in (True, False):
        if is_main:
            graph.node("CALL_ONCE", [], None, "CallOnce", initSubgraphIndex=1)
        handle = graph.node(
            "VAR_HANDLE", [], graph.tensor("handle", [], "resource"), "VarHandle", container="", sharedName="sum"
        )
        total = graph.constant(np.float32([0]))
        if is_main:
            before = graph.node("READ_VARIABLE", [handle], graph.tensor("before", [1]))
            total = graph.node("ADD", [before, graph.input("x", [1])], graph.output("y", [1]), "Add")
        graph.node("ASSIGN_VARIABLE", [handle, total], None)
        if is_main:
            graph.new_subgraph()
    return graph.save(path)
