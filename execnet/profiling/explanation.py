"""What changed between two profiles: which kernels compute the same thing, and which of them really differ."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..graph.differences import differences
from ..graph.matching import Dataflow, match
from ..graph.structure import Graph
from ..results.records import Change, Explanation
from .diagnosis import Symptom, behind_slowdown
from .kernels import KernelTimes
from .origins import Key, Origins

# A difference is named only if it is this large in most pairs of runs, and between the two fastest runs too. Loading a
# model again can by itself move one node's time by a tenth.
_SHARE_OF_THE_NODE = 0.2
_SHARE_OF_THE_MODEL = 0.004
_LEAST_MS = 0.002
_PAIRS_THAT_MAY_DISAGREE = 0.25
_FEWEST_PAIRS = 3


@dataclass
class Profiled:
    name: str
    times: KernelTimes
    graph: Graph | None
    """As its file has it."""
    parts: dict[str, Graph] = field(default_factory=dict)
    """If that is a decoder's: the graphs of the model's other files, by role."""
    symptoms: list[Symptom] = field(default_factory=list)

    @property
    def own_kernels(self) -> dict[Key, np.ndarray]:
        """Those of the other parts have their role before their names."""
        others = tuple(f"{role}: " for role in self.parts)
        return {key: ms for key, ms in self.times.ms.items() if not key[0].startswith(others)}


Group = tuple[list[Key], list[Key]]
"""The baseline's and the candidate's kernels that together compute the same tensors."""


def explain(baseline: Profiled, candidate: Profiled) -> Explanation:
    """The clear differences come first, and among them the largest slowdown."""
    times = baseline.times, candidate.times
    graph_changes: dict[str, list[str]] = {}
    labels: list[dict[Key, str]] = [{}, {}]
    links = [(key, key) for key in times[0].ms if key in times[1].ms]
    helpers: list[dict[Key, Key]] = [{}, {}]
    if baseline.graph and candidate.graph:
        flows = Dataflow(baseline.graph), Dataflow(candidate.graph)
        pairs = match(*flows)
        graph_changes = differences(*flows, pairs)
        if baseline.parts or candidate.parts:
            graph_changes = _by_part(baseline, candidate, graph_changes)
        sides = zip((baseline, candidate), flows, strict=True)
        origins = [Origins(side.own_kernels, flow, side.times.executed) for side, flow in sides]
        helpers = [each.helpers for each in origins]
        known = [each.values.keys() | each.helpers.keys() for each in origins]
        links = [(old, new) for old, new in links if old not in known[0] and new not in known[1]]
        links += _same_values(origins[0], origins[1], pairs)
        labels = [_labels(each, flow) for each, flow in zip(origins, flows, strict=True)]
    groups = _groups(times, links, helpers)
    judge = _Judge(*times)
    nodes = [judge.change(group, *_described(group, times, labels)) for group in groups]
    for change in nodes:
        change.graph_change = next((text for text, names in graph_changes.items() if change.name in names), "")
    if any(each.are_numbered for each in times) and list(times[0].ms) != list(times[1].ms):
        for change in nodes:  # a number may now stand for another kernel, so only the operators can be trusted
            change.clear = False
    operators = [judge.change(group, name, name, "") for name, group in _by_operator(times).items()]
    matched = [change for change in nodes if change.baseline_ms is not None and change.candidate_ms is not None]
    share = min(
        sum(getattr(each, side) for each in matched) / (sum(getattr(each, side) or 0 for each in nodes) or 1)
        for side in ("baseline_ms", "candidate_ms")
    )
    added = [
        (new, (each.candidate_ms or 0) - (each.baseline_ms or 0)) for (_, new), each in zip(groups, nodes, strict=True)
    ]
    known_causes = behind_slowdown(baseline.symptoms, candidate.symptoms, added)
    ranked = _ranked(operators), _ranked(nodes)
    return Explanation(baseline.name, candidate.name, *ranked, [*graph_changes], share, known_causes)


def _by_part(baseline: Profiled, candidate: Profiled, of_the_decoder: dict[str, list[str]]) -> dict[str, list[str]]:
    """The graph changes of every part that both have. A part that is as it was goes last."""
    changes = {f"Decoder: {text}": names for text, names in of_the_decoder.items()}
    for role in sorted(baseline.parts.keys() & candidate.parts.keys()):
        flows = Dataflow(baseline.parts[role]), Dataflow(candidate.parts[role])
        for text, names in differences(*flows, match(*flows)).items():
            changes[f"{role.capitalize()}: {text}"] = [f"{role}: {name}" for name in names]
    return dict(sorted(changes.items(), key=lambda each: "the same nodes" in each[0]))


def _ranked(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda each: (not each.clear, (each.baseline_ms or 0) - (each.candidate_ms or 0)))


def _same_values(baseline: Origins, candidate: Origins, pairs: dict[str, str]) -> Iterable[tuple[Key, Key]]:
    """Kernels that end in the same value are paired. Each other one joins the kernel that has absorbed its value."""
    back = {new: old for old, new in pairs.items()}
    for key, values in baseline.values.items():
        if other := candidate.owners.get(pairs.get(values[0], "")):
            yield key, other
    for key, values in candidate.values.items():
        if other := baseline.owners.get(back.get(values[0], "")):
            yield other, key


def _labels(origins: Origins, flow: Dataflow) -> dict[Key, str]:
    """The name that the user's own graph has for each kernel."""
    own_names = {node.name for node in flow.graph.nodes}
    labels = {}
    for key, values in origins.values.items():
        value = values[0]
        # A fused kernel is known by the node that does its work, and not by the activation that ends it.
        while value in flow.nodes and not flow.weights_of(value):
            earlier = [each for each in flow.inputs_of(value) if origins.owners.get(each) == key and each in flow.nodes]
            if not earlier:
                break
            value = earlier[0]
        labels[key] = key[0] if key[0] in own_names else flow.label(value)
    return labels


