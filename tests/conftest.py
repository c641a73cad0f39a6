import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the tests import onnxruntime themselves too
# pytest-xdist starts its workers with PyPI's execnet, which the checkout's folder of that name would hide.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.pop("PYTHONSAFEPATH", None)
else:
    os.environ["PYTHONSAFEPATH"] = "1"

import subprocess
from contextlib import suppress
from pathlib import Path

import hypothesis
import needs
import psutil
import pytest
from fake_runtime import FakeRuntime
from support import EXECNET, Done

from execnet_bench.benchmarking import length
from execnet_bench.cli.main import invoke
from execnet_bench.measuring import measurement
from execnet_bench.report import warnings

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and reports to no CI summary but its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_STEP_SUMMARY", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs a command line in this process. A text is split as a shell would; a path stays whole."""
    codes = []

    def noting(result, merged=warnings.merged):
        codes[:] = [each.code for each in result.notices]
        return merged(result)

    monkeypatch.setattr(warnings, "merged", noting)

    def run(*parts):
        codes.clear()
        capfd.readouterr()
        code = invoke(Done.words(parts))
        done = Done(code, *capfd.readouterr(), tuple(codes))
        assert "Unexpected" not in done.out + done.err, done
        return done

    return run


@pytest.fixture
def started():
    """Starts a command line, or another program, in a process that does not outlast the test."""
    processes = []

    def start(*parts, program=EXECNET):
        processes.append(psutil.Popen([*program, *Done.words(parts)], stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return processes[-1]

    yield start
    for process in processes:
        with process, suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
def brief(monkeypatch):
    """Measurements that choose their own length end early."""
    monkeypatch.setattr(length, "MAX_SECONDS", 0.1)
    monkeypatch.setattr(measurement, "WARM_UP_BLOCK_SECONDS", 0.002)
    monkeypatch.setattr(measurement, "MAX_WARM_UP_SECONDS", 0.01)


@pytest.fixture
def fake(monkeypatch):
    return FakeRuntime(monkeypatch)


@pytest.fixture(scope="session")
def minilm() -> Path:
    return needs.hub_file("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
