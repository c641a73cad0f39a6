"""A graph in Graphviz's language."""

from .structure import Graph


def dot(graph: Graph) -> str:
    lines = ["digraph Optimized {", "  node [shape=box];"]
    makers = {spec.name: f"input{at}" for at, spec in enumerate(graph.inputs)}
    lines += [f"  {node} [shape=oval, label={_label(name)}];" for name, node in makers.items()]
    for at, each in enumerate(graph.nodes):
        makers |= dict.fromkeys(filter(None, each.outputs), f"node{at}")
        lines.append(f"  node{at} [label={_label(each.op, each.name)}];")
    takers = [(name, f"node{at}") for at, each in enumerate(graph.nodes) for name in each.inputs]
    for at, spec in enumerate(graph.outputs):
        lines.append(f"  output{at} [shape=oval, label={_label(spec.name)}];")
        takers.append((spec.name, f"output{at}"))
    lines += [f"  {makers[name]} -> {taker};" for name, taker in takers if name in makers]
    return "\n".join([*lines, "}", ""])


def _label(*lines: str) -> str:
    escaped = (" ".join(line.replace("\\", "\\\\").replace('"', '\\"').split()) for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'
