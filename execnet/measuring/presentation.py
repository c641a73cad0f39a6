"""From what the model gave to what is shown and compared: chosen, dequantized, post-processed."""

from ..graph import quantization
from ..graph.structure import Quantization
from ..support.errors import UsageError
from ..tensors.spec import Values
from ..workload import user_code
from .loaded_model import LoadedModel


class Presenter:
    def __init__(self, model: LoadedModel, *, lenient: bool = False) -> None:
        """With `lenient`, -l may find nothing to dequantize: the other side of a comparison may have it."""
        self._model, self._options = model, model.settings.outputs
        self.quantized: dict[str, Quantization] = {}
        if self._options.dequantize_output:
            found = {name: quantization.of_output(model.file.flow, name) for name in model.workload.shown}
            self.quantized = {name: each for name, each in found.items() if each}
        if self._options.dequantize_output and not self.quantized and not lenient:
            raise UsageError(
                "-l cannot be carried out: the graph has no scale and zero point for its outputs. Leave it out."
            )
        if self._options.postprocess:
            user_code.load(self._options.postprocess)

    def present(self, input_set: int, outputs: Values, own_inputs: Values | None = None) -> Values:
        workload = self._model.workload
        values = {name: outputs[name] for name in workload.shown}
        values |= {name: each.dequantize(values[name]) for name, each in self.quantized.items()}
        if self._options.postprocess:
            return user_code.postprocess(self._options.postprocess, own_inputs or workload.sets[input_set], values)
        return values
