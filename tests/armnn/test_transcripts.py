"""The printed lines, whole, on a clock that only loading and inferences move."""

import threading
import time
from pathlib import Path

import onnxruntime
import pytest
from support import scaling

from execnet_bench.support import clock

WALL_NS = 1_600_598_977_000_000_000
OPENING = """\
Info: ArmNN v33.1.0
Info: Initialization time: 0.00 ms.
Info: Optimization time: 8.84 ms

Info: Network loading time: 8.84 ms

Info: Network will be executed 2 times {manner}. The input sets are used in turn.
{notices}===== Network Info =====
Inputs in order:
x, [1,2], Float32
Outputs in order:
y, [1,2], Float32

Info: Inferences began at: (1600598977000000000 ns) {date}

"""
ENDING = """\
Info: Inferences ended at: ({end} ns) {date}

Info: Shutdown time: 0.00 ms.
"""


@pytest.fixture
def transcript(cli, monkeypatch):
    now = [1]
    session = onnxruntime.capi._pybind_state.InferenceSession

    def advance(nanoseconds):
        now[0] += nanoseconds

    def run(flags, together, manner, notices=""):
        barrier = threading.Barrier(together, lambda: advance(12_500_000), 60)

        def infer(*arguments, real=session.run_with_iobinding):
            real(*arguments)
            barrier.wait()

        def load(*arguments, real=session.initialize_session):
            real(*arguments)
            advance(8_840_000)

        monkeypatch.setattr(session, "run_with_iobinding", infer)
        monkeypatch.setattr(session, "initialize_session", load)
        done = cli("armnn -c CpuAcc -m", scaling(shape=[1, 2]), flags)
        date = time.ctime(WALL_NS / 1e9)
        before, opening, rest = done.out.partition(OPENING.format(manner=manner, notices=notices, date=date))
        ending = ENDING.format(end=WALL_NS + 25_000_000 // together, date=date)
        assert bool(opening), done.out
        assert rest.endswith(ending), done.out
        assert done.err == "", done.out
        return done.code, before.splitlines(), rest.removesuffix(ending).split("\n")[:-1]

    monkeypatch.setattr("execnet_bench.runtimes.onnx.native_engine.library_path", lambda: None)  # it has its own clock
    monkeypatch.setattr(clock, "now_ns", lambda: now[0])
    monkeypatch.setattr(clock, "wall_ns", lambda: WALL_NS)
    Path("a.txt").write_text("1 2")
    Path("b.txt").write_text("3,4")
    return run


def test_synchronous(transcript):
    def inference(number, values):
        return [
            "Info: Execution time: 12.50 ms.",
            f"Info: Writing output: y bindingId: '0' of iteration: {number} to file: 'y.txt'",
            f"y: {values} ",
            *("Info: Inference time: 12.50 ms", ""),
            "Info: Threshold time: 12.50 ms",
            *("Info: Threshold time - Inference time: 0.00 ms", ""),
        ]

    lines = inference(1, "2.000000 4.000000") + inference(2, "6.000000 8.000000")
    assert transcript("-I 2 -d a.txt,b.txt -w y.txt -r 12.5", 1, "successively") == (0, [], lines)
    assert Path("y.txt").read_text() == "y, Float32 : 6 8 "


def test_pool(transcript):
    inference = [
        *("Info: Inference time: 12.50 ms", ""),
        "Info: Threshold time: 10.00 ms",
        *("Info: Threshold time - Inference time: -2.50 ms", ""),
        "Fatal: Elapsed inference time is greater than provided threshold time.",
        "y: 0.000000 0.000000 ",
    ]
    notice = "Warning: The input data was generated, note that the output will not be useful\n"
    assert transcript("--iterations=2 -P 2 -r 10", 2, "in an asynchronous manner", notice) == (
        1,
        ["Warning: No input files provided, input tensors will be filled with 0s."],
        [
            "Info: Asynchronous Execution with Arm NN thread pool...  ",
            "",
            *inference * 2,
            "Info: Overall Inference time: 12 ms",
            "",
        ],
    )


def test_futures(transcript):
    def inference(number, values):
        finished = f"Info: Asynchronous Execution is finished for Inference ID: {number} "
        return [f"y: {values} ", "Info: ", "Inference time: 12.50 ms", "", finished, ""]

    assert transcript("-n --simultaneous-iterations 2 -d a.txt,b.txt", 2, "in an asynchronous manner") == (
        0,
        ["Warning: DEPRECATED: The program option 'concurrent' is deprecated, and is still carried out."],
        [
            *("Info: Asynchronous Execution with std::launch:async...  ", ""),
            *inference(0, "2.000000 4.000000"),
            *inference(1, "6.000000 8.000000"),
            *("Info: ", "Overall Inference time: 12.50 ms", ""),
        ],
    )
