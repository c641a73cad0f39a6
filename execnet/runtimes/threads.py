"""How many threads one inference gets."""

import os
from dataclasses import dataclass

from ..settings import Settings
from ..support import system
from ..support.units import counted


@dataclass(frozen=True)
class ThreadPlan:
    count: int
    note: str = ""
    left_to_runtime: bool = False
    """The runtime's default also pins its threads, so it is not the same as asking for that many."""


def plan_threads(settings: Settings, workers: int, usable: int | None = None) -> ThreadPlan:
    """The default keeps workers times threads within the CPUs that this process may really use."""
    usable = usable or system.usable_cpus()
    threads = settings.threads
    if asked := threads.number_of_threads or (len(threads.thread_affinity) + 1 if threads.thread_affinity else 0):
        return ThreadPlan(asked)
    cores = system.physical_cores()
    if workers == 1 and usable == os.cpu_count():
        # On macOS the runtime does not count the cores. It assumes two hardware threads for each.
        default = max(1, usable // 2) if system.MACOS else cores
        return ThreadPlan(default, "the runtime's default", left_to_runtime=True)
    count = max(1, min(cores, usable // workers))
    return ThreadPlan(count, f"chosen for {counted(workers, 'worker')} on {counted(usable, 'usable CPU')}")
