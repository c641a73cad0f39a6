"""Cold starts: a fresh, minimal process from spawn to first output. Nothing of execnet runs in it."""

import pickle
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..graph.parts import EMBEDDING, ENCODER
from ..process import interpreter
from ..results.records import ColdStart
from ..runtimes import for_file, onnx
from ..runtimes.interface import Environment
from ..runtimes.threads import ThreadPlan
from ..settings import Settings
from ..support import clock, files, system
from ..support.errors import ModelError, UsageError
from ..tensors import dtypes
from ..workload.workload import Workload

PARTS = ("interpreter", "import", "load", "first inference")
_SCRIPT = """\
from time import perf_counter_ns as now
started = now()
import os
{restrict}
{code.imports}
imported = now()
{die_with_parent}
import pickle
{code.quieten}
with open({inputs!r}, "rb") as file:
    names, feeds = pickle.load(file)
prepared = now()
{code.load}
loaded = now()
{code.run}
print(started, imported, prepared, loaded, now(), {peak}, flush=True)
os._exit(0)
"""


class ColdStarter:
    def __init__(
        self,
        settings: Settings,
        model_files: Sequence[Path],
        workload: Workload,
        threads: ThreadPlan,
        environment: Environment,
    ) -> None:
        if any(dtypes.is_exotic(spec.dtype) for spec in (*workload.inputs, *workload.outputs)):
            raise UsageError("A cold start uses a plain session.run, which takes no bfloat16, float8 or 4-bit tensors.")
        if settings.providers.io_memory != "host" or (
            settings.providers.dynamic_backends_path and not environment.plugins
        ):
            raise UsageError(
                "A cold start takes its inputs from host memory, and uses no delegate. Leave out -b and --io-memory."
            )
        self._settings, self._files = settings, model_files
        inputs = files.scratch_folder() / "inputs"
        feeds: dict[str, object] = {
            name: value for name, value in workload.sets[workload.first_set].items() if value is not None
        }
        code = for_file(model_files[0]).plain_code(str(model_files[0]), settings, threads, environment)
        if (loop := workload.unit.loop) and loop.parts:
            code = onnx.with_parts(code, loop)
            feeds = {"": loop.start or feeds, ENCODER: feeds, EMBEDDING: loop.embedding and loop.embedding.others}
        with files.replacing(inputs) as file:
            pickle.dump((workload.unit.first_fetched([spec.name for spec in workload.outputs]), feeds), file)
        cpus = settings.threads.cpus
        self._script = _SCRIPT.format(
            restrict=system.pinning_code(system.allowed_cpus()[:cpus]) if cpus else "",
            die_with_parent=system.DIE_WITH_PARENT_CODE,
            inputs=str(inputs),
            code=code,
            peak=system.PEAK_KILOBYTES_CODE,
        )
        self._starts: list[tuple[list[float], float]] = []

    def once(self) -> float:
        """Milliseconds from spawn to first output."""
        if self._settings.length.evict_cache:
            for path in self._files:
                system.evict_from_page_cache(path)
        command = [interpreter.executable(self._settings), "-P", "-c", self._script]
        variables = interpreter.variables(self._settings)
        spawned = clock.now_ns()
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=variables)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            raise ModelError(f"A cold start failed: {cause}")
        started, imported, prepared, loaded, ended, peak = map(int, done.stdout.split()[-6:])
        # Reading the inputs, between `imported` and `prepared`, is ours and left out.
        parts = [
            nanoseconds / 1e6
            for nanoseconds in (started - spawned, imported - started, loaded - prepared, ended - loaded)
        ]
        self._starts.append((parts, peak * 1024 / 1e6))
        return sum(parts)

    def summary(self) -> ColdStart | None:
        if not self._starts:
            return None
        totals = [sum(parts) for parts, _ in self._starts]
        medians = {name: statistics.median(parts[at] for parts, _ in self._starts) for at, name in enumerate(PARTS)}
        peak = statistics.median(peak for _, peak in self._starts)
        evicted = self._settings.length.evict_cache
        return ColdStart(len(totals), statistics.median(totals), min(totals), max(totals), medians, peak, evicted)
