"""Real child processes. scripts/check_platforms.sh runs these on Arm and on Windows too."""

import _thread
import os
import signal
import sys
import threading
from pathlib import Path

import psutil
import pytest
from support import WINDOWS, wait_for

import execnet_bench as execnet
from execnet_bench.process.child import Child
from execnet_bench.support import progress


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
