"""A few lines' way to an ONNX model, for the examples, the benchmarks and the tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, opset: int = 17) -> None:
        self.opsets = {"": opset}
        self.graph = helper.make_graph([], "graph", [], [])
        self._draw = np.random.default_rng(0)

    def input(self, name: str, shape: Sequence[Any] | None, dtype: Any = np.float32) -> str:
        self.graph.input.append(_described(name, shape, dtype))
        return name

    def output(self, name: str, source: str, shape: Sequence[Any] | None = None, dtype: Any = np.float32) -> None:
        self.graph.node.append(helper.make_node("Identity", [source], [name]))
        self.graph.output.append(_described(name, shape, dtype))

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self._draw.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

    def node(self, operator: str, *inputs: Any, name: str = "", domain: str = "", **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        name = name or f"{operator}_{len(self.graph.node)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(operator, names, [f"{name}_out"], name, domain=domain, **attributes))
        self.opsets.setdefault(domain, 1)
        return f"{name}_out"

    def model(self, description: str = "") -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10, doc_string=description)

    def save(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), path)
        return path


def _described(name: str, shape: Sequence[Any] | None, dtype: Any) -> onnx.ValueInfoProto:
    if isinstance(dtype, onnx.TypeProto):
        return helper.make_value_info(name, dtype)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def layers(path: Path, count: int, width: int, batch: int | str = 1) -> Path:
    """A chain of MatMul and Relu with one set of weights, whose time is in proportion to `count`."""
    graph = Builder()
    x, weights = graph.input("x", [batch, width]), graph.constant(np.eye(width, dtype=np.float32))
    for layer in range(count):
        x = graph.node("Relu", graph.node("MatMul", x, weights, name=f"layer_{layer}"))
    graph.output("y", x, [batch, width])
    return graph.save(path)
