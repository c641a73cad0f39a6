"""Which commit is the baseline, and what happens when git cannot say."""

import os
import subprocess
from pathlib import Path

import pytest
from repositories import gated, model, verdicts
from support import commit, git

pytestmark = pytest.mark.usefixtures("fake")


def test_a_branch_is_not_blamed_when_main_has_become_faster(cli):
    gated(cli, model("m.onnx", 50))
    Path("note").touch()
    commit()
    git("switch", "main")
    model("m.onnx", 3)
    commit()
    git("switch", "change")
    assert cli("gate --json -").json["comparisons"][0]["identical"]


def test_a_stale_local_main_does_not_blame_what_others_have_merged(cli, monkeypatch):
    gated(cli, model("m.onnx"))
    model("m.onnx", 50)
    commit()
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    Path("note").touch()
    commit()
    assert cli("gate").code == 0


@pytest.mark.parametrize("detached", [False, True])
def test_on_main_itself_the_last_commit_is_judged(cli, detached):
    gated(cli, model("m.onnx"))
    git("switch", "main")
    assert cli("gate").code == 0, "the first commit has no parent"
    model("m.onnx", 15)
    commit()
    git("switch", *(["--detach"] if detached else ["main"]))
    Path("untracked.txt").touch()
    (found,) = cli("gate --json -").json["comparisons"]
    assert (found["verdict"], found["baseline_commit"]) == (
        "slower",
        git("rev-parse", "HEAD~1").stdout.decode().strip(),
    )
    model("m.onnx", 13)
    assert verdicts(cli) == ["faster"], "a change that is not committed is held to HEAD"


def test_a_fresh_branch_is_not_blamed_for_the_last_commit_of_main(cli):
    gated(cli, model("m.onnx"))
    git("switch", "main")
    model("m.onnx", 15)
    commit()
    git("switch", "-c", "fresh")
    assert cli("gate").code == 0


@pytest.mark.parametrize("branch", ["trunk", "release"])
def test_init_on_a_feature_branch_takes_the_default_branch_and_prints_it(cli, monkeypatch, branch):
    os.mkdir("origin")
    monkeypatch.chdir("origin")
    git("init", "-b", branch)
    model("m.onnx")
    commit()
    git("switch", "-c", "feature")
    if branch == "release":
        cli("gate --init m.onnx").refused(2, "--against main")
        git("switch", branch)
        git("clone", ".", "../clone")
        monkeypatch.chdir("../clone")
        git("switch", "-c", "feature")
    assert f"The baseline is git:{branch}." in cli("gate --init m.onnx").out
    assert f'baseline = "git:{branch}"' in Path("execnet.toml").read_text()


def cloned(monkeypatch, *flags):
    git("config", "uploadpack.allowFilter", "true")
    git("clone", *flags, Path.cwd().as_uri(), "clone")
    monkeypatch.chdir("clone")


def follow_the_advice(done):
    subprocess.run(done.err.split("etch it with: ")[1], shell=True, check=True, capture_output=True)


def test_a_partial_clone_whose_remote_is_gone_is_an_error_with_the_message_of_git(cli, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    gated(cli, model("m.onnx"))
    model("m.onnx", 15)
    commit()
    cloned(monkeypatch, "--filter=blob:none")
    git("remote", "set-url", "origin", Path("gone").absolute().as_uri())
    cli("gate").refused(2, "git ", "does not appear to be a git repository")


@pytest.mark.parametrize(("branch", "flags"), [("change", ()), ("change", ("--no-single-branch",)), ("main", ())])
def test_a_shallow_clone_is_an_error_whose_advice_works(cli, monkeypatch, branch, flags):
    gated(cli, model("m.onnx"))
    git("switch", branch)
    model("m.onnx", 15)
    commit()
    cloned(monkeypatch, "--depth=1", *flags)
    (done := cli("gate")).refused(2, "shallow clone")
    follow_the_advice(done)
    assert verdicts(cli) == ["slower"]


def test_the_advice_for_a_missing_baseline_leaves_a_full_clone_full(cli, monkeypatch):
    gated(cli, model("m.onnx"))
    model("m.onnx", 15)
    commit()
    cloned(monkeypatch, "--single-branch")
    follow_the_advice(cli("gate"))
    assert git("rev-parse", "--is-shallow-repository").stdout.strip() == b"false"
    assert verdicts(cli) == ["slower"]


def test_a_checkout_of_another_user_names_safe_directory(cli, monkeypatch):
    gated(cli, model("m.onnx"))
    for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    cli("gate").refused(2, "safe.directory")


def test_a_hook_in_a_linked_worktree_judges_as_the_shell_does(cli, monkeypatch):
    model("ml/m.onnx")
    git("init", "-b", "main")
    with monkeypatch.context() as inside:
        inside.chdir("ml")
        cli("gate --init m.onnx")
    commit()
    git("worktree", "add", "-b", "change", "tree")
    monkeypatch.chdir("tree")
    model("ml/m.onnx", 15)
    folder = git("rev-parse", "--git-dir").stdout.decode().strip()
    monkeypatch.setenv("GIT_DIR", folder)
    monkeypatch.setenv("GIT_INDEX_FILE", f"{folder}/index")
    assert verdicts(cli, "ml/execnet.toml") == ["slower"]
