"""--only, and the log of the cases that ran."""

from pathlib import Path

import pytest
from support import GATE_FILE


def test_only_runs_the_named_cases_and_says_that_others_did_not_run(cli, slowed):
    done = cli("gate --only b.onnx --only c")
    assert done.code == 0
    assert done.out.startswith("The gate passed: 2 cases (2 passed). 1 other case did not run.")
    assert cli("gate --only '[ab].onnx' --json -").json["cases"] == ["a.onnx", "b.onnx"]
    cli("gate --only a.onx").refused(2, "Did you mean 'a.onnx'?")


@pytest.mark.parametrize("text", ["a.onnx", "a.*"])
def test_only_also_runs_the_named_cases_of_a_model(cli, slowed, text):
    Path("execnet.toml").write_text(GATE_FILE + '\n[[case]]\nname = "big"\nmodel = "a.onnx"')
    assert cli("gate --json - --only", text).json["cases"] == ["a.onnx", "big"]


def test_a_log_gets_a_line_as_each_case_ends(cli, slowed):
    lines = cli("gate").err.splitlines()
    assert lines[0].startswith("[1/3] a.onnx: FAIL: slower, ")
    assert lines[1:] == ["[2/3] b.onnx: unchanged", "[3/3] c.onnx: unchanged"]
