"""The Python engine for LiteRT: one Interpreter for each worker."""

import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ...graph.structure import VARIABLES
from ...schedule.engine import Outcome, Request
from ...settings import Settings
from ...support import clock
from ...support.errors import ModelError
from ...tensors.spec import Spec, Values
from ..bound import FAILED, BoundMemory, BoundNetwork
from ..interface import Loading
from . import library
from .options import XNNPACK, Kernels, kernels_of

_DELEGATED = "DELEGATE"


class Session:
    """One interpreter, and the inputs that it holds."""

    def __init__(self, path: Path, settings: Settings, threads: int, subgraph: int, **more: Any) -> None:
        self._path, self._settings, self._subgraph = path, settings, subgraph
        self._held: Values | None = None
        self._shapes: list[tuple[int, ...]] | None = None
        module, kernels = library.interpreter_module(), kernels_of(settings)
        delegates = []
        if kernels.delegate:
            with library.loading(f"Cannot load the delegate {kernels.delegate}", settings):
                library.require_delegate(kernels.delegate)
                delegates.append(module.load_delegate(str(kernels.delegate.resolve()), kernels.delegate_options))
        with library.loading(f"Cannot load {path}", settings):
            resolver = module.OpResolverType[kernels.resolver]
            options = {"experimental_delegates": delegates, "experimental_op_resolver_type": resolver}
            self._interpreter = module.Interpreter(str(path), num_threads=threads, **options, **more)

    @property
    def inner(self) -> Any:
        """The Python class around it can run only the first subgraph."""
        return self._interpreter._interpreter

    def hold(self, values: Values, specs: Sequence[Spec]) -> None:
        """Outside the timed span, and only if they are not the ones that it has."""
        if values is self._held:
            return
        self._held = None
        inputs = {spec.index: values[spec.name] for spec in specs}
        if [value.shape for value in inputs.values()] != self._shapes:
            self.allocate(inputs)
        for index, value in inputs.items():
            self.inner.SetTensor(index, _as_bytes(value) if value.dtype == object else value, self._subgraph)
        self._held = values

    def allocate(self, inputs: dict[int, np.ndarray]) -> None:
        """LiteRT announces itself only the first time. Hiding that is slow, and hides other threads' stderr too."""
        doing, is_first, self._shapes = f"Cannot prepare {self._path}", self._shapes is None, []
        try:
            with library.loading(doing, self._settings) if is_first else nullcontext():
                for index, value in inputs.items():
                    self.inner.ResizeInputTensor(index, np.array(value.shape, np.int32), False, self._subgraph)
                self.inner.AllocateTensors(self._subgraph)
        except (RuntimeError, ValueError) as error:
            raise library.explained(error, doing) from None
        self._shapes = [value.shape for value in inputs.values()]

    def tensor(self, index: int) -> np.ndarray:
        value = np.asarray(self.inner.GetTensor(index, self._subgraph))
        if value.dtype.kind in "OS":
            return np.array([each.decode(errors="replace") for each in value.flat], object).reshape(value.shape)
        return value

    def has_memory(self, index: int) -> bool:
        try:
            return bool(self.inner.tensor(self.inner, index, self._subgraph).size)
        except ValueError:
            return False

    def own_nodes(self) -> tuple[int, int]:
        """How many nodes the file has, and how many of them no delegate has taken so far."""
        inner = self.inner
        nodes = [(inner.NodeName(at), inner.NodeInputs(at), inner.NodeOutputs(at)) for at in range(inner.NumNodes())]
        written = sum(name != _DELEGATED for name, _, _ in nodes)
        if written == len(nodes):
            return written, written
        # A delegate's nodes come last, so they replace the ones that they have taken.
        producers = {int(tensor): at for at, (_, _, made) in enumerate(nodes) for tensor in made}
        used: set[int] = set()
        waiting = list(map(int, inner.OutputIndices()))
        while waiting:
            at = producers.get(waiting.pop())
            if at is not None and at not in used:
                used.add(at)
                waiting += map(int, nodes[at][1])
        return written, sum(nodes[at][0] != _DELEGATED for at in used)


def _as_bytes(strings: np.ndarray) -> np.ndarray:
    return np.array([each.encode() for each in strings.flat], object).reshape(strings.shape)


