"""`compare --layers`: where two models' outputs start to differ."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from .. import runtimes
from ..graph import quantization
from ..graph.matching import ACTIVATIONS, Dataflow, match, original_name
from ..graph.structure import Graph
from ..measuring.subject import Subject
from ..measuring.survey import Survey
from ..process import child
from ..profiling.origins import nodes_of
from ..results.records import NEWLY_NOT_FINITE, Layer, Layers
from ..support import progress
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Values, show_shape

MAX_INPUT_SETS = 32
BATCH_BYTES = 64 * 2**20
"""How much of each side's tensors is held at a time. The model is loaded and run again for each such batch."""
_VALUES_AT_A_TIME = 2**20
# Noise this far below what the model ends up with cannot matter, so a fall from even less noise counts from there.
_NEGLIGIBLE_DB = 20.0


def require_graphs(subjects: Sequence[Subject]) -> None:
    if len({runtimes.for_file(subject.path).name for subject in subjects}) > 1:
        raise UsageError(
            "--layers cannot compare models of two runtimes, whose tensors differ in layout. Leave it out."
        )
    for subject in subjects:
        _graph(subject)


def _graph(subject: Subject) -> Graph:
    graph = subject.open().graph
    if graph is None:
        raise UsageError(f"--layers cannot read the graph of {subject.source}. Give the .onnx file that it came from.")
    return graph


class _ProbeProcess:
    """One side, as it lives in its child process."""

    def __init__(self, subject: Subject, sets: list[Values]) -> None:
        self._model, self._sets = subject.open(), sets
        self._probe = runtimes.for_file(subject.path).probe(self._model, subject.settings)

    def sizes(self) -> dict[str, int]:
        """The bytes of the nodes' outputs, on the largest input set."""
        assert self._model.graph
        largest = max(self._sets, key=lambda values: sum(getattr(each, "size", 1) for each in values.values()))
        kernels = {(each.name, each.operator): each.output_bytes for each in self._probe.trace(largest).kernels}
        nodes = nodes_of(list(kernels), self._model.graph)
        return {name: kernels[key] for key, node in nodes.items() for name in node.outputs}

    def expose(self, tensors: list[str]) -> None:
        self._probe.expose(tensors)

    def run(self, input_set: int) -> Values:
        return self._probe.run(self._sets[input_set])


@dataclass
class _Sums:
    """Over all the input sets."""

    signal: float = 0.0
    other: float = 0.0
    product: float = 0.0
    noise: float = 0.0
    problem: str = ""
    is_compared: bool = False

    def add(self, baseline: np.ndarray, candidate: np.ndarray) -> None:
        self.is_compared = True
        if baseline.shape != candidate.shape:
            self.problem = f"the shapes are {show_shape(baseline.shape)} and {show_shape(candidate.shape)}"
            return
        first, second = baseline.reshape(-1), candidate.reshape(-1)
        for at in range(0, first.size, _VALUES_AT_A_TIME):
            a, b = (each[at : at + _VALUES_AT_A_TIME].astype(np.float64) for each in (first, second))
            finite = np.isfinite(a)
            if (finite & ~np.isfinite(b)).any():
                self.problem = NEWLY_NOT_FINITE
                return
            if not finite.all():
                a, b = a[finite], b[finite]
            self.signal, self.other = self.signal + float(a @ a), self.other + float(b @ b)
            self.product, self.noise = self.product + float(a @ b), self.noise + float((a - b) @ (a - b))

    @property
    def snr_db(self) -> float:
        if not self.noise:
            return math.inf
        return 10 * math.log10(max(self.signal, self.noise * 1e-10) / self.noise)

    @property
    def cosine(self) -> float:
        norms = math.sqrt(self.signal) * math.sqrt(self.other)
        return min(1.0, self.product / norms) if norms else float(not self.noise)


