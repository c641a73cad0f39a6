"""Every report leads with the answer."""

import re

from support import scaling

import execnet_bench as execnet
from execnet_bench.report import warnings


def test_markdown_shows_the_answer_and_folds_the_rest(five):
    visible, _, folded = execnet.gate().report("markdown").partition("<details>")
    lines = visible.splitlines()
    assert re.fullmatch(
        r"❌ The gate FAILED: 5 cases \(4 passed, 1 failed\)\. c\.onnx is 2[45]\.\d% slower\.", lines[0]
    )
    assert lines[2] == "| case | before | after | change | accuracy | result |"
    assert re.fullmatch(r"\| c\.onnx \| .* ms \| .* ms \| \+2[45]\.\d% \| identical \| ❌ FAIL: slower \|", lines[4])
    assert any(line.startswith("4 cases are unchanged.") for line in lines)
    assert len(lines) < 15
    assert "a.onnx" not in visible
    assert folded.rstrip().endswith("</details>")


def test_a_failure_of_accuracy_leads_and_suggests_layers(cli, fake):
    done = cli("compare", scaling(2.0, name="a.onnx"), scaling(-2.0, name="b.onnx"), "--min-cosine 0.9")
    assert done.out.splitlines()[0] == "The comparison FAILED. b fails min-cosine 0.9 (y: -1)."
    assert "add --layers" in done.out


def test_a_broken_limit_leads_a_benchmark(cli, fake):
    assert cli("bench", scaling(), "-I 50 --require p50<1us").out.startswith("The run FAILED. m fails p50<1us (p50 is ")


def test_a_warning_that_cases_share_is_said_once():
    result = execnet.Result(cases=["a", "b", "c: d", "e", "f"])
    for name in result.cases:
        result.case(name).notices.add("odd", "It is odd.")
    result.case("b").notices.add("other", "Another.")
    result.case().notices.add("general", "For all.")
    assert warnings.merged(result) == ["a, b, c: d, e and 1 more: It is odd.", "b: Another.", "For all."]


def test_a_slowdown_names_the_settings_that_changed(cli, fake):
    fake.cost = lambda each: 10 / each.threads
    done = cli("compare example:digits --candidate threads=1 --format markdown")
    assert "The settings changed: number-of-threads from the default to 1." in done.out
