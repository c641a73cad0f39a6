"""Models that git does not hold: in DVC, behind a fetch command, or ignored."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import needs
import pytest
from repositories import add, edit, gated, model, verdicts
from support import commit, git

pytestmark = pytest.mark.usefixtures("fake")


@pytest.fixture
def dvc(monkeypatch, tmp_path_factory):
    program = needs.prepared("dvc/bin/dvc")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{program.parent}")
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc")))
    git("init", "-b", "main")

    def run(*words):
        subprocess.run([program, *map(str, words)], check=True, capture_output=True)

    run("init")
    return run


@pytest.mark.parametrize("kept", ["models/a.onnx", "models"])
def test_a_model_in_dvc_is_followed(cli, dvc, kept):
    model("models/a.onnx")
    dvc("add", kept)
    gated(cli, "models/a.onnx")
    assert "baseline = false" not in Path("execnet.toml").read_text()
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    model("models/a.onnx", 13), model("models/b.onnx")
    dvc("add", *{kept, kept.replace("/a.", "/b.")})
    commit()
    assert verdicts(cli) == ["slower", "new"]
    shutil.rmtree(".dvc/cache")
    done = cli("gate --json -")
    assert (done.code, "DVC cannot give" in done.json["errors"][0]["message"]) == (2, True)


def test_the_output_of_a_dvc_stage_is_followed(cli, dvc):
    model("source.bin")
    dvc("stage", "add", "-n", "export", "-d", "source.bin", "-o", "m.onnx", "cp source.bin m.onnx")
    dvc("repro")
    gated(cli, "m.onnx")
    model("source.bin", 13)
    dvc("repro")
    assert verdicts(cli) == ["slower"]


def test_a_new_pointer_beside_the_old_model_is_no_pass(cli, dvc, monkeypatch):
    dvc("add", model("m.onnx"))
    gated(cli, "m.onnx")
    dvc("add", model("m.onnx", 13))
    model("m.onnx")
    cli("gate").refused(2, "dvc pull")
    monkeypatch.setattr(shutil, "which", lambda name, path=None: None if name == "dvc" else name)
    cli("gate").refused(2, "pip install dvc")


def test_a_model_that_git_ignores_needs_another_baseline(cli):
    Path(".gitignore").write_text("*.onnx")
    model("m.onnx"), model("old/m.onnx", 5)
    commit()
    cli("gate --init m.onnx").refused(2, "DVC", "fetch =", "--against FOLDER")
    assert cli("gate --init m.onnx --against old").code == 0
    assert verdicts(cli) == ["slower"]
    edit('"old/"', '"git:main"')
    cli("gate").refused(2, "Git ignores m.onnx", "fetch =")


def test_init_says_when_a_model_is_held_only_to_the_users_limits(cli):
    Path(".gitignore").write_text("*.onnx")
    commit()
    assert "m.onnx cannot have a baseline" in cli("gate --init", model("m.onnx"), "--require p50<1s -I 5").out
    assert cli("gate").code == 0


@pytest.fixture
def store(tmp_path_factory):
    """The file 'version' names the model that get.py copies from a folder outside the repository."""
    folder = tmp_path_factory.mktemp("store")
    model(folder / "1"), model(folder / "2", 13)
    Path(".gitignore").write_text("*.onnx")
    Path("version").write_text("1")
    Path("get.py").write_text(f"import shutil\nshutil.copy({str(folder)!r} + '/' + open('version').read(), 'm.onnx')\n")
    Path("execnet.toml").write_text(
        f"baseline = 'git:main'\n[[case]]\nmodel = 'm.onnx'\nfetch = '\"{sys.executable}\" get.py'\n"
    )
    commit()
    git("switch", "-c", "change")
    return folder


def test_a_fetch_command_runs_for_both_commits(cli, store):
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    Path("version").write_text("2")
    assert verdicts(cli) == ["slower"]
    assert git("status", "--porcelain").stdout.split() == [b"M", b"version"]
    (store / "1").unlink()
    cli("gate").refused(2, "failed in the baseline", "FileNotFoundError")


def test_a_fetch_command_must_make_its_model_and_a_new_one_passes(cli, store):
    add("[[case]]\nmodel = 'n.onnx'\nfetch = 'exit 0'")
    cli("gate").refused(2, "did not make n.onnx")
    model("n.onnx")
    assert verdicts(cli) == ["same", "new"]
    edit("'n.onnx'", "'*.onnx'")
    cli("gate").refused(2, "without wildcards")


def test_a_case_without_a_baseline_must_give_finite_outputs(cli):
    Path("execnet.toml").write_text(f'model = "{model("m.onnx")}"\nbaseline = false\nrequire = "p50<1s"\nfill = "nan"')
    assert "fails finite outputs" in cli("gate").out


def test_a_model_that_was_not_pulled_is_not_taken_as_removed(cli, dvc):
    dvc("add", model("models/a.onnx"), model("models/b.onnx", 11))
    gated(cli, "models/a.onnx", "models/b.onnx")
    dvc("add", model("models/a.onnx", 13))
    commit()
    Path("models/a.onnx").unlink()
    cli("gate").refused(2, "models/a.onnx", "dvc pull")


def test_what_a_fetch_command_prints_is_in_no_report(cli, store):
    Path("get.py").write_text("import sys\nsys.exit('Bearer sekret123 was refused')\n")
    done = cli("gate --json r.json --markdown r.md --junit r.xml")
    assert (done.code, "sekret123 was refused" in done.err) == (2, True)
    assert not any("sekret123" in Path(name).read_text("utf-8") for name in ("r.json", "r.md", "r.xml"))


def test_a_fetch_command_that_keeps_an_old_file_is_no_pass(cli, store):
    assert verdicts(cli) == ["same"]
    Path("get.py").write_text("import os\nif os.path.exists('m.onnx'): exit()\n" + Path("get.py").read_text())
    commit()
    assert verdicts(cli) == ["same"]
    Path("version").write_text("2")
    commit()
    cli("gate").refused(2, "left an old m.onnx")
