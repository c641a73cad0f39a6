"""Every call that only some operating systems have. Elsewhere each one falls back, or says that it cannot."""

import ctypes
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .arm_cores import core_names, describe_cores
from .errors import UsageError

LINUX = sys.platform == "linux"
WINDOWS = sys.platform == "win32"
MACOS = sys.platform == "darwin"
PROC = Path("/proc")
CGROUP = Path("/sys/fs/cgroup")
CPUS = Path("/sys/devices/system/cpu")
# Cores of one design are binned, and their top speeds differ by a few percent.
_SAME_KIND_ABOVE = 0.85


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _field(text: str, name: str) -> str:
    return next((line.partition(":")[2].strip() for line in text.splitlines() if line.startswith(name)), "")


def _kilobytes(path: Path, name: str) -> int:
    return int((_field(_read(path), name) or "0").split()[0]) * 1024


def require_linux(feature: str) -> None:
    if not LINUX:
        raise UsageError(f"{feature} works only on Linux. Leave it out.")


def _cgroup_folders(controller: str) -> list[Path]:
    """This process's control group and its ancestors, any of which may set a limit."""
    folders = []
    for line in _read(PROC / "self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, relative = CGROUP / controllers, Path(group.lstrip("/"))
            folders += [root / part for part in (relative, *relative.parents)]
    return folders


def cpu_quota() -> float | None:
    """How many CPUs' worth of time the container allows."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        words = _read(folder / "cpu.max").split() or [_read(folder / f"cpu.cfs_{n}_us") for n in ("quota", "period")]
        if len(words) == 2 and all(word.isdecimal() for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def allowed_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if LINUX else list(range(os.cpu_count() or 1))


def usable_cpus() -> int:
    quota = cpu_quota()
    allowed = len(allowed_cpus())
    return allowed if quota is None else max(1, min(allowed, math.floor(quota)))


def physical_cores() -> int:
    cores = {_read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") for cpu in allowed_cpus()} if LINUX else {""}
    if "" not in cores:
        return len(cores)
    import psutil

    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


def core_kinds() -> list[list[int]]:
    """The CPUs that this process may use, by kind, the fastest first. Only Linux tells big cores from little ones."""
    if not LINUX:
        return [allowed_cpus()]
    names = core_names(_read(PROC / "cpuinfo"))
    speeds = dict.fromkeys(allowed_cpus(), 0)
    for file in ("cpufreq/cpuinfo_max_freq", "cpu_capacity"):  # the later one is the better evidence
        found = {cpu: int(text) for cpu in speeds if (text := _read(CPUS / f"cpu{cpu}" / file)).isdecimal()}
        if len(found) == len(speeds) and len(set(found.values())) > 1:
            speeds = found
    kinds: list[list[int]] = []
    # Where no speed is known, the big cores usually have the highest numbers.
    for cpu in sorted(speeds, key=lambda cpu: (speeds[cpu], cpu), reverse=True):
        for kind in kinds:
            if names.get(cpu) == names.get(kind[0]) and speeds[cpu] >= _SAME_KIND_ABOVE * speeds[kind[0]]:
                kind.append(cpu)
                break
        else:
            kinds.append([cpu])
    return [sorted(kind) for kind in kinds]


def separate_cores() -> list[int]:
    """One CPU of each physical core of the fastest kind."""
    siblings = {_read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu): cpu for cpu in core_kinds()[0]}
    return list(siblings.values())


def pin_thread(cpus: Iterable[int], feature: str) -> None:
    """Keep the calling thread, and the threads that it starts from now on, on these CPUs."""
    require_linux(feature)
    os.sched_setaffinity(0, set(cpus))


def throttled_periods() -> int:
    """How often the CPU quota or the heat has held this process back; only a difference means anything."""
    lines = [line for folder in _cgroup_folders("cpu") for line in _read(folder / "cpu.stat").splitlines()]
    by_quota = sum(int(line.split()[1]) for line in lines if line.startswith("nr_throttled"))
    return by_quota + int(_read(CPUS / "cpu0/thermal_throttle/core_throttle_count") or 0)


def machine_cpu_seconds() -> float | None:
    """CPU time that anyone has used on our CPUs, with what the hypervisor took from them."""
    if not LINUX:
        import psutil

        times = psutil.cpu_times()
        return times.user + times.system or None
    ours = {f"cpu{cpu}" for cpu in allowed_cpus()}
    rows = [words for line in _read(PROC / "stat").splitlines() if (words := line.split())[0] in ours]
    ticks = sum(int(value) for row in rows for value in (*row[1:4], *row[6:9]))
    return ticks / os.sysconf("SC_CLK_TCK") if rows else None


def cpu_model() -> str:
    import platform

    cpuinfo = _read(PROC / "cpuinfo")
    return describe_cores(cpuinfo) or _field(cpuinfo, "model name") or platform.processor() or platform.machine()


def governor() -> str | None:
    return _read(CPUS / "cpu0/cpufreq/scaling_governor") or None


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit of this process's container, with the bytes that all processes under it use and cannot give up."""
    for folder in _cgroup_folders("memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if not limit.isdecimal():
            continue
        used = _read(folder / "memory.current") or _read(folder / "memory.usage_in_bytes")
        stat = dict(line.split()[:2] for line in _read(folder / "memory.stat").splitlines())
        # The usage includes cached files, which the kernel drops when memory runs short.
        cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("active_file", "inactive_file"))
        yield int(limit), max(0, int(used) - cached) if used.isdecimal() else resident_memory()


def total_memory() -> int:
    """The machine's, or the container's if that is less."""
    if LINUX:
        return min([_kilobytes(PROC / "meminfo", "MemTotal"), *(limit for limit, _ in _memory_limits())])
    import psutil

    return psutil.virtual_memory().total


def available_memory() -> int:
    """The bytes that this process could still get, by the machine's, the container's and its own limit."""
    if not LINUX:
        import psutil

        return psutil.virtual_memory().available
    import resource

    room = [_kilobytes(PROC / "meminfo", "MemAvailable"), *(limit - used for limit, used in _memory_limits())]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - _kilobytes(PROC / "self/status", "VmSize"))
    return max(0, min(room))


