import json
import subprocess
from pathlib import Path

import junitparser
import needs
import pytest
from graphs import Builder, layers
from hypothesis import given
from hypothesis import strategies as st
from support import commit, git, looping, scaling

import execnet_bench as execnet
from execnet_bench.gating.gate_file import read_suite


def gate_file(text):
    Path("execnet.toml").write_text(text)


def zoo(folder, **counts):
    for name, count in counts.items():
        layers(Path(folder, f"{name}.onnx"), count, 4)


def three_products(middle):
    graph = Builder()
    x = graph.node("MatMul", graph.input("x", [64, 64]), graph.weights(64, 64), name="first")
    wide = graph.node("MatMul", graph.node("Relu", x), graph.weights(64, middle), name="second")
    graph.output("y", graph.node("Slice", wide, [0], [8], [1]), [64, 8])
    return graph.save(Path("m.onnx"))


def test_a_real_gate_fails_on_a_far_slower_model_and_names_the_node(cli, monkeypatch):
    git("init", "-b", "main")
    three_products(8)
    assert cli("gate --init m.onnx --threads 1 --budget 1h").code == 0
    commit()
    three_products(20_000)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("summary.md").write_text("earlier\n")
    done = cli("gate --junit gate.xml --json r.json --warmup 1 --duration 10ms")
    assert done.code == 1, done.err
    assert execnet.load_result("r.json").explanations[0].nodes[0].name == "second"
    assert "second (MatMul) had weights of [64, 8], and now has [64, 20000]. It went from" in done.out
    assert Path("summary.md").read_text().startswith("earlier\n❌ The gate FAILED")
    (suite,) = junitparser.JUnitXml.fromfile("gate.xml")
    assert "second (MatMul)" in next(iter(suite)).result[0].text


def test_a_starting_file_passes_with_or_without_history(cli, fake):
    layers(Path("m.onnx"), 20, 4, "batch")
    git("init", "-b", "main")
    assert cli("gate --init m.onnx").code == 0
    assert all(line in Path("execnet.toml").read_text() for line in ("--dim batch=1", "seed = 0"))
    assert [(done := cli("gate --json -")).code, done.json["comparisons"][0]["verdict"]] == [0, "new"]
    commit()
    assert cli("gate").out.startswith("The gate passed: 1 case (1 passed).")
    layers(Path("m.onnx"), 21, 4, "batch")
    assert cli("gate").code == 1
    cli("gate --init m.onnx").refused(2, "exists already")


def test_globs_defaults_new_models_and_the_shared_error_rate(cli, fake):
    zoo("old/models", a=20, b=20, d=20)
    zoo("models", a=20, b=25, c=20, d=19)
    Path("pyproject.toml").write_text(
        '[tool.execnet.defaults]\nbaseline = "absent/"\n[[tool.execnet.case]]\nmodel = "models/*.onnx"'
    )
    found = cli("gate --against old --json -").json["comparisons"]
    assert [(each["case"][7], each["verdict"]) for each in found] == [
        ("a", "same"),
        ("b", "slower"),
        ("c", "new"),
        ("d", "faster"),
    ]
    assert found[1]["one_thread"]["confidence"] == pytest.approx(1 - 0.01 / 2), "only the changed cases share it"


def test_a_hang_and_a_missing_file_fail_only_their_own_cases(cli):
    looping()
    gate_file(
        'require = "p50<1h"\n[[case]]\nmodel = "loop.onnx"\nfill = "1000000000000"\n[[case]]\nmodel = "absent.onnx"'
    )
    done = cli("gate --case-timeout 300ms --json -")
    errors = {each["run"]: each["message"] for each in done.json["errors"]}
    assert done.code == 3
    assert "--case-timeout" in errors["loop.onnx"]
    assert "No file matches" in errors["absent.onnx"]


