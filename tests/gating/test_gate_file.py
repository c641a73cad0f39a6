"""How a gate file's keys become cases."""

import json
from pathlib import Path

import pytest
from support import scaling


def test_a_model_at_the_top_stays_a_case_when_another_is_added(cli, one_is_slower):
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "a.onnx"\n[[case]]\nmodel = "b.onnx"')
    done = cli("gate --json -")
    assert done.json["cases"] == ["b.onnx", "a.onnx"]
    assert done.code == 1


def test_a_case_outside_the_tool_table_is_refused(cli):
    Path("pyproject.toml").write_text('[[tool.execnet.case]]\nmodel = "b.onnx"\n[[case]]\nmodel = "a.onnx"')
    cli("gate").refused(2, "tool.execnet.case")


@pytest.mark.parametrize(("own", "is_lost"), [("load<9s", True), ("p50<9s", False)])
def test_a_limit_that_a_case_replaces_is_named(cli, fake, own, is_lost):
    case = f'[[case]]\nmodel = "{scaling()}"\nrequire = ["{own}"]'
    Path("execnet.toml").write_text(f'[defaults]\niterations = 3\nrequire = ["p50<1us"]\n{case}')
    assert ("require-replaced" in cli("gate").notices) == is_lost


def test_every_spelling_of_case_is_kept(cli, fake):
    cases = "".join(f'[[{key}]]\nname = "{key}"\n' for key in ("case", "Case", "cases"))
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nrequire = "p50<1s"\niterations = 1\n{cases}')
    assert cli("gate --json -").json["cases"] == ["case", "Case", "cases"]


def test_a_second_gate_file_is_left_out_only_if_the_first_is_named(cli, fake):
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nrequire = "p50<1s"\niterations = 1')
    Path("pyproject.toml").write_text('[tool.execnet]\nmodel = "other.onnx"')
    cli("gate").refused(2, "Both execnet.toml and pyproject.toml")
    assert "unused-gate-file" in cli("gate execnet.toml").notices
    Path("pyproject.toml").write_text("# [tool.execnet] has moved")
    assert cli("gate").code == 0


@pytest.mark.parametrize(("text", "warns"), [("1", True), ("0.5", True), ('"100%"', False), ("0.02", False)])
def test_a_bare_tolerance_that_was_meant_as_a_percentage_draws_a_warning(cli, fake, text, warns):
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nbaseline = "m.onnx"\ntolerance = {text}')
    assert ("doubtful-percentage" in cli("gate").notices) == warns
    assert ("doubtful-percentage" in cli("compare m.onnx m.onnx --tolerance", text).notices) == warns


@pytest.mark.parametrize(("strict_case", "code"), [("steady", 0), ("noisy", 4)])
def test_strict_applies_to_its_own_case(cli, fake, strict_case, code):
    fake.noise_of_threads = 0.5
    cases = [
        f'[[case]]\nname = "{name}"\nthreads = {threads}\nstrict = {json.dumps(name == strict_case)}\n'
        for name, threads in (("steady", 1), ("noisy", 2))
    ]
    scaling(2, name="old/m.onnx")
    Path("execnet.toml").write_text(
        f'model = "{scaling(3)}"\nbaseline = "old"\nbudget = "3s"\nmax-undetected = "900%"\n{"".join(cases)}'
    )
    assert cli("gate --json r.json").code == code
    assert cli("report r.json").code == code
