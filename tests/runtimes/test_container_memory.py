"""A container's memory limit, in both versions of control groups."""

from pathlib import Path

import needs
import pytest

from execnet_bench.support import system

MB = 2**20
FILES = {
    2: ("0::/pod/job", "cgroup", "memory.max", "memory.current", "", "max"),
    1: ("4:memory:/pod/job", "cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63 - 4096),
}


@needs.linux
@pytest.mark.parametrize("version", FILES)
@pytest.mark.parametrize(
    ("limit_mb", "expected"), [(1000, (1000, 400)), (500, (500, 0)), (9000, (8000, 6000)), (None, (8000, 6000))]
)
def test_other_processes_count_against_the_limit_and_cached_files_do_not(monkeypatch, version, limit_mb, expected):
    line, root, limit, used, prefix, unlimited = FILES[version]
    texts = {
        "proc/self/cgroup": line,
        "proc/meminfo": f"MemTotal: {8000 * 1024} kB\nMemAvailable: {6000 * 1024} kB",
        f"{root}/pod/job/{limit}": unlimited,
        f"{root}/pod/{limit}": limit_mb * MB if limit_mb else unlimited,
        f"{root}/pod/{used}": 900 * MB,
        f"{root}/pod/memory.stat": f"anon 1\n{prefix}active_file {100 * MB}\n{prefix}inactive_file {200 * MB}",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(system, "PROC", Path("proc"))
    monkeypatch.setattr(system, "CGROUP", Path("cgroup"))
    monkeypatch.setattr("resource.getrlimit", lambda _: (-1, -1))
    assert (system.total_memory() / MB, system.available_memory() / MB) == expected
