"""-d -: one inference for each line of stdin."""

import json
import os
import subprocess
from pathlib import Path

import needs
import numpy as np
import psutil
import pytest
from graphs import Builder
from support import EXECNET, Done, identity, lookup, quantized, scaling

import execnet_bench as execnet


@pytest.fixture
def piped(cli):
    """Runs a command line in this process, with these bytes on its stdin."""

    def run(data, *parts):
        Path("stdin.bin").write_bytes(data)
        saved = os.dup(0)
        with open("stdin.bin", "rb") as file:
            os.dup2(file.fileno(), 0)
        try:
            done = cli("run", *parts, "-d -")
        finally:
            os.dup2(saved, 0)
            os.close(saved)
        return done

    return run


def by_source(done):
    return {row["source"]: row for row in map(json.loads, done.out.splitlines())}


@pytest.mark.parametrize("mode", ["", "-P 2", "--simultaneous-iterations 2", "--warmup 2"])
def test_a_bad_line_is_a_failed_row_and_the_others_run(piped, mode):
    lines = [
        b"{oops",
        b"[1, 2, 3]",
        b"",
        b'{"x": [4, 5]}\r',
        b'{"z": 1}',
        b"\xff\xfe\xfd",
        b"[[1], 2]",
        b"[" * 100_000,
        b"[7]",
    ]
    done = piped(b"\n".join(lines), scaling(shape=("n",)), mode)
    rows = by_source(done)
    good = {source: row["outputs"]["y"] for source, row in rows.items() if row["status"] == "ok"}
    assert good == {"stdin:2": [2, 4, 6], "stdin:4": [8, 10], "stdin:9": [14]}
    for number in (1, 5, 6, 7, 8):
        assert f"Line {number} of stdin" in rows[f"stdin:{number}"]["error"]
    assert len(rows) == 8
    done.refused(2, "Line 1 of stdin")
    assert "assumed-size" not in done.notices


def test_a_line_on_which_the_model_fails_does_not_end_the_run(piped):
    done = piped(b"\xef\xbb\xbf[7]\n[7]\n[1]\n", lookup())
    assert (done.code, [row["outputs"] for row in by_source(done).values()]) == (3, [None, None, {"y": [20]}])


def test_lines_are_the_steps_of_a_stream(piped):
    graph = Builder()
    graph.output("total", graph.node("Add", graph.input("x", [1]), graph.input("so_far", [1])), [1])
    done = piped(b'{"x": [1]}\n{"x": [2]}\nbad\n{"x": [4]}\n', graph.save(Path("m.onnx")), "--feed total=so_far -P 1")
    rows = by_source(done)
    assert [rows[f"stdin:{number}"]["outputs"]["total"] for number in (1, 2, 4)] == [[1], [3], [7]]
    piped(b"", "m.onnx --feed total=so_far -P 2").refused(2, "one stream")


def test_postprocessing_gets_each_lines_own_inputs(piped):
    Path("post.py").write_text("def first(inputs, outputs):\n    return {'first': inputs['x'][0]}\n")
    done = piped(b"[1, 1, 1]\n[2, 1, 1]\n", scaling(0.0), "--postprocess post.py:first")
    assert [row["outputs"]["first"] for row in by_source(done).values()] == [1, 2]


def test_strings_go_through(piped):
    done = piped('["é", "b"]\n'.encode(), identity(("n",), object))
    assert by_source(done)["stdin:1"]["outputs"] == {"y": ["é", "b"]}


def test_a_tflite_model_answers_lines(piped):
    pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    from tflite_graphs import dense_layers

    dense_layers(Path("m.tflite"), 1)
    lines = [
        json.dumps(np.full(execnet.inspect("m.tflite").inputs[0].shape, each).tolist()) for each in (1.0, 2.0, 1.0)
    ]
    rows = by_source(piped("\n".join(lines).encode(), "m.tflite -P 2"))
    assert rows["stdin:1"]["outputs"] == rows["stdin:3"]["outputs"] != rows["stdin:2"]["outputs"]


def test_no_lines_is_no_success(piped):
    piped(b"\n", scaling()).refused(2, "no lines")


@pytest.mark.parametrize(
    "flags",
    ["-I 3", "-w o.npy", "--format plain", "--csv r.csv", "--json -", "--expect m.onnx", "example:digits", "-e"],
)
def test_what_cannot_go_with_lines_is_refused(piped, flags):
    piped(b"[1, 2, 3]\n", scaling(), flags).refused(2, "-d -")


def test_only_the_command_line_of_run_reads_stdin(cli):
    cli("bench", scaling(), "-d -").refused(2, "Only run")
    with pytest.raises(execnet.UsageError, match="Pool"):
        execnet.run("m.onnx", input_tensor_data="-")


@pytest.mark.parametrize("mode", ["", "-P 2", "-P 2 --timeout 1m"])
def test_each_line_is_answered_before_the_next_is_written(mode):
    command = [*EXECNET, *Done.words(["run", scaling(), "-d -", mode])]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for number in range(3):
            process.stdin.write(b"[%d, 0, 0]\n" % number)
            assert json.loads(process.stdout.readline())["outputs"]["y"][0] == 2 * number
        process.stdin.close()
        assert process.wait(60) == 0


@needs.linux
def test_a_signal_ends_the_wait_for_a_line():
    command = [*EXECNET, "run", str(scaling()), "-d", "-"]
    with psutil.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"[1, 2, 3]\n")
        process.stdout.readline()
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (143, b"Warning: Interrupted.\n")


def test_lines_are_quantized(piped):
    done = piped(b"[-1, 0.5, 2]\n", quantized(), "-q -l")
    assert done.json["outputs"] == {"y": [1, 0.5, 2]}


def test_utf_16_is_refused_as_a_whole(piped):
    done = piped("[1, 2, 3]\n[1, 2, 3]\n".encode("utf-16"), scaling())
    done.refused(2, "UTF-16")
    assert not done.out


def test_a_line_that_cannot_be_postprocessed_fails_alone(piped):
    Path("post.py").write_text("def share(inputs, outputs):\n    return 1 // int(inputs['x'][0])\n")
    done = piped(b"[1, 1, 1]\n[0, 1, 1]\n[1, 1, 1]\n", scaling(), "--postprocess post.py:share")
    done.refused(2, "stdin:2", "ZeroDivisionError")
    assert [row["status"] for row in by_source(done).values()] == ["ok", "failed", "ok"]
