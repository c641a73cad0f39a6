"""The baseline is the whole case, as the baseline commit had it."""

import os
import shutil
from pathlib import Path

import pytest
from repositories import add, edit, gated, model, verdicts
from support import commit, git

pytestmark = pytest.mark.usefixtures("fake")


@pytest.mark.parametrize("new", ["models/m_v2.onnx", "models/other.onnx"])
def test_a_model_under_a_new_name_is_compared_with_the_one_that_is_gone(cli, new):
    gated(cli, model("models/m_v1.onnx"), model("models/kept.onnx"))
    os.remove("models/m_v1.onnx")
    model(new, 90)
    done = cli("gate --json -")
    assert (done.code, done.json["removed"]) == (1, [])
    assert {each["case"]: each["verdict"] for each in done.json["comparisons"]} == {
        "models/kept.onnx": "same",
        new: "slower",
    }


def test_a_case_that_turns_to_another_file_is_compared_with_the_file_that_it_had(cli):
    model("v2.onnx", 15)
    gated(cli, model("v1.onnx"))
    edit('model = "v1.onnx"', 'model = "v2.onnx"')
    assert verdicts(cli) == ["slower"]


def test_versions_are_paired_by_their_names(cli):
    gated(cli, model("m/det_v1.onnx", 10), model("m/rec_v1.onnx", 60))
    shutil.rmtree("m")
    model("m/det_v2.onnx", 30), model("m/rec_v2.onnx", 31)
    assert verdicts(cli) == ["slower", "faster"]


@pytest.mark.parametrize("against", ["", "--against ../old"])
def test_an_ambiguous_pairing_is_refused_until_replaces_settles_it(cli, monkeypatch, against):
    model("old/models/a.onnx"), model("old/models/b.onnx", 40)
    os.mkdir("project")
    monkeypatch.chdir("project")
    gated(cli, model("models/a.onnx"), model("models/b.onnx", 40))
    shutil.rmtree("models")
    model("models/c.onnx", 200)
    cli("gate", against).refused(2, "replaces =")
    add('[[case]]\nmodel = "models/c.onnx"\nreplaces = "models/typo.onnx"')
    cli("gate", against).refused(2, "no model of the baseline")
    edit("typo", "b")
    done = cli("gate --json -", against)
    assert (done.code, done.json["removed"]) == (1, ["models/a.onnx"])
    edit('"models/b.onnx"', "false")
    assert verdicts(cli, against) == ["new"]


def test_replaces_is_harmless_once_the_change_is_merged(cli):
    gated(cli, model("a.onnx"))
    os.rename("a.onnx", "b.onnx")
    edit('model = "a.onnx"', 'model = "b.onnx"\nreplaces = "a.onnx"')
    commit()
    git("branch", "-f", "main")
    model("b.onnx", 15)
    assert verdicts(cli) == ["slower"]


def test_a_truly_new_model_passes_and_is_mentioned(cli):
    gated(cli, model("models/a.onnx"))
    assert 'model = "models/*.onnx"' in Path("execnet.toml").read_text()
    model("models/b.onnx", 50)
    done = cli("gate")
    assert (done.code, done.out.splitlines()[0]) == (0, "The gate passed: 2 cases (1 passed, 1 new).")


@pytest.mark.parametrize("line", ["threads = 1", 'optimization-level = "none"', 'allocator = "system"'])
def test_a_changed_option_is_measured_against_the_option_that_the_case_had(cli, fake, line):
    fake.cost = lambda each: 20 if {"optimization-level", "allocator"} & each.settings.given else 20 / each.threads
    gated(cli, model("m.onnx"))
    add(line)
    assert verdicts(cli) == ["slower"]
    assert cli("gate --accept m.onnx --reason intended").code == 0
    assert cli("gate").code == 0


def test_a_flag_holds_for_both_sides(cli):
    gated(cli, model("m.onnx"))
    assert cli("gate --threads 1 --json -").json["comparisons"][0]["identical"]


def test_another_model_from_the_hub_is_compared_with_the_one_that_the_case_had(cli, monkeypatch):
    hub = {
        "hf:a/b/v1.onnx": model(".git-hub/1.onnx").absolute(),
        "hf:a/b/v2.onnx": model(".git-hub/2.onnx", 15).absolute(),
    }
    monkeypatch.setattr("execnet_bench.sources.hub.download", hub.__getitem__)
    gated(cli, "hf:a/b/v1.onnx")
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    edit("v1", "v2")
    assert verdicts(cli) == ["slower"]


PICTURE = (1, 3, "height", "width")


def by_size(inference):
    return inference.nodes * inference.inputs["x"].size / 5000


@pytest.mark.parametrize("had_one", [True, False])
def test_the_cost_of_larger_inputs_in_a_config_file_is_measured(cli, fake, had_one):
    fake.cost = by_size
    if had_one:
        Path("config.json").write_text('{"image_size": 224}')
    gated(cli, model("m.onnx", 1, PICTURE))
    if had_one:
        Path("config.json").write_text('{"image_size": 224, "note": "new"}')
        assert cli("gate --json -").json["comparisons"][0]["identical"]
    Path("config.json").write_text('{"image_size": 256}')
    (found,) = cli("gate --json -").json["comparisons"]
    assert (found["verdict"], found["ratio"]) == ("slower", pytest.approx((256 / 224) ** 2, rel=0.02))


def test_a_case_with_another_tokenizer_is_not_unchanged(cli, fake):
    Path("tokenizer.json").write_text("{}")
    gated(cli, model("m.onnx"))
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    Path("tokenizer.json").write_text('{"normalizer": null}')
    assert not cli("gate --json -").json["comparisons"][0].get("identical")


