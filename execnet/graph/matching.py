"""Which tensors of two graphs are the same, after renaming, quantization or a change of some nodes.

A *value* is a computed tensor together with its copies: what Quantize, Dequantize and Identity nodes make of it.
It goes by the name of the first tensor of that chain.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .flow import Flow
from .structure import Graph, Node

COPYING = frozenset({"Identity", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Dropout"})
ACTIVATIONS = ("Relu", "Clip")
_QUANTIZED = ("Quantize", "DynamicQuantize", "QLinear", "MatMulNBits")
_FLOAT_TYPES = (1, 10, 11, 16)
# What onnxruntime's quantizer and float16 converter append to the name of a tensor.
_ADDED_ENDING = re.compile(
    r"(_output)?_quantized(_cast_output)?$|_(De)?[qQ]uantizeLinear_(Input|Output)$|_cast_to_.*$|_output_cast_?\d+$"
)
_CONVERTERS_CAST = re.compile("_cast_to_|put_cast_?[0-9]|_cast_output")
_FAMILIES = {
    **dict.fromkeys(("MatMulInteger", "MatMulNBits", "DynamicQuantizeMatMul", "Gemm", "QGemm"), "MatMul"),
    **dict.fromkeys(("ConvInteger", "FusedConv"), "Conv"),
}
_MOST_DISAGREEING = 0.05
_MAX_ALIGNED_PAIRS = 25_000_000
_ALREADY_PAIRED = 8


def family(operator: str) -> str:
    return _FAMILIES.get(operator, operator.removeprefix("QLinear"))


class Dataflow:
    """The values of one graph that depend on its inputs, in graph order."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.flow = graph, Flow(graph)
        self.value_of = {spec.name: spec.name for spec in graph.inputs}
        self.tensors: dict[str, list[str]] = {name: [name] for name in self.value_of}
        self.nodes: dict[str, Node] = {}
        """What computes each value. The graph's inputs have none."""
        self.is_quantized = bool(graph.scalings) or any(node.op.startswith(_QUANTIZED) for node in graph.nodes)
        for node in self._in_order():
            for slot, name in enumerate(node.outputs):
                if name and name not in self.value_of:
                    self._add(node, slot, name)

    def _in_order(self) -> Iterator[Node]:
        """Converters leave some files out of topological order."""
        seen: set[int] = set()
        producers = self.flow.producers
        for last in self.graph.nodes:
            stack = [(last, False)]
            while stack:
                node, is_ready = stack.pop()
                if is_ready:
                    yield node
                elif id(node) not in seen:
                    seen.add(id(node))
                    earlier = [producers[name] for name in node.inputs if name and name in producers]
                    stack += [(node, True), *((each, False) for each in reversed(earlier))]

    def _add(self, node: Node, slot: int, name: str) -> None:
        source = self.value_of.get(node.inputs[0]) if node.inputs else None
        if source is not None and self._copies(node):
            if slot == 0:  # the others are its scale and zero point
                self.value_of[name] = source
                self.tensors[source].append(name)
        elif any(each in self.value_of for each in node.inputs):
            self.value_of[name], self.tensors[name], self.nodes[name] = name, [name], node

    def _copies(self, node: Node) -> bool:
        if node.op == "Cast":
            # Converters to float16 wrap nodes in casts, and name them so. A model's own casts are computations.
            names = f"{node.inputs[0]} {node.outputs[0]}"
            return node.attributes.get("to") in _FLOAT_TYPES and _CONVERTERS_CAST.search(names) is not None
        return node.op in COPYING

    def inputs_of(self, value: str) -> list[str]:
        node = self.nodes.get(value)
        return [self.value_of[name] for name in node.inputs if name in self.value_of] if node else []

    def weights_of(self, value: str) -> list[tuple[str, tuple[int, ...]]]:
        """The type and the shape of each of its node's constants that holds more than one number."""
        names = (self.flow.origin(name, (*COPYING, "Cast")) for name in self.nodes[value].inputs)
        constants = (self.graph.constants[name] for name in names if name in self.graph.constants)
        return [(each.dtype, each.shape) for each in constants if np.prod(each.shape) > 1]

    def label(self, value: str) -> str:
        node = self.nodes.get(value)
        return node.name or value if node else value


def original_name(tensor: str) -> str:
    return _ADDED_ENDING.sub("", tensor)


