"""A model under the runtime's profiler, as it lives in its child process."""

import statistics
from pathlib import Path

from ..measuring.concurrency import Concurrency
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement
from ..measuring.subject import Subject
from ..process.supervisor import within_timeout
from ..results.records import Profile
from ..runtimes.interface import Tracing
from ..stats.samples import ROW_CAP
from ..support import system
from ..workload.workload import Workload
from . import diagnosis
from .kernels import KernelTimes, attribute, kernel_times, split_by_shape

WARM_UP_RUNS = 2


class Profiler:
    def __init__(self, subject: Subject, workload: Workload, folder: Path, is_compared: bool) -> None:
        self._model, self._folder = LoadedModel(subject, workload), folder
        self._with_graph = is_compared or diagnosis.needs_executed_graph(self._model.file)
        self._measurement = Measurement([self._model], Concurrency(streams=int(workload.unit.runs_in_streams)))
        self._measurement.prepare()
        self._timeout = subject.settings.session.timeout
        self._warm_up_sets = workload.one_set_per_shape() * (1 if workload.unit.is_long else WARM_UP_RUNS)

    def _load(self, rows: int, profile_folder: Path | None) -> None:
        def work() -> None:
            self._model.load(tracing=Tracing(profile_folder, self._with_graph) if profile_folder else None)
            for input_set in self._warm_up_sets:
                self._model.execute(input_set)
            self._measurement.begin(rows_only=True, endless=False, cap=rows, lists_paused=bool(profile_folder))

        within_timeout(self._timeout, work)

    def load(self) -> None:
        self._load(ROW_CAP, self._folder)

    def step(self, count: int, cpu: int | None = None) -> None:
        """With `cpu`, stay on it."""
        if cpu is not None:
            system.pin_thread([cpu], "Pinning")
        within_timeout(self._timeout, lambda: self._measurement.measure(count=count))

    def finish(self, unprofiled_runs: int) -> tuple[Profile, KernelTimes, list[diagnosis.Symptom]]:
        """End the profile, and then time some inferences without the profiler."""
        assert self._model.network
        trace, unit = self._model.network.trace(), self._model.workload.unit
        alike = unit.calls == 1 and not unit.grouping().names
        groups = unit.grouping().of(self._measurement.samples[0].rows).tolist()
        unprofiled_ms = 0.0
        if unprofiled_runs:
            self._load(unprofiled_runs, None)
            self.step(unprofiled_runs)
            samples = self._measurement.samples[0]
            times = sorted(each / unit.calls for each in samples.latencies(samples.rows).tolist())
            unprofiled_ms = statistics.mean(times[: len(times) - len(times) // 4] if alike else times) / 1e6
        warm_ups = len(self._warm_up_sets) * unit.calls
        profile = attribute(trace, warm_ups, unprofiled_ms, trim=alike)
        if unit.calls == 1 and not alike:
            split_by_shape(profile, trace, warm_ups, unit.grouping().names, groups)
        symptoms = diagnosis.symptoms(profile, trace, warm_ups, self._model.file, self._model.settings)
        profile.known_causes = diagnosis.worth_naming(symptoms)
        return profile, kernel_times(trace, warm_ups), symptoms