class PythonNetwork(BoundNetwork):
    engine = "python"

    def __init__(self, what: Loading) -> None:
        self._what = what
        self._streams: weakref.WeakKeyDictionary[Any, Session] = weakref.WeakKeyDictionary()
        self._sessions: list[Session] = []
        super().__init__(what.workload)
        try:
            self._load(kernels_of(what.settings))
        except BaseException:
            self.close()
            raise

    def _load(self, kernels: Kernels) -> None:
        workload, began = self.workload, clock.now_ns()
        self._sessions = [self.new_session() for _ in range(self._what.workers)]
        self.load_ms = clock.seconds_since(began) * 1e3
        total, left_by_delegate = self._sessions[0].own_nodes()
        # XNNPACK takes its nodes and packs their weights only now, so this is part of the load.
        began = clock.now_ns()
        try:
            for session in self._sessions:
                session.hold(workload.sets[workload.first_set], workload.inputs)
        except ModelError as error:
            if all(spec.is_static for spec in workload.inputs) or isinstance(error, library.MissingOperator):
                raise
            return  # the first inference fails in the same way, and other sizes are then tried
        self.load_ms += clock.seconds_since(began) * 1e3
        if not workload.subgraph:  # the interpreter lists only the first subgraph's nodes
            self._count_nodes(kernels, total, left_by_delegate, self._sessions[0].own_nodes()[1])

    def _count_nodes(self, kernels: Kernels, total: int, left_by_delegate: int, left: int) -> None:
        counts = {kernels.delegate.name: total - left_by_delegate} if kernels.delegate else {}
        if kernels.has_xnnpack:
            counts[XNNPACK] = max(0, left_by_delegate - left)
        counts[kernels.own] = left
        first, taken = next(iter(counts.items()))
        asked, whole = self._what.settings.providers, f"of the model's {total:,} nodes"
        if total and not taken and (kernels.delegate or asked.compute == ("xnnpack",)):
            raise ModelError(f"{first} takes none {whole}, so it would not be measured. Leave it out.")
        if asked.no_fallback and taken < total:
            raise ModelError(f"{first} takes only {taken:,} {whole}, which --no-fallback forbids.")
        self.nodes_by_provider = counts

    def new_session(self) -> Session:
        what = self._what
        return Session(what.path, what.settings, what.threads.count, what.workload.subgraph)

    def session_of(self, stream: Any) -> Session:
        """Variables live in the interpreter, so each sequence has one of its own."""
        if stream not in self._streams:
            self._streams[stream] = self.new_session()
        return self._streams[stream]

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        return _Memory(self, self._sessions[worker])

    def cancel(self) -> None:
        """The interpreter cannot be stopped from Python. A time-out ends its process instead."""

    def close(self) -> None:
        super().close()
        self._sessions.clear()
        self._streams.clear()


class _Memory(BoundMemory[Values]):
    def __init__(self, network: PythonNetwork, session: Session) -> None:
        super().__init__(network.id, network.workload)
        self._network, self._session = network, session
        self._has_variables = VARIABLES in network.workload.traits
        self._is_used = False

    def execute(self, request: Request) -> Outcome:
        if self._has_variables and request.state is not None:
            self._session = self._network.session_of(request.state)
        elif self._has_variables and request.keep_outputs and self._is_used:
            # Outputs that are looked at must not depend on what ran before. Resource variables have no reset.
            self._session = self._network.new_session()
        self._is_used = True
        return super().execute(request)

    def _bind(self, values: Values) -> Values:
        """A session knows its inputs by identity, and a request may bring the same dictionary with other values."""
        return dict(values)

    def _run(self, values: Values) -> tuple[int, int]:
        session, subgraph, now = self._session, self._workload.subgraph, clock.now_ns
        session.hold(values, self._workload.inputs)
        invoke = session.inner.Invoke
        try:
            self._since = start = now()
            invoke(subgraph)
            return start, now()
        except (RuntimeError, ValueError) as error:
            raise library.explained(error, FAILED) from None
        finally:
            self._since = 0

    def _read(self, _values: Values) -> Values:
        return {spec.name: self._session.tensor(spec.index) for spec in self._workload.outputs}

    def close(self) -> None:
        super().close()
        del self._session
