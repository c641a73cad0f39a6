"""The runtimes. Everything else reaches them through `Runtime`, and never imports one of their libraries."""

from pathlib import Path

from ..graph.model_file import ModelFile
from ..graph.parts import parts_beside
from ..support.errors import UsageError
from .function import PythonFunction, is_function
from .interface import Runtime
from .litert import LiteRt
from .model_checks import checked_head
from .onnx import OnnxRuntime

__all__ = ["RUNTIMES", "for_file", "is_function", "model_suffixes", "open_model"]

# The first that reads a file gets it. ONNX files have no signature, so that runtime comes last and takes the rest.
RUNTIMES: list[Runtime] = [LiteRt(), OnnxRuntime()]


def model_suffixes() -> tuple[str, ...]:
    return tuple(suffix for runtime in RUNTIMES for suffix in runtime.suffixes)


def for_file(path: Path) -> Runtime:
    if is_function(path):
        return PythonFunction(path)
    head = checked_head(path, model_suffixes())
    return next(runtime for runtime in RUNTIMES if runtime.reads(head))


def open_model(source: str, path: Path, signature: str | None = None, *, whole: bool = True) -> ModelFile:
    """With `whole`, a decoder comes with the other parts that lie beside it."""
    if is_function(path):
        return PythonFunction(path).source.opened(source)
    model = ModelFile(source, path, for_file(path).read_graph(path, signature))
    for data in model.files[1:]:
        if not data.is_file():
            raise UsageError(f"{path} keeps its weights in {data}, which is missing. Put it beside the model.")
        checked_head(data, model_suffixes())
    if whole:
        found = {role: part for role, part in parts_beside(path).items() if part.is_file()}
        model.parts = {role: open_model(str(part), part, whole=False) for role, part in found.items()}
    return model
