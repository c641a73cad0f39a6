"""The Python engine: a model's sessions, and the kind of working memory that each worker needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...graph.structure import Graph
from ...settings import Settings
from ...support.errors import ModelError, UsageError
from ..bound import BoundMemory, BoundNetwork, Workload, can_bind
from ..traces import Trace
from . import arena, environment, profiles, providers
from .devices import Placement
from .parts import joined
from .python_memory import BindingMemory, PlainMemory, PythonMemory


class PythonNetwork(BoundNetwork):
    engine = "python"

    def __init__(self, sessions: Sequence[tuple[Any, Placement]], workload: Workload, settings: Settings) -> None:
        self.sessions, self._settings = list(sessions), settings
        self._run_options = environment.runtime().RunOptions()
        self._run_options.log_severity_level = environment.log_severity(settings)
        for key, value in arena.run_entries(settings).items():
            self._run_options.add_run_config_entry(key, value)
        self.executed: Graph | None = None
        self.parts: list[dict[str, Any]] = [{}]
        """Beside each session, those of the model's other files, by role."""
        super().__init__(workload)

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        session, placement = self.sessions[worker % len(self.sessions)]
        if self.workload.unit.loop:
            from .generation import GeneratingMemory

            if worker and placement.provider == providers.WEBGPU:
                raise UsageError("WebGPU generates only one sequence at a time. Leave out -P and --streams.")
            parts = self.parts[worker % len(self.parts)]
            return GeneratingMemory(self.id, self.workload, session, self._run_options, placement, parts)
        kind: type[PythonMemory] = BindingMemory if can_bind(self.workload) else PlainMemory
        if kind is PlainMemory and placement.memory != "host":
            raise ModelError(
                f"--io-memory {placement.memory} needs a model whose inputs and outputs are numeric tensors."
            )
        if kind is BindingMemory and placement.provider != providers.CPU:
            from .device_memory import CopyingMemory, DeviceMemory

            kind = DeviceMemory if placement.memory == "device" else CopyingMemory
        return kind(self.id, self.workload, session, self._run_options, placement)

    def check_limits(self) -> None:
        arena.check_limit(self._settings)

    def trace(self) -> Trace:
        session, placement = self.sessions[0]
        origin, traces = session.get_profiling_start_time_ns(), {}
        for role, each in ({"": session} | self.parts[0]).items():
            began = (each.get_profiling_start_time_ns() - origin) // 1000
            traces[role] = began, profiles.read_trace(Path(each.end_profiling()), on_a_device=placement.has_own_memory)
        loop = self.workload.unit.loop
        trace = joined(traces, loop.runs) if loop and loop.parts else traces[""][1]
        return trace._replace(executed=self.executed)

    def cancel(self) -> None:
        self._run_options.terminate = True

    def close(self) -> None:
        super().close()
        self.sessions.clear()
        self.parts.clear()