def resident_memory() -> int:
    if LINUX:
        return _kilobytes(PROC / "self/status", "VmRSS")
    import psutil

    return psutil.Process().memory_info().rss


def peak_memory() -> int:
    """The most resident memory since `reset_peak_memory`; off Linux, the present figure."""
    return _kilobytes(PROC / "self/status", "VmHWM") if LINUX else resident_memory()


def release_free_memory() -> None:
    if LINUX:
        with suppress(AttributeError):  # only the GNU C library has it
            ctypes.CDLL(None).malloc_trim(0)


def reset_peak_memory() -> None:
    """Hand freed memory back and forget the peak, so that what came before neither counts nor hides anything."""
    release_free_memory()
    forget_peak_memory()


def forget_peak_memory() -> None:
    if LINUX:
        with suppress(OSError):
            (PROC / "self/clear_refs").write_text("5")


def evict_from_page_cache(path: Path) -> None:
    require_linux("--evict-cache")
    with path.open("rb") as file:
        with suppress(OSError):
            os.fsync(file.fileno())  # dirty pages cannot be dropped
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def waiting() -> tuple[int, int | None]:
    """How often this thread has given up the CPU of its own accord, and how long it has queued for one, in ns.

    Only differences mean anything. The second figure is None where the kernel does not keep it.
    """
    import resource

    words = _read(PROC / "thread-self/schedstat").split()
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw, int(words[1]) if len(words) == 3 else None


def queueing() -> float:
    """How long all threads of this process have queued for a CPU, in ns. It stays 0 where that is not known."""
    accounts = (_read(path).split() for path in PROC.glob("self/task/*/schedstat"))
    return sum(int(words[1]) for words in accounts if len(words) == 3)


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, even while it is suspended."""
    if LINUX:
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


# For a script that must import nothing of ours.
DIE_WITH_PARENT_CODE = "import ctypes; ctypes.CDLL(None).prctl(1, 9, 0, 0, 0)" if LINUX else ""
PEAK_KILOBYTES_CODE = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]" if LINUX else "0"


def pinning_code(cpus: list[int]) -> str:
    return f"os.sched_setaffinity(0, {cpus})"


def suspend(pid: int, suspended: bool) -> None:
    """Take a process off the CPU, spinning threads and all, or let it go on."""
    if os.name == "posix":
        os.kill(pid, signal.SIGSTOP if suspended else signal.SIGCONT)
        return
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if suspended:
            process.suspend()
        else:
            process.resume()


@contextmanager
def machine_lock(path: Path) -> Iterator[None]:
    """Held by one caller on this machine at a time, and dropped by the kernel if that caller dies."""
    if os.name != "posix":
        raise UsageError("A cluster's workers must run Linux or macOS.")
    import fcntl

    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def import_numpy_without_threads() -> None:
    """Its own pool would spin beside the model's. For our own processes; a library leaves NumPy to its host."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        try:
            import numpy  # noqa: F401
        finally:
            del os.environ["OPENBLAS_NUM_THREADS"]


def sharpen_sleep() -> None:
    """Stop the kernel from waking this thread up to 50 µs late to save power."""
    if LINUX:
        pr_set_timerslack = 29
        ctypes.CDLL(None).prctl(pr_set_timerslack, ctypes.c_ulong(1), 0, 0, 0)


def preloading(library: str) -> dict[str, str]:
    """The environment variables that load `library` into a new process ahead of the C library."""
    return {"LD_PRELOAD": f"{library} {os.environ.get('LD_PRELOAD', '')}".strip()}


def malloc_is_mimalloc() -> bool:
    """Whether `malloc` really hands out mimalloc's memory. Being loaded is not being used."""
    libc = ctypes.CDLL(None) if LINUX else None
    if libc is None or not hasattr(libc, "mi_is_in_heap_region"):
        return False
    libc.malloc.restype = ctypes.c_void_p
    libc.mi_is_in_heap_region.restype = ctypes.c_bool
    block = ctypes.c_void_p(libc.malloc(64))
    try:
        return bool(libc.mi_is_in_heap_region(block))
    finally:
        libc.free(block)
