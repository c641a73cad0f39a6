"""Replaying the recording in fixtures/recording-1, which every release must open. Never change it.

Its model `rows` had 30 calls of 1x4 and 2 of 10x4, on one thread. `wide` had 5 of 1x8, without an arena.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

import needs
import numpy as np
import pytest
from fake_runtime import keep_children_in_process
from graphs import layers
from support import commit

from execnet_bench.recording.stored import Part, RecordedModel, Shapes
from execnet_bench.support import system
from execnet_bench.workload.mixes import short_cycle


@pytest.fixture(autouse=True)
def recording():
    shutil.copytree(needs.ROOT / "tests/fixtures/recording-1", ".", dirs_exist_ok=True)


@pytest.fixture
def steady(fake):
    """A call takes a microsecond for each row and node, so the machine's mood never changes."""
    fake.noise, fake.cost = 0, lambda call: len(call.inputs["x"]) * call.nodes / 1000
    return fake


def edit(path, change):
    found = json.loads(Path(path).read_text())
    change(found)
    Path(path).write_text(json.dumps(found))


def shares(result):
    return {each["name"]: each for each in result["application"]["models"]}


def test_bench_weighs_each_model_and_shape_by_its_calls_under_its_own_options(cli, steady):
    done = cli("bench calls -I 200 --warmup 0 --json out.json")
    result = json.loads(Path("out.json").read_text())
    assert {name: each["replayed_ms"] for name, each in shares(result).items()} == pytest.approx(
        {"rows": (30 + 2 * 10) * 4 / 1000, "wide": 5 * 2 / 1000}
    )
    runs = {run["name"]: run for run in result["runs"]}
    assert (runs["rows"]["threads"], runs["wide"]["settings"]["allocator"]) == (1, "system")
    assert runs["rows"]["groups"][1]["share"] == pytest.approx(2 / 32, abs=0.01)
    assert "95.2%" in done.out
    assert "95.2%" in cli("report out.json").out
    assert cli("bench calls/rows -I 1 --warmup 0 --threads 2 --json -").json["runs"][0]["threads"] == 2


def test_run_gets_each_call_that_fits_once_and_in_order(cli):
    layers(Path("other.onnx"), 3, 8, "n")
    rows = [json.loads(line) for line in cli("run other.onnx -d calls --format jsonl").out.splitlines()]
    assert [row["outputs"]["y"] for row in rows] == [[[float(number)] * 8] for number in range(5)]


def test_a_replaced_model_changes_the_whole_by_its_share(cli, fake):
    fake.cost = lambda call: len(call.inputs["x"]) * call.nodes
    layers(Path("half.onnx"), 1, 4, "n")
    done = cli("compare calls half.onnx --json out.json")
    models = shares(json.loads(Path("out.json").read_text()))
    assert (models["rows"]["ratio"], models["wide"]["ratio"]) == (pytest.approx(0.5, abs=0.01), None)
    share = models["rows"]["recorded_ms"] / sum(each["recorded_ms"] for each in models.values())
    assert f"all the models would change by {share * (models['rows']['ratio'] - 1):+.1%}" in done.out


@pytest.mark.parametrize(
    ("cpu", "flags", "is_as_recorded"),
    [(system.cpu_model(), "", True), ("another", "", False), (system.cpu_model(), "--threads 2", False)],
)
def test_time_that_only_the_application_adds_to_a_call_is_not_saved(cli, fake, cpu, flags, is_as_recorded):
    def take_twice_as_long(found):
        for each in found["shapes"]:
            each["ns"] = 2 * each["calls"] * each["inputs"]["x"][0] * 10**6

    edit("calls/rows/calls.json", take_twice_as_long)
    edit("calls/wide/calls.json", lambda found: found["shapes"][0].update(ns=0))
    edit("calls/recording.json", lambda found: found.update(cpu=cpu))
    fake.cost = lambda call: len(call.inputs["x"]) * (0.5 if call.nodes < 4 else 1)
    layers(Path("half.onnx"), 1, 4, "n")
    line = re.search(r"would change by (\S+)% \((\S+)% to", cli("compare calls half.onnx", flags).out)
    assert list(map(float, line.groups())) == pytest.approx([-25 if is_as_recorded else -50, -50], abs=2)


