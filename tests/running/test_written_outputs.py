"""-w keeps the output of every input set, in a file that reads back."""

import json
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from support import identity, scaling

import execnet_bench as execnet
from execnet_bench.running.output_files import OutputFiles
from execnet_bench.tensors import shelf

ROWS = np.arange(1, 7, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def rows():
    Path("rows.csv").write_text("a,b\n1,2\n3,4\n5,6\n")
    return f"run {scaling(shape=(1, 2))} -d rows.csv"


def sets(*arrays):
    Path("sets").mkdir()
    for index, array in enumerate(arrays):
        np.save(f"sets/{index}.npy", array)
    return "-d sets"


@pytest.mark.parametrize("flags", ["", "-P 2 -I 100", "--simultaneous-iterations 3"])
def test_each_row_is_written_once(cli, rows, flags):
    assert cli(rows, flags, "-w o.csv").code == 0
    assert Path("o.csv").read_text() == "2.0,4.0\n6.0,8.0\n10.0,12.0\n"


def test_the_order_of_completion_does_not_matter(cli, rows, monkeypatch):
    held, add, finish = [], OutputFiles.add, OutputFiles.finish
    monkeypatch.setattr(OutputFiles, "add", lambda *call: held.append(call))
    monkeypatch.setattr(OutputFiles, "finish", lambda files: ([add(*call) for call in held[::-1]], finish(files)))
    monkeypatch.setattr(shelf, "_MOST_HELD_BYTES", 0)
    monkeypatch.setattr(shelf, "_SMALLEST_STORED_BYTES", 1)
    assert cli(rows, "-w o.npy").code == 0
    np.testing.assert_array_equal(np.load("o.npy"), 2 * ROWS, strict=True)


@pytest.mark.parametrize("suffix", ["csv", "txt", "npy", "npz", "json", "pb", "bin"])
def test_the_file_reads_back(cli, rows, suffix):
    assert cli(rows, f"-w o.{suffix}").code == 0
    assert cli(rows, f"--expect o.{suffix} --atol 0 --rtol 0 -I 7").code == 0
    cli(rows, f"--expect o.{suffix} -I 2").refused(2, "3 input sets", "Raise -I")
    assert cli("run", identity(("n", 2), name="next.onnx"), f"-d o.{suffix} -w again.npy").code == 0
    np.testing.assert_array_equal(np.load("again.npy"), 2 * ROWS)
    Path("rows.csv").write_text("a,b\n1,2\n5,6\n3,4\n")
    assert "2 of 3 wrong" in cli(rows, f"--expect o.{suffix}").out


@pytest.mark.parametrize(
    ("declared", "shapes", "joined"),
    [
        ((3,), [(3,), (3,)], (2, 3)),
        ((), [(), ()], (2,)),
        ((2, 3), [(2, 3), (2, 3)], (4, 3)),
        (("n", 3), [(1, 3), (2, 3), (3, 3)], (6, 3)),
    ],
)
def test_outputs_are_joined_along_the_batch_or_stacked(cli, declared, shapes, joined):
    arrays = [np.random.default_rng(at).random(shape, np.float32) for at, shape in enumerate(shapes)]
    command = ("run", identity(declared), sets(*arrays))
    assert cli(*command, "-w o.npy").code == 0
    np.testing.assert_array_equal(np.load("o.npy"), np.concatenate(arrays, axis=None).reshape(joined), strict=True)
    assert cli(*command, "--expect o.npy").code == 0


def test_strings_and_sequences_are_joined(cli):
    graph = Builder()
    graph.output("y", graph.input("x", [1], object), [1], object)
    Path("x.json").write_text('[{"x": ["a"]}, {"x": ["long"]}]')
    for name in ("o.npy", "o.txt", "o.csv", "o.json"):
        assert cli("run", graph.save(Path("m.onnx")), "-d x.json -w", name).code == 0
        assert cli("run m.onnx -d x.json --expect", name).code == 0
    Path("p.py").write_text("def f(inputs, outputs):\n    return {'y': [outputs['y']]}\n")
    assert cli("run m.onnx -d x.json --postprocess p.py:f -w o.json").code == 0
    assert np.ravel(json.loads(Path("o.json").read_text())).tolist() == ["a", "long"]


def test_shapes_that_are_known_to_differ_are_refused_before_running(cli):
    done = cli("run", identity((1, "n")), sets(np.ones((1, 2), "f"), np.ones((1, 3), "f")), "-w o.npy")
    done.refused(2, "'n'", "--output-dir")
    assert not done.out
    assert cli("run m.onnx -d sets -w a.npy,b.npy").code == 0
    assert [np.load(name).shape for name in ("a.npy", "b.npy")] == [(1, 2), (1, 3)]


def test_shapes_that_turn_out_to_differ_leave_the_earlier_files(cli):
    graph = Builder()
    x = graph.input("x", [2])
    graph.output("y", x, [2])
    graph.output("found", graph.node("NonZero", x), [1, None], np.int64)
    Path("a.txt").write_text("earlier")
    done = cli("run", graph.save(Path("m.onnx")), sets(np.ones(2, "f"), np.zeros(2, "f")), "-w a.txt,b.npy")
    done.refused(2, "[1, 2]", "[1, 0]", "--output-dir")
    assert Path("a.txt").read_text() == "earlier"


def test_a_failed_inference_shifts_no_row(cli):
    graph = Builder()
    graph.output("y", graph.node("Gather", graph.input("x", [2]), graph.input("at", [1], np.int64)), [1])
    Path("at.json").write_text('[{"at": [0]}, {"at": [9]}, {"at": [1]}]')
    Path("o.csv").write_text("earlier")
    done = cli("run", graph.save(Path("m.onnx")), "-d at.json --fill x=ones -w o.csv")
    assert (done.code, Path("o.csv").read_text()) == (3, "earlier")
    assert "outputs-not-written" in done.notices


def test_too_few_groups_of_files_lose_no_set(cli, rows):
    assert cli(rows, "-w a.csv,b.csv").code == 0
    assert [Path(name).read_text() for name in ("a.csv", "b.csv")] == ["2.0,4.0\n10.0,12.0\n", "6.0,8.0\n"]


def test_a_stream_writes_a_row_for_each_step_of_its_data(cli):
    graph = Builder()
    graph.output("y", graph.node("Add", graph.input("x", [1]), graph.input("state", [1])), [1])
    model = graph.save(Path("m.onnx"))
    sets(*np.ones((3, 1), "f"))
    command = ("run", model, "-d x=sets --feed y=state --steps 3")
    assert cli(*command, "--streams 2 -w o.txt").code == 0
    assert Path("o.txt").read_text() == "1.0\n2.0\n3.0\n"
    assert cli(*command, "--expect o.txt").code == 0
    execnet.run(model, data="x=sets/0.npy", feed="y=state", steps=4, write_outputs_to_file="o.txt")
    assert Path("o.txt").read_text() == "1.0\n2.0\n3.0\n4.0\n"


@pytest.mark.parametrize("name", ["o.csv", "o.npy"])
def test_a_model_with_a_fixed_batch_reads_the_file_as_input_sets(cli, rows, name):
    assert cli(rows, "-w", name).code == 0
    assert cli("run m.onnx -w again.npy -d", name).code == 0
    np.testing.assert_array_equal(np.load("again.npy"), 4 * ROWS)


def test_every_step_of_a_stream_on_one_input_set_is_written(cli):
    assert cli("run", scaling(), "--fill ones --feed y=x --steps 3 -w o.npy").code == 0
    assert np.load("o.npy")[:, 0].tolist() == [2, 4, 8]
