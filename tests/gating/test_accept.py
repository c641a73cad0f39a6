"""--accept, which lets one intended slowdown pass."""

import tomllib
from pathlib import Path

import junitparser
import pytest
from support import GATE_FILE, scaling, zoo

import execnet_bench as execnet


def test_an_accepted_slowdown_passes_and_shows_its_reason(cli, slowed):
    reason = 'More "layers" \\ für recall'
    assert execnet.gate(accept="a.onnx", reason=reason).exit_code == 0
    assert Path("execnet.toml").read_text().startswith(GATE_FILE + "\n")
    done = cli("gate --json r.json --junit r.xml")
    found = execnet.load_result("r.json").comparisons[0]
    assert (done.code, found.verdict, found.accepted.reason) == (0, "slower", reason)
    assert found.ratio == pytest.approx(1.2, abs=0.01)
    assert found.candidate_value / found.baseline_value == pytest.approx(found.ratio)
    assert 1.2 < found.accepted.up_to < 1.22
    assert reason in done.out
    assert junitparser.JUnitXml.fromfile("r.xml").failures == 0
    assert cli("report r.json").code == 0


@pytest.mark.parametrize("change", ["candidate", "baseline", "options", "speed"])
def test_an_accepted_slowdown_excuses_nothing_else(cli, fake, slowed, change):
    cli("gate --accept a --reason intended")
    flags = ""
    if change == "candidate":
        zoo(".", a=23)
    elif change == "baseline":
        zoo("old", a=21)
    elif change == "options":
        flags = "--baseline optimization-level=basic"
    else:
        fake.cost = lambda inference: inference.nodes * (1.1 if inference.nodes == 48 else 1)
    done = cli("gate --only a", flags)
    assert done.code == 1
    assert ("more than the accepted" in done.out) == (change == "speed")


def test_accepting_never_excuses_accuracy(cli, fake):
    scaling(2.0, name="old/m.onnx")
    scaling(3.0)
    fake.cost = lambda inference: 2 if fake.loads and inference.settings.session.log_id else 1
    text = 'baseline = "old"\n[[case]]\nmodel = "m.onnx"\ncandidate-options = { log-id = "new" }\n'
    Path("execnet.toml").write_text(text)
    done = cli("gate --accept m --reason x --max-abs-error 0")
    assert (done.code, Path("execnet.toml").read_text()) == (1, text)
    assert "not-accepted" in done.notices
    assert cli("gate --accept m --reason x").code == 0
    assert cli("gate --max-abs-error 0").code == 1


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--accept b --reason x", "nothing to accept"),
        ("--accept a", "go together"),
        ("--reason x", "go together"),
        ("--accept a --reason ' '", "go together"),
        ("--accept '*' --reason x", "takes one case"),
        ("--accept a --reason x --shard 1/2", "Leave out"),
    ],
)
def test_a_wrong_acceptance_leaves_the_file_alone(cli, slowed, flags, phrase):
    cli("gate", flags).refused(2, phrase)
    assert Path("execnet.toml").read_text() == GATE_FILE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_accepting_keeps_a_pyproject_as_it_was_saved(cli, slowed, encoding):
    Path("execnet.toml").unlink()
    text = '# größer\r\n[tool.execnet]\r\nbaseline = "old"\r\nmodel = "a.onnx"\r\n[tool.other]\r\nx = 1\r\n'
    Path("pyproject.toml").write_bytes(text.encode(encoding))
    assert cli("gate --accept a --reason größer").code == 0
    after = Path("pyproject.toml").read_bytes().decode(encoding)
    assert after.startswith(text)
    assert "\n" not in after.replace("\r\n", "")
    assert tomllib.loads(after)["tool"]["other"] == {"x": 1}
    assert cli("gate --json -").json["comparisons"][0]["accepted"]["reason"] == "größer"


def test_a_limit_that_is_typed_below_an_acceptance_is_not_lost(cli, slowed):
    cli("gate --accept a --reason x")
    Path("execnet.toml").write_text(Path("execnet.toml").read_text() + "min-cosine = 0.99\n")
    cli("gate").refused(2, "move it above")
