"""Crashes, hang-ups and full disks are each given their right name."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import needs
import psutil
import pytest
from graphs import layers
from support import spawned, wait_for

import execnet_bench as execnet
from execnet_bench.support import system


@needs.linux
def test_a_child_that_crashes_in_the_middle_of_a_sweep_is_a_failed_row(cli, monkeypatch):
    from execnet_bench.rounds.processes import Processes

    def measure(processes, *arguments, real=Processes.measure, **options):
        for seat, child in processes._children.items():
            if seat.side.name == "seed=1":
                os.kill(child._process.pid, signal.SIGKILL)
        return real(processes, *arguments, **options)

    monkeypatch.setattr(Processes, "measure", measure)
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 2)
    cases = cli("sweep example:digits --threads 1 --vary seed=0,1 --json -").json["sweep"]["cases"]
    assert {case["name"]: case["status"] for case in cases} == {"seed=0": "best", "seed=1": "failed"}


@pytest.mark.parametrize("command", ["run -P 2", "run -n -I 2", "bench -P 2", "bench --rate 10"])
def test_an_error_while_a_worker_starts_is_one_error(cli, monkeypatch, command):
    def refuse(*_):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(system, "pin_thread", refuse)
    monkeypatch.setattr(system, "LINUX", True)
    cli(command, "example:digits --pin-workers").refused(3, "Invalid argument")


@needs.linux
def test_a_hang_up_saves_the_result_and_leaves_no_temporary_folder(started, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the child would rightly ignore it
    process = started("compare example:digits example:digits --tolerance 0.01% --budget 1h --json r.json")
    signal.signal(signal.SIGHUP, before)

    def is_in_a_round():
        with suppress(psutil.NoSuchProcess):
            return any(child.status() == psutil.STATUS_STOPPED for child in process.children(recursive=True))

    wait_for(is_in_a_round)  # before that, there is no result to save
    assert any(temporary.iterdir())
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGHUP
    assert not execnet.load_result("r.json").complete
    assert not list(temporary.iterdir())


@needs.linux
@pytest.mark.parametrize(
    "command", ["profile", "run --save-optimized-model o.onnx", "run --save-optimized-model o.ort"]
)
def test_a_full_disk_is_named(command):
    import resource

    model = layers(Path("m.onnx"), 4, 64)
    done = spawned(command, model, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    done.refused(3, "Free some space on the disk")
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]
