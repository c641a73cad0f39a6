"""What changed from one graph to another, in sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ..support.units import counted, listed
from ..tensors.spec import show_shape
from .matching import Dataflow, family, original_name

_LISTED = 4
_HEAVY = ("MatMul", "Conv")


def differences(baseline: Dataflow, candidate: Dataflow, pairs: dict[str, str]) -> dict[str, list[str]]:
    """Sentences, each with the nodes that it is about."""
    sentences: dict[str, list[str]] = {text: [] for text in _of_the_whole(baseline, candidate)}
    taken, is_requantized = set(pairs.values()), baseline.is_quantized != candidate.is_quantized
    added = [value for value in candidate.nodes if value not in taken]
    removed = [value for value in baseline.nodes if value not in pairs]
    for verb, side, values in (("added", candidate, added), ("removed", baseline, removed)):
        own = [value for value in values if original_name(value) == value]
        if is_requantized and side.is_quantized:  # its scaling and casts are no news
            own = [value for value in own if family(side.nodes[value].op) in _HEAVY]
        if names := _named(side, own):
            tense = "was" if len(names) == 1 else "were"
            text = f"{counted(len(names), 'node')} {tense} {verb}: {listed(names, _LISTED)}."
            sentences[text] = [side.label(value) for value in values]
    changed = {
        text: [candidate.label(new)]
        for old, new in pairs.items()
        if old in baseline.nodes and new in candidate.nodes
        if (text := _of_a_node(baseline, old, candidate, new, is_requantized))
    }
    sentences |= dict(list(changed.items())[:_LISTED])
    if len(changed) > _LISTED:
        sentences[f"{counted(len(changed) - _LISTED, 'more node')} changed in such ways."] = []
    return sentences or {"The two graphs have the same nodes and shapes.": []}


def _of_the_whole(baseline: Dataflow, candidate: Dataflow) -> Iterator[str]:
    if baseline.is_quantized != candidate.is_quantized:
        yield f"The candidate is {'quantized' if candidate.is_quantized else 'no longer quantized'}."
    before, after = (_main_weight_type(side) for side in (baseline, candidate))
    if before and after and before != after:
        yield f"Most weights were {before} and are now {after}."
    for old, new in zip(baseline.graph.inputs, candidate.graph.inputs, strict=False):
        if old.name == new.name and (old.dtype, old.shape) != (new.dtype, new.shape):
            was, now = (f"{spec.dtype} {show_shape(spec.shape)}" for spec in (old, new))
            yield f"The input {old.name} was {was} and is now {now}."
    opsets = [side.graph.opsets.get("ai.onnx") for side in (baseline, candidate)]
    if all(opsets) and opsets[0] != opsets[1]:
        yield f"The opset was {opsets[0]} and is now {opsets[1]}."


def _main_weight_type(side: Dataflow) -> str:
    sizes = Counter[str]()
    for constant in side.graph.constants.values():
        if len(constant.shape) > 1:
            sizes[constant.dtype] += math.prod(constant.shape)
    return sizes.most_common(1)[0][0] if sizes else ""


def _named(side: Dataflow, values: Sequence[str]) -> list[str]:
    """Those with the most weights first, since they are the likeliest to matter."""
    by_node = {id(side.nodes[value]): value for value in values}

    def weight(value: str) -> tuple[bool, int]:
        is_heavy = family(side.nodes[value].op) in _HEAVY
        return is_heavy, sum(math.prod(shape) for _, shape in side.weights_of(value))

    return [
        f"{side.label(each)} ({side.nodes[each].op})" for each in sorted(by_node.values(), key=weight, reverse=True)
    ]


def _of_a_node(baseline: Dataflow, old: str, candidate: Dataflow, new: str, is_requantized: bool) -> str:
    before, after, name = baseline.nodes[old], candidate.nodes[new], candidate.label(new)
    if before.op != after.op:
        return "" if is_requantized else f"{name} was a {before.op} and is now a {after.op}."
    shapes = [[shape for _, shape in side.weights_of(value)][:1] for side, value in ((baseline, old), (candidate, new))]
    if all(shapes) and shapes[0] != shapes[1]:
        return f"{name} ({after.op}) had weights of {show_shape(shapes[0][0])}, and now has {show_shape(shapes[1][0])}."
    for key in before.attributes | after.attributes:
        values = [node.attributes.get(key, "the default") for node in (before, after)]
        if values[0] != values[1]:
            return f"{name} ({after.op}) had {key} = {str(values[0])[:40]}, and now has {str(values[1])[:40]}."
    return ""
