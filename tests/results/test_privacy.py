"""Canaries are planted in all that is private, and every report is searched for them."""

import json
import platform
import tempfile
from pathlib import Path

import needs
import numpy as np
import pytest
from language_models import exported_by_genai
from support import commit, identity, scaling

import execnet_bench as execnet
from execnet_bench.results import file_format
from execnet_bench.results.privacy import shareable
from execnet_bench.results.records import Check, Problem, Run
from execnet_bench.support import files

PAGES = "--json out/r.json --html out/r.html --markdown out/r.md --junit out/r.xml --bencher out/b.json"
PAGES += " --github-benchmark out/g.json"
SECRET = "session-config=vendor.licence=canary-Zq81"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "canary-user"
    for folder in (home / "project/out", tmp_path / "canary-temporary"):
        folder.mkdir(parents=True)
    monkeypatch.chdir(home / "project")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("LOGNAME", "canary-user")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "out/summary.md")
    monkeypatch.setattr(platform, "node", lambda: "canary-host")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "canary-temporary"))
    monkeypatch.setattr(files, "_scratch", None)
    return home


def searched(cli, *words, code=0):
    """Runs a command, looks through all its reports, and gives its JSON."""
    done = cli(*words, PAGES, "--format markdown")
    assert done.code == code, done
    texts = {path.name: path.read_text("utf-8") for path in Path("out").iterdir()} | {"stdout": done.out}
    for name, text in texts.items():
        assert "canary" not in text.lower(), (name, text[max(0, text.lower().find("canary") - 200) :][:400])
    return json.loads(texts["r.json"])


def test_paths_are_relative_or_start_at_home(cli, home):
    np.save(home / "x.npy", np.ones(3, np.float32))
    result = searched(cli, "run", scaling().absolute(), "-d", home / "x.npy", "--trace out/t.json --csv out/r.csv")
    assert result["command"][2] == result["runs"][0]["model"]["source"] == "m.onnx"
    assert Path(result["runs"][0]["inputs"][0]["source"]) == Path("~/x.npy")
    assert "canary" not in cli("inspect", Path("m.onnx").absolute(), "--json -").out


def test_a_baseline_from_git_and_a_broken_model_name_no_folder(cli, fake):
    scaling()
    Path("broken.onnx").write_bytes(b"\x08\x07 not a model")
    Path("execnet.toml").write_text('model = "*.onnx"\nbaseline = "git:main"\nsession-config = "a.b=canary-1"')
    commit()
    scaling(3)
    Path("broken.onnx").write_bytes(b"\x08\x07 not a model either")
    code = execnet.gate().exit_code
    assert searched(cli, "gate", Path("execnet.toml").absolute(), code=code)["errors"]


def test_secrets_are_hidden_wherever_they_are_repeated_and_harmless_values_are_not(cli, fake):
    result = searched(cli, "compare", scaling(), f"--candidate {SECRET} --candidate session-config=a.b=1")
    assert result["runs"][1]["settings"]["session-config"][1] == "a.b=1"
    assert "vendor.licence=<hidden " in result["comparisons"][0]["candidate"]
    result = searched(cli, rf"sweep m.onnx --threads 1 --vary '{SECRET},vendor.licence=canary\2'")
    assert "'vendor.licence', '<hidden " in result["sweep"]["python"]
    searched(cli, "run m.onnx --session-config canary-without-a-key", code=2)
    searched(cli, "compare m.onnx --candidate 'prompt canary'", code=2)


def test_an_error_does_not_quote_the_secret_of_a_case_that_has_no_run(cli, fake, monkeypatch):
    def refuse(what):
        raise execnet.ModelError(f"Unknown value {what.settings.session.session_config[0].value} on canary-host.")

    monkeypatch.setattr(fake, "load", refuse)
    scaling()
    Path("execnet.toml").write_text('model = "m.onnx"\nrequire = "p50<1s"\nsession-config = "a.b=canary-1"')
    for words in ("gate", "bench m.onnx --session-config a.b=canary-2"):
        assert "Unknown value <hidden " in searched(cli, words, code=3)["errors"][0]["message"]


def test_hidden_values_still_tell_different_from_equal_also_against_an_earlier_release(cli, fake):
    for name, key in (("a", "canary-1"), ("b", "canary-1"), ("c", "canary-2")):
        result = execnet.measure(scaling(), session_config=f"licence={key}", iterations=50)
        result.save(f"{name}.json")
    Path("old.json").write_bytes(file_format.to_json(result))
    for pair, differ in (("a.json b.json", False), ("a.json c.json", True), ("old.json c.json", False)):
        assert ("other-settings" in cli("compare", pair).notices) == differ
    searched(cli, "compare old.json a.json --max-undetected 25%")
    searched(cli, "report old.json")


