"""What differs on Arm and on macOS, as far as it can be checked anywhere."""

import os
import time
from pathlib import Path

import needs
import pytest
from support import scaling

from execnet_bench import Settings
from execnet_bench.inspecting import doctor
from execnet_bench.process import server
from execnet_bench.runtimes.threads import plan_threads
from execnet_bench.support import system

LITTLE, BIG = ("0x41", "0xd05"), ("0x41", "0xd0b")


def describe_machine(monkeypatch, cores, speeds=(), file="cpu_capacity"):
    entry = "processor\t: {}\nmodel name\t: ARMv8\nCPU implementer\t: {}\nCPU architecture: 8\nCPU part\t: {}\n\n"
    Path("cpuinfo").write_text("".join(entry.format(cpu, *core) for cpu, core in enumerate(cores)))
    for cpu, speed in enumerate(speeds):
        Path(f"cpu{cpu}", file).parent.mkdir(parents=True)
        Path(f"cpu{cpu}", file).write_text(f"{speed}\n")
    monkeypatch.setattr(system, "PROC", Path())
    monkeypatch.setattr(system, "CPUS", Path())
    monkeypatch.setattr(system, "allowed_cpus", lambda: list(range(len(cores or speeds))))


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
    describe_machine(monkeypatch, cores)
    assert system.cpu_model() == name


@needs.linux
@pytest.mark.parametrize(
    ("cores", "speeds", "file", "kinds"),
    [
        ([BIG] * 2 + [LITTLE] * 2, [1024, 1024, 400, 400], "cpu_capacity", [[0, 1], [2, 3]]),
        ([LITTLE] * 2 + [BIG] * 2, [], "", [[2, 3], [0, 1]]),
        ([BIG] * 3, [800, 800, 1024], "cpu_capacity", [[2], [0, 1]]),
        ([], [5200, 5000, 3900, 3900], "cpufreq/cpuinfo_max_freq", [[0, 1], [2, 3]]),
        ([], [1024, 990, 960], "cpu_capacity", [[0, 1, 2]]),
    ],
)
def test_cores_are_told_apart_by_their_design_and_their_speed(monkeypatch, cores, speeds, file, kinds):
    describe_machine(monkeypatch, cores, speeds, file)
    assert system.core_kinds() == kinds


@needs.linux
@pytest.mark.parametrize(("threads", "allowed"), [(1, {6}), (2, {4, 5}), (3, {0, 1, 2, 3}), (5, set())])
def test_both_sides_of_a_comparison_get_the_same_kind_of_core(cli, fake, monkeypatch, threads, allowed):
    pinned = []
    monkeypatch.setattr(system, "core_kinds", lambda: [[6], [4, 5], [0, 1, 2, 3]])
    monkeypatch.setattr(system, "pin_thread", lambda cpus, _: pinned.append(set(cpus)))
    result = cli("compare", scaling(), scaling(3, name="new.onnx"), "--json - --threads", threads).json
    assert pinned == [allowed] * len(pinned)
    assert bool(pinned) == bool(allowed)
    assert result["machine"]["core_kinds"] == [[6], [4, 5], [0, 1, 2, 3]]


def test_doctor_and_bench_say_that_the_cores_differ(cli, monkeypatch):
    monkeypatch.setattr(system, "core_kinds", lambda: [[2, 3], [0, 1]])
    monkeypatch.setattr(doctor, "_noise", list)
    assert "CPUs 2,3 and 0,1" in cli("doctor").out
    notices = cli("bench example:digits -I 3 --warmup 1 --json -").json["notices"]
    assert "taskset -c 2,3" in next(each["text"] for each in notices if each["code"] == "mixed-cores")


def test_doctor_does_not_call_an_unknown_load_zero(monkeypatch):
    monkeypatch.setattr(system, "machine_cpu_seconds", lambda: None)
    monkeypatch.setattr(doctor, "_NOISE_BLOCKS", 1)
    assert [each.value for each in doctor._noise() if each.topic == "other work"] == ["unknown"]


def test_the_runtimes_default_on_macos_is_half_the_hardware_threads(monkeypatch):
    monkeypatch.setattr(system, "MACOS", True)
    monkeypatch.setattr(system, "physical_cores", lambda: 10)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    assert plan_threads(Settings(), 1, usable=10).count == 5


def test_a_child_ends_only_when_its_parent_has_changed(monkeypatch):
    parents, events = iter([7, 7, 1]), []
    with monkeypatch.context() as patch:
        patch.setattr(os, "getppid", lambda: next(parents))
        patch.setattr(time, "sleep", lambda _: events.append("wait"))
        patch.setattr(os, "_exit", events.append)
        server._exit_when_orphaned(7)
    assert events == ["wait", "wait", 1]