@needs.linux
def test_a_crash_fails_only_its_own_case(cli):
    scaling()
    Path("y.txt").write_text("2 2 2")
    Path("crash.py").write_text("import os\ndef now():\n    os.kill(os.getpid(), 9)\n")
    crashing = '[[case]]\nname = "crash"\ninputs = "crash.py:now"\n'
    gate_file(f'model = "m.onnx"\nexpect = "y.txt"\n{crashing}[[case]]\nname = "fine"\nfill = "ones"')
    done = cli("gate")
    done.refused(3, "crash: ", "SIGKILL")
    assert "(1 in error, 1 passed)" in done.out


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "no cases"),
        ('[[case]]\nmodel = "m.onnx"', "checks nothing"),
        ('[[case]]\nmodel = "m.onnx"\ntolerence = "2%"', "Did you mean 'tolerance'?"),
        ('[[case]]\nmodel = "m.onnx"\ntolerance = 2', "such as 2%"),
        ("[[case]]\nmodel = “m.onnx”", "straight quotes"),
        ("format = 2", "Upgrade execnet"),
    ],
)
def test_a_file_that_checks_nothing_or_is_wrong_is_no_pass(cli, fake, text, phrase):
    scaling()
    Path("execnet.toml").write_text(text, "utf-8")
    cli("gate").refused(2, phrase)


VALUES = st.sampled_from(
    ["1", "-1", "true", '""', '"m.onnx"', '"2%"', "[]", "[1]", '["a"]', "{}", "{a = 1}", "1e999", "2020-01-01", "[[1]]"]
)
KEYS = st.sampled_from(
    ["model", "name", "baseline", "baseline-options", "case", "defaults", "dim", "threads", "require", "format", "tool"]
)


@given(
    st.lists(
        st.tuples(KEYS, VALUES).map(" = ".join) | st.sampled_from(["[[case]]", "[defaults]", 'model = "m"']), max_size=5
    )
)
def test_any_gate_file_gives_cases_or_a_usage_error(lines):
    gate_file("\n".join(lines))
    try:
        assert read_suite(Path("execnet.toml"), execnet.Settings()).entries
    except execnet.UsageError as error:
        assert "execnet.toml" in str(error)


def test_a_shallow_clone_is_told_the_fetch_command_which_works(cli, fake, monkeypatch):
    scaling()
    gate_file('[[case]]\nmodel = "m.onnx"\nbaseline = "git:main"')
    commit()
    git("switch", "-c", "change")
    git("clone", "--depth=1", "--branch=change", Path.cwd().as_uri(), "clone")
    monkeypatch.chdir("clone")
    done = cli("gate")
    done.refused(2, "shallow clone")
    subprocess.run(done.err.partition("Fetch it with: ")[2], shell=True, check=True, capture_output=True)
    assert cli("gate").code == 0


def test_calibration_says_what_tolerance_holds(cli, fake):
    scaling()
    gate_file('[[case]]\nmodel = "m.onnx"\nbudget = "8s"')
    assert "can hold a tolerance of 0.5%" in cli("gate --calibrate").out


def test_shards_split_evenly_and_merge_into_one_verdict(cli, fake):
    zoo("old", a=9, b=9, c=9, d=9, e=9)
    zoo(".", a=9, b=9, c=9, d=12, e=9)
    gate_file('model = "*.onnx"\nbaseline = "old"')
    assert [cli(f"gate --shard {at}/3 --json {at}.json").code for at in (1, 2, 3)] == [1, 0, 0]
    assert [len(json.loads(Path(f"{at}.json").read_text())["cases"]) for at in (1, 2, 3)] == [2, 2, 1]
    merged = cli("report 3.json 1.json 2.json")
    assert (merged.code, merged.out.partition(" is ")[0]) == (
        1,
        "The gate FAILED: 5 cases (4 passed, 1 failed). d.onnx",
    )
    cli("report 2.json 3.json").refused(3, "Shard 1 of 3 is missing")
    cli("report 2.json 2.json 3.json").refused(2, "given twice")


def test_the_github_action_and_its_example_pass_actionlint():
    import shutil

    git("init")
    shutil.copy(needs.ROOT / "action.yml", "action.yml")
    shutil.copytree(needs.ROOT / "docs/ci", ".github/workflows", ignore=shutil.ignore_patterns("gitlab*"))
    workflow = Path(".github/workflows/github.yml")
    # As a local action, so that its inputs are checked too.
    workflow.write_text(workflow.read_text().replace("OWNER/execnet@main", "./"))
    done = subprocess.run([needs.program("actionlint")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
