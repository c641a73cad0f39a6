import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import Builder
from support import identity, lookup, plain_run, scaling

MODES = {"sync": "", "pool": "-P 2", "futures": "--simultaneous-iterations 3"}


def test_the_bundled_classifier_reads_the_bundled_seven(cli):
    done = cli("example:digits -d example:digit-7.txt --top-k 2 --labels example:digit-labels.txt")
    assert (done.code, done.err) == (0, "")
    assert re.search(r"1\. seven \[7\] 0\.9", done.out)
    assert re.search(r"id +worker +wait ms +start ms +end ms +duration ms +status", done.out)
    assert "loading time" in done.out
    assert "overall time" in done.out


@pytest.mark.parametrize("mode", MODES)
def test_minilm_gives_plain_runs_outputs_in_every_mode(cli, minilm, mode):
    done = cli(
        "run",
        minilm,
        MODES[mode],
        "--input-sets 8 -I 8 --dim sequence_length=12 --save-inputs in --output-dir out --json -",
    )
    assert (done.code, done.json["runs"][0]["mode"]) == (0, mode)
    session = onnxruntime.InferenceSession(str(minilm))
    outputs = [np.load(f"out/inference_{at}/last_hidden_state.npy") for at in range(8)]
    for at, output in enumerate(outputs):
        feeds = {path.stem: np.load(path) for path in Path(f"in/set_{at}").iterdir()}
        np.testing.assert_allclose(output, session.run(None, feeds)[0], atol=1e-5)
    assert len({each.tobytes() for each in outputs}) == 8


@pytest.mark.parametrize("mode", MODES)
def test_printed_outputs_belong_to_their_inference(cli, mode):
    for at in range(3):
        Path(f"{at}.txt").write_text(f"{at} {at} {at}")
    out = cli("run", scaling(), MODES[mode], "-I 60 -d 0.txt,1.txt,2.txt --full-output").out
    shown = re.findall(r"inference (\d+) \((\d)\.txt\): y float32 \[3\] = (\S+)", out)
    assert sorted((int(a), int(b), float(c)) for a, b, c in shown) == [(i, i % 3, i % 3 * 2) for i in range(60)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ("sync", 1, 1, 1)),
        ("-I 3", ("sync", 1, 1, 3)),
        ("-P 3", ("pool", 3, 3, 3)),
        ("-n -P 2 -I 5", ("pool", 2, 2, 5)),
        ("--simultaneous-iterations 4", ("futures", 4, 4, 4)),
        ("--simultaneous-iterations 4 -P 2 -I 9", ("pool", 2, 4, 9)),
        ("--mode futures", ("futures", 1, 1, 1)),
    ],
)
def test_how_many_at_once(cli, flags, expected):
    run = cli("-m", identity(), flags, "--json -").json["runs"][0]
    assert (run["mode"], run["workers"], run["in_flight"], run["summary"]["count"]) == expected


def test_futures_are_gathered_in_submission_order(cli):
    assert cli("run", identity(), "--simultaneous-iterations 8 -I 200 -N --json -").json["runs"][0]["samples"][
        "id"
    ] == [*range(200)]


def test_models_share_a_pool_by_priority(cli):
    low, high = cli("run", identity(), "example:digits -P 1 --priority low,high -I 3 --json -").json["runs"]
    assert max(high["samples"]["end_ns"]) <= min(low["samples"]["start_ns"])
    assert low["summary"]["count"] == high["summary"]["count"] == 3


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_inference_is_a_row_and_the_rest_run(cli, mode):
    Path("sets.json").write_text(json.dumps([{"index": [0]}, {"index": [5]}, {"index": [1]}]))
    done = cli("run", lookup(), MODES[mode], "-d sets.json --json -")
    done.refused(3, "Gather node 'find'")
    samples = done.json["runs"][0]["samples"]
    assert dict(zip(samples["id"], samples["status"], strict=True)) == {0: "ok", 1: "failed", 2: "ok"}


def test_outputs_are_abridged_whole_or_absent(cli):
    model = identity([40])
    assert "[40] = [1, 1, 1, 1, 1, 1, ...], min 1, max 1" in cli("run", model, "--fill ones").out
    assert cli("run", model, "--fill ones --full-output").out.count(" 1.0") >= 40
    assert "inference 0:" not in cli("run", model, "--fill ones -N -w y.npy").out
    assert np.load("y.npy").sum() == 40


def test_the_threshold_decides_the_exit_code(cli):
    assert [cli("run", identity(), "-r", limit).code for limit in ("1e9", "1e-9")] == [0, 1]


def test_outputs_whose_shape_depends_on_the_data(cli):
    graph = Builder()
    graph.output("y", graph.node("NonZero", graph.input("x", [3])), None, np.int64)
    Path("x.json").write_text('[{"x": [1, 0, 1]}, {"x": [0, 1, 0]}]')
    model = graph.save(Path("m.onnx"))
    assert cli("run", model, "-d x.json -I 4 --output-dir out").code == 0
    assert np.load("out/inference_2/y.npy").tolist() == plain_run(model, {"x": np.float32([1, 0, 1])})[0].tolist()
    assert np.load("out/inference_3/y.npy").tolist() == [[1]]


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("absent.onnx", None, "does not exist"),
        ("m.onnx", b"", "is empty"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.onnx", b"<html>404</html>", "not an ONNX model"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "cut off"),
        ("m.onnx", "half", "cut off"),
    ],
)
def test_a_bad_model_file_is_named_for_what_it_is(cli, name, content, phrase):
    if name.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
    if content is not None:
        Path(name).write_bytes(scaling().read_bytes()[:40] if content == "half" else content)
    cli("run", name).refused(2, phrase)


@pytest.mark.parametrize(
    ("flags", "code", "phrase"),
    [
        ("-s 4", 2, "takes [3]"),
        ("-d two.txt", 2, "has 2 values"),
        ("-w absent/y.npy", 3, "does not exist"),
        ("--json absent/r.json", 3, "does not exist"),
        ("--json m.onnx", 2, "would overwrite"),
        ("--mode sync -P 2", 2, "cannot go with -P"),
        ("-N --top-k 1", 2, "-N prints no outputs"),
        ("--json - --format csv", 2, "both want stdout"),
        ("-I 0", 2, "whole number"),
        ("-P 5000", 2, "1,024"),
        ("--simultaneous-iterations 20000", 2, "10,000"),
        ("--duration 1s", 2, "not an option of run"),
        ("-o z", 2, "no output 'z'"),
        ("-c nonesuch", 2, "no provider"),
        ("-c cann", 3, "not in this onnxruntime"),
    ],
)
def test_bad_usage_gets_one_message_and_nothing_runs(cli, flags, code, phrase):
    Path("two.txt").write_text("1 2")
    done = cli("run", identity(), flags)
    done.refused(code, phrase)
    assert not done.out


@pytest.mark.parametrize("flag", ["--output-dir", "--save-inputs"])
def test_a_refused_run_leaves_no_folder(cli, flag):
    cli("run", scaling(), flag, "new/deep -w a.npy,b.npy").refused(2, "Raise -I")
    assert not Path("new").exists()
    cli("run m.onnx", flag, "m.onnx/deep").refused(3, "Cannot write")


@pytest.mark.parametrize("flag", ["--output-dir", "--save-inputs"])
def test_an_output_file_may_lie_in_a_folder_that_the_run_makes(cli, flag):
    assert cli("run", scaling(), flag, "new/deep -w new/y.npy").code == 0
    assert Path("new/y.npy").is_file()
