"""FILE.py:FUNCTION as a model. The function returns a callable, such as a torch.nn.Module."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...graph.model_file import ModelFile
from ...graph.structure import Graph
from ...results.findings import Finding
from ...settings import RUNTIME_KEYS, Settings
from ...support.errors import UsageError
from ..bound import BoundNetwork, Workload
from ..interface import Environment, Loading, PlainCode, Probe
from ..threads import ThreadPlan

_MEANINGFUL = {"number-of-threads", "cpus", "session-per-worker", "engine", "timeout", "python", "mimalloc-path"}


def is_function(path: Path) -> bool:
    """A file that really has such a name, as a download might, is a file and is never run."""
    file, _, name = path.name.rpartition(":")
    return file.endswith(".py") and name.isidentifier() and not os.path.lexists(path)


class PythonFunction:
    """Each function has a runtime of its own, since only its file says which libraries it runs on."""

    name = "python"
    suffixes: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        from .source import Source

        self.source = Source(path)
        self._environment = Environment(["Python"], {}, is_cpu_only=True, default_threads="execnet's default")

    def reads(self, head: bytes) -> bool:
        return False

    def read_graph(self, path: Path, signature: str | None = None) -> None:
        return None

    def companion_files(self, path: Path) -> list[str]:
        return []

    def signature(self, path: Path, settings: Settings) -> Graph:
        raise UsageError(
            f"{path} does not say which inputs it takes. In compare, it gets those of an .onnx or .tflite "
            "model. Or give them with --inputs FILE.py:FN, with -d and .npz or .npy files, or with -s NAME=SHAPE."
        )

    def tried(self, what: Loading) -> Graph:
        """Its outputs, and in the traits how it is called. This costs a load."""
        from . import engine

        self._refuse_other_options(what.settings)
        return engine.trial(self.source, what, self._environment)

    def import_library(self) -> None:
        from . import engine  # noqa: F401

        self.source.import_libraries()

    def _refuse_other_options(self, settings: Settings) -> None:
        for key, value in settings.changed().items():
            if key in RUNTIME_KEYS - _MEANINGFUL and (key, value) != ("allocator", "mimalloc"):
                raise UsageError(
                    f"--{key} means nothing for {self.source}, which sets its model up itself. Leave it out. In a "
                    "comparison, give it to the other side alone, with --baseline or --candidate."
                )
        if settings.length.cold or "cold" in settings.judged_metrics:
            raise UsageError(f"Cold starts of {self.source} cannot be measured. For its load time, use 'load'.")

    def prepare(self, settings: Settings, threads: ThreadPlan) -> Environment:
        from .printing import printing

        self._refuse_other_options(settings)
        with printing(shown=False):  # now, so that the imports are no part of the load
            self.source.import_libraries()
            self.source.function(threads.count)
        self._environment.versions = {"python": platform.python_version(), "numpy": np.__version__}
        return self._environment

    def native_obstacle(self, path: Path, workload: Workload, settings: Settings) -> str | None:
        return f"{self.source} is Python code"

    def load(self, what: Loading) -> BoundNetwork:
        from . import engine

        if what.tracing:
            raise self._has_no_graph()
        return engine.FunctionNetwork(self.source, what, self._environment)

    def probe(self, model: ModelFile, settings: Settings) -> Probe:
        raise self._has_no_graph()

    def save_optimized(self, model: ModelFile, settings: Settings, target: Path) -> None:
        raise self._has_no_graph()

    def _has_no_graph(self) -> UsageError:
        return UsageError(f"{self.source} is Python code, so it has no nodes to look at. Give the exported model.")

    def plain_code(self, path: str, settings: Settings, threads: ThreadPlan, prepared: Environment) -> PlainCode:
        load = f"session = runpy.run_path({self.source.file.name!r})[{self.source.name!r}]()"
        if "torch" in prepared.versions:
            return PlainCode("import runpy\nimport torch", "", f"{load}\ntorch.set_num_threads({threads.count})", "")
        return PlainCode("import runpy", "", load, "")

    def findings(self) -> Iterator[Finding]:
        yield from ()
