"""A gate's checks on outputs."""

import os
from pathlib import Path

import junitparser
import numpy as np
from support import commit, git, scaling


def test_post_processing_does_not_hide_nan(cli, fake):
    scaling(name="old/m.onnx")
    scaling(float("nan"))
    Path("p.py").write_text("def top(inputs, outputs):\n    return outputs['y'].argmax()")
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "m.onnx"\npostprocess = "p.py:top"')
    assert "fails finite outputs" in cli("gate").out


def test_a_model_that_git_only_links_to_cannot_pass_an_accuracy_limit(cli, fake):
    target = scaling(name="store/m.onnx").absolute()
    os.mkdir("project")
    os.chdir("project")
    os.symlink(target, "m.onnx")
    Path("execnet.toml").write_text('baseline = "git:main"\nmodel = "m.onnx"\nmin-cosine = 0.9')
    commit()
    cli("gate").refused(2, "only a link")


def test_a_candidate_that_newly_gives_nan_fails_the_starting_file(cli, fake):
    git("init", "-b", "main")
    cli("gate --init", scaling(2))
    commit()
    scaling(np.nan)
    assert cli("gate --junit gate.xml").code == 1
    (suite,) = junitparser.JUnitXml.fromfile("gate.xml")
    assert [case.name for case in suite if not case.is_passed] == ["finite outputs"]


def test_a_new_model_must_be_finite_on_every_input_set(cli, fake):
    scaling(name="old/other.onnx"), scaling(name="other.onnx")
    Path("x.json").write_text('[{"x": [1, 1, 1]}, {"x": [3e38, 1, 1]}]')
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nbaseline = "old"\ndata = "x.json"')
    assert cli("gate").code == 1
