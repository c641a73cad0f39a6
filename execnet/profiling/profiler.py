"""A model under the runtime's profiler, as it lives in its child process."""

import statistics
from pathlib import Path

from ..measuring.concurrency import Concurrency
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement
from ..measuring.subject import Subject
from ..process.supervisor import within_timeout
from ..results import Profile
from ..support import system
from ..workload.workload import Workload
from .kernels import attribute

WARM_UP_RUNS = 2


class Profiler:
    def __init__(self, subject: Subject, workload: Workload, folder: Path) -> None:
        self._model, self._folder = LoadedModel(subject, workload), folder
        self._measurement = Measurement([self._model], Concurrency(streams=int(workload.feedback is not None)))
        self._measurement.prepare()
        self._timeout = subject.settings.session.timeout
        self._warm_up_sets = workload.one_set_per_shape() * WARM_UP_RUNS
        self._unprofiled_ns: list[int] = []

    def _load(self, count: int, profile_folder: Path | None) -> None:
        self._model.load(profile_folder=profile_folder)
        for input_set in self._warm_up_sets:
            self._model.execute(input_set)
        self._measurement.begin(rows_only=True, endless=False, cap=count)

    def start(self, count: int, cpu: int | None) -> None:
        """Time `count` inferences without the profiler, and then load with it. With `cpu`, stay on it."""
        if cpu is not None:
            system.pin_thread([cpu], "Pinning")

        def work() -> None:
            self._load(count, None)
            self._measurement.measure(count=count)
            samples = self._measurement.samples[0]
            self._unprofiled_ns = samples.latencies(samples.rows).tolist()
            self._load(0, self._folder)

        within_timeout(self._timeout, work)

    def step(self, count: int) -> None:
        within_timeout(self._timeout, lambda: self._measurement.measure(count=count))

    def finish(self) -> Profile:
        workload = self._model.workload
        alike = not workload.shapes and workload.feedback is None
        times = sorted(self._unprofiled_ns)
        undisturbed = times[: len(times) - len(times) // 4] if alike else times
        assert self._model.network
        trace = self._model.network.trace()
        return attribute(trace, len(self._warm_up_sets), statistics.mean(undisturbed) / 1e6, trim=alike)