def match(baseline: Dataflow, candidate: Dataflow) -> dict[str, str]:
    """For each of the baseline's values that the candidate computes too, the candidate's name for it."""
    pairs = _by_name(baseline, candidate)
    if baseline.is_quantized == candidate.is_quantized:
        pairs = _before_insertions(baseline, candidate, pairs)
    computed = [(old, new) for old, new in pairs.items() if old in baseline.nodes and new in candidate.nodes]
    disagreeing = [old for old, new in computed if family(baseline.nodes[old].op) != family(candidate.nodes[new].op)]
    # Exporters that number their tensors give the same names to other tensors after any insertion. A quantizer keeps
    # the names, but folds a node into the one before it.
    if len(disagreeing) > _MOST_DISAGREEING * len(computed) and baseline.is_quantized == candidate.is_quantized:
        pairs = {old: new for old, new in pairs.items() if old not in baseline.nodes}
    if candidate.is_quantized:
        pairs = _past_folded_activations(baseline, pairs)
    if baseline.is_quantized:
        pairs = _swapped(_past_folded_activations(candidate, _swapped(pairs)))
    taken = set(pairs.values())
    inputs = [[name for name in side.tensors if name not in side.nodes] for side in (baseline, candidate)]
    left = [name for name in inputs[0] if name not in pairs], [name for name in inputs[1] if name not in taken]
    pairs |= dict(zip(*left, strict=False))
    return pairs | {
        old: new for old, new in _aligned(baseline, candidate, pairs) if old not in pairs and new not in taken
    }


def _before_insertions(baseline: Dataflow, candidate: Dataflow, pairs: dict[str, str]) -> dict[str, str]:
    """Nodes that are inserted after another take over the name of its output, and it gets a new one."""
    taken = set(pairs.values())
    renamed = {
        (node.name, node.op): value for value, node in candidate.nodes.items() if node.name and value not in taken
    }
    moved = dict(pairs)
    for old, node in baseline.nodes.items():
        heir = candidate.nodes.get(pairs.get(old, ""))
        if heir and heir.op != node.op and (node.name, node.op) in renamed:
            moved[old] = renamed.pop((node.name, node.op))
    return moved


def _swapped(pairs: dict[str, str]) -> dict[str, str]:
    return {second: first for first, second in pairs.items()}


def _past_folded_activations(side: Dataflow, pairs: dict[str, str]) -> dict[str, str]:
    """A quantizer drops an activation that the integer range does by itself, and may keep the earlier name."""
    moved = dict(pairs)
    for value, node in side.nodes.items():
        source = side.value_of.get(node.inputs[0], "")
        if node.op in ACTIVATIONS and value not in pairs and source in moved and source in side.nodes:
            users = [user for name in side.tensors[source] for user, _ in side.flow.consumers.get(name, ())]
            if all(user is node or user.op in COPYING for user in users):
                moved[value] = moved.pop(source)
    return moved


def _by_name(baseline: Dataflow, candidate: Dataflow) -> dict[str, str]:
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for spelling in (str, original_name):
        theirs = {spelling(name): value for value, names in candidate.tensors.items() for name in names}
        for value, names in baseline.tensors.items():
            found = next((theirs[name] for name in map(spelling, names) if name in theirs), None)
            if found is not None and value not in pairs and found not in taken:
                pairs[value] = found
                taken.add(found)
    return pairs


def _aligned(baseline: Dataflow, candidate: Dataflow, known: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The best alignment of the two sequences of nodes, as a diff would find it. Only like operators are paired."""
    old, new = list(baseline.nodes), list(candidate.nodes)
    taken = set(known.values())
    if known.keys() >= set(old) or taken >= set(new) or len(old) * len(new) > _MAX_ALIGNED_PAIRS:
        return
    numbers: dict[object, int] = defaultdict(lambda: len(numbers))

    def traits(side: Dataflow, value: str) -> list[int]:
        node = side.nodes[value]
        shapes = tuple(shape for _, shape in side.weights_of(value)[:1])
        return [numbers[each] for each in ((family(node.op), node.outputs.index(value)), shapes, side.label(value))]

    ours = np.array([traits(baseline, each) for each in old])
    theirs = np.array([traits(candidate, each) for each in new])
    places, is_free = {value: place for place, value in enumerate(new)}, np.array([each not in taken for each in new])

    def gains(row: int) -> np.ndarray:
        if old[row] in known:
            return _ALREADY_PAIRED * (np.arange(len(new)) == places.get(known[old[row]], -1))
        alike = theirs == ours[row]
        found: np.ndarray = (2 + alike[:, 1:].sum(axis=1)) * (alike[:, 0] & is_free)
        return found

    scores = np.zeros((len(old) + 1, len(new) + 1), np.int32)
    for row in range(len(old)):
        scores[row + 1, 1:] = np.maximum.accumulate(np.maximum(scores[row, 1:], scores[row, :-1] + gains(row)))
    row, column = len(old), len(new)
    while row and column:
        if scores[row, column] == scores[row - 1, column]:
            row -= 1
        elif scores[row, column] == scores[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            yield old[row], new[column]
