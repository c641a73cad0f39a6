"""Each side is what it says it is. The repositories are real, and a model's time is its number of nodes."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import needs
import numpy as np
import onnx
import pytest
import yaml
from graphs import Builder, layers
from support import commit, git, scaling, with_external_data

import execnet_bench as execnet

pytestmark = pytest.mark.usefixtures("fake")
SUBMODULES = ("-c", "protocol.file.allow=always", "submodule")


def model(path, count=5):
    Path(path).unlink(missing_ok=True)
    return layers(Path(path), count, 4)


def gate_file(model="m.onnx", baseline="git:main", more="", path="execnet.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f'[[case]]\nmodel = "{model}"\nbaseline = "{baseline}"\n{more}')


def start_change():
    commit()
    git("switch", "-c", "change")


def verdicts(cli, flags=""):
    return [each["verdict"] for each in cli("gate --json -", flags).json["comparisons"]]


@pytest.mark.parametrize("earlier", ["old/m.onnx", "old/models/m.onnx"])
def test_a_folder_baseline_is_never_left_through_dots(cli, earlier):
    model(earlier)
    model("models/m.onnx", 9)
    gate_file("../models/m.onnx", "../old", path="ci/execnet.toml")
    assert verdicts(cli, "ci/execnet.toml") == ["slower"]


def test_a_folder_baseline_that_holds_the_candidate_is_refused(cli):
    model("models/m.onnx")
    gate_file("models/m.onnx", "models")
    cli("gate").refused(2, "holds this very file")


def test_a_baseline_that_links_to_the_candidate_is_refused(cli):
    os.mkdir("old")
    Path("old/m.onnx").symlink_to(model("m.onnx").absolute())
    gate_file(baseline="old")
    cli("gate").refused(2, "is the model itself")


def test_two_models_that_fall_back_on_one_baseline_draw_a_warning(cli):
    model("old/m.onnx")
    model("a/m.onnx")
    model("b/m.onnx")
    gate_file("[ab]/m.onnx", "old")
    assert "shared-baseline" in cli("gate").notices


def test_a_baseline_without_any_of_the_models_draws_a_warning(cli):
    model("m.onnx")
    model("other.onnx")
    model("old/other.onnx")
    gate_file(baseline="old")
    assert "all-new" in cli("gate").notices


@pytest.fixture
def submodule(monkeypatch):
    """The change moves it to a commit with a slower model."""
    model("zoo/m.onnx")
    with monkeypatch.context() as inside:
        inside.chdir("zoo")
        commit()
    origin = Path("zoo").absolute()
    os.mkdir("project")
    monkeypatch.chdir("project")
    git("init", "-b", "main")
    git(*SUBMODULES, "add", origin.as_uri(), "models")
    gate_file("models/m.onnx")
    start_change()
    model("models/m.onnx", 9)
    git("commit", "-am", "slower", folder="models")
    git("push", "origin", "HEAD:refs/heads/slower", folder="models")
    commit()


def test_a_model_in_a_submodule_is_read_as_the_baseline_commit_saw_it(cli, submodule):
    assert verdicts(cli) == ["slower"]
    assert cli("compare git:main:models/m.onnx models/m.onnx").code == 1


def test_a_shallow_submodule_is_told_the_fetch_command_which_works(cli, submodule):
    origin = git("remote", "get-url", "origin", folder="models").stdout.decode().strip()
    shutil.rmtree("models")
    git("clone", "--depth=1", "--branch=slower", origin, "models")
    done = cli("gate")
    done.refused(2, "submodule lacks")
    subprocess.run(shlex.split(done.err.partition("Fetch it with: ")[2]), check=True, capture_output=True)
    assert cli("gate").code == 1


@pytest.mark.parametrize(("link", "name"), [("current", "current/m.onnx"), ("m.onnx", "m.onnx")])
def test_a_link_is_followed_as_the_baseline_commit_had_it(cli, link, name):
    for folder, count in (("v1", 5), ("v2", 9)):
        with_external_data(model(f"{folder}/m.onnx", count))
    suffix = "/m.onnx" if link == name else ""
    Path(link).symlink_to(f"v1{suffix}")
    gate_file(name)
    start_change()
    Path(link).unlink()
    Path(link).symlink_to(f"v2{suffix}")
    assert verdicts(cli) == ["slower"]


def test_a_link_out_of_the_repository_is_followed_or_refused(cli, monkeypatch):
    first, second = model("store/1.onnx").absolute(), model("store/2.onnx", 9).absolute()
    os.mkdir("project")
    monkeypatch.chdir("project")
    Path("m.onnx").symlink_to(first)
    gate_file()
    start_change()
    cli("gate").refused(2, "only a link")
    Path("m.onnx").unlink()
    Path("m.onnx").symlink_to(second)
    assert verdicts(cli) == ["slower"]
    first.unlink()
    cli("gate").refused(2, "which is not here")


def test_a_repository_of_its_own_inside_this_one_keeps_its_own_history(cli, monkeypatch):
    model("zoo/m.onnx")
    with monkeypatch.context() as inside:
        inside.chdir("zoo")
        commit()
    Path(".gitignore").write_text("zoo")
    gate_file("zoo/m.onnx")
    commit()
    model("zoo/m.onnx", 9)
    assert verdicts(cli) == ["slower"]


def test_a_worktree_and_lfs_give_the_earlier_model(cli, monkeypatch):
    needs.program("git-lfs")
    git("init", "-b", "main")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.onnx")
    model("m.onnx")
    gate_file()
    commit()
    git("worktree", "add", "-b", "change", "tree")
    monkeypatch.chdir("tree")
    assert cli("gate --json -").json["comparisons"][0]["identical"]
    model("m.onnx", 9)
    assert verdicts(cli) == ["slower"]


def test_a_change_to_the_external_weights_alone_is_a_change(cli):
    with_external_data(scaling(2))
    gate_file(more="max-abs-error = 0")
    start_change()
    Path("weights.bin").write_bytes(np.float32(3).tobytes())
    assert cli("gate").code == 1


def test_a_change_that_git_was_told_to_overlook_is_still_a_change(cli):
    model("m.onnx")
    gate_file()
    start_change()
    git("update-index", "--assume-unchanged", "m.onnx")
    model("m.onnx", 9)
    assert verdicts(cli) == ["slower"]


def test_an_empty_against_is_refused(cli):
    model("old/m.onnx")
    model("m.onnx")
    gate_file(baseline="old")
    cli("gate --against ''").refused(2, "--against is empty")


def test_a_new_models_accuracy_limits_are_named_as_not_checked(cli):
    gate_file(more="min-cosine = 0.9")
    start_change()
    model("m.onnx")
    assert "min-cosine 0.9 was not checked: the model is new" in cli("gate").err


@pytest.mark.parametrize("committed", [False, True])
def test_a_renamed_model_keeps_its_baseline(cli, committed):
    scaling(2, name="models/old.onnx")
    gate_file("models/*.onnx", more="max-abs-error = 0")
    start_change()
    git("mv", "models/old.onnx", "models/new.onnx")
    commit()
    scaling(3, name="models/new.onnx")
    if committed:
        commit()
    done = cli("gate --json -")
    assert done.code == 1
    assert done.json["removed"] == []


@pytest.mark.parametrize("baseline", ["git:main", "old"])
def test_a_model_that_the_pattern_no_longer_matches_is_listed_as_removed(cli, baseline):
    for path in ("models/a.onnx", "models/b.onnx", "old/models/a.onnx", "old/models/b.onnx"):
        model(path)
    gate_file("models/*.onnx", baseline)
    start_change()
    os.remove("models/b.onnx")
    done = cli("gate --json r.json")
    assert execnet.load_result("r.json").removed == ["models/b.onnx"]
    assert "Removed since the baseline: models/b.onnx" in done.out


def test_the_baseline_loads_its_own_library_of_custom_operators(cli, fake):
    Path("ops.so").write_text("old")
    model("m.onnx")
    gate_file(more='custom-ops = "ops.so"')
    start_change()
    Path("ops.so").write_text("new")
    fake.cost = lambda inference: {"old": 5, "new": 9}[Path(inference.settings.session.custom_ops[0]).read_text()]
    assert verdicts(cli) == ["slower"]


def test_a_baseline_from_history_that_is_the_candidate_draws_a_warning(cli):
    model("m.onnx")
    commit()
    assert "same-model" in cli("compare git:main:m.onnx m.onnx").notices


def test_a_model_that_is_replaced_during_the_rounds_is_an_error(cli, fake):
    def cost(_inference):
        if len(fake.loads) == 4:
            model("new.onnx", 6)
        return 1

    fake.cost = cost
    cli("compare", model("old.onnx"), model("new.onnx")).refused(3, "changed while it was being measured")


def test_a_model_that_is_replaced_during_bench_leaves_no_hash(cli, fake):
    fake.cost = lambda inference: model("m.onnx", 6) and 1 if inference.number == 3 else 1
    done = cli("bench", model("m.onnx"), "-I 5 --json -")
    assert done.json["runs"][0]["model"] is None
    assert "model-replaced" in done.notices


@pytest.mark.parametrize("kind", ["sparse", "context"])
def test_every_file_that_a_model_needs_is_hashed_and_comes_out_of_history(kind):
    graph = Builder()
    x = graph.input("x", [3])
    if kind == "context":
        x = graph.node("EPContext", x, domain="com.microsoft", embed_mode=0, ep_cache_context="more.bin")
    else:
        values = onnx.TensorProto(name="w", data_type=1, dims=[1], data_location=onnx.TensorProto.EXTERNAL)
        values.external_data.add(key="location", value="more.bin")
        indices = onnx.numpy_helper.from_array(np.array([0]))
        graph.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [3]))
    graph.output("y", x, [3])
    graph.save(Path("m.onnx"))
    Path("more.bin").write_bytes(b"1234")
    commit()
    before = execnet.inspect("m.onnx")
    Path("more.bin").write_bytes(b"5678")
    assert before.external_files == ["more.bin"]
    assert execnet.inspect("m.onnx").sha256 != before.sha256 == execnet.inspect("git:main:m.onnx").sha256


def test_saved_results_name_every_setting_that_differs(cli):
    for name, flags in (("a", "--threads 2"), ("b", "--threads 1 --optimization-level none")):
        cli("bench", model("m.onnx"), flags, f"-I 50 --json {name}.json")
    out = cli("compare a.json b.json").out
    assert "threads from 2 to 1" in out
    assert "optimization-level from the default to none" in out


@pytest.mark.parametrize("first_count", [5, 6])
def test_two_saved_gates_are_judged_on_latency(cli, first_count):
    model("old/m.onnx")
    model("m.onnx", first_count)
    gate_file(baseline="old")
    cli("gate --json a.json")
    model("m.onnx", 20)
    cli("gate --json b.json")
    done = cli("compare a.json b.json --json -")
    assert [each["verdict"] for each in done.json["comparisons"]] == ["slower"]


def test_a_run_that_a_saved_result_lacks_is_listed_as_removed(cli):
    cli("bench", model("a.onnx"), model("b.onnx"), "-I 50 --json 1.json")
    cli("bench a.onnx -I 50 --json 2.json")
    assert cli("compare 1.json 2.json --json -").json["removed"] == ["b"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: model("a.onnx", 9),
        lambda: model("old/a.onnx", 2),
        lambda: Path("x.json").write_text("[[4, 3, 2, 1]]"),
        lambda: gate_file("?.onnx", "old", 'data = "x.json"\ncandidate-options = { threads = 1 }'),
    ],
    ids=["model", "baseline", "data", "options"],
)
def test_a_shard_from_before_a_change_is_refused(cli, change):
    for path in ("a.onnx", "b.onnx", "old/a.onnx", "old/b.onnx"):
        model(path)
    Path("x.json").write_text("[[1, 2, 3, 4]]")
    gate_file("?.onnx", "old", 'data = "x.json"')
    cli("gate --shard 1/2 --json 1.json")
    change()
    cli("gate --shard 2/2 --json 2.json")
    cli("report 1.json 2.json").refused(2, "Run all the shards again")


def commands_of(service, before=""):
    """The shell commands that run the gate, and their environment. For a push, `before` is the earlier commit."""
    if service == "gitlab":
        script = "\n".join(yaml.safe_load((needs.ROOT / "docs/ci/gitlab.yml").read_text())["models"]["script"])
        return script, {"CI_COMMIT_BEFORE_SHA": before or "0" * 40}
    (job,) = yaml.safe_load((needs.ROOT / "docs/ci/github.yml").read_text())["jobs"].values()
    action = yaml.safe_load((needs.ROOT / "action.yml").read_text())
    inputs = {name: each["default"] for name, each in action["inputs"].items()} | job["steps"][1]["with"]
    assert inputs["against"] == "${{ github.event_name == 'push' && github.event.before || 'HEAD^1' }}"
    inputs["against"] = before or "HEAD^1"
    step = action["runs"]["steps"][-1]
    given = {name: re.search(r"inputs\.(\w+)", text) for name, text in step["env"].items()}
    variables = {name: inputs[found[1]] for name, found in given.items() if found}
    return step["run"], variables | {"PYTHON": "python/bin/python", "RUNNER_OS": service.partition(" on ")[2]}


def words_of(script, variables):
    """The script's execnet only notes its words, so that they can be run here, on the scripted clock."""
    program = Path("tools/execnet", "Scripts" if variables.get("RUNNER_OS") == "Windows" else "bin", "execnet")
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > words\n')
    program.chmod(0o755)
    variables |= {"RUNNER_TEMP": "tools", "PATH": f"{program.parent.absolute()}:{os.environ['PATH']}"}
    subprocess.run([needs.program("bash"), "-ec", script], env=os.environ | variables, check=True)
    return Path("words").read_text().splitlines()