def test_smaller_inputs_cannot_hide_a_slower_model(cli, fake):
    fake.cost = by_size
    gated(cli, model("m.onnx", 10, PICTURE), "--dim height=64,width=64")
    model("m.onnx", 15, PICTURE)
    edit("height=64", "height=16")
    assert verdicts(cli) == ["faster", "slower"]


def test_both_sides_get_the_data_that_the_case_has_now(cli, fake):
    gated(cli, model("m.onnx"))
    Path("x.txt").write_text("1 2 3 4")
    add('data = "x.txt"')
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    model("m.onnx", 11)
    (found,) = cli("gate --json -").json["comparisons"]
    assert (found["representative"], found["agreement"][0]["max_abs_error"]) == (True, 0)


@pytest.mark.parametrize(
    ("before", "after", "phrase"),
    [
        ('tolerance = "2%"', 'tolerance = "300%"', "loosens tolerance from 2% to 300%"),
        ("min-cosine = 0.99", "min-cosine = 0.5", "loosens min-cosine from 0.99 to 0.5"),
        ("min-cosine = 0.99\n", "", "drops min-cosine 0.99"),
        ("p50<1s", "p50<2s", "loosens p50<1s to p50<2s"),
        ("p50<1s", "p99<1s", "drops p50<1s"),
        (
            "min-cosine = 0.99",
            "min-cosine = 0.99\nmax-abs-error = 1e9",
            "max-abs-error 1000000000.0 in place of the default",
        ),
        ("min-cosine = 0.99", 'min-cosine = 0.99\nmetric = "load"', "alters metric"),
        ("min-cosine = 0.99", "min-cosine = 0.99\noutputs-may-change = true", "lets the outputs change"),
        ('"git:main"', '"git:HEAD"', "drops the baseline git:main"),
        ('"git:main"', '"git:change"', "drops the baseline git:main"),
        (
            "min-cosine = 0.99",
            "min-cosine = 0.99\nbaseline-options = { threads = 1 }",
            "alters the options of one side",
        ),
    ],
)
def test_the_headline_names_a_limit_that_the_change_has_loosened(cli, before, after, phrase):
    gated(cli, model("m.onnx"), "--min-cosine 0.99 --require p50<1s -I 5")
    edit(before, after)
    commit()
    done = cli("gate --markdown r.md --junit r.xml")
    assert done.code == 0
    assert phrase in done.out.splitlines()[0]
    assert Path("r.md").read_text().startswith("⚠️")
    assert "keeps its limits" in Path("r.xml").read_text()


def test_a_tighter_limit_and_a_flag_loosen_nothing(cli):
    gated(cli, model("m.onnx"), "--min-cosine 0.9 --require p50<2s -I 5")
    edit("0.9", "0.99"), edit("<2s", "<1s"), edit('"2%"', '"1%"')
    assert cli("gate --max-undetected 50% --json -").json["loosened"] == []


def test_the_headline_names_a_deleted_case_whose_model_still_exists(cli):
    model("ungated.onnx")
    gated(cli, model("a.onnx"), model("b.onnx"))
    edit('[[case]]\nmodel = "b.onnx"', "")
    model("b.onnx", 50)
    assert "This change removes the case of b.onnx." in cli("gate").out.splitlines()[0]


def test_the_headline_names_a_baseline_that_is_switched_off(cli):
    gated(cli, model("m.onnx"))
    edit('"git:main"', 'false\nrequire = ["p50<1s"]')
    assert "drops the baseline git:main" in cli("gate").out.splitlines()[0]


def test_a_broken_gate_file_can_be_mended_and_the_model_is_still_compared(cli):
    gated(cli, model("m.onnx"))
    add("tolerence = 1")
    commit()
    git("branch", "-f", "main")
    edit("tolerence = 1", "")
    model("m.onnx", 15)
    done = cli("gate")
    assert (done.code, "cannot be read" in done.out.splitlines()[0]) == (1, True)


@pytest.mark.parametrize("path", ["models/v2/a.onnx", "other/a_v2.onnx"])
def test_a_model_that_moves_out_of_its_pattern_is_no_pass(cli, path):
    gated(cli, model("models/a.onnx"), model("models/b.onnx", 11))
    Path("models/a.onnx").unlink()
    assert "Removed since the baseline: models/a.onnx." in cli("gate").out.splitlines()[0]
    model(path, 13)
    cli("gate").refused(2, "models/a.onnx is gone", path)


def test_a_submodule_that_was_not_updated_is_no_pass(cli):
    model("inner/m.onnx")
    git("init", "-q", folder="inner"), git("add", ".", folder="inner"), git("commit", "-qm", "a", folder="inner")
    gated(cli, "inner/m.onnx")
    model("inner/m.onnx", 13)
    git("commit", "-qam", "b", folder="inner")
    commit()
    assert verdicts(cli) == ["slower"]
    git("checkout", "-q", "HEAD~", folder="inner")
    cli("gate").refused(2, "git submodule update")


def test_the_headline_says_what_a_pass_rests_on(cli):
    gated(cli, model("m.onnx"))
    assert cli("gate").out.splitlines()[0].endswith("No model differs from its baseline.")
    model("m.onnx", 13)
    cli("gate --accept m.onnx --reason more")
    assert "Accepted: m.onnx is " in cli("gate").out.splitlines()[0]


def test_a_model_outside_a_sparse_checkout_is_not_taken_as_removed(cli):
    gated(cli, model("models/a.onnx"), model("models/b.onnx", 11))
    git("sparse-checkout", "set", "--no-cone", "/*", "!/models/a.onnx")
    cli("gate").refused(2, "sparse checkout leaves out models/a.onnx")
