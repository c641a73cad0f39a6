"""What a runtime must do. ONNX Runtime, LiteRT, a Python function and the tests' fake all fit it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from ..graph.model_file import ModelFile
from ..graph.structure import Graph
from ..results.findings import Finding
from ..results.notices import Notices
from ..settings import Settings
from ..support import system
from ..tensors.spec import Values
from .bound import BoundNetwork, Workload
from .threads import ThreadPlan
from .traces import Trace

NOT_BUILT = "it was not built, because the installation found no C compiler. Install one, and then execnet again"
if system.WINDOWS:
    NOT_BUILT = "it does not exist for Windows"
BORROWED = "borrowed"
"""The trait of a model that declares no inputs and outputs, and takes what it is given."""


class Environment(Struct):
    """What a process runs on, once it has been prepared."""

    providers: list[str]
    versions: dict[str, str]
    is_cpu_only: bool
    notices: Notices = field(default_factory=Notices)
    default_threads: str = ""
    """What to call the default number of threads, if it is not the runtime's own."""
    provider_threads: int = 0
    """The number of threads, if the user has given it to the provider itself."""
    plugins: dict[str, str] = {}
    """The library of each provider that is a plug-in."""
    devices: list[str] = []
    """The names of the devices, unless the runtime's own CPU code does the work."""


class Tracing(NamedTuple):
    """Asks a network to record a trace."""

    folder: Path
    with_graph: bool = False
    """Whether the trace should hold the graph as it was executed."""


class Loading(Struct, frozen=True):
    """One model to load."""

    path: Path
    settings: Settings
    threads: ThreadPlan
    workers: int
    workload: Workload
    engine: str = "python"
    tracing: Tracing | None = None


class Probe(Protocol):
    """A model that is loaded so that its intermediate tensors can be read. It is never timed."""

    def trace(self, inputs: Values) -> Trace:
        """One inference of the graph as it was written, which shows how large each node's outputs are."""

    def expose(self, tensors: Sequence[str]) -> None: ...

    def run(self, inputs: Values) -> Values:
        """The tensors that were last exposed."""


class PlainCode(NamedTuple):
    """Python that uses the runtime directly, with no part of execnet."""

    imports: str
    quieten: str
    """Turns off logging and telemetry."""
    load: str
    """Makes `session`."""
    run: str
    """Runs `session` once on the dictionary `feeds`, and fetches the outputs in the list `names`."""


class Runtime(Protocol):
    name: str
    suffixes: tuple[str, ...]
    """The usual ones of its models. They only tell models from other files: `reads` decides what a file is."""

    def reads(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is this runtime's."""

    def read_graph(self, path: Path, signature: str | None = None) -> Graph | None:
        """Without loading the model. None for a format whose graph cannot be read."""

    def companion_files(self, path: Path) -> list[str]:
        """The other files that the model needs, relative to its folder."""

    def signature(self, path: Path, settings: Settings) -> Graph:
        """The inputs and outputs of a model whose graph cannot be read. This may cost a load."""

    def import_library(self) -> None:
        """Import it, and start no thread, so that the process can still fork."""

    def prepare(self, settings: Settings, threads: ThreadPlan) -> Environment:
        """Apply what holds for the whole process."""

    def native_obstacle(self, path: Path, workload: Workload, settings: Settings) -> str | None:
        """Why the native engine cannot serve, if it cannot."""

    def load(self, what: Loading) -> BoundNetwork: ...

    def probe(self, model: ModelFile, settings: Settings) -> Probe: ...

    def save_optimized(self, model: ModelFile, settings: Settings, target: Path) -> None: ...

    def plain_code(self, path: str, settings: Settings, threads: ThreadPlan, prepared: Environment) -> PlainCode: ...

    def findings(self) -> Iterator[Finding]:
        """For `doctor`."""
