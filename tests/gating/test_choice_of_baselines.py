"""--against, and several baselines."""

import os
from pathlib import Path

import needs
import pytest
from support import commit, git, scaling, zoo

import execnet_bench as execnet


def test_a_pattern_that_lies_wholly_in_the_baseline_is_not_dropped(cli, one_is_slower):
    Path("execnet.toml").write_text('baseline = "old"\n[[case]]\nmodel = ["old/*.onnx", "b.onnx"]')
    assert "holds this very file" in cli("gate").err


def test_a_file_after_against_starts_from_the_current_folder_and_is_not_the_model(cli, one_is_slower):
    Path("execnet.toml").write_text('model = "a.onnx"')
    cli("gate --against a.onnx").refused(2, "itself")
    os.chdir("old")
    assert cli("gate ../execnet.toml --against a.onnx").code == 1


def test_a_name_of_both_a_folder_and_a_branch_is_refused(cli, slowed):
    git("init", "-b", "old")
    commit()
    cli("gate --against old").refused(2, "old/ or git:old")
    assert cli("gate").code == 2
    assert cli("gate --against old/").code == 1
    assert cli("gate --against git:old").code == 0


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
