"""Which of the known causes a profile shows, and which of those account for a slowdown."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..graph.flow import Flow
from ..graph.model_file import ModelFile
from ..graph.structure import Graph, Node
from ..results.records import KnownCause, Profile
from ..runtimes.onnx import CPU_PROVIDER
from ..runtimes.traces import Kernel, Trace
from ..settings import Settings
from .known_causes import KNOWN_CAUSES, Entry, Step
from .origins import Key, nodes_of

_LEAST_SHARE = 0.1
_LEAST_SHARE_OF_A_SLOWDOWN = 0.25
_NOISE = 0.1  # loading a model again can move a node's time by this much
_AGAINST_FUSION = {"session.disable_quant_qdq", "optimization.disable_specified_optimizers"}


class Symptom(NamedTuple):
    """A cause whose sign a profile shows, however little time it takes."""

    cause: KnownCause
    kernels: frozenset[Key]


def needs_executed_graph(model: ModelFile) -> bool:
    """The runtime renames and merges the nodes of a statically quantized model. Saving its graph copies the weights."""
    return bool(model.graph and any(node.op in ("QuantizeLinear", "QLinearConv") for node in model.graph.nodes))


def symptoms(profile: Profile, trace: Trace, warm_ups: int, model: ModelFile, settings: Settings) -> list[Symptom]:
    """The costliest first."""
    total_ms = profile.kernels_ms + profile.outside_ms
    if profile.has_launch_times or not total_ms:
        return []
    graphs = {f"{role}: ": part.graph for role, part in model.parts.items()} | {"": trace.executed or model.graph}
    began = trace.inferences[warm_ups][0]
    steps = list(_steps([each for each in trace.kernels if each.start >= began], graphs))
    durations: Counter[Key] = Counter()
    for key, step in steps:
        durations[key] += step.kernel.duration
    found = []
    for entry in (each for each in KNOWN_CAUSES if _applies(each, settings)):
        # A node may show a sign on only some of its shapes.
        parts: dict[Key, float] = {}
        for key, step in steps:
            if step.kernel.duration and entry.sign(step):
                parts[key] = parts.get(key, 0) + step.kernel.duration / durations[key]
        if ms := sum(node.ms * parts.get((node.name, node.operator), 0) for node in profile.nodes):
            found.append(Symptom(KnownCause(entry.code, entry.cause, entry.cure, ms, ms / total_ms), frozenset(parts)))
    return sorted(found, key=lambda each: -each.cause.ms)


def _applies(entry: Entry, settings: Settings) -> bool:
    session = settings.session
    is_fused = session.optimization_level in ("extended", "all") and not any(
        each.name in _AGAINST_FUSION and each.value != "0" for each in session.session_config
    )
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return (is_x86 or not entry.only_on_x86) and (is_fused or not entry.only_after_fusion)


def _steps(kernels: Sequence[Kernel], graphs: dict[str, Graph | None]) -> Iterator[tuple[Key, Step]]:
    """One for each node and shape, with the duration of all its calls. `graphs` are by the start of kernels' names."""
    merged: dict[tuple[str, str, str], Kernel] = {}
    for each in kernels:
        if (each.name, each.operator, each.shapes) not in merged:
            merged[each.name, each.operator, each.shapes] = replace(each, duration=0)
        merged[each.name, each.operator, each.shapes].duration += each.duration
    for prefix, graph in graphs.items():
        own = [each for each in merged.values() if next(filter(each.name.startswith, graphs)) == prefix]
        flow = Flow(graph or Graph())
        nodes = nodes_of(dict.fromkeys((each.name.removeprefix(prefix), each.operator) for each in own), flow.graph)
        for kernel in (each for each in own if each.provider == CPU_PROVIDER):
            node = nodes.get((kernel.name.removeprefix(prefix), kernel.operator))
            if node is None or node.op != kernel.operator:  # a fused kernel may keep the name of a node it replaced
                node = Node(kernel.operator, [], [])
            yield (kernel.name, kernel.operator), Step(kernel, node, flow)


def worth_naming(found: Sequence[Symptom]) -> list[KnownCause]:
    return [each.cause for each in found if each.cause.share >= _LEAST_SHARE]


def behind_slowdown(
    baseline: Sequence[Symptom], candidate: Sequence[Symptom], added: Sequence[tuple[list[Key], float]]
) -> list[KnownCause]:
    """`added` has groups of the candidate's kernels, each with the ms that it takes beyond what it replaces."""
    slowdown_ms = sum(ms for _, ms in added)
    earlier = {each.cause.code: each for each in baseline}
    found = []
    for cause, kernels in candidate:
        share, ms = cause.share, cause.ms
        if before := earlier.get(cause.code):
            # Neither the same nodes becoming slower, nor a model that has only grown, is this cause's doing.
            share = share - before.cause.share if len(kernels) > len(before.kernels) else 0
            ms -= before.cause.ms
        added_ms = min(ms, sum(each for group, each in added if not kernels.isdisjoint(group)))
        least_ms = max(_LEAST_SHARE_OF_A_SLOWDOWN * slowdown_ms, _NOISE * cause.ms)
        if slowdown_ms > 0 and share >= _LEAST_SHARE and added_ms >= least_ms:
            found.append(cause)
    return found
