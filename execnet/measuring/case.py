"""A model, loaded with its settings and its inputs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..graph.model_file import ModelFile
from ..graph.reader import Graph
from ..results import Memory, Phase, Run
from ..runtimes.onnx import arena, environment, loading, providers, sessions
from ..runtimes.onnx.engine import BoundMemory, BoundNetwork
from ..runtimes.onnx.python_engine import Placement, PythonNetwork
from ..schedule.engine import Outcome, Request
from ..schedule.threadpool import Priority
from ..schedule.traffic import Traffic
from ..stats.samples import Samples
from ..support import clock, system
from ..support.errors import ModelError
from ..tensors.spec import Values
from ..workload.plan import Planner
from ..workload.state import StreamState
from ..workload.workload import Workload
from . import search
from .concurrency import Concurrency, usable_cpus
from .subject import Subject

# Above this, Python's call costs under a thousandth of an inference.
NATIVE_BELOW_NS = 5_000_000


class Case:
    """`run` is filled in as the case learns about itself."""

    def __init__(self, subject: Subject, workload: Workload | None = None) -> None:
        self.subject, self.settings = subject, subject.settings
        self.run = Run(subject.name, settings=subject.settings.changed())
        self.warnings: list[str] = []
        self.concurrency = Concurrency()
        self.memories: list[BoundMemory[Any]] = []
        self._network: BoundNetwork | None = None
        self._resident_before = 0
        self._is_planned_here = workload is None
        if self.settings.threads.cpus:
            system.pin_thread(system.allowed_cpus()[: self.settings.threads.cpus], "--cpus")
        self.workload = workload or self.planner.workload()

    @cached_property
    def model(self) -> ModelFile:
        return ModelFile.open(self.subject.source, self.subject.path)

    @cached_property
    def signature(self) -> Graph:
        return self.model.graph or sessions.signature_of(self.model.path, self.settings)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.model, self.signature, self.settings, self.subject.given)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        wall, cpu = clock.now_ns(), time.process_time()
        try:
            yield
        finally:
            spent = Phase(
                name, clock.seconds_since(wall) * 1e3, (time.process_time() - cpu) * 1e3, system.resident_memory() / 1e6
            )
            self.run.phases = [each for each in self.run.phases if each.name != name] + [spent]

    def configure(self, concurrency: Concurrency, callers: int | None = None) -> None:
        """`callers` is how many threads call the runtime at once, over all the models in this process."""
        self.concurrency = concurrency
        callers = callers or min(
            concurrency.workers, concurrency.in_flight if not concurrency.rate else concurrency.workers
        )
        self.threads = sessions.plan_threads(self.settings, callers, usable_cpus(self.settings))
        with self.phase("import"):
            environment.configure(self.settings, self.threads.count)
        if self.settings.session.log_verbosity and "Debug" not in environment.runtime().get_build_info():
            self.warnings.append("--log-verbosity has no effect: only a debug build of onnxruntime has such lines.")
        run = self.run
        run.mode, run.workers, run.in_flight = concurrency.mode, concurrency.workers, concurrency.in_flight
        run.threads, run.threads_note = self.threads.count, self.threads.note
        run.providers, run.versions = list(providers.requested(self.settings)), environment.versions()

    @property
    def load_path(self) -> Path:
        return self.model.load_path if self._is_planned_here else self.subject.path

    def load(self, engine: str = "python") -> None:
        """Afresh. The load time and the memory figures start here."""
        self.close()
        system.reset_peak_memory()
        self._resident_before = system.resident_memory()
        with self.phase("load"):
            self.run.load_ms = self._open(engine)
        self.run.memory = Memory(max(0, system.resident_memory() - self._resident_before) / 1e6, 0.0)
        self.note_memory()
        arena.check_limit(self.settings)

    def _open(self, engine: str) -> float:
        devices = loading.session_devices(self.settings, self.concurrency.workers)
        options = [sessions.session_options(self.settings, self.threads, device) for device in devices]
        path = self.load_path
        if engine == "native":
            from ..runtimes.onnx.native_engine import NativeNetwork

            began = clock.now_ns()
            self._network = NativeNetwork(path, options, self.workload, self.settings)
            milliseconds = clock.seconds_since(began) * 1e3
        else:
            began = clock.now_ns()
            loaded = [sessions.create_session(path, each) for each in options]
            milliseconds = clock.seconds_since(began) * 1e3
            self.run.nodes_by_provider, warnings = providers.audit(loaded[0], self.settings)
            self.warnings += warnings
            places = [loading.placement(self.settings, device) for device in devices]
            self._network = PythonNetwork(list(zip(loaded, places, strict=True)), self.workload, self.settings)
        self._bind()
        return milliseconds

    def adopt(self, session: Any, placement: Placement) -> None:
        """Run on a session that the caller has loaded."""
        self.close()
        self._network = PythonNetwork([(session, placement)], self.workload, self.settings)
        self._bind()

    def _bind(self) -> None:
        assert self._network
        self.run.engine = self._network.engine
        self.memories = [self._network.working_memory(worker) for worker in range(self.concurrency.workers)]

    def native_obstacle(self) -> str | None:
        """Why the native engine cannot serve. Raises if it was asked for."""
        from ..runtimes.onnx.native_engine import obstacle

        cause = obstacle(self.workload, self.settings)
        if cause and self.settings.session.engine == "native":
            raise ModelError(f"The native engine cannot serve: {cause}. Or use --engine python.")
        return cause

    def switch_to_native(self) -> None:
        """The Python session goes first, so that there are never two copies of the model."""
        self.native_obstacle()
        self.close()
        self._open("native")

    def start(self) -> None:
        """Load, and run once, with other guesses if the first does not run."""
        if self.settings.session.engine == "native":
            self.native_obstacle()
        self.load()
        try:
            self.first_inference()
        except ModelError as error:
            self.recover(error)
            self.first_inference()

    def first_inference(self) -> None:
        with self.phase("first inference"):
            start, end, _ = self.execute(self.workload.order[0])
        self.run.first_inference_ms = (end - start) / 1e6

    def typical_ns(self) -> int:
        """A first look at how long an inference takes."""
        first_ns = round((self.run.first_inference_ms or 0) * 1e6)
        if first_ns > 200_000_000:
            return first_ns
        return max(1, min(end - start for start, end, _ in (self.execute(self.workload.order[0]) for _ in range(3))))

    def wants_native(self, typical_ns: int) -> bool:
        return self.picks_native(matters=typical_ns < NATIVE_BELOW_NS * self.concurrency.workers)

    def picks_native(self, *, matters: bool) -> bool:
        engine = self.settings.session.engine
        return (engine == "native" or (engine == "auto" and matters)) and self.native_obstacle() is None

    def recover(self, error: ModelError) -> None:
        """Find inputs that run, and load afresh so that the load time and first inference stay true."""
        if not self._is_planned_here:
            raise error
        engine = self.run.engine

        def attempt(workload: Workload) -> None:
            assert self._network
            self._network.release_memories()
            self._network.workload = workload
            state = StreamState(workload.feedback) if workload.feedback else None
            self._network.working_memory(0).execute(Request(workload.order[0], state))

        self.workload = search.working_guess(self.planner, error, attempt)
        self.warnings.append(
            "The first guess at the inputs did not run, so another is used. Check that it suits the model."
        )
        self.load(engine)

    def execute(self, input_set: int, worker: int = 0, *, keep: bool = False) -> Outcome:
        """One inference, apart from any schedule and from a fresh state."""
        state = StreamState(self.workload.feedback) if self.workload.feedback else None
        return self.memories[worker].execute(Request(input_set, state, keep))

    def outputs_of_every_set(self) -> Iterator[tuple[int, int, Values]]:
        """The input set, the step and the outputs: for each set, or for each step of one sequence."""
        workload = self.workload
        if workload.feedback is None:
            yield from ((index, 0, self.execute(index, keep=True).outputs) for index in range(len(workload.sets)))
            return
        state = StreamState(workload.feedback)
        for step in range(workload.steps or 2):
            index = workload.order[step % len(workload.order)]
            yield index, step, self.memories[0].execute(Request(index, state, True)).outputs

    def traffic(self, samples: Samples, *, endless: bool = False) -> Traffic:
        """With `endless`, state that grows must have a length at which it resets."""
        workload = self.workload
        traffic = Traffic(
            self.memories, samples, workload.order, streams=self.concurrency.streams, steps=workload.steps
        )
        if workload.feedback:
            traffic.new_state = partial(
                StreamState, replace(workload.feedback, may_grow=bool(workload.steps) or not endless)
            )
        if self.run.priority:
            traffic.priority = Priority[self.run.priority.upper()]
        return traffic

    def note_memory(self) -> None:
        """Call before execnet's own records begin to grow."""
        assert self.run.memory
        self.run.memory.peak_mb = max(0, system.peak_memory() - self._resident_before) / 1e6

    def finish(self, *, hashing: bool = True) -> Run:
        """Complete the record of what was run."""
        run, workload = self.run, self.workload
        run.inputs, run.input_sets, run.guesses = workload.records(), len(workload.sets), workload.guesses
        if hashing:
            run.model, run.workload_sha256 = self.model.record(), workload.fingerprint()
        self.warnings = [*workload.notes, *self.warnings]
        if self._is_planned_here and (feeds := self.planner.feed_hint()):
            flags = " ".join(f"--feed '{feed}'" for feed in feeds)
            self.warnings.append(f"This model seems to carry state, which is not fed back. To do so, add: {flags}")
        return run

    def save_optimized_model(self) -> None:
        if target := self.settings.session.save_optimized_model:
            self.close()
            loading.save_optimized(self.model, self.settings, Path(target))

    def close(self) -> None:
        if self._network is not None:
            self._network.close()
        self._network, self.memories = None, []
