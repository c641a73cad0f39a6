"""A case under the runtime's profiler, as it lives in its child process."""

import json
import statistics
from pathlib import Path

from ..measuring.case import Case
from ..measuring.concurrency import Concurrency
from ..measuring.side import within_timeout
from ..measuring.subject import Subject
from ..results import Profile
from ..runtimes.onnx import loading
from ..stats.kernels import attribute
from ..stats.samples import RowsOnly
from ..support import system
from ..workload.workload import Workload

WARM_UP_RUNS = 2


class Profiler:
    def __init__(self, subject: Subject, workload: Workload, folder: Path) -> None:
        self._case, self._folder = Case(subject, workload), folder
        self._case.configure(Concurrency(streams=int(workload.feedback is not None)))
        self._unprofiled_ns: list[int] = []
        self._warm_ups = 0

    def _warm_up(self) -> None:
        sets = self._case.workload.one_set_per_shape() * WARM_UP_RUNS
        for input_set in sets:
            self._case.execute(input_set)
        self._warm_ups = len(sets)
        self._traffic = self._case.traffic(RowsOnly(cap=0))

    def _run(self, count: int) -> list[int]:
        traffic, times = self._traffic, []
        for _ in range(count):
            start, end, _ = traffic.memories[0].execute(traffic.ticket(traffic.next_id, 0, 0).request)
            traffic.next_id += 1
            times.append(end - start)
        return times

    def start(self, count: int, cpu: int | None) -> None:
        """Time `count` inferences without the profiler, and then load with it. With `cpu`, stay on it."""
        if cpu is not None:
            system.pin_thread([cpu], "Pinning")

        def work() -> None:
            case = self._case
            case.load()
            self._warm_up()
            self._unprofiled_ns = self._run(count)
            case.close()
            self._session, placement = loading.profiled_session(
                case.load_path, case.settings, case.threads, self._folder
            )
            case.adopt(self._session, placement)
            self._warm_up()

        within_timeout(self._case.subject, work)

    def step(self, count: int) -> None:
        within_timeout(self._case.subject, lambda: self._run(count))

    def finish(self) -> Profile:
        events = json.loads(Path(self._session.end_profiling()).read_text("utf-8", errors="replace"), strict=False)
        workload = self._case.workload
        alike = not workload.shapes and workload.feedback is None
        times = sorted(self._unprofiled_ns)
        undisturbed = times[: len(times) - len(times) // 4] if alike else times
        return attribute(events, self._warm_ups, statistics.mean(undisturbed) / 1e6, trim=alike)
