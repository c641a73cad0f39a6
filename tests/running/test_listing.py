"""--format jsonl and csv: each inference is printed as it completes."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from graphs import Builder
from PIL import Image
from support import giving, identity, lookup, scaling, spawned

MODES = ["", "-P 2", "--simultaneous-iterations 2", "-P 2 --engine python"]


def rows_of(done):
    return [json.loads(line) for line in done.out.splitlines()]


def save_sets(*values, dtype=np.float32):
    Path("sets").mkdir()
    for index, value in enumerate(values):
        np.save(f"sets/{index}.npy", np.array(value, dtype))


@pytest.mark.parametrize("mode", MODES)
def test_a_row_has_its_times_its_source_and_its_whole_outputs(cli, mode):
    save_sets(*([index] * 30 for index in range(5)))
    done = cli("run", scaling(shape=(30,)), "-d sets -I 10 --format jsonl --json r.json", mode)
    rows = sorted(rows_of(done), key=lambda row: row["id"])
    assert (done.code, [row["id"] for row in rows]) == (0, list(range(10)))
    for row in rows:
        assert Path(row["source"]) == Path(f"sets/{row['id'] % 5}.npy")
        assert (row["status"], row["outputs"]) == ("ok", {"y": [row["id"] % 5 * 2.0] * 30})
        assert 0 <= row["start_ns"] <= row["end_ns"]
    saved = json.loads(Path("r.json").read_text())["runs"][0]["samples"]
    listed = [(row["id"], row["worker"], row["start_ns"], row["end_ns"]) for row in rows]
    assert sorted(zip(saved["id"], saved["worker"], saved["start_ns"], saved["end_ns"], strict=True)) == listed


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_inference_is_a_row_with_its_error(cli, mode):
    save_sets([0], [7], [1], dtype=np.int64)
    done = cli("run", lookup(), "-d sets --format jsonl", mode)
    rows = {row["id"]: row for row in rows_of(done)}
    assert done.code == 3
    assert [rows[at]["outputs"] for at in range(3)] == [{"y": [10.0]}, None, {"y": [20.0]}]
    assert rows[1]["status"] == "failed"
    assert "out of data bounds" in rows[1]["error"]


def test_a_first_guess_that_fails_leaves_no_row(cli):
    graph = Builder()
    graph.output("y", graph.node("Gather", np.float32([5]), graph.input("x", [8], np.int64)), [8])
    done = cli("run", graph.save(Path("m.onnx")), "--format jsonl -I 2")
    assert (done.code, [(row["id"], row["status"]) for row in rows_of(done)]) == (0, [(0, "ok"), (1, "ok")])


def test_every_line_is_strict_json(cli):
    values = np.float32([np.nan, np.inf, -np.inf, 1.5])
    model = giving(Path("m.onnx"), odd=values, text=np.array(['a\n\x1b"é'], object), flags=np.array([True]))
    done = cli("run", model, "--format jsonl")
    outputs = json.loads(done.out, parse_constant=pytest.fail)["outputs"]
    assert outputs == {"odd": ["nan", "inf", "-inf", 1.5], "text": ['a\n\x1b"é'], "flags": [True]}


def test_top_k_names_the_classes_of_each_row_of_a_batch(cli):
    Path("labels.txt").write_text("cat\ndog\neel\n")
    model = giving(Path("m.onnx"), y=np.float32([[0, 1, 2], [5, 4, 3]]))
    (row,) = rows_of(cli("run", model, "--top-k 1 --labels labels.txt --format jsonl"))
    assert [(each["class"], each["label"], each["value"]) for each in row["top"]] == [(2, "eel", 2), (0, "cat", 5)]


def test_n_leaves_the_outputs_out(cli):
    assert "outputs" not in rows_of(cli("run", scaling(), "-N --format jsonl"))[0]
    assert "outputs" not in cli("run", scaling(), "-N --format csv").out


def test_csv_has_the_outputs_and_keeps_text_as_text(cli):
    Path("labels.txt").write_text("=cmd()\nb\n")
    model = giving(Path("m.onnx"), label=np.int64([-4]), y=np.float32([[3, 1]]))
    done = cli("run", model, "--top-k 1 --labels labels.txt --format csv --simultaneous-iterations 4 -I 40")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert [row["id"] for row in rows] == list(map(str, range(40)))
    cells = [rows[0][name] for name in ("top.class", "top.label", "top.value", "outputs.label", "outputs.y")]
    assert cells == ["0", '["=cmd()"]', "3.0", "-4", "[[3.0,1.0]]"]


def test_postprocessed_outputs_are_the_columns(cli):
    Path("post.py").write_text("def total(inputs, outputs):\n    return {'total': outputs['y'].sum()}\n")
    done = cli("run", scaling(), "--fill ones --postprocess post.py:total --format csv -I 2")
    assert [row["outputs.total"] for row in csv.DictReader(io.StringIO(done.out))] == ["6.0", "6.0"]


def test_rows_name_their_model_and_their_step(cli):
    rows = rows_of(cli("run", scaling(name="a.onnx"), identity(name="b.onnx"), "-P 2 -I 2 --format jsonl"))
    assert sorted((row["run"], row["id"]) for row in rows) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    rows = rows_of(cli("run", scaling(), "--fill ones --feed y=x --steps 3 --format jsonl"))
    assert [(row["step"], row["outputs"]["y"][0]) for row in rows] == [(0, 2), (1, 4), (2, 8)]


def test_a_failed_check_goes_to_stderr(cli):
    np.save("y.npy", np.float32([9, 9, 9]))
    done = cli("run", scaling(), "--expect y.npy --format jsonl")
    assert (done.code, len(rows_of(done))) == (1, 1)
    assert done.err.startswith("Failed: ")


@pytest.mark.parametrize("mode", ["", "-P 2", "-P 2 --timeout 1m"])
def test_rows_come_before_the_end_and_a_reader_that_leaves_ends_the_run(started, mode):
    process = started("run", scaling(), "-I 100000000000 --format jsonl", mode)
    assert json.loads(process.stdout.readline())["status"] == "ok"
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_reader_that_leaves_costs_no_report(started):
    process = started("run", scaling(), "-I 5000 --format jsonl --csv r.csv")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 0
    assert len(Path("r.csv").read_text().splitlines()) == 5001


@needs.linux
def test_a_signal_ends_a_run_whose_reader_has_stalled(started):
    process = started("run", scaling(shape=(100_000,)), "-I 100000000 -P 2 --format jsonl")
    process.stdout.read(1)
    process.terminate()
    assert process.wait(60) == 143


@needs.linux
def test_a_full_disk_is_an_error():
    command = f"{sys.executable} -m execnet_bench run {scaling()} --format jsonl > /dev/full"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (3, "Error: Cannot write the output: No space left on device.\n")


def test_the_docs_pipeline_labels_a_folder_of_handwritten_digits():
    from sklearn.datasets import load_digits

    needs.program("jq")
    digits, words = load_digits(), ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    Path("scans").mkdir()
    for index in range(1700, 1760):  # the model was not trained on these
        Image.fromarray((digits.images[index] * 255 / 16).round().astype(np.uint8)).save(f"scans/{index}.png")
    page = (needs.ROOT / "docs/running.md").read_text("utf-8")
    command, shown = re.search(r"^\$ (execnet run [^$]*?\| jq .*?\n)(.*?)```", page, re.M | re.S).groups()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = [needs.program("bash"), "-o", "pipefail", "-c", command]
    out = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=True).stdout
    labels = dict(line.split("\t") for line in out.splitlines())
    assert len(labels) == 60
    assert sum(labels[f"scans/{index}.png"] == words[digits.target[index]] for index in range(1700, 1760)) >= 50
    assert all(labels[name] == label for name, label in map(str.split, shown.splitlines()))


def test_a_profile_needs_a_place():
    spawned("run", scaling(), "-e --format jsonl").refused(2, "--json")


@pytest.mark.parametrize("operator", ["Identity", "NonZero"])
def test_outputs_that_change_for_one_input_set_are_not_taken_for_its_first(cli, operator):
    graph = Builder()
    drawn = graph.node("Round", graph.node("RandomUniformLike", graph.input("x", [2])))
    graph.output("same", graph.node("Neg", "x"), [2])
    graph.output("y", graph.node(operator, drawn), None, np.int64 if operator == "NonZero" else np.float32)
    rows = rows_of(cli("run", graph.save(Path("m.onnx")), "-P 2 -I 400 --format jsonl"))
    assert len({json.dumps(row["outputs"]) for row in rows}) == 4


def test_data_that_lacks_an_input_gives_no_outputs(cli):
    graph = Builder()
    graph.output("y", graph.node("Add", graph.input("age", [1]), graph.input("income", [1])), [1])
    Path("d.jsonl").write_text('{"age": [1], "income": [2]}\n{"age": [1]}\n')
    cli("run", graph.save(Path("m.onnx")), "-d d.jsonl --format jsonl").refused(2, "d.jsonl:2", "--fill income=")
    Path("age.jsonl").write_text('{"age": [1]}\n')
    cli("run m.onnx -d age.jsonl").refused(2, "--fill income=")
    assert cli("run m.onnx -d age.jsonl -N").code == 0
    assert [row["outputs"]["y"] for row in rows_of(cli("run m.onnx -d d.jsonl --fill income=4 --format jsonl"))] == [
        [3],
        [5],
    ]


def test_w_does_not_pretend_to_write_json_lines(cli):
    cli("run", scaling(), "-w o.jsonl").refused(2, "--format jsonl")


def test_a_terminal_is_told_what_was_done_to_the_data(cli, monkeypatch):
    command = "run example:digits -d example:digit-7.txt --format jsonl"
    assert cli(command).err == ""
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    done = cli(command)
    assert done.err.startswith("Input: ")
    assert "digit-7.txt" in done.err
    assert len(done.out.splitlines()) == 1
