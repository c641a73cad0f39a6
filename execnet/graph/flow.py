"""Following a tensor through the graph."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..tensors.spec import Dim
from .structure import Graph, Node

# Operators whose output holds the values of their first input, rearranged or converted.
RESHAPING = frozenset({"Identity", "Cast", "CastLike", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand"})
CARRYING = RESHAPING | {
    *("Transpose", "Tile", "Slice", "Gather", "GatherND", "GatherElements", "Split", "Pad", "Compress", "Abs"),
    *("ReduceMax", "ReduceMin", "OptionalGetElement", "SequenceAt", "Floor", "Ceil", "Round"),
}
# Operators whose output has the shape of their input, give or take broadcasting.
ELEMENTWISE = frozenset(
    {"Identity", "Cast", "Add", "Sub", "Mul", "Div", "Relu", "Clip", "QuantizeLinear", "DequantizeLinear"}
    | {"DynamicQuantizeLinear", "Dropout", "Tanh", "Sigmoid", "BatchNormalization", "Scaler", "Normalizer"}
)
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Use(NamedTuple):
    """A node that takes the followed tensor."""

    node: Node
    slot: int
    path: tuple[Node, ...]
    """The nodes passed on the way."""


class Flow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.producers: dict[str, Node] = {name: node for node in graph.nodes for name in node.outputs}
        self.consumers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        for node in graph.nodes:
            for slot, name in enumerate(node.inputs):
                self.consumers[name].append((node, slot))
        self._inputs = {spec.name: spec for spec in graph.inputs}

    @cached_property
    def output_sources(self) -> set[str]:
        """The tensors that the graph's outputs are copies of, also in each branch of an If."""
        names = {self.origin(output.name, ("Identity", "Cast")) for output in self.graph.outputs}
        names |= {output.name for output in self.graph.outputs}
        return names | {
            node.inputs[0] for node in self.graph.nodes if node.op == "Identity" and node.outputs[0] in names
        }

    @cached_property
    def output_shapes(self) -> set[tuple[Dim, ...] | None]:
        return {output.shape for output in self.graph.outputs}

    def uses(self, name: str, through: Collection[str], depth: int = 24) -> Iterator[Use]:
        """Nearest first."""
        waiting: deque[tuple[str, tuple[Node, ...]]] = deque([(name, ())])
        seen = {name}
        while waiting:
            current, path = waiting.popleft()
            for node, slot in self.consumers.get(current, ()):
                yield Use(node, slot, path)
                if node.op in through and len(path) < depth and self._passes(node, slot):
                    fresh = [each for each in node.outputs[: None if node.op == "Split" else 1] if each not in seen]
                    seen.update(fresh)
                    waiting.extend((each, (*path, node)) for each in fresh)

    def _passes(self, node: Node, slot: int) -> bool:
        if node.op in ("Add", "Sub", "Mul", "Div"):
            return len(node.inputs) == 2 and self.origin(node.inputs[1 - slot]) in self.graph.constants
        return slot > 0 if node.op == "Where" else slot == 0 or node.op == "Concat"

    def origin(self, name: str, through: Collection[str] = RESHAPING) -> str:
        """The tensor that `name` is a mere rearrangement of."""
        for _ in range(32):
            node = self.producers.get(name)
            if node is None or node.op not in through or not node.inputs:
                break
            name = node.inputs[0]
        return name

    def values(self, node: Node, slot: int) -> np.ndarray | None:
        """A node's input, if it is a small constant."""
        constant = self.graph.constants.get(self.origin(node.inputs[slot])) if slot < len(node.inputs) else None
        return None if constant is None else constant.values

    def source(self, node: Node, slot: int) -> str:
        """The tensor whose shape a node's input has."""
        name = node.inputs[slot] if slot < len(node.inputs) else ""
        return self.origin(name, ("Identity", "Cast", "DequantizeLinear", "QuantizeLinear", "Relu", "Softmax"))

    def shape(self, node: Node, slot: int) -> tuple[Dim, ...] | None:
        name = self.source(node, slot)
        if name in self.graph.constants:
            return self.graph.constants[name].shape
        producer = self.producers.get(name)
        if producer and producer.op == "ConstantOfShape" and (sizes := self.values(producer, 0)) is not None:
            return tuple(sizes.reshape(-1).tolist())
        return self._inputs[name].shape if name in self._inputs else self.graph.shapes.get(name)


def is_repeatable(graph: Graph) -> bool:
    """Whether the same inputs surely give outputs of the same shapes."""
    known = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
    return not any(
        node.op.startswith(_RANDOM) or node.op == "Sampling" or node.domain not in known for node in graph.nodes
    )
