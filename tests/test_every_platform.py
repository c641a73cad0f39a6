"""Whole commands and real child processes. scripts/check_platforms.sh runs these on Arm and on Windows too."""

import _thread
import os
import platform
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from graphs import layers
from support import EXECNET, commit, git, scaling, spawned, wait_for

import execnet_bench as execnet
from execnet_bench.process.child import Child
from execnet_bench.support import progress

WINDOWS = sys.platform == "win32"
windows = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so")


@pytest.mark.parametrize("mode", ["", "-P 2", "--simultaneous-iterations 2"])
def test_run_finds_the_digit(mode):
    done = spawned("run example:digits -d example:digit-7.txt --top-k 1 -I 4", mode)
    assert done.code == 0, done
    assert done.out.count("1. [7]") == 4


def test_bench_measures_and_names_the_machine():
    result = spawned("bench example:digits -P 2 --duration 200ms --cold 1 --json -").json
    assert result["runs"][0]["summary"]["count"] > 10
    assert result["runs"][0]["cold"]["count"] == 1
    assert result["machine"]["cpu"] not in ("", platform.machine())


def test_armnn_runs():
    done = spawned("armnn -c GpuAcc,CpuAcc -m example:digits -d example:digit-7.txt -P 2 -I 2 -w scores.txt")
    assert done.code == 0, done
    assert Path("scores.txt").is_file()


def test_compare_judges_the_outputs_in_processes_of_its_own():
    done = spawned(
        "compare", scaling(), scaling(3, name="new.onnx"), "--threads 1 --budget 1s --max-abs-error 0 --json -"
    )
    assert done.code == 1, done
    assert done.json["comparisons"][0]["rounds"] >= 4
    assert [check["held"] for check in done.json["checks"]] == [False]


def test_a_gate_finds_its_baseline_in_git():
    os.mkdir("models")
    git("init", "-b", "main")
    layers(Path("models/a.onnx"), 2, 8)
    scaling(name="models/b.onnx")
    assert spawned("gate --init models/a.onnx models/b.onnx --threads 1").code == 0
    commit()
    scaling(3, name="models/b.onnx")
    done = spawned("gate --budget 1s --max-abs-error 0 --json -")
    assert done.code == 1, done
    assert [each["identical"] for each in done.json["comparisons"]] == [True, False]
    assert done.json["comparisons"][1]["baseline_commit"] == git("rev-parse", "HEAD").stdout.decode().strip()


def test_the_process_that_is_suspended_is_the_one_that_measures():
    with Child(execnet.Settings()) as child:
        assert child.call(os.getpid) == child.pid
        child.suspend()
        child.suspend()
        child.send(os.mkdir, "made")
        with pytest.raises(TimeoutError):
            child.receive(timeout=0.3)
        assert not Path("made").exists()
        child.resume()
        child.receive()
    assert Path("made").is_dir()


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and interrupt_main then does nothing."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_is_noticed_while_the_child_is_silent(interruptible):
    with pytest.raises(KeyboardInterrupt), Child(execnet.Settings()) as child:
        threading.Thread(target=lambda: wait_for(Path("begun").exists) and _thread.interrupt_main()).start()
        child.call(exec, "import os, threading; os.mkdir('begun'); threading.Event().wait()")


def test_an_interrupted_child_hands_over_what_it_has_measured(monkeypatch):
    def interrupt(text, _fraction):
        if text.startswith("measuring") and not text.startswith("measuring: 0"):
            monkeypatch.setattr(progress, "listener", None)
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "listener", interrupt)
    monkeypatch.setattr("execnet_bench.process.child._TO_HAND_OVER", 60)  # an emulator is slow
    with pytest.raises(KeyboardInterrupt) as caught:
        execnet.measure("example:digits", timeout="1min", duration="10min", warmup=1)
    assert caught.value.result.runs[0].summary.count > 0


def test_a_suspended_child_ends_with_its_parent(started):
    if sys.platform == "darwin":
        pytest.skip("macOS cannot end a suspended process with its parent")
    code = """if True:
        import os, threading, execnet_bench
        from execnet_bench.process.child import Child
        child = Child(execnet_bench.Settings())
        child.call(os.getpid)
        child.suspend()
        print(os.getpid(), child.pid, flush=True)
        threading.Event().wait()"""
    parent, child = (
        psutil.Process(int(pid)) for pid in started(program=[sys.executable, "-c", code]).stdout.readline().split()
    )
    parent.kill()

    def has_ended():
        try:
            return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(has_ended)


def test_a_crash_is_named_and_gets_advice():
    with Child(execnet.Settings()) as child, pytest.raises(execnet.ModelError, match=r"crashed \(.*\)\. Try"):
        if WINDOWS:
            child.call(os._exit, 0xC0000005 - 2**32)  # a real one would open Wine's debugger
        else:
            child.call(os.abort)


def test_a_closed_pipe_is_no_error():
    command = [*EXECNET, "run", "example:digits", "-I", "3000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0


@windows
def test_redirected_output_is_utf8():
    done = subprocess.run([*EXECNET, "run", scaling(name="größe-µ.onnx"), "--format", "markdown"], capture_output=True)
    assert "größe-µ" in done.stdout.decode("utf-8")


@windows
def test_a_pattern_is_expanded(cli):
    scaling(name="a.onnx")
    scaling(name="b.onnx")
    assert [run["name"] for run in cli("run *.onnx --json -").json["runs"]] == ["a", "b"]


@windows
def test_advice_suits_windows(cli):
    assert "apt" not in cli("doctor").out
    assert "compiler" not in cli("run example:digits --engine native").err
    cli("run example:digits --allocator mimalloc").refused(2, "only on Linux")
