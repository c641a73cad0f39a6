"""--onnxruntime and --litert: installing a release, and running on an old one."""

import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import language_models
import needs
import numpy as np
import onnx
import package_index
import pytest
from graphs import Builder

from execnet_bench import UsageError
from execnet_bench.process import interpreter, releases
from execnet_bench.settings import Settings
from execnet_bench.support import progress


@pytest.fixture
def index(monkeypatch, tmp_path):
    package_index.serve(monkeypatch, tmp_path)
    return tmp_path


def install(**options):
    return [Path(each) for each in interpreter.runtime_folders(Settings.of(**options))]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"onnxruntime": "1.20.0"}, ["onnxruntime-1.20.0"]),
        ({"onnxruntime": "1.17"}, ["ml_dtypes-0.5.4", "numpy-1.26.4", "onnxruntime-1.17.3"]),
        ({"onnxruntime": "gpu-1.20.1"}, ["onnxruntime_gpu-1.20.1"]),
        ({"litert": "2.0.3"}, ["ai_edge_litert-2.0.3"]),
    ],
)
def test_a_release_is_installed_once_with_a_numpy_that_suits_it(index, options, expected):
    folders = install(**options)
    assert package_index.installed(index) == expected
    shutil.rmtree(index / "index")
    assert install(**options) == folders


def test_the_installed_release_needs_no_download(index):
    assert install(onnxruntime=releases.installed("onnxruntime")[1]) == []


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        ("1.19.1", "no such release"),
        ("1.18.0", "no wheel for this Python"),
        ("1.16.3", "too old"),
        ("latest", "such as 1.20.1"),
        ("tpu-1.20.1", "no build 'tpu'"),
    ],
)
def test_a_release_that_cannot_be_had(index, cli, version, cause):
    cli("run example:digits --onnxruntime", version).refused(2, cause)
    assert not list(index.glob("cache/execnet/runtimes/*/*"))


def test_a_version_as_a_number_is_refused():
    with pytest.raises(UsageError, match="in quotes"):
        Settings.of(onnxruntime=1.20)


def test_two_installs_at_once_share_one_folder(index, monkeypatch):
    both_are_ready, uv = threading.Barrier(2), releases._uv
    monkeypatch.setattr(releases, "_uv", lambda *arguments: (uv(*arguments), both_are_ready.wait(60)))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: install(onnxruntime="1.20.1"), range(2))
    assert first == second == list(first[0].parent.iterdir())


def test_an_interrupted_install_leaves_nothing(index, monkeypatch):
    def interrupt(text, _):
        if "installing onnxruntime 1.20.1: Installed" in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "listener", interrupt)
    with pytest.raises(KeyboardInterrupt):
        install(onnxruntime="1.20.1")
    assert not list(index.glob("cache/execnet/runtimes/*/*"))


def test_a_damaged_release_is_installed_again(index):
    (folder,) = install(onnxruntime="1.20.1")
    shutil.rmtree(folder / "onnxruntime")
    install(onnxruntime="1.20.1")
    assert (folder / "onnxruntime/__init__.py").is_file()


def test_the_releases_in_a_range(index):
    assert releases.released("onnxruntime", "1.16..1.20") == ["1.17.0", "1.17.3", "1.19.2", "1.20.0", "1.20.1"]
    assert releases.released("onnxruntime", "1.20.1..1.24.1") == ["1.20.1", "1.24.1"]
    for span, cause in (("1.24..1.17", "backwards"), ("1.22..1.23", "No release"), ("1.17..", "no range")):
        with pytest.raises(UsageError, match=cause):
            releases.released("onnxruntime", span)


@pytest.fixture
def real(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(needs.CACHE / "releases"))

    def flag(version):
        try:
            install(onnxruntime=version)
        except UsageError:
            needs.lacking(f"onnxruntime {version} from PyPI, for Python {sys.version_info[:2]}")
        return f"--onnxruntime {version}"

    return flag


def negating(ir_version=8, opset=13):
    graph = Builder()
    graph.output("y", graph.node("Neg", graph.input("x", (1, 4))), (1, 4))
    model = onnx.load(graph.save(Path("m.onnx")))
    model.ir_version, model.opset_import[0].version = ir_version, opset
    onnx.save(model, "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize(("version", "engine"), [("1.17.3", "native"), ("1.22.1", "native")])
def test_an_old_release_gives_the_right_outputs(cli, real, version, engine):
    if engine == "native":
        needs.native_engine()
    result = cli("run", negating(), real(version), "--fill 3 -w y.npy --json - --engine", engine).json
    assert (result["versions"]["onnxruntime"], result["runs"][0]["engine"]) == (version, engine)
    assert np.load("y.npy").tolist() == [[-3] * 4]


@pytest.mark.filterwarnings("error")
def test_an_old_release_generates_the_same_tokens(cli, real):
    model = onnx.load(language_models.exported_by_optimum())
    model.ir_version = 8
    onnx.save(model, "m.onnx")
    for name, flag in (("old", real("1.17.3")), ("new", "")):
        assert cli(f"run m.onnx --prompt-tokens 4 --new-tokens 4 -w {name}.npy", flag).code == 0
    assert np.load("old.npy").tolist() == np.load("new.npy").tolist()


@pytest.mark.parametrize(
    ("model", "flags", "code", "cause"),
    [
        ({"ir_version": 10}, "", 3, "IR version 10, and this onnxruntime reads only up to 9"),
        ({"opset": 21}, "", 3, "opset 21 of ai.onnx, and this onnxruntime runs only up to 20"),
        ({}, "--global-thread-pool", 2, "needs onnxruntime 1.23 or later, and this is 1.17.3"),
    ],
)
def test_what_an_old_release_lacks(cli, real, model, flags, code, cause):
    cli("run", negating(**model), real("1.17.3"), flags).refused(code, cause)
