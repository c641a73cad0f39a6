import tomllib
from pathlib import Path
from types import SimpleNamespace

import needs
import pytest

from execnet_bench.runtimes.onnx import installation


def test_the_requirements_file_is_the_dependencies_without_the_runtime():
    wanted = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (needs.ROOT / "requirements-without-runtime.txt").read_text().splitlines()
    assert sorted([line for line in lines if not line.startswith("#")] + ["onnxruntime>=1.24.1"]) == sorted(wanted)


@pytest.fixture
def installed(monkeypatch):
    def install(folder, module):
        Path(folder).mkdir()
        Path(folder, "RECORD").write_text(f"{module}/__init__.py,sha256=0,1\n")

    module = SimpleNamespace(__file__=str(Path("onnxruntime/__init__.py").absolute()))
    monkeypatch.setattr(installation, "environment", SimpleNamespace(runtime=lambda: module))
    install("onnxruntime-1.32.0.dist-info", "onnxruntime")
    return install


@pytest.mark.parametrize("command", ["run", "bench", "armnn -c CpuAcc -m"])
def test_two_builds_draw_a_warning_with_the_repair(cli, brief, installed, command):
    installed("onnxruntime_gpu-1.31.0.dist-info", "onnxruntime")
    done = cli(command, "example:digits")
    assert done.code == 0
    assert "pip uninstall -y onnxruntime onnxruntime-gpu && " in done.err
    assert "pip install onnxruntime-gpu==1.31.0\n" in done.err


def test_a_package_with_a_module_of_its_own_is_no_second_build(cli, installed):
    installed("onnxruntime_extensions-0.15.dist-info", "onnxruntime_extensions")
    assert cli("run example:digits").err == ""
