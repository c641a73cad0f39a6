"""Reading a .tflite model's intermediate tensors."""

from collections.abc import Sequence

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...tensors.spec import Values
from ..traces import Kernel, Trace
from . import library, reader
from .python_engine import Session


class LiteRtProbe:
    """No delegate is used, because it would keep its tensors to itself. The interpreter holds them all at once."""

    def __init__(self, model: ModelFile, settings: Settings) -> None:
        found = reader.read(model.path, settings.session.signature)
        self._graph, self._numbers = found.graph, {name: number for number, name in enumerate(found.names)}
        kernels = "reference" if settings.providers.compute == ("reference",) else "cpu"
        own = settings.updated({"compute": kernels, "dynamic-backends-path": None, "provider-option": None})
        self._session = Session(model.path, own, 1, found.graph.subgraph, experimental_preserve_all_tensors=True)
        self._exposed: list[str] = []

    def trace(self, inputs: Values) -> Trace:
        self._invoke(inputs)
        nodes = [node for node in self._graph.nodes if node.name and not node.is_nested]
        kernels = [Kernel(node.name, node.op, "", "", 0, 0, 0) for node in nodes]
        for kernel in kernels:  # a node has the name of its first output
            kernel.output_bytes = self._session.tensor(self._numbers[kernel.name]).nbytes
        return Trace([], kernels)

    def expose(self, tensors: Sequence[str]) -> None:
        self._exposed = list(tensors)

    def run(self, inputs: Values) -> Values:
        self._invoke(inputs)
        return {name: self._session.tensor(self._numbers[name]) for name in self._exposed}

    def _invoke(self, inputs: Values) -> None:
        self._session.hold(inputs, self._graph.inputs)
        try:
            self._session.inner.Invoke(self._graph.subgraph)
        except (RuntimeError, ValueError) as error:
            raise library.explained(error, "The intermediate tensors cannot be read") from None
