"""From a runtime's trace to each node's own time."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.structure import Graph
from ..results.records import Cost, Profile, ProfiledShape
from ..runtimes.traces import Kernel, Trace
from ..support.errors import ModelError

_TRACED_EVENTS = 5000


@dataclass
class _Kernel(Kernel):
    own: int
    """Its duration without the kernels of its subgraphs."""


@dataclass
class KernelTimes:
    """Each kernel's own time in each run, by its name and operator, in the order in which they first ran."""

    ms: dict[tuple[str, str], np.ndarray]
    shapes: list[int]
    """For each run, a number that is the same for runs whose kernels had the same shapes."""
    executed: Graph | None
    are_numbered: bool = False


def kernel_times(trace: Trace, warm_ups: int) -> KernelTimes:
    runs, kernels = _by_run(trace, warm_ups)
    ms: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(runs)))
    kinds: dict[frozenset[tuple[str, str]], int] = {}
    shapes = []
    for run, inside in enumerate(kernels):
        _take_out_nested(inside)
        for kernel in inside:
            ms[kernel.name, kernel.operator][run] += kernel.own / 1e3
        shapes.append(kinds.setdefault(frozenset((each.name, each.shapes) for each in inside), len(kinds)))
    return KernelTimes(dict(ms), shapes, trace.executed, trace.has_numbered_kernels)


def _by_run(trace: Trace, warm_ups: int) -> tuple[list[tuple[int, int]], list[list[_Kernel]]]:
    runs = trace.inferences[warm_ups:]
    if not runs:
        raise ModelError(
            "The runtime's profile holds no whole inference: the model makes too many events. Use smaller inputs."
        )
    starts = [start for start, _ in runs]
    kernels: list[list[_Kernel]] = [[] for _ in runs]
    for each in trace.kernels:
        index = bisect.bisect_right(starts, each.start) - 1
        if index >= 0 and each.start <= sum(runs[index]):
            kernels[index].append(_Kernel(**vars(each), own=each.duration))
    return runs, kernels


def attribute(trace: Trace, warm_ups: int, unprofiled_ms: float, *, trim: bool) -> Profile:
    """With `trim`, the slowest quarter of the runs is left out as disturbed."""
    runs, kernels = _by_run(trace, warm_ups)
    starts = [start for start, _ in runs]
    kept = sorted(range(len(runs)), key=lambda index: runs[index][1])[: len(runs) - (len(runs) // 4 if trim else 0)]
    covered = sum(_take_out_nested(kernels[index]) for index in kept)
    nodes = _node_costs([kernel for index in kept for kernel in kernels[index]], len(kept))
    profiled_ms = sum(runs[index][1] for index in kept) / len(kept) / 1e3
    traced: list[tuple[str, str, int, int, int]] = []
    for (start, duration), inside in zip(runs, kernels, strict=True):
        if not traced or len(traced) + len(inside) < _TRACED_EVENTS:
            traced.append(("inference", "", inside[0].thread if inside else 0, start - starts[0], duration))
            traced += [(k.name, k.operator, k.thread, k.start - starts[0], k.duration) for k in inside[:_TRACED_EVENTS]]
    outside_ms = max(0.0, profiled_ms - covered / len(kept) / 1e3)
    kernels_ms = sum(node.ms for node in nodes)
    times = (profiled_ms, unprofiled_ms, kernels_ms, outside_ms)
    return Profile(len(kept), *times, _by_operator(nodes), nodes, traced, trace.has_launch_times)


def split_by_shape(profile: Profile, trace: Trace, warm_ups: int, names: Sequence[str], groups: Sequence[int]) -> None:
    """Add each shape's own times, and give the nodes the shapes of one run. `groups` indexes `names`, by run."""
    runs, kernels = _by_run(trace, warm_ups)
    groups = groups[: len(runs)]
    for inside in kernels:
        _take_out_nested(inside)
    shapes: dict[tuple[str, str], str] = {}
    for group in sorted(set(groups)):
        own = [index for index, each in enumerate(groups) if each == group]
        nodes = _node_costs([kernel for index in own for kernel in kernels[index]], len(own))
        ms = sum(runs[index][1] for index in own) / len(own) / 1e3
        profile.shapes.append(ProfiledShape(names[group], len(own), ms, _by_operator(nodes)))
        shapes = {(node.name, node.operator): node.shapes for node in nodes}
    for node in profile.nodes:
        node.shapes = shapes.get((node.name, node.operator), "")


def _take_out_nested(kernels: list[_Kernel]) -> int:
    """Leave each kernel its own time, and return how long any kernel was running."""
    kernels.sort(key=lambda kernel: (kernel.start, -kernel.duration))
    open_by_thread: dict[int, list[_Kernel]] = defaultdict(list)
    covered = covered_until = 0
    for kernel in kernels:
        end, around = kernel.start + kernel.duration, open_by_thread[kernel.thread]
        while around and around[-1].start + around[-1].duration <= kernel.start:
            around.pop()
        if around:
            around[-1].own = max(0, around[-1].own - kernel.duration)
        around.append(kernel)
        covered += max(0, end - max(covered_until, kernel.start))
        covered_until = max(covered_until, end)
    return covered


def _node_costs(kernels: list[_Kernel], runs: int) -> list[Cost]:
    costs: dict[tuple[str, str], Cost] = {}
    for kernel in kernels:
        key = (kernel.name, kernel.operator)
        if key not in costs:
            costs[key] = Cost(*key, 0.0, 0.0, kernel.provider, kernel.shapes)
        costs[key].ms += kernel.own / 1e3 / runs
        costs[key].calls += 1
    for cost in costs.values():
        cost.calls /= runs
    return sorted(costs.values(), key=lambda cost: -cost.ms)


def _by_operator(nodes: list[Cost]) -> list[Cost]:
    costs: dict[tuple[str, str], Cost] = {}
    for node in nodes:
        cost = costs.setdefault(
            (node.operator, node.provider), Cost(node.operator, node.operator, 0.0, 0.0, node.provider)
        )
        cost.ms += node.ms
        cost.calls += node.calls
    return sorted(costs.values(), key=lambda cost: -cost.ms)
