"""LiteRT, for .tflite models. Only the names in this module may be used from outside its folder."""

import importlib.util
import platform
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...graph.model_file import ModelFile
from ...graph.structure import Graph
from ...results.findings import Finding
from ...settings import Settings
from ...support.errors import ModelError, UsageError
from ..bound import BoundNetwork, Workload
from ..interface import Environment, Loading, PlainCode, Probe
from ..threads import ThreadPlan


class LiteRt:
    """Its modules are imported when they are used, so that an ONNX model's start-up does not pay for them."""

    name = "litert"
    suffixes: tuple[str, ...] = (".tflite",)

    def reads(self, head: bytes) -> bool:
        return head[4:8] == b"TFL3"

    def read_graph(self, path: Path, signature: str | None = None) -> Graph:
        from . import reader

        return reader.read(path, signature).graph

    def companion_files(self, path: Path) -> list[str]:
        return []

    def signature(self, path: Path, settings: Settings) -> Graph:
        return self.read_graph(path, settings.session.signature)

    def import_library(self) -> None:
        from . import library, native_engine, python_engine  # noqa: F401

        library.interpreter_module()

    def prepare(self, settings: Settings, threads: ThreadPlan) -> Environment:
        from . import library, options

        kernels = options.kernels_of(settings)
        versions = {"litert": library.version(), "python": platform.python_version(), "numpy": np.__version__}
        return Environment(kernels.names, versions, kernels.delegate is None, default_threads="execnet's default")

    def native_obstacle(self, path: Path, workload: Workload, settings: Settings) -> str | None:
        from . import native_engine

        return native_engine.obstacle(workload, settings) or native_engine.obstacle_to_outputs(path, workload, settings)

    def load(self, what: Loading) -> BoundNetwork:
        from . import native_engine, python_engine

        if what.tracing and (cause := native_engine.obstacle(what.workload, what.settings)):
            raise ModelError(f"LiteRT's profiler needs the native engine, which cannot serve: {cause}.")
        if what.tracing or what.engine == "native":
            return native_engine.NativeNetwork(what)
        return python_engine.PythonNetwork(what)

    def probe(self, model: ModelFile, settings: Settings) -> Probe:
        from .probe import LiteRtProbe

        return LiteRtProbe(model, settings)

    def save_optimized(self, model: ModelFile, settings: Settings, target: Path) -> None:
        raise UsageError("LiteRT cannot save an optimized model.")

    def plain_code(self, path: str, settings: Settings, threads: ThreadPlan, prepared: Environment) -> PlainCode:
        from .snippet import plain_code

        return plain_code(path, settings, threads)

    def findings(self) -> Iterator[Finding]:
        if importlib.util.find_spec("ai_edge_litert") is None:
            yield Finding("litert", "not installed. For .tflite models, run: pip install ai-edge-litert")
            return
        from . import library, native_engine

        cause = native_engine.obstacle()
        yield Finding("litert", library.version(), f"Its native engine cannot serve: {cause}." if cause else "")
