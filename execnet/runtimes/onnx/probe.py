"""Reading a model's intermediate tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...graph.model_file import ModelFile
from ...settings import Settings
from ...support import files
from ...tensors.spec import Values
from ..threads import ThreadPlan
from ..traces import Trace
from . import environment, profiles, sessions
from .failures import explained
from .reader import GRAPH, MODEL, VALUE_INFO
from .wire import encoded

_CANNOT = "The intermediate tensors cannot be read"


class OnnxProbe:
    """The optimizer is off, because it would fuse away the tensors that are asked for."""

    def __init__(self, model: ModelFile, settings: Settings) -> None:
        self._model, self._settings = model, settings.updated({"optimization-level": "none"})
        self._threads = ThreadPlan(settings.threads.number_of_threads or 1)
        self._session: Any = None
        self._exposed: list[str] = []
        environment.configure(self._settings, self._threads.count)

    def _options(self) -> Any:
        options = sessions.session_options(self._settings, self._threads)
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # both hold on to memory
        return options

    def trace(self, inputs: Values) -> Trace:
        options = self._options()
        options.enable_profiling, options.profile_file_prefix = True, str(files.scratch_folder() / "profile")
        self._session, self._exposed = sessions.create_session(self._model.load_path, options), []
        self.run(inputs)
        return profiles.read_trace(Path(self._session.end_profiling()))

    def expose(self, tensors: Sequence[str]) -> None:
        assert self._model.graph
        self._session, self._exposed = None, list(tensors)
        declared = {spec.name for spec in self._model.graph.outputs}
        added = (encoded(VALUE_INFO.name, name.encode()) for name in tensors if name not in declared)
        outputs = b"".join(encoded(GRAPH.output, each) for each in added)
        options, path = self._options(), self._model.load_path
        folder = sessions.runtime_path(path.absolute().parent)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        try:
            # Protobuf merges a second graph into the first, so the model need not be parsed to add outputs.
            data = path.read_bytes() + encoded(MODEL.graph, outputs)
            self._session = environment.runtime().InferenceSession(data, options, enable_fallback=0)
        except Exception as error:
            raise explained(error, _CANNOT) from None

    def run(self, inputs: Values) -> Values:
        try:
            return dict(zip(self._exposed, self._session.run(self._exposed or None, inputs), strict=False))
        except Exception as error:
            raise explained(error, _CANNOT) from None