def test_a_setting_is_compared_on_every_model_or_on_one(cli, fake):
    fake.cost = lambda call: 2 if call.settings.session.optimization_level == "none" else 1
    for source, changed in (("calls", ["rows", "wide"]), ("calls/wide", ["wide"])):
        done = cli("compare", source, "--candidate optimization-level=none --json -")
        assert (done.code, {each["one_thread"] for each in done.json["comparisons"]}) == (1, {None})
        assert sorted(name for name, each in shares(done.json).items() if each["ratio"]) == changed


def test_sweep_tries_other_threads_than_the_applications_own(cli, fake):
    fake.cost = lambda call: 2 / call.threads
    done = cli("sweep calls --json -")
    assert done.json["sweep"]["winner"] == "threads=2"
    assert "one-model-swept" in done.notices


def test_profile_covers_every_model(cli, monkeypatch):
    keep_children_in_process(monkeypatch)
    assert sorted(run["name"] for run in cli("profile calls -I 2 --json -").json["runs"] if run["profile"]) == [
        "rows",
        "wide",
    ]


def test_a_gate_starts_from_a_recording_of_shapes(cli, fake):
    for name in ("rows", "wide"):
        edit(f"calls/{name}/calls.json", lambda found: [each.update(values=[]) for each in found["shapes"]])
    commit()
    assert cli("gate --init calls").code == 0
    case = tomllib.loads(Path("execnet.toml").read_text())["case"][0]
    assert case == {"name": "rows", "model": "rows.onnx", "data": "calls/rows", "threads": 1}
    commit()
    layers(Path("rows.onnx"), 3, 4, "n")
    done = cli("gate --json -")
    assert done.code == 1
    assert [each["group"] for each in done.json["comparisons"][0]["groups"]] == ["n=1", "n=10"]


def test_a_recording_cannot_name_code_to_run(cli, steady):
    edit("calls/rows/calls.json", lambda found: found["options"].update({"inputs": "x.py:f", "custom-ops": ["x.so"]}))
    done = cli("bench calls/rows -I 1 --warmup 0")
    assert (done.code, "options-not-replayed" in done.notices) == (0, True)


def test_bad_recordings_and_clashes_are_refused(cli, steady):
    layers(Path("odd.onnx"), 1, 5)
    cli("bench odd.onnx -d calls").refused(2, "No calls in calls fit odd.onnx")
    cli("bench calls odd.onnx").refused(2, "alone")
    cli("bench calls -d calls").refused(2, "supplies the inputs")
    cli("bench rows.onnx -d calls --dim n=2").refused(2, "--dim")
    cli("run calls").refused(2, "-d calls")
    cli("compare calls").refused(2, "nothing to compare")
    shutil.copytree("calls/rows", "calls/twin")
    edit("calls/recording.json", lambda found: found["models"].append("twin"))
    layers(Path("new.onnx"), 1, 4, "n")
    cli("compare calls new.onnx").refused(2, "several models fit new.onnx")
    np.savez("calls/rows/01.npz", **{"0": np.array([{}])})
    cli("bench calls/rows").refused(2, "01.npz", "Record it again")
    Path("rows.onnx").unlink()
    cli("bench calls").refused(2, "rows.onnx, which is gone")
    edit("calls/recording.json", lambda found: found.update(models=["../x"]))
    cli("bench calls").refused(2, "damaged")
    edit("calls/recording.json", lambda found: found.update(format=2))
    cli("bench calls").refused(2, "format 2", "Upgrade")


def test_a_few_shapes_stand_for_many():
    shapes = [Shapes({"x": (size,)}, 1 + 1000 // size, 0) for size in range(1, 1001)]
    calls = Part(Path(), RecordedModel(1, "onnxruntime", "", "", {}, {}, [], shapes)).calls()
    assert len(calls) <= 64
    assert max(call.shapes.elements for call in calls) == 1000
    work = sum(call.calls * call.shapes.elements for call in calls)
    assert work == pytest.approx(sum(each.calls * each.elements for each in shapes), rel=0.02)


def test_a_cycle_is_short_and_keeps_the_shares():
    assert short_cycle([15.6, 15.6, 31.2]) == [0, 1, 2, 2]
    assert short_cycle([1, 1.5]) == [0, 0, 1, 1, 1]
