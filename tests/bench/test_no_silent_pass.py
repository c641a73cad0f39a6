"""Ordinary mistakes and changes after which a gate must not pass in silence."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder, layers
from support import commit, identity, scaling

from execnet_bench.tensors.compare import difference

DRAW = np.random.default_rng(0)
SCORES, LABELS, CHANCES = DRAW.normal(size=(1, 4, 16, 16)), DRAW.integers(0, 3, (1, 16, 16), np.uint8), DRAW.random(32)


@pytest.mark.parametrize(
    ("before", "after", "agreement"),
    [
        (SCORES, SCORES + np.array([20, 0, 0, 0]).reshape(4, 1, 1), np.mean(SCORES.argmax(1) == 0)),
        (
            SCORES.transpose(0, 2, 3, 1),
            SCORES.transpose(0, 2, 3, 1) + np.array([20, 0, 0, 0]),
            np.mean(SCORES.argmax(1) == 0),
        ),
        (LABELS, np.where(LABELS == 1, 2, LABELS), np.mean(LABELS != 1)),
        (CHANCES / 2, CHANCES / 2 + 0.5, 0),
        (np.uint8([[10, 200, 30]]), np.uint8([[12, 190, 31]]), 1),
        (np.array([0.45, 0.3, 0.25]), np.array([0.55, 0.25, 0.2]), 1),
    ],
    ids=["channels first", "channels last", "label map", "one chance per row", "quantized scores", "softmax"],
)
def test_top1_agreement_finds_the_classes(before, after, agreement):
    assert difference(after, before).top1_agreement == pytest.approx(agreement)


def test_one_slow_shape_within_a_range_of_shapes_is_found(cli, fake):
    Path("x.json").write_text(json.dumps([{"x": [1] * length} for length in range(1, 21)]))
    fake.cost = lambda each: 3 if each.name == "new" and each.inputs["x"].size == 20 else 1
    done = cli("compare", scaling(shape=["n"], name="old.onnx"), scaling(shape=["n"], name="new.onnx"), "-d x.json")
    assert done.code == 1
    assert "Slower on n=16..20" in done.out


@pytest.fixture
def one_is_slower(fake):
    for folder, size in (("old", 2), (".", 9)):
        layers(Path(folder, "a.onnx"), size, 4)
        layers(Path(folder, "b.onnx"), 2, 4)


def test_a_model_at_the_top_stays_a_case_when_another_is_added(cli, one_is_slower):
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "a.onnx"\n[[case]]\nmodel = "b.onnx"')
    done = cli("gate --json -")
    assert done.json["cases"] == ["b.onnx", "a.onnx"]
    assert done.code == 1


def test_a_case_outside_the_tool_table_is_refused(cli):
    Path("pyproject.toml").write_text('[[tool.execnet.case]]\nmodel = "b.onnx"\n[[case]]\nmodel = "a.onnx"')
    cli("gate").refused(2, "tool.execnet.case")


def test_a_pattern_that_lies_wholly_in_the_baseline_is_not_dropped(cli, one_is_slower):
    Path("execnet.toml").write_text('baseline = "old"\n[[case]]\nmodel = ["old/*.onnx", "b.onnx"]')
    assert "holds this very file" in cli("gate").err


def test_a_file_after_against_starts_from_the_current_folder_and_is_not_the_model(cli, one_is_slower):
    Path("execnet.toml").write_text('model = "a.onnx"')
    cli("gate --against a.onnx").refused(2, "itself")
    os.chdir("old")
    assert cli("gate ../execnet.toml --against a.onnx").code == 1


def test_post_processing_does_not_hide_nan(cli, fake):
    scaling(name="old/m.onnx")
    scaling(float("nan"))
    Path("p.py").write_text("def top(inputs, outputs):\n    return outputs['y'].argmax()")
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "m.onnx"\npostprocess = "p.py:top"')
    assert "fails finite outputs" in cli("gate").out


@pytest.mark.parametrize(("own", "is_lost"), [("load<9s", True), ("p50<9s", False)])
def test_a_limit_that_a_case_replaces_is_named(cli, fake, own, is_lost):
    case = f'[[case]]\nmodel = "{scaling()}"\nrequire = ["{own}"]'
    Path("execnet.toml").write_text(f'[defaults]\niterations = 3\nrequire = ["p50<1us"]\n{case}')
    assert ("p50<1us is not checked" in cli("gate").err) == is_lost


def test_a_lost_output_of_strings_fails(cli):
    graph = Builder()
    x = graph.input("x", [3])
    graph.output("y", x, [3])
    graph.output("label", graph.node("Cast", x, to=8), [3], object)
    assert cli("run", graph.save(Path("m.onnx")), "--output-dir answers").code == 0
    assert "fails expect label" in cli("run", identity(), "--expect answers").out


def test_the_steps_that_an_accuracy_limit_leaves_out_are_named(cli, fake):
    done = cli("compare", scaling(), scaling(name="new.onnx"), "--feed y=x --max-abs-error 0")
    assert "Any step after the second was not checked" in done.err


def test_a_model_that_git_only_links_to_cannot_pass_an_accuracy_limit(cli, fake):
    target = scaling(name="store/m.onnx").absolute()
    os.mkdir("project")
    os.chdir("project")
    os.symlink(target, "m.onnx")
    Path("execnet.toml").write_text('baseline = "git:main"\nmodel = "m.onnx"\nmin-cosine = 0.9')
    commit()
    cli("gate").refused(2, "only a link")


def test_a_saved_result_that_failed_its_check_is_named(cli, fake):
    cli("bench", scaling(), "-I 40 --json a.json")
    cli("bench m.onnx -I 40 --require 'p50<1us' --json b.json")
    assert "b.json failed its own check p50<1us" in cli("compare a.json b.json").err
