"""Results and gate files that 0.1.0 and 0.2.0 saved open whole, and still compare with new ones."""

import json
import shlex
import shutil
from pathlib import Path

import jsonschema
import junitparser
import needs
import pytest
from language_models import exported_by_genai

import execnet_bench as execnet

FORMAT_1 = needs.ROOT / "tests/fixtures/format-1"
FOLDERS = {"0.1.0": FORMAT_1, "0.2.0": FORMAT_1 / "0.2.0"}
SAVED = {
    f"{release}/{path.stem}": path for release, folder in FOLDERS.items() for path in sorted(folder.glob("*.json"))
}
SCHEMA = json.loads((needs.ROOT / "docs/result.schema.json").read_text("utf-8"))
# What the commands exited with, where it was not 0.
EXIT_CODES = {"0.1.0/gate": 1, "0.2.0/gate": 2, "0.2.0/compare": 1, "0.2.0/undecided": 4}
# For each case of a gate: the worst of its results in JUnit, and a word from each of its rows in the table.
STATUSES = {
    "0.1.0/gate": {"models/a.onnx": ("failure", ["slower"]), "models/b.onnx": ("passed", ["same"])},
    "0.2.0/gate": {
        "models/new.onnx": ("skipped", ["new"]),
        "models/same.onnx": ("passed", ["same"]),
        "models/unchanged.onnx": ("passed", []),
        "slower.onnx": ("failure", ["slower"]),
        "accepted.onnx": ("passed", ["accepted"]),
        "two baselines": ("failure", ["same", "slower"]),
        "wrong.onnx": ("failure", ["accuracy"]),
        "broken.onnx": ("error", ["error"]),
        "limit held": ("passed", []),
        "limit broken": ("failure", ["p50"]),
    },
}


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def lost(old, new, place=""):
    """The places of the values in `old` that `new` lacks or has changed. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in lost(old[key], new.get(key, ...), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for at, value in enumerate(old) for each in lost(value, new[at], f"{place}[{at}]")]
    is_hashed = place.endswith(".machine.name") and str(new).startswith("host-")
    return [] if old == new or is_hashed else [place]


def case_by_case(saved):
    """A gate used to list first the cases that it could not plan, and to say once for all that it was strict."""
    for each in saved["comparisons"]:
        each["strict"] = each.get("strict") or saved["strict"]
    saved["comparisons"].sort(key=lambda each: each["case"])
    return saved


def test_the_files_are_from_the_releases_that_they_are_filed_under():
    releases = [read(path)["versions"]["execnet"] for path in SAVED.values()]
    assert releases == ["0.1.0"] * 6 + ["0.2.0"] * 11


@pytest.mark.parametrize("name", SAVED)
def test_a_result_opens_whole(name):
    jsonschema.validate(read(SAVED[name]), SCHEMA)
    result = execnet.load_result(SAVED[name])
    assert result.machine.name == read(SAVED[name])["machine"]["name"]
    result.save("again.json")
    assert lost(case_by_case(read(SAVED[name])), case_by_case(read("again.json"))) == []
    assert result.exit_code == EXIT_CODES.get(name, 0)


@pytest.mark.parametrize("name", [name for name in SAVED if "shard" not in name])
def test_every_report_gives_the_exit_code_of_the_command_that_saved_it(cli, name):
    code = EXIT_CODES.get(name, 0)
    for form in ("plain", "markdown", "csv", "json"):
        done = cli("report", SAVED[name], "--format", form)
        assert (done.code, bool(done.out)) == (code, True), form
    assert lost(case_by_case(read(SAVED[name])), case_by_case(done.json)) == []
    files = {"markdown": "r.md", "junit": "r.xml", "html": "r.html", "bencher": "b.json", "github-benchmark": "g.json"}
    assert cli("report", SAVED[name], *(f"--{flag} {file}" for flag, file in files.items())).code == code
    assert all(Path(file).stat().st_size for file in files.values())


def test_shards_merge_and_a_missing_one_is_an_error(cli):
    done = cli("report", SAVED["0.2.0/shard-1"], SAVED["0.2.0/shard-2"], "--json -")
    assert (done.code, sorted(done.json["cases"])) == (0, ["limit held", "models/unchanged.onnx"])
    assert cli("report", SAVED["0.2.0/shard-1"]).code == 3


def assert_statuses(cli, path, expected):
    assert sorted(cli("report", path, "--json -").json["cases"]) == sorted(expected)
    summary = cli("report", path, "--format markdown --junit r.xml").out.partition("<details>")[0]
    rows = [line.strip("| ").split(" | ") for line in summary.splitlines() if line.startswith("| ")]
    tests = [test for suite in junitparser.JUnitXml.fromfile("r.xml") for test in suite]
    for case, (status, words) in expected.items():
        own = [test for test in tests if test.classname == f"execnet.{case.replace('.', '_')}"]
        kinds = {type(each).__name__.lower() for test in own for each in test.result}
        assert own, case
        assert next((kind for kind in ("error", "failure", "skipped") if kind in kinds), "passed") == status, case
        results = [row[-1] for row in rows if row[0].startswith(case)]
        assert all(any(word in each for each in results) for word in words), (case, results)


@pytest.mark.parametrize("name", STATUSES)
def test_each_case_of_a_gate_keeps_its_status(cli, name):
    assert_statuses(cli, SAVED[name], STATUSES[name])


def test_the_gate_file_of_0_2_0_gives_the_same_statuses_and_its_acceptance_holds(cli, fake):
    shutil.copytree(FOLDERS["0.2.0"] / "project", ".", dirs_exist_ok=True)
    # One model is new and another is gone, and the changelog says to tell the gate that they are unrelated.
    with open("execnet.toml", "a") as file:
        file.write('[[case]]\nmodel = "models/new.onnx"\nreplaces = false\n')
    assert cli("gate --json new.json").code == EXIT_CODES["0.2.0/gate"]
    assert_statuses(cli, "new.json", STATUSES["0.2.0/gate"])
    old, new = case_by_case(read(SAVED["0.2.0/gate"])), case_by_case(read("new.json"))
    for key in ("case", "verdict", "tolerance", "accepted", "identical", "baseline_sha256", "candidate_sha256"):
        assert lost(*([each[key] for each in result["comparisons"]] for result in (old, new))) == [], key
    assert new["removed"] == old["removed"] == ["models/removed.onnx"]
    assert (
        "optimization-level" in next(each for each in new["comparisons"] if each["case"] == "wrong.onnx")["differences"]
    )


def test_the_gate_file_of_0_1_0_keeps_every_key(cli, fake):
    shutil.copy(FORMAT_1 / "execnet.toml", ".")
    result = cli("gate --against example:encoder --json -").json
    assert result["cases"] == ["encoder", "example:digits"]
    (found,) = result["comparisons"]
    assert (found["case"], found["tolerance"]) == ("encoder", 0.03)
    encoder = next(run for run in result["runs"] if run["name"] == "encoder")
    given = {"dim": ["sequence=16:70%,64:30%"], "seed": 7, "number-of-threads": 2}
    assert lost(given, encoder["settings"]) == []
    checks = {check["check"] for check in result["checks"]}
    assert checks >= {"min-cosine 0.99", "max-undetected 10%", "p99<20ms", "memory<1GB"}


@pytest.mark.parametrize("name", ["0.1.0/bench", "0.1.0/streams", "0.2.0/bench", "0.2.0/stream", "0.2.0/generation"])
def test_a_new_benchmark_of_the_same_workload_compares_with_the_old(cli, brief, name):
    old = read(SAVED[name])
    (before,) = old["runs"]
    assert before["engine"] == "python" or needs.native_engine()
    exported_by_genai()
    words = old["command"][1:]
    if "--cold" in words:  # it only takes time
        del words[words.index("--cold") : words.index("--cold") + 2]
    cli(shlex.join(words), "--json new.json")
    new = read("new.json")
    assert new["runs"][0]["workload_sha256"] == before["workload_sha256"]
    Path("old.json").write_text(json.dumps(old | {"machine": new["machine"]}))
    for sides in ("old.json new.json", "new.json old.json"):
        found = cli("compare", sides, "--json -").json["comparisons"]
        assert {each["verdict"] for each in found} <= {"slower", "faster", "same", "inconclusive"}
        assert found[0]["ratio"] > 0
        assert found[0]["metric"] == ("tpot" if "generation" in name else "p50")
