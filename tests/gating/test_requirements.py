"""What a CI job installs: the project's own runtimes, and the extras that its cases need."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import needs
import pytest
import yaml

from execnet_bench.gating import requirements
from execnet_bench.sources import pins

LOCKED = '[[package]]\nname = "onnxruntime"\nversion = "1.24.1"\n'
RANGE = '[project]\ndependencies = ["numpy", "onnxruntime (>=1.24, <2)"]'


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        ({}, []),
        ({"requirements.txt": "onnxruntime-extensions==0.1\n# onnxruntime==1\n-e .\n--index-url x"}, []),
        ({"requirements.txt": "ONNXRuntime_GPU[cuda] == 1.24.1  # why"}, ["onnxruntime-gpu[cuda]==1.24.1"]),
        ({"requirements.txt": "onnxruntime==1.24.1 \\\n  --hash=sha256:ab \\\n  --hash=x"}, ["onnxruntime==1.24.1"]),
        (
            {
                "requirements.txt": "onnxruntime\n-r in/a.txt",
                "in/a.txt": "-c b.txt",
                "in/b.txt": "onnxruntime==1.25\n-r a.txt",
            },
            ["onnxruntime==1.25"],
        ),
        (
            {"requirements.txt": "onnxruntime-gpu==1.25; os_name == 'posix'\nonnxruntime==1.24.1 ; os_name == 'nt'"},
            ["onnxruntime-gpu==1.25 ; os_name == 'posix'", "onnxruntime==1.24.1 ; os_name == 'nt'"],
        ),
        ({"pyproject.toml": RANGE}, ["onnxruntime>=1.24,<2"]),
        *(({"pyproject.toml": RANGE, lock: LOCKED}, ["onnxruntime==1.24.1"]) for lock in ("uv.lock", "poetry.lock")),
        ({"pylock.toml": LOCKED.replace("package", "packages")}, ["onnxruntime==1.24.1"]),
        ({"Pipfile.lock": '{"default": {"onnxruntime": {"version": "==1.24.1"}}}'}, ["onnxruntime==1.24.1"]),
        (
            {"uv.lock": LOCKED + "resolution-markers = [\"os_name == 'nt'\", \"os_name == 'posix'\"]"},
            ["onnxruntime==1.24.1 ; (os_name == 'nt') or (os_name == 'posix')"],
        ),
        (
            {"pyproject.toml": '[dependency-groups]\na = ["onnxruntime-gpu==1.25"]\nb = ["onnxruntime==1.25"]'},
            ["onnxruntime==1.25"],
        ),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = "1.24.1"'}, ["onnxruntime==1.24.1"]),
    ],
)
def test_the_pinned_runtime(project, expected):
    assert list(map(str, pins.pinned(pins.ONNXRUNTIME, project.get))) == expected


def needed(cli, gate, *words):
    Path("execnet.toml").write_text(gate)
    done = cli("gate --requirements", *words)
    assert done.code == 0, done
    return done.out.splitlines()


@pytest.mark.parametrize(
    ("gate", "extra"),
    [
        ('model = "m.onnx"', None),
        ("model = ", None),
        ('model = "m.tflite"', "tflite"),
        ('[[case]]\nmodel = ["models/*"]', "tflite"),
        ('[defaults]\nprompt = "Hello"', "text"),
        ('model = "models/m.onnx"\ndata = "sentences.txt"', "text"),
        ('[[tool.execnet.case]]\nmodel = "hf:a/b/m.onnx"', "hub"),
    ],
)
def test_the_extras_that_the_cases_need(cli, gate, extra):
    os.mkdir("models")
    Path("models/m.tflite.dvc").touch()
    Path("models/tokenizer.json").touch()
    extras = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert needed(cli, gate) == ["onnxruntime", *extras.get(extra, [])]


def test_a_gate_in_a_subfolder_finds_the_repositorys_pins_and_its_dvc(cli):
    for folder in (".git", ".dvc", "ml"):
        os.mkdir(folder)
    Path(".dvc/config").write_text("['remote \"store\"']\n    url = s3://bucket/models")
    Path("uv.lock").write_text(LOCKED + LOCKED.replace("onnxruntime", "ai-edge-litert").replace("1.24", "2.4"))
    Path("ml/pyproject.toml").write_text(RANGE + '\n[tool.execnet]\nmodel = "m.tflite"')
    assert needed(cli, "", "ml/pyproject.toml") == ["onnxruntime==1.24.1", "ai-edge-litert==2.4.1", "dvc[s3]"]
    Path("uv.lock").write_text("[")
    cli("gate --requirements").refused(2, "uv.lock")


def test_an_old_runtime_brings_numpy_1(cli):
    Path("requirements.txt").write_text("onnxruntime==1.17.3")
    assert needed(cli, "") == ["onnxruntime==1.17.3", "numpy>=1.26.1,<2", "ml_dtypes>=0.5.4,<0.6"]


def test_a_pin_cannot_name_a_second_package(cli):
    Path("uv.lock").write_text(LOCKED + "marker = \"os_name != ''\\nother\"")
    assert len(needed(cli, "")) == 1


def test_it_needs_no_runtime():
    code = "import sys; sys.modules['onnxruntime'] = None; from execnet_bench.__main__ import main; main()"
    assert subprocess.check_output([sys.executable, "-c", code, "gate", "--requirements"]).split() == [b"onnxruntime"]


@pytest.mark.parametrize(
    ("service", "runtime", "installed"),
    [("gitlab", "", "onnxruntime==1.24.1"), ("github", "", "onnxruntime==1.24.1"), ("github", "other==2", "other==2")],
)
def test_the_ci_files_install_it(service, runtime, installed):
    Path("requirements.txt").write_text("onnxruntime==1.24.1")
    Path("execnet.toml").write_text('model = "m.tflite"')
    os.mkdir(".dvc")
    # Stand-ins. pip notes the packages that it is given, also those in a file of the job's own.
    noting = 'for each; do case $each in *needed.txt) cat "$each" ;; *==*) echo "$each" ;; esac; done >> installed'
    programs = {"python": noting, "pip": noting, "git": "", "apt-get": "", "dvc": 'echo "dvc $*" >> installed'}
    (folder := Path("execnet/bin").absolute()).mkdir(parents=True)
    for name, text in (programs | {"execnet": f'exec {sys.executable} -P -m execnet_bench "$@"'}).items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    if service == "gitlab":
        script = "\n".join(yaml.safe_load((needs.ROOT / "docs/ci/gitlab.yml").read_text())["models"]["before_script"])
    else:
        script = yaml.safe_load((needs.ROOT / "action.yml").read_text())["runs"]["steps"][1]["run"]
    variables = {"PYTHON": "python", "RUNNER_TEMP": os.getcwd(), "TMPDIR": os.getcwd(), "RUNTIME": runtime}
    variables["PATH"] = f"{folder}:{os.environ['PATH']}"
    subprocess.run([needs.program("bash"), "-ec", script], env=os.environ | variables, check=True)
    assert Path("installed").read_text().splitlines() == [installed, requirements.TFLITE, "dvc", "dvc pull"]
