"""Pipes, encodings and patterns. scripts/check_platforms.sh runs these on Arm and on Windows too."""

import subprocess

import pytest
from support import EXECNET, WINDOWS, scaling

windows = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so")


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
