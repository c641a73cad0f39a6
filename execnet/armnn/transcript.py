"""A run in ExecuteNetwork's own lines. A text that ends in a newline leaves a blank line, as it does there."""

import json
import time
from collections.abc import Iterator, Sequence

import numpy as np

from ..graph import quantization
from ..graph.structure import Quantization
from ..report.blocks import printable
from ..running.runner import Ran
from ..tensors import dtypes
from ..tensors.spec import Spec, Value, Values
from .tensor_files import file_index, flat, type_name
from .translation import Translation

INTERFACE_VERSION = "v33.1.0"
"""The Arm NN release whose lines these are. Scripts take the third word of that line."""


class Transcript:
    def __init__(self, translation: Translation, ran: Ran, threshold_ms: float, printing: bool, paths: Sequence[str]):
        """`paths` are -w's."""
        self._translation, self._ran, self._run = translation, ran, ran.result.runs[0]
        self._threshold_ms, self._printing, self._paths = threshold_ms, printing, paths

    def _phase_ms(self, name: str) -> float:
        return sum(phase.wall_ms for phase in self._run.phases if phase.name == name)

    def opening(self, import_ms: float, *, generated: bool) -> Iterator[str]:
        run, count = self._run, self._translation.iterations
        yield f"Info: ArmNN {INTERFACE_VERSION}"
        yield f"Info: Initialization time: {import_ms + self._phase_ms('import'):.2f} ms."
        # The runtime optimizes and loads in one step.
        yield from (f"Info: {name} time: {run.load_ms:.2f} ms\n" for name in ("Optimization", "Network loading"))
        if count > 1:
            manner = "successively" if run.mode == "sync" else "in an asynchronous manner"
            yield f"Info: Network will be executed {count} times {manner}. The input sets are used in turn."
        if generated:
            yield "Warning: The input data was generated, note that the output will not be useful"
        if not self._printing:
            yield "Info: Printing outputs to console is disabled."
        yield from self._network_info()

    def _network_info(self) -> Iterator[str]:
        signature, flow = self._translation.signature, self._translation.model.flow
        yield from ("===== Network Info =====", "Inputs in order:")
        for spec in signature.inputs:
            yield _port(spec, self._ran.inputs[0][spec.name], quantization.of_input(flow, spec.name))
        yield "Outputs in order:"
        for spec in signature.outputs:
            if self._ran.values and spec.name in (values := self._ran.values[0]):
                yield _port(spec, values[spec.name], quantization.of_output(flow, spec.name))
        yield ""

    def inferences(self) -> Iterator[str]:
        run, rows = self._run, self._run.samples
        yield f"Info: Inferences began at: {_moment(self._ran.began_wall_ns)}\n"
        if run.mode != "sync":
            means = "Arm NN thread pool" if run.mode == "pool" else "std::launch:async"
            yield f"Info: Asynchronous Execution with {means}...  \n"
        for number, status, start, end, output in zip(
            rows.id, rows.status, rows.start_ns, rows.end_ns, _outputs(self._ran), strict=True
        ):
            if status != "ok":
                yield f"Error: Inference {number} failed."
                continue
            ms, tensors = (end - start) / 1e6, self._tensors(number, self._ran.values[output])
            if run.mode == "sync":
                yield from (f"Info: Execution time: {ms:.2f} ms.", *tensors, *self._times("Info: ", ms))
            elif run.mode == "pool":
                yield from (*self._times("Info: ", ms), *tensors)
            else:  # only the 2021 program had futures, and these are its lines
                yield from (*tensors, *self._times("Info: \n", ms))
                yield f"Info: Asynchronous Execution is finished for Inference ID: {number} \n"
        if run.mode == "pool":
            yield f"Info: Overall Inference time: {run.overall_ms:.0f} ms\n"
        elif run.mode == "futures":
            yield f"Info: \nOverall Inference time: {run.overall_ms:.2f} ms\n"
        yield f"Info: Inferences ended at: {_moment(self._ran.began_wall_ns + max(rows.end_ns, default=0))}\n"

    def _times(self, prefix: str, ms: float) -> Iterator[str]:
        yield f"{prefix}Inference time: {ms:.2f} ms\n"
        if limit := self._threshold_ms:
            yield f"Info: Threshold time: {limit:.2f} ms"
            yield f"Info: Threshold time - Inference time: {limit - ms:.2f} ms\n"
            if ms > limit:
                yield "Fatal: Elapsed inference time is greater than provided threshold time."

    def _tensors(self, number: int, values: Values) -> Iterator[str]:
        bindings = [spec.name for spec in self._translation.signature.outputs]
        for at, (name, value) in enumerate(values.items()):
            if self._paths:
                path = self._paths[file_index(number, at, len(values), len(self._paths))]
                place = f"bindingId: '{bindings.index(name)}' of iteration: {number + 1} to file: '{path}'"
                yield printable(f"Info: Writing output: {name} {place}")
            if self._printing:
                yield printable(f"{name}: {_words(value)}")

    def shutdown(self) -> str:
        return f"Info: Shutdown time: {self._phase_ms('shutdown'):.2f} ms."


def _outputs(ran: Ran) -> Sequence[int]:
    rows = ran.result.runs[0].samples
    return rows.output or [-1] * len(rows.id)


def outputs_by_id(ran: Ran) -> dict[int, Values]:
    """Of the inferences that succeeded, in the order of their ids."""
    pairs = sorted(zip(ran.result.runs[0].samples.id, _outputs(ran), strict=True))
    return {number: ran.values[output] for number, output in pairs if output >= 0}


def _moment(wall_ns: int) -> str:
    return f"({wall_ns} ns) {time.ctime(wall_ns / 1e9)}"


def _port(spec: Spec, value: Value, found: Quantization | None) -> str:
    shape = value.shape if isinstance(value, np.ndarray) else flat(value).shape
    line = f"{printable(spec.name)}, [{','.join(map(str, shape))}], {type_name(spec.dtype)}"
    if found and found.scale.size == 1:
        line += f" Quantization Offset: {found.zero_point.flat[0]} Quantization scale: {found.scale.flat[0]:g}"
    return line


def _words(value: Value) -> str:
    elements = dtypes.widened(flat(value))
    form = {"f": "%f ", "O": "%s ", "U": "%s "}.get(elements.dtype.kind, "%d ")
    return "".join(form % each for each in elements.tolist())


def layer_line(number: int, layer: str, slot: int, value: Value) -> str:
    """One JSON object, with the keys of Arm NN's debug layer."""
    array = dtypes.widened(value if isinstance(value, np.ndarray) else flat(value))
    ends = [array.min().item(), array.max().item()] if array.size and array.dtype.kind in "biuf" else [None, None]
    place = {"layerGuid": number, "layerName": layer, "outputSlot": slot, "shape": array.shape}
    return json.dumps(place | dict(zip(("min", "max"), ends, strict=True)) | {"data": array.tolist()})
