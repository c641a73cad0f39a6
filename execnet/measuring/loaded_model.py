"""One model in this process: its planned inputs, its network and what loading it cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import runtimes
from ..graph.config import Config, read_config
from ..graph.model_file import ModelFile, stamps_of
from ..graph.structure import Graph
from ..results.notices import Notice, Notices
from ..results.records import Memory, NotChecked, Phase, Run
from ..runtimes.bound import BoundMemory, BoundNetwork
from ..runtimes.interface import Loading, Tracing
from ..runtimes.threads import plan_threads
from ..schedule.engine import Outcome, Request
from ..settings import words_of_options
from ..support import clock, system
from ..support.errors import ModelError, OutOfMemory
from ..tensors.spec import Values
from ..workload.kinds import plan
from ..workload.lazy import Reading
from ..workload.plan import Planner
from ..workload.workload import Workload
from . import search
from .concurrency import Concurrency, usable_cpus
from .record import Facts
from .subject import Subject

# Above this, Python's call costs under a thousandth of an inference.
NATIVE_BELOW_NS = 5_000_000


class LoadedModel:
    def __init__(
        self, subject: Subject, workload: Workload | None = None, *, reading: Reading = Reading.IF_THEY_FIT
    ) -> None:
        """Given a `workload`, it reads no graph and guesses nothing."""
        self.subject, self.settings, self.name = subject, subject.settings, subject.name
        self.runtime = runtimes.for_file(subject.path)
        self.notices = Notices()
        self.not_checked: list[NotChecked] = []
        self.priority: str | None = None
        self.engine = self.scheduler = ""
        self.first_inference_ms: float | None = None
        self.memories: list[BoundMemory[Any]] = []
        self.network: BoundNetwork | None = None
        self._load_ms = 0.0
        self._memory: Memory | None = None
        self._nodes_by_provider: dict[str, int] = {}
        self._phases: dict[str, Phase] = {}
        self._resident_before = 0
        self._is_planned_here = workload is None
        if self.settings.threads.cpus:
            system.pin_thread(system.allowed_cpus()[: self.settings.threads.cpus], "--cpus")
        self.stamps = stamps_of(self.file.files) if workload is None else {}
        self.planner: Planner | None = None
        if workload is None and runtimes.is_function(subject.path):
            from .borrowing import borrowed_plan

            workload, self.planner, self.signature = borrowed_plan(subject, reading)
        elif workload is None:
            config = self._config()
            workload, self.planner = plan(self.file, self.signature, self.settings, config, subject.given, reading)
        self.workload = workload

    @cached_property
    def file(self) -> ModelFile:
        return self.subject.open()

    @cached_property
    def signature(self) -> Graph:
        return self.file.graph or self.runtime.signature(self.file.path, self.settings)

    def _config(self) -> Config:
        config = read_config(self.subject.path, self.signature.metadata)
        if not (config.facts or config.preparing) and self.subject.relative:
            config = read_config(self.subject.relative, {})
        if self.subject.twin:
            config.open_twin = self.subject.twin.open
        return config

    @property
    def load_path(self) -> Path:
        return self.file.load_path if self._is_planned_here else self.subject.path

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        wall, cpu = clock.now_ns(), clock.cpu_ns()
        try:
            yield
        finally:
            times = (clock.seconds_since(wall) * 1e3, (clock.cpu_ns() - cpu) / 1e6)
            self._phases.pop(name, None)
            self._phases[name] = Phase(name, *times, system.resident_memory() / 1e6)

    def prepare(self, concurrency: Concurrency, callers: int) -> None:
        """`callers` is how many threads call the runtime at once, over all the models in this process."""
        self.concurrency = concurrency
        self.threads = plan_threads(self.settings, callers, usable_cpus(self.settings))
        with self.phase("import"):
            self.environment = self.runtime.prepare(self.settings, self.threads)
        if self.threads.left_to_runtime and self.environment.default_threads:
            self.threads = replace(self.threads, note=self.environment.default_threads)
        if self.settings.session.engine == "native" and (cause := self.native_obstacle()):
            raise ModelError(f"The native engine cannot serve: {cause}. To run without it, use --engine python.")

    def load(self, engine: str = "python", tracing: Tracing | None = None) -> None:
        """Afresh. The load time and the memory figures start here."""
        self.close()
        system.reset_peak_memory()
        self._resident_before = system.resident_memory()
        with self.phase("load"):
            network = self._open(engine, tracing)
        self._load_ms = network.load_ms
        self._memory = Memory(max(0, system.resident_memory() - self._resident_before) / 1e6, 0.0)
        self.note_memory()
        network.check_limits()

    def _open(self, engine: str, tracing: Tracing | None = None) -> BoundNetwork:
        workers = self.concurrency.workers
        what = Loading(self.load_path, self.settings, self.threads, workers, self.workload, engine, tracing)
        network = self.network = self.runtime.load(what)
        self.engine = network.engine
        self._nodes_by_provider = network.nodes_by_provider or self._nodes_by_provider
        self.notices.take(network.notices)
        self.memories = [network.working_memory(worker) for worker in range(workers)]
        return network

    def native_obstacle(self) -> str | None:
        return self.runtime.native_obstacle(self.load_path, self.workload, self.settings)

    def picks_native(self, *, matters: bool) -> bool:
        engine = self.settings.session.engine
        return (engine == "native" or (engine == "auto" and matters)) and self.native_obstacle() is None

    def wants_native(self, typical_ns: float) -> bool:
        return self.picks_native(matters=typical_ns < NATIVE_BELOW_NS * self.concurrency.workers)

    def switch_to_native(self) -> None:
        """The Python session goes first, so that there are never two copies of the model."""
        self.close()
        self._open("native")

    def first_inference(self, *, keep: bool = False) -> Any:
        """If guessed inputs do not run, others are tried. With `keep`, it returns the outputs."""
        try:
            return self._time_first_inference(keep)
        except ModelError as error:
            self.guess_again(error, self.engine)
            return self._time_first_inference(keep)

    def _time_first_inference(self, keep: bool) -> Any:
        with self.phase("first inference"):
            start, end, outputs, _ = self.execute(self.workload.first_set, keep=keep)
        self.first_inference_ms = (end - start) / 1e6
        return outputs

    def typical_ns(self) -> int:
        """A first look at how long an inference takes."""
        first_ns = round((self.first_inference_ms or 0) * 1e6)
        if first_ns > 50_000_000:
            return first_ns
        outcomes = [self.execute(self.workload.first_set) for _ in range(3)]
        return max(1, min(each.end_ns - each.start_ns for each in outcomes))

    def guess_again(self, error: ModelError, engine: str) -> None:
        """Find inputs that run, and load afresh so that the load time and first inference stay true."""
        if self.planner is None:
            raise error
        if isinstance(error, OutOfMemory) and self.settings.memory.arena_max_mem:
            raise error  # smaller inputs would hide that the user's limit was reached

        def attempt(workload: Workload) -> None:
            assert self.network
            self.network.release_memories()
            self.network.workload = workload
            self.network.working_memory(0).execute(Request(workload.first_set, workload.unit.new_state()))

        if engine != "python":  # only the Python engine can always take other shapes without a new load
            self.load()
        self.workload = search.working_guess(self.planner, self.workload, error, attempt)
        self.load(engine)

    def execute(self, input_set: int, worker: int = 0, *, keep: bool = False) -> Outcome:
        """One inference, apart from any schedule and from a fresh state."""
        return self.memories[worker].execute(Request(input_set, self.workload.unit.new_state(), keep))

    def outputs_of_every_set(self) -> Iterator[tuple[int, int, Values]]:
        """The input set, the step and the outputs: for each set, or for each step of one sequence."""
        state = self.workload.unit.new_state()
        for input_set, step in self.workload.unit.checked():
            yield input_set, step, self.memories[0].execute(Request(input_set, state, True)).outputs

    @contextmanager
    def using(self, workload: Workload) -> Iterator[None]:
        """For a while, other inputs or outputs on the network that the Python engine has loaded."""
        network, own, memories = self.network, self.workload, self.memories
        assert network
        self.workload = network.workload = workload
        self.memories = []
        try:
            self.memories.append(network.working_memory(0))
            yield
        finally:
            for memory in self.memories:
                network.release(memory)
            self.workload = network.workload = own
            self.memories = memories

    def note_empty_outputs(self, outputs: Values) -> None:
        for name in self.workload.shown:
            if isinstance(outputs.get(name), np.ndarray) and not outputs[name].size:
                cure = " Give real inputs with -d." if self.workload.is_generated else ""
                text = f"The output '{name}' is empty, so the model may have skipped its usual work.{cure}"
                self.notices.add("empty-output", text)
                return

    def note_memory(self, own_bytes: int = 0) -> None:
        """`own_bytes` is what execnet's records of the inferences take."""
        if self._memory:
            peak_mb = (system.peak_memory() - self._resident_before - own_bytes) / 1e6
            self._memory.peak_mb = max(self._memory.peak_mb, peak_mb)

    def facts(self, *, hashing: bool = True) -> Facts:
        workload = self.workload
        notices = Notices([*self.environment.notices, *workload.notices, *self.notices])
        notices.take(self.planner.record_notices if self.planner else ())
        if self.planner and (feeds := self.planner.feed_hint()):
            flags = " ".join(f"--feed '{feed}'" for feed in feeds)
            is_empty = any(0 in (each.shape or ()) for each in workload.records())
            state = "state, which is empty here and" if is_empty else "state, which"
            hint = f"This model seems to carry {state} is not fed back. To do so, add: {flags}"
            if self.planner.has_cache and not any("encoder" in spec.name for spec in workload.inputs):
                hint += ". To generate text with it, give --prompt-tokens 128 --new-tokens 32 instead."
            elif self.planner.has_cache:
                hint += ". To generate text with it and its encoder, give --with-encoder instead."
            notices.insert(0, Notice("state-not-fed", hint))
        is_replaced = stamps_of(self.stamps) != self.stamps
        if is_replaced:
            notices.add(
                "model-replaced",
                "The model's file changed after it was loaded, so the result does not record its hash.",
            )
        run = Run(
            name=self.name,
            model=self.file.record() if hashing and not is_replaced else None,
            inputs=workload.records(),
            input_sets=len(workload.sets),
            sources=workload.origins,
            guesses=words_of_options(workload.guesses),
            workload_sha256=workload.fingerprint() if hashing else "",
            priority=self.priority,
            engine=self.engine,
            scheduler=self.scheduler,
            nodes_by_provider=self._nodes_by_provider,
            load_ms=self._load_ms,
            first_inference_ms=self.first_inference_ms,
            memory=self._memory,
            phases=list(self._phases.values()),
        )
        setup = self.settings, self.environment, self.concurrency, self.threads
        return Facts(run, workload.unit, *setup, notices, self.not_checked)

    def save_optimized_model(self) -> None:
        if target := self.settings.session.save_optimized_model:
            self.close()
            self.runtime.save_optimized(self.file, self.settings, Path(target))

    def close(self) -> None:
        if self.network is not None:
            self.network.close()
        self.network, self.memories = None, []
