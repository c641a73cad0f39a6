"""Plain Python that runs a .tflite model with given settings, for cold starts and for `sweep` to print."""

from pathlib import Path

from ...settings import Settings
from ..interface import PlainCode
from ..threads import ThreadPlan
from . import reader
from .options import kernels_of

_RUN = """\
numbers, inner, subgraph = {numbers!r}, session._interpreter, {subgraph}
import numpy
for name, value in feeds.items():
    inner.ResizeInputTensor(numbers[name], numpy.array(value.shape, "int32"), False, subgraph)
inner.AllocateTensors(subgraph)
for name, value in feeds.items():
    inner.SetTensor(numbers[name], value, subgraph)
inner.Invoke(subgraph)
[inner.GetTensor(numbers[name], subgraph) for name in names]"""


def plain_code(path: str, settings: Settings, threads: ThreadPlan) -> PlainCode:
    kernels = kernels_of(settings)
    arguments = [repr(path), f"num_threads={threads.count}"]
    if kernels.resolver != "AUTO":
        arguments.append(f"experimental_op_resolver_type=litert.OpResolverType.{kernels.resolver}")
    if kernels.delegate:
        delegate = f"litert.load_delegate({str(kernels.delegate)!r}, {kernels.delegate_options!r})"
        arguments.append(f"experimental_delegates=[{delegate}]")
    run = ""
    if Path(path).is_file():  # `sweep` shows only the load, and may give a bare name for it
        graph = reader.read(Path(path), settings.session.signature).graph
        numbers = {spec.name: spec.index for spec in (*graph.outputs, *graph.inputs)}
        run = _RUN.format(numbers=numbers, subgraph=graph.subgraph)
    imports = "from ai_edge_litert import interpreter as litert"
    return PlainCode(imports, "", f"session = litert.Interpreter({', '.join(arguments)})", run)