class _Readable:
    """The tensor that stands for a value: the last of its copies, since that is what the next nodes get."""

    def __init__(self, flow: Dataflow, value: str) -> None:
        producers = flow.flow.producers
        names = [name for name in flow.tensors[value] if name in producers and not producers[name].is_nested]
        floats = [name for name in names if producers[name].op not in ("QuantizeLinear", "DynamicQuantizeLinear")]
        floats = floats or [name for name in names if name in flow.graph.scalings]
        self.name = floats[-1] if floats else None
        self._quantization = quantization.of_output(flow.flow, self.name) if self.name else None

    def floats(self, outputs: Values) -> np.ndarray | None:
        array = outputs.get(self.name or "")
        if not isinstance(array, np.ndarray):
            return None
        if dtypes.is_float(dtypes.name_of(array)):
            return array
        return self._quantization.dequantize(array) if self._quantization else None


def compare_layers(baseline: Survey, candidate: Survey) -> Layers:
    sides = baseline, candidate
    flows = Dataflow(_graph(baseline.subject)), Dataflow(_graph(candidate.subject))
    pairs = match(*flows)
    readable = {old: (_Readable(flows[0], old), _Readable(flows[1], new)) for old, new in pairs.items()}
    values = [value for value in flows[0].tensors if value in pairs and all(each.name for each in readable[value])]
    count = min(len(each.workload.sets) for each in sides)
    chosen = range(0, count, math.ceil(count / MAX_INPUT_SETS))
    sums = {value: _Sums() for value in values}
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(child.Child(each.subject.settings))) for each in sides]
        for side, process in zip(sides, processes, strict=True):
            process.call(_ProbeProcess, side.subject, [side.workload.sets[index] for index in chosen])
        sizes = processes[0].call("sizes")
        batches = list(_batches(values, sizes))
        for number, batch in enumerate(batches):
            progress.report("comparing layers", number / len(batches))
            for place, process in enumerate(processes):
                process.call("expose", [readable[value][place].name for value in batch])
            for input_set in range(len(chosen)):
                outputs = [process.call("run", input_set) for process in processes]
                for value in batch:
                    old, new = (each.floats(found) for each, found in zip(readable[value], outputs, strict=True))
                    if old is not None and new is not None:
                        sums[value].add(old, new)
                del outputs
    compared = {value: each for value, each in sums.items() if each.is_compared}
    if not compared:
        raise UsageError("The two graphs have no floating-point tensor in common. Compare two versions of one model.")
    unmatched = sum(value not in pairs for value in flows[0].nodes)
    return Layers(baseline.name, candidate.name, len(chosen), _layers(compared, flows, pairs), unmatched)


def _batches(values: Sequence[str], sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    held, largest = 0, max(sizes.values(), default=0)
    for value in values:
        size = sizes.get(value, largest)
        if batch and held + size > BATCH_BYTES:
            yield batch
            batch, held = [], 0
        batch.append(value)
        held += size
    if batch:
        yield batch


def _layers(sums: dict[str, _Sums], flows: Sequence[Dataflow], pairs: dict[str, str]) -> list[Layer]:
    baseline, candidate = flows
    snr = {value: each.snr_db for value, each in sums.items() if not each.problem}
    finite = [each for each in snr.values() if math.isfinite(each)]
    at_outputs = [snr.get(baseline.value_of.get(spec.name, ""), math.inf) for spec in baseline.graph.outputs]
    ceiling = min(float(np.quantile(finite, 0.25)), *at_outputs) + _NEGLIGIBLE_DB if finite else math.inf
    carried: dict[str, float] = {}
    layers = []
    for value in baseline.tensors:
        # A tensor that was not compared passes on what came into it.
        arriving = min((carried.get(source, math.inf) for source in baseline.inputs_of(value)), default=math.inf)
        leaving = carried[value] = snr.get(value, arriving)
        if value not in sums:
            continue
        loss = max(0.0, min(arriving, ceiling) - leaving) if math.isfinite(leaving) else 0.0
        node, label = baseline.nodes.get(value), baseline.label(value)
        if node and node.op in ACTIVATIONS and pairs[value] in candidate.nodes:  # it may be part of another node now
            node, label = candidate.nodes[pairs[value]], candidate.label(pairs[value])
        layers.append(
            Layer(
                tensor=original_name(value),
                node=label,
                operator=node.op if node else "input",
                snr_db=_finite(leaving) if value in snr else None,
                cosine=sums[value].cosine,
                input_snr_db=_finite(arriving),
                loss_db=loss,
                problem=sums[value].problem,
            )
        )
    return layers


def _finite(decibels: float) -> float | None:
    return decibels if math.isfinite(decibels) else None
