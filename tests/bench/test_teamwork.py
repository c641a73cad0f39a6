"""--only, --accept and several baselines."""

import tomllib
from pathlib import Path

import junitparser
import needs
import pytest
from graphs import layers
from support import commit, git, scaling

import execnet_bench as execnet

FILE = '# Our models\nbaseline = "old"  # the last release\n\n[[case]]\nmodel = "*.onnx"\n# the end'


def zoo(folder, **counts):
    for name, count in counts.items():
        layers(Path(folder, f"{name}.onnx"), count, 4)


@pytest.fixture
def slowed(fake):
    zoo("old", a=20, b=20, c=20)
    zoo(".", a=24, b=20, c=20)
    Path("execnet.toml").write_text(FILE)


def test_only_runs_the_named_cases_and_says_that_others_did_not_run(cli, slowed):
    done = cli("gate --only b.onnx --only c")
    assert done.code == 0
    assert done.out.splitlines()[0] == "The gate passed: 2 cases (2 passed). 1 other case did not run."
    assert cli("gate --only '[ab].onnx' --json -").json["cases"] == ["a.onnx", "b.onnx"]
    cli("gate --only a.onx").refused(2, "Did you mean 'a.onnx'?")


@pytest.mark.parametrize("text", ["a.onnx", "a.*"])
def test_only_also_runs_the_named_cases_of_a_model(cli, slowed, text):
    Path("execnet.toml").write_text(FILE + '\n[[case]]\nname = "big"\nmodel = "a.onnx"')
    assert cli("gate --json - --only", text).json["cases"] == ["a.onnx", "big"]


def test_a_name_of_both_a_folder_and_a_branch_is_refused(cli, slowed):
    git("init", "-b", "old")
    commit()
    cli("gate --against old").refused(2, "old/ or git:old")
    assert cli("gate").code == 2
    assert cli("gate --against old/").code == 1
    assert cli("gate --against git:old").code == 0


def test_other_sizes_in_a_file_beside_the_model_draw_a_warning(cli, slowed):
    Path("preprocessor_config.json").write_text('{"size": 64}')
    git("init", "-b", "main")
    commit()
    Path("preprocessor_config.json").write_text('{"size": 64, "note": "new"}')
    assert "other sizes" not in cli("gate --against main").err
    Path("preprocessor_config.json").write_text('{"size": 512}')
    assert "preprocessor_config.json gives other sizes" in cli("gate --against main").err


def test_a_log_gets_a_line_as_each_case_ends(cli, slowed):
    lines = cli("gate").err.splitlines()
    assert lines[0].startswith("[1/3] a.onnx: FAIL: slower, ")
    assert lines[1:] == ["[2/3] b.onnx: unchanged", "[3/3] c.onnx: unchanged"]


def test_an_accepted_slowdown_passes_and_shows_its_reason(cli, slowed):
    reason = 'More "layers" \\ für recall'
    assert execnet.gate(accept="a.onnx", reason=reason).exit_code == 0
    assert Path("execnet.toml").read_text().startswith(FILE + "\n")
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
    assert "Nothing was accepted" in done.err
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
    assert Path("execnet.toml").read_text() == FILE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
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


def test_ten_small_slowdowns_are_caught_by_the_second_baseline(cli, fake):
    fake.cost = lambda inference: 10 * 1.015 ** (inference.nodes / 2)
    zoo(".", m=1)
    baselines = '[{ against = "git:main", tolerance = "2%" }, { against = "git:v1", tolerance = "5%" }]'
    Path("execnet.toml").write_text(f'[[case]]\nmodel = "m.onnx"\nthreads = 1\nbaseline = {baselines}')
    commit()
    git("tag", "v1")
    verdicts = []
    for merge in range(1, 11):
        zoo(".", m=1 + merge)
        done = cli("gate --json r.json")
        verdicts.append([each.verdict for each in execnet.load_result("r.json").comparisons])
        assert done.code == int(merge > 3)
        commit()
    assert verdicts == [["same", "same"]] * 3 + [["same", "slower"]] * 7
    assert "slower against git:v1." in done.out.splitlines()[0]


def test_against_replaces_only_the_first_baseline(cli, fake):
    for folder, count in (("main", 20), ("other", 30), ("release", 20), (".", 30)):
        zoo(folder, m=count)
    Path("execnet.toml").write_text('model = "m.onnx"\nbaselines = ["main", { against = "release", tolerance = "5%" }]')
    result = cli("gate --against other --json -").json
    found = [(Path(each["against"]).name, each["verdict"], each["tolerance"]) for each in result["comparisons"]]
    assert found == [("other", "same", 0.02), ("release", "slower", 0.05)]
    assert (result["cases"], [run["name"] for run in result["runs"]]) == (["m.onnx"], ["m.onnx"])
    assert cli("gate --accept m --reason x").code == 0
    assert cli("gate").code == 0


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ('["old", "old"]', "listed twice"),
        ('[{ tolerance = "5%" }]', "a baseline is text"),
        ('[{ against = "old", threads = 2 }]', "whole case"),
        ('[{ against = "old", tolerance = 5 }]', "such as 5%"),
        ('["old", "./absent"]', "does not exist"),
    ],
)
def test_a_wrong_list_of_baselines_is_refused(cli, slowed, value, phrase):
    Path("execnet.toml").write_text(f'model = "b.onnx"\nbaseline = {value}')
    cli("gate").refused(2, phrase)


def test_an_upgrade_of_the_runtime_is_gated_on_unchanged_models(cli):
    scaling()
    Path("execnet.toml").write_text('baseline = "git:main"\nmodel = "m.onnx"\nmax-abs-error = 0')
    commit()
    result = cli(
        "gate --json - --threads 1 --tolerance 900% --baseline", Path(f"python={needs.prepared('oldest')}")
    ).json
    (found,) = result["comparisons"]
    assert found["identical"] is False
    assert found["verdict"] == "same"
    assert found["differences"].startswith("onnxruntime from 1.24.1 to ")