def _groups(times: Sequence[KernelTimes], links: list[tuple[Key, Key]], helpers: list[dict[Key, Key]]) -> list[Group]:
    leaders = {(side, key): (side, key) for side in (0, 1) for key in times[side].ms}

    def leader(member: tuple[int, Key]) -> tuple[int, Key]:
        while leaders[member] != member:
            leaders[member] = leaders[leaders[member]]
            member = leaders[member]
        return member

    joins = [((0, old), (1, new)) for old, new in links]
    joins += [((side, helper), (side, served)) for side in (0, 1) for helper, served in helpers[side].items()]
    for first, second in joins:
        leaders[leader(first)] = leader(second)
    groups: dict[tuple[int, Key], Group] = defaultdict(lambda: ([], []))
    for side, key in list(leaders):
        groups[leader((side, key))][side].append(key)
    return list(groups.values())


def _by_operator(times: Sequence[KernelTimes]) -> dict[str, Group]:
    groups: dict[str, Group] = defaultdict(lambda: ([], []))
    for side in (0, 1):
        for key in times[side].ms:
            groups[key[1]][side].append(key)
    return groups


def _described(group: Group, times: Sequence[KernelTimes], labels: Sequence[dict[Key, str]]) -> tuple[str, str, str]:
    """Its name, its operator, and the baseline's operator if that is another. Its slowest kernel stands for it."""
    main = {
        side: max(keys, key=lambda key: (key in labels[side], times[side].ms[key].sum()))
        for side, keys in enumerate(group)
        if keys
    }
    side = max(main)
    earlier = main[0][1] if len(main) == 2 and main[0][1] != main[1][1] else ""
    return labels[side].get(main[side], main[side][0]), main[side][1], earlier


class _Judge:
    """Run N of one side is paired with run N of the other: they had the same inputs, and followed one another."""

    def __init__(self, baseline: KernelTimes, candidate: KernelTimes) -> None:
        self._times = baseline, candidate
        self._runs = min(len(baseline.shapes), len(candidate.shapes))
        # Runs on other shapes are judged apart, since a change may slow down only one of them.
        counts = Counter(baseline.shapes[: self._runs])
        kinds = np.array([kind if counts[kind] >= _FEWEST_PAIRS else -1 for kind in baseline.shapes[: self._runs]])
        self._kinds = [kinds == kind for kind in np.unique(kinds)]
        self._model_ms = self._typical(self._total(0, baseline.ms))

    def _total(self, side: int, keys: Iterable[Key]) -> np.ndarray:
        return sum((self._times[side].ms[key][: self._runs] for key in keys), np.zeros(self._runs))

    def _typical(self, ms: np.ndarray) -> float:
        """Disturbances only ever add time, so the lower quartile is steadier than the median."""
        return sum(float(np.quantile(ms[kind], 0.25) * kind.mean()) for kind in self._kinds)

    def change(self, group: Group, name: str, operator: str, baseline_operator: str) -> Change:
        before, after = self._total(0, group[0]), self._total(1, group[1])
        old, new = self._typical(before), self._typical(after)
        clear = abs(new - old) >= _SHARE_OF_THE_MODEL * self._model_ms and any(
            _stands_clear(before[kind], after[kind]) if new > old else _stands_clear(after[kind], before[kind])
            for kind in self._kinds
        )
        return Change(name, operator, old if group[0] else None, new if group[1] else None, clear, baseline_operator)


def _stands_clear(faster: np.ndarray, slower: np.ndarray) -> bool:
    if not faster.any():
        return bool(slower.any())
    least = max(_LEAST_MS, _SHARE_OF_THE_NODE * float(faster.min()))
    in_most_pairs = np.quantile(slower - faster, _PAIRS_THAT_MAY_DISAGREE) >= least
    return bool(len(faster) >= _FEWEST_PAIRS and in_most_pairs and slower.min() - faster.min() >= least)