def test_prompts_are_hidden(cli, brief):
    folder = Path(exported_by_genai())
    words = {"type": "WordLevel", "vocab": {"?": 0, "canary": 1}, "unk_token": "?"}
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": words}))
    result = searched(cli, "bench", folder, "--prompt 'the canary sings' --new-tokens 2 -I 2")
    assert result["runs"][0]["settings"]["prompt"][0].startswith("<hidden ")


def test_text_appears_only_as_the_outputs_that_were_asked_for(cli):
    identity([1], object)
    Path("x.txt").write_text("canary in")
    Path("y.txt").write_text("canary out")
    assert not searched(cli, "run m.onnx -d x.txt --expect y.txt -N", code=1)["checks"][0]["held"]
    searched(cli, "run m.onnx --fill 'x=canary in' -N")
    assert cli("run m.onnx -d x.txt --json -").json["runs"][0]["outputs"][0][0]["values"] == ["canary in"]


@pytest.mark.parametrize(
    ("name", "text", "flag"),
    [
        ("x.csv", "1,2,3\n4,canary's,6", "-d x.csv"),
        ("x.csv", "x_0,x_1,x_2\n4,canary,6", "-d x.csv"),
        ("x.json", '[1, "canary", 3]', "-d x.json"),
        ("mine.py", "def make():\n    return {}['canary']", "--inputs mine.py:make"),
    ],
)
def test_errors_quote_data_only_on_stderr(cli, name, text, flag):
    Path(name).write_text(text)
    assert searched(cli, "run", scaling(shape=(1, 3)), flag, code=2)["errors"]


def test_the_api_holds_everything_and_writes_nothing_private():
    result = execnet.run(scaling().read_bytes(), session_config="licence=canary-1")
    assert (result.machine.name, result.runs[0].settings["session-config"]) == ("canary-host", ["licence=canary-1"])
    for form in ("plain", "json", "markdown", "html", "junit", "csv", "trace"):
        assert "canary" not in result.report(form)
    assert json.loads(result.report("json"))["command"][2].replace("\\", "/") == "<tmp>/model.onnx"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "fatal: cannot reach 'https://me:p@ss@git.example/r.git/'.",
            "fatal: cannot reach 'https://git.example/r.git/'.",
        ),
        ("See https://store.example/m.onnx?sig=abc.", "See https://store.example/m.onnx?...."),
        ('File "/home/other/lib/x.py", line 3', 'File "~/lib/x.py", line 3'),
        (r"Cannot read C:\Users\other\m.onnx", r"Cannot read ~\m.onnx"),
        ("/data/canary-user/m.onnx and ../canary-user/x", "/data/<user>/m.onnx and ../<user>/x"),
        ("/tmp/execnet-a1b2c3d4/execnet-a_b2c3d4/m.onnx", "<tmp>/m.onnx"),
        ("The node /encoder/home/Add, at 5/s", "The node /encoder/home/Add, at 5/s"),
        ("1 of 3 values differ; worst at [0]: -1e-05, expected nan; largest error 1", None),
    ],
)
def test_messages(text, shown):
    result = execnet.Result()
    result.case().errors.append(Problem("", text))
    assert shareable(result).errors[0].message == (shown or text)
    assert shareable(shareable(result)) == shareable(result)


@pytest.mark.parametrize(
    ("option", "is_hidden"),
    [
        *((each, False) for each in ("a=1", "a=True", "a=GPU.1", "a=2147483648", "use_key=0", "precision=ACCURACY")),
        *((each, True) for each in ("a=hunter", "api_key=123456", "key_type=abc", "a=12345678901234567", "a=x9")),
    ],
)
def test_which_values_are_hidden(option, is_hidden):
    result = execnet.Result(command=["execnet", "run", "--provider-option", option])
    assert (shareable(result).command[-1] != option) == is_hidden
    assert shareable(shareable(result)) == shareable(result)


def test_a_cluster_has_no_address_and_its_machines_stay_apart():
    result = execnet.load_result(needs.ROOT / "tests/fixtures/format-1/gate.json")
    result.command += ["--cluster", "canary-scheduler:8786"]
    result.case().errors.append(Problem("", "Lost tls://me:canary@canary-worker:4000."))
    for number, run in enumerate(result.runs):
        run.machine = type(result.machine)(f"canary-{number}", "Linux", "x86_64", "cpu", 2, 1)
    text = result.report("json")
    assert "canary" not in text
    assert len({run["machine"]["name"] for run in json.loads(text)["runs"]}) == len(result.runs)


def test_no_case_is_lost_when_two_names_become_one_and_the_samples_are_not_copied():
    result = execnet.Result()
    for name, held in (("/home/a/m.onnx", False), ("/home/b/m.onnx", True)):
        result.case(name).checks.append(Check(name, "p50<1ms", held))
    result.case("m").add_run(Run("m"))
    assert shareable(result).exit_code == 1
    assert shareable(result).runs[0].samples is result.runs[0].samples
