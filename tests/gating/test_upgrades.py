"""A change to the pinned runtime makes every case a comparison of the two versions."""

from pathlib import Path

import needs
import onnx
import package_index
import pytest
from repositories import add, gated, model
from support import commit, git

from execnet_bench.gating import gate
from execnet_bench.process import releases
from execnet_bench.sources import pins

LOCK = '[[package]]\nname = "onnxruntime"\nversion = "{}"\n[[package]]\nname = "other"\nversion = "1.0"'
RANGE = '[project]\ndependencies = ["onnxruntime{}"]'
UPGRADE, NONE = ("1.20.1", "1.24.1"), (None, None)


def write(project):
    for name, text in project.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def change(cli, before, now):
    write(before)
    gated(cli, model("m.onnx"))
    write(now)


@pytest.fixture
def planned(cli, monkeypatch, tmp_path_factory):
    """The versions that the two sides are given. Nothing runs."""
    folder, cases = tmp_path_factory.mktemp("index"), []
    package_index.serve(monkeypatch, folder)
    monkeypatch.setattr(gate, "_results", lambda found, _: cases.extend(found) or [])

    def versions(flags=""):
        versions.done = cli("gate", flags)
        versions.installed = package_index.installed(folder)
        return tuple(side.settings["onnxruntime"] for case in cases for side in case.subjects)

    return versions


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "--extra-index-url file:///none\nother==1.0\nonnxruntime[training]=={}"),
        ("requirements.txt", "onnxruntime==1.17.0; os_name == 'none'\nonnxruntime=={}; os_name != 'none'"),
        ("server/requirements-prod.txt", "onnxruntime=={}"),
        ("pyproject.toml", RANGE.format("=={}") + '\n[[tool.uv.index]]\nurl = "file:///none"'),
    ],
)
def test_each_side_gets_its_pin_and_nothing_else(cli, planned, file, text):
    change(cli, *({file: text.format(version)} for version in UPGRADE))
    assert planned() == UPGRADE
    assert planned.installed == ["onnxruntime-1.20.1", "onnxruntime-1.24.1"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pylock.prod.toml", LOCK.replace("package", "packages").format("1.20.1")),
        ("requirements/prod.in", "onnxruntime==1.20.1"),
        ("environment.yml", "dependencies:\n  - onnxruntime=1.20.1"),
        ("Dockerfile", "# onnxruntime==1.17.0\nRUN pip install other onnxruntime==1.20.1"),
        ("setup.py", "setup(install_requires=['onnxruntime==1.20.1'])"),
        ("Pipfile", '[packages]\nonnxruntime = "==1.20.1"'),
    ],
)
def test_other_files_of_pins(file, text):
    assert pins.is_file_of_pins(Path(file))
    assert pins.pinned(pins.ONNXRUNTIME, {file: text}.get, [file]) == [pins.Pin("onnxruntime", "==1.20.1")]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ({"requirements.txt": "onnxruntime==1.20.1"}, {"uv.lock": LOCK.format("1.24.1")}, UPGRADE),
        ({"pyproject.toml": RANGE.format("<1.21")}, {"pyproject.toml": RANGE.format("<1.24.2")}, UPGRADE),
        (
            {"requirements.txt": "onnxruntime==1.20"},
            {"requirements.txt": "onnxruntime-gpu==1.20.1"},
            ("1.20.0", "gpu-1.20.1"),
        ),
        ({"requirements.txt": "onnxruntime==1.20.1"}, {"requirements.txt": "other\nonnxruntime==1.20.1"}, NONE),
        (
            {"uv.lock": LOCK.format("1.20.1"), "pyproject.toml": RANGE.format("")},
            {"pyproject.toml": RANGE.format("<2")},
            NONE,
        ),
        ({"uv.lock": "["}, {"uv.lock": LOCK.format("1.20.1")}, NONE),
    ],
)
def test_which_pins_count(cli, planned, before, now, expected):
    change(cli, before, now)
    assert planned()[:2] == expected


def test_on_the_branch_itself_and_for_the_cases_own_limits(cli, planned):
    change(cli, {"uv.lock": LOCK.format("1.20.1")}, {"uv.lock": LOCK.format("1.24.1")})
    git("switch", "main")
    add('require = ["p99<1s"]')
    commit()
    assert planned() == (*UPGRADE, "1.24.1")


def test_the_users_own_choice_stays(cli, planned):
    change(cli, {"uv.lock": LOCK.format("1.16.3")}, {"uv.lock": LOCK.format("1.24.1")})
    assert planned("--baseline onnxruntime=1.20.1") == UPGRADE


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        ({"requirements.txt": "onnxruntime==1.19.1"}, "no such release"),
        ({"requirements.txt": "onnxruntime @ file:///other.whl"}, "installs nothing else"),
        ({"requirements.txt": "onnxruntime>9"}, "No release of onnxruntime>9"),
        ({"requirements.txt": "onnxruntime==1.24.1; nonsense"}, "which systems"),
        ({"a/requirements.txt": "onnxruntime==1.24.1", "b/requirements.txt": "onnxruntime==1.24.4"}, "different ways"),
    ],
)
def test_a_pin_that_cannot_be_measured_is_an_error(cli, planned, now, cause):
    change(cli, dict.fromkeys(now, "onnxruntime==1.20.1"), now)
    assert planned() == ()
    assert planned.done.code == 2
    assert cause in planned.done.err


def test_a_real_upgrade_is_measured(cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(needs.CACHE / "releases"))
    ours = releases.installed("onnxruntime")[1]
    graph = onnx.load(model("m.onnx"))
    graph.ir_version, graph.opset_import[0].version = 8, 13
    onnx.save(graph, "m.onnx")
    write({"requirements.txt": f"onnxruntime=={ours}"})
    gated(cli, "m.onnx")
    write({"requirements.txt": "onnxruntime==1.17.3"})
    result = cli("gate --threads 1 --tolerance 900% --json -").json
    if "Cannot install" in str(result["errors"]):
        needs.lacking("onnxruntime 1.17.3 from PyPI")
    assert [run["versions"]["onnxruntime"] for run in result["runs"]] == [ours, "1.17.3"]
    assert result["comparisons"][0]["rounds"]
    assert result["comparisons"][0]["agreement"][0]["max_abs_error"] == 0  # from NumPy 2 to NumPy 1
