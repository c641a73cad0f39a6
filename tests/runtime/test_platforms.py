"""What differs on Arm and on macOS, as far as it can be checked anywhere."""

import os
import time
from pathlib import Path

import pytest

from execnet_bench.process import server
from execnet_bench.support import system


@pytest.mark.parametrize(
    ("cores", "name"),
    [
        ([("0x41", "0xd0c")] * 2, "Arm Neoverse-N1"),
        ([("0x41", "0xd05")] * 4 + [("0x41", "0xd0b")] * 2, "4 x Arm Cortex-A55 + 2 x Arm Cortex-A76"),
        ([("0x61", "0x022")], "Apple part 0x022"),
        ([("0x07", "0xd0c")], "implementer 0x07 part 0xd0c"),
    ],
)
def test_an_arm_cpu_is_named_from_its_numbers(monkeypatch, cores, name):
    entry = "model name\t: ARMv8 Processor\nCPU implementer\t: {}\nCPU architecture: 8\nCPU part\t: {}\n\n"
    Path("cpuinfo").write_text("".join(entry.format(*core) for core in cores))
    monkeypatch.setattr(system, "PROC", Path())
    assert system.cpu_model() == name


def test_a_child_ends_only_when_its_parent_has_changed(monkeypatch):
    parents, events = iter([7, 7, 1]), []
    with monkeypatch.context() as patch:
        patch.setattr(os, "getppid", lambda: next(parents))
        patch.setattr(time, "sleep", lambda _: events.append("wait"))
        patch.setattr(os, "_exit", events.append)
        server._exit_when_orphaned(7)
    assert events == ["wait", "wait", 1]