@pytest.mark.parametrize("service", ["github on Linux", "github on Windows", "gitlab"])
@pytest.mark.parametrize(("ours", "code"), [(5, 0), (9, 1)])
def test_the_documented_ci_files_judge_only_the_change_on_a_merge_commit(cli, fake, service, ours, code):
    documented = re.search(r"```toml\n(# execnet.toml.*?)```", (needs.ROOT / "docs/gate.md").read_text(), re.S)[1]
    Path("execnet.toml").write_text(documented)
    model("mine.onnx")
    model("merged-by-others.onnx")
    start_change()
    fork_point = git("rev-parse", "HEAD").stdout.decode().strip()
    model("mine.onnx", ours)
    Path("note").touch()
    commit()
    git("switch", "main")
    model("merged-by-others.onnx", 20)
    commit()
    git("switch", "--detach")
    git("merge", "--no-ff", "-m", "merge", "change")
    script, variables = commands_of(service)
    variables |= {"CI_MERGE_REQUEST_EVENT_TYPE": "merged_result", "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork_point}
    words = words_of(script, variables)
    assert cli(shlex.join(words)).code == code
    result = json.loads(Path(words[words.index("--json") + 1]).read_text())
    assert {each["case"]: each["identical"] for each in result["comparisons"]} == {
        "merged-by-others.onnx": True,
        "mine.onnx": ours == 5,
    }
    assert "digits" in result["cases"]


@pytest.mark.parametrize("service", ["github on Linux", "gitlab"])
def test_the_documented_ci_files_judge_every_commit_of_a_push(cli, fake, service):
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "git:main"')
    model("m.onnx")
    commit()
    script, variables = commands_of(service, before=git("rev-parse", "HEAD").stdout.decode().strip())
    model("m.onnx", 9)
    commit()
    Path("note").touch()
    commit()
    assert cli(shlex.join(words_of(script, variables))).code == 1


def test_a_folder_may_stand_for_the_gate_files_own_folder_in_an_old_checkout(cli):
    model("base/models/m.onnx")
    model("models/m.onnx", 9)
    os.mkdir("base/ci")
    gate_file("../models/m.onnx", path="ci/execnet.toml")
    assert verdicts(cli, "ci/execnet.toml --against base/ci") == ["slower"]


def test_a_wide_pattern_leaves_the_baseline_folder_out(cli):
    model("old/m.onnx")
    model("m.onnx")
    gate_file("**/*.onnx", "old")
    assert cli("gate --json -").json["cases"] == ["m.onnx"]


def test_a_baseline_folder_without_any_model_is_refused(cli):
    model("m.onnx")
    os.mkdir("empty")
    gate_file(baseline="empty")
    cli("gate").refused(2, "holds no model")


def test_a_baseline_file_that_is_the_model_itself_is_no_silent_pass(cli):
    Path("latest.onnx").symlink_to(model("m.onnx"))
    gate_file(baseline="latest.onnx")
    cli("gate").refused(2, "is the model itself")
    gate_file(baseline="git:HEAD:m.onnx")
    commit()
    assert "baseline-is-head" in cli("gate").notices


def test_an_against_that_no_case_takes_draws_a_warning(cli):
    model("old/m.onnx")
    Path("execnet.toml").write_text(
        f'model = "{model("m.onnx")}"\nbaseline = false\nrequire = "p50<1s"\niterations = 1'
    )
    assert "against-ignored" in cli("gate --against old").notices


def test_an_inner_repository_may_have_a_branch_that_the_outer_lacks(cli, monkeypatch):
    model("zoo/m.onnx")
    with monkeypatch.context() as inside:
        inside.chdir("zoo")
        commit()
    git("init", "-b", "trunk")
    model("zoo/m.onnx", 9)
    assert cli("compare git:main:zoo/m.onnx zoo/m.onnx").code == 1


def test_a_saved_gate_with_a_crashed_case_is_not_comparable(cli):
    for path in ("a.onnx", "b.onnx", "old/a.onnx", "old/b.onnx"):
        model(path)
    gate_file("?.onnx", "old")
    cli("gate --json 1.json")
    assert "untimed-cases" in cli("report 1.json --bencher b.json").notices
    Path("a.onnx").write_text("broken")
    cli("gate --json 2.json")
    assert cli("compare 1.json 2.json").code == 2


def test_an_unchanged_case_still_runs_its_postprocessing(cli):
    model("old/m.onnx")
    model("m.onnx")
    Path("post.py").write_text("def post(inputs, outputs):\n    return 1 / 0\n")
    gate_file(baseline="old", more='postprocess = "post.py:post"')
    cli("gate").refused(2, "ZeroDivisionError")
