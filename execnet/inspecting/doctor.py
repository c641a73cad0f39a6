"""`doctor`: what this machine can run, how noisy it is, and what to do about it."""

import os
import time
from collections.abc import Iterator

import numpy as np

from ..measuring.context import machine
from ..measuring.surroundings import Surroundings
from ..process import interpreter
from ..results.findings import Diagnosis, Finding
from ..runtimes import RUNTIMES
from ..settings import Settings
from ..support import clock, system
from ..support.errors import ExecnetError
from ..support.units import show_bytes, show_cpus
from ..version import __version__

_NOISE_BLOCKS, _NOISE_BLOCK_NS = 20, 50_000_000


def diagnose() -> Diagnosis:
    diagnosis = Diagnosis([Finding("execnet", __version__)])
    for runtime in RUNTIMES:
        try:
            diagnosis.findings += runtime.findings()
        except ExecnetError as error:
            diagnosis.findings.append(Finding(runtime.name, "cannot be used", str(error)))
            diagnosis.can_run = False
    diagnosis.findings += [*_extras(), *_processor(), *_noise()]
    return diagnosis


def _extras() -> Iterator[Finding]:
    if not system.LINUX:
        return
    try:
        yield Finding("mimalloc", interpreter.variables(Settings.of(allocator="mimalloc"))["LD_PRELOAD"].split()[0])
    except ExecnetError as error:
        yield Finding("mimalloc", "absent", f"Only --allocator mimalloc needs it. {error}")


def _finding(topic: str, value: str, advice: str, *, needed: object) -> Finding:
    return Finding(topic, value, advice if needed else "")


def _processor() -> Iterator[Finding]:
    here, quota, governor = machine(), system.cpu_quota(), system.governor()
    yield Finding("machine", f"{here.cpu}, {here.system} {here.architecture}, {show_bytes(here.memory_mb * 1e6)}")
    usable = f"{here.usable_cpus} of {os.cpu_count()}, on {system.physical_cores()} core(s)"
    advice = (
        f"By default, the runtime starts threads for all {os.cpu_count()}. In production, set intra_op_num_threads."
    )
    yield _finding("usable CPUs", usable, advice, needed=here.usable_cpus < (os.cpu_count() or 1))
    if here.core_kinds:
        advice = (
            "A comparison keeps both models on one kind if their threads fit. To keep 'bench' on the fastest, start it "
            f"with: taskset -c {show_cpus(here.core_kinds[:1])}"
        )
        yield Finding("kinds of cores", f"CPUs {show_cpus(here.core_kinds)}, the fastest first", advice)
    advice = "A process that has used up its quota is paused, which makes some inferences slow. Prefer a cpuset."
    yield _finding("CPU quota", f"{quota:g} CPUs" if quota else "none", advice, needed=quota)
    advice = "The CPU changes its speed with the load. To fix its speed, run: cpupower frequency-set -g performance"
    yield _finding("governor", governor or "not visible", advice, needed=governor not in (None, "performance"))
    if hasattr(os, "getloadavg"):
        load, advice = os.getloadavg()[0], "Other programs were busy in the last minute. Wait until they have finished."
        yield _finding("load average", f"{load:.2f}", advice, needed=load > 0.5 * here.usable_cpus)


def _noise() -> Iterator[Finding]:
    ticks = np.diff([clock.now_ns() for _ in range(10_000)])
    step_ns = max(int(ticks[ticks > 0].min(initial=10**9)), round(time.get_clock_info("perf_counter").resolution * 1e9))
    advice = "That is too coarse for very short inferences. Use their mean, not their median."
    yield _finding("clock", f"steps of {step_ns} ns or less", advice, needed=step_ns > 500)
    surroundings, work = Surroundings(), np.linspace(0, 1, 20_000)
    medians = []
    for _ in range(_NOISE_BLOCKS):
        times = [clock.now_ns()]
        while times[-1] - times[0] < _NOISE_BLOCK_NS:
            np.sin(work)
            times.append(clock.now_ns())
        medians.append(np.median(np.diff(times)))
    low, middle, high = np.percentile(medians, [5, 50, 95])
    spread, others = (high - low) / middle, surroundings.cores_used_by_others()
    advice = "Two separate runs can differ by that much. Judge changes with 'execnet compare', which interleaves them."
    yield _finding("noise", f"fixed work varied by {spread:.1%} within a second", advice, needed=spread > 0.02)
    if others is None:
        yield Finding("other work", "unknown")
    else:
        yield _finding("other work", f"{others:.1f} CPUs", "Stop it before you measure.", needed=others > 0.3)
