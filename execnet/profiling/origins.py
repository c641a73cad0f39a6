"""Which of a model's own tensors each kernel computes, after the runtime has fused, renamed and rearranged them."""

import re
from collections import defaultdict, deque
from collections.abc import Collection

from ..graph.flow import Flow
from ..graph.matching import COPYING, Dataflow, original_name
from ..graph.structure import Graph, Node

Key = tuple[str, str]
"""A kernel's name and operator."""

# Operators that a runtime folds into the node before them.
_FOLDED_BACK = frozenset(
    {"Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "BatchNormalization"}
    | {"Add", "Mul", "Max", "Min", "Reshape", "Transpose"}
)


def nodes_of(kernels: Collection[Key], graph: Graph) -> dict[Key, Node]:
    """`kernels` are in the order in which they ran. A node without a name is found by that order."""
    named = {node.name: node for node in graph.nodes if node.name}
    unnamed: dict[str, deque[Node]] = defaultdict(deque)
    for node in graph.nodes:
        if not node.name and not (node.is_nested and node.op == "Identity"):  # the reader adds those
            unnamed[node.op].append(node)
    found = {}
    for name, operator in kernels:
        if name in named:
            found[name, operator] = named[name]
        elif unnamed[operator]:
            found[name, operator] = unnamed[operator].popleft()
    return found


class Origins:
    def __init__(self, kernels: Collection[Key], written: Dataflow, executed: Graph | None) -> None:
        """`executed` is the graph as the runtime optimized it, if that is known."""
        self._written = written
        self._by_name = {node.name: value for value, node in reversed(written.nodes.items()) if node.name}
        self._by_name |= written.value_of
        nodes = nodes_of(kernels, executed or written.graph)
        self.values: dict[Key, list[str]] = {}
        """The values that each kernel is known to compute."""
        self._may_have_folded: set[Key] = set()
        for key in kernels:
            self._find_values(key, nodes.get(key))
        self.owners = {value: key for key, values in reversed(self.values.items()) for value in values}
        """For each value, the kernel that computes it or has absorbed it."""
        self._assign_fused_values()
        self.helpers = self._helpers(nodes, Flow(executed or written.graph))
        """Kernels that only convert a layout or a type, each with the kernel that it serves."""

    def _find_values(self, key: Key, node: Node | None) -> None:
        if key[1] in COPYING or key[1].startswith("Reorder"):
            return
        written = self._written
        outputs = [written.value_of[name] for name in (node.outputs if node else ()) if name in written.value_of]
        named = self._named_by(key[0])
        if not outputs and named is not None:
            outputs = [named]
            self._may_have_folded.add(key)
        if outputs:  # an integer product and its cast are steps towards the tensor that they are named for
            self.values[key] = [written.value_of.get(original_name(value), value) for value in outputs]

    def _named_by(self, name: str) -> str | None:
        """The runtime names a new node after a node or a tensor that it replaces, with an ending of its own."""
        ends = [len(name), *(match.start() for match in reversed(list(re.finditer("[_/ ]", name))))]
        return next((self._by_name[name[:end]] for end in ends if name[:end] in self._by_name), None)

    def _assign_fused_values(self) -> None:
        written = self._written
        users = defaultdict(list)
        for value, node in written.nodes.items():
            for source in written.inputs_of(value):
                users[source].append(value)
                owner = self.owners.get(source)
                if value not in self.owners and node.op in _FOLDED_BACK and owner and owner in self._may_have_folded:
                    self.owners[value] = owner
        for value in reversed(written.nodes):
            later = next((self.owners[user] for user in users[value] if user in self.owners), None)
            if value not in self.owners and later:
                self.owners[value] = later

    def _helpers(self, nodes: dict[Key, Node], flow: Flow) -> dict[Key, Key]:
        keys = {id(node): key for key, node in nodes.items()}

        def after(node: Node) -> list[Node]:
            return [user for name in node.outputs for user, _ in flow.consumers.get(name, ())]

        def before(node: Node) -> list[Node]:
            return [flow.producers[name] for name in node.inputs if name in flow.producers]

        helpers: dict[Key, Key] = {}
        for key, node in nodes.items():
            if key in self.values:
                continue
            for step in (after, before):
                near = step(node)
                for _ in range(3):
                    if served := next((keys[id(each)] for each in near if keys.get(id(each)) in self.values), None):
                        helpers.setdefault(key, served)
                    near = [further for each in near[:8] for further in step(each)]
        return helpers
