"""Changed copies of a model: in binary, in float16, or with every node's output exposed."""

from pathlib import Path
from typing import Any, NamedTuple

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...support import files
from ...support.errors import ModelError, UsageError
from ...tensors.spec import Value, Values
from . import environment


class Layer(NamedTuple):
    name: str
    slot: int
    value: Value


def _opened(model: ModelFile) -> Any:
    import onnx

    if model.graph is None:
        raise UsageError(f"The graph of {model.path} cannot be changed. Give the .onnx file that it was made from.")
    return onnx.load(model.load_path, "protobuf")


def _saved(proto: Any, folder: Path) -> Path:
    import onnx

    onnx.save(proto, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=2**16)
    return folder / "model.onnx"


def from_text(path: Path, folder: Path) -> Path:
    import onnx
    from google.protobuf import text_format

    try:
        return _saved(text_format.Parse(files.read_text(path), onnx.ModelProto()), folder)
    except text_format.ParseError as error:
        raise UsageError(
            f"{path} is not an ONNX model in protobuf text ({str(error)[:80]}). Try -f onnx-binary."
        ) from None


def to_float16(model: ModelFile, folder: Path) -> Path:
    environment.runtime()
    from onnxruntime.transformers.float16 import convert_float_to_float16

    proto = _opened(model)
    try:
        return _saved(convert_float_to_float16(proto, keep_io_types=True), folder)
    except Exception as error:
        raise ModelError(f"{model.source} cannot be converted to float16: {error}") from None


def layer_outputs(model: ModelFile, settings: Settings, inputs: Values) -> list[Layer]:
    """One inference of the main graph as it was written: the optimizer would fuse nodes away."""
    from .probe import OnnxProbe

    nodes = [node for node in _opened(model).graph.node if node.op_type != "Constant"]
    places = {name: (node.name or name, slot) for node in nodes for slot, name in enumerate(node.output) if name}
    probe = OnnxProbe(model, settings)
    probe.expose(list(places))
    return [Layer(*places[name], value) for name, value in probe.run(inputs).items()]
