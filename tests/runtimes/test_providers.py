from pathlib import Path
from types import SimpleNamespace

import needs
import numpy as np
import onnxruntime
import pytest
from graphs import Builder
from support import scaling

import execnet_bench as execnet
from execnet_bench.runtimes.onnx import devices, providers

CUDA, OPENVINO = "CUDAExecutionProvider", "OpenVINOExecutionProvider"
gpu = pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="it needs onnxruntime-gpu and a GPU")


@pytest.fixture
def openvino():
    return ["-c openvino --provider-option device_type=CPU --python", needs.prepared("openvino")]


@pytest.mark.parametrize("command", ["run", "bench -I 3 --warmup 1 --engine native"])
def test_a_second_provider_runs_the_nodes(cli, openvino, command):
    Path("y.txt").write_text("2 2 2")
    result = cli(command, scaling(), *openvino, "--fill ones --expect y.txt --no-fallback --json -").json
    assert list(result["runs"][0]["nodes_by_provider"]) == [OPENVINO]
    assert result["checks"][0]["held"] is True


def test_nodes_that_fall_back_draw_a_warning_or_an_error(cli, openvino):
    graph = Builder()
    x = graph.node("Relu", graph.node("MatMul", graph.input("x", [1, 4]), graph.weights(4, 4)))
    graph.output("y", graph.node("Binarizer", x, domain="ai.onnx.ml"), [1, 4])
    done = cli("run", graph.save(Path("m.onnx")), "--json -", *openvino)
    assert done.code == 0
    assert "Binarizer" in next(each["text"] for each in done.json["notices"] if each["code"] == "cpu-fallback")
    cli("run m.onnx --no-fallback", *openvino).refused(3, "--no-fallback forbids")


def test_an_ort_file_cannot_fall_back_unseen(cli):
    if "AzureExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("it needs a build with the Azure provider, which takes no ordinary node")
    cli("run", scaling(), "--save-optimized-model m.ort")
    assert "placement-unknown" in [each["code"] for each in cli("run m.ort -c azure --json -").json["notices"]]
    cli("run m.ort -c azure --no-fallback").refused(3, "cannot be checked")
    cli("bench m.ort -c azure --no-fallback -I 3").refused(3, "cannot be checked")
    assert cli("run m.ort --no-fallback").code == 0


def test_an_absent_device_is_an_error_not_the_cpu(cli, openvino):
    cli("run", scaling(), *openvino, "--provider-option device_type=NPU").refused(3, OPENVINO)


def test_the_oldest_runtime_runs_both_engines(cli):
    for command in ("run -P 2", "bench -I 3 --warmup 1 --global-thread-pool"):
        result = cli(command, "example:encoder --json - --python", needs.prepared("oldest")).json
        assert (result["versions"]["onnxruntime"], result["errors"]) == ("1.24.1", [])


def test_an_environment_that_lacks_packages_is_told_which(cli):
    import venv

    venv.create("bare")
    cli("run example:digits --python bare").refused(2, "lacks onnxruntime, numpy, msgspec", "pip install")


def test_a_plug_in_is_registered_from_its_folder(cli):
    folder = next(needs.prepared("plugin").glob("*/*plugin*.so")).parent
    done = cli("run example:digits --log-severity info -b", folder)
    assert done.code == 0
    assert "Loading EP library" in done.err


def test_a_library_that_is_no_plug_in_is_an_error(cli):
    cli("run example:digits -b", needs.native_engine()).refused(3, "no provider could be loaded")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--device 0", "numbered devices"),
        ("--device 0,1", "Add -P"),
        ("--io-memory pinned", "needs a GPU provider"),
        ("--provider-option a=b", "takes no options"),
    ],
)
def test_device_options_are_refused_on_the_cpu(cli, flags, phrase):
    cli("run example:digits", flags).refused(2, phrase)


@pytest.mark.parametrize(("own_sessions", "numbers"), [(False, ["0", "1"]), (True, ["0", "1", "0", "1", "0"])])
def test_workers_are_spread_over_devices(monkeypatch, own_sessions, numbers):
    monkeypatch.setattr(providers, "available", lambda: [CUDA, providers.CPU])
    settings = execnet.Settings.of(compute="cuda", device="0,1", session_per_worker=own_sessions, io_memory="device")
    added = []
    options = SimpleNamespace(add_provider=lambda _name, values: added.append(values))
    for device in devices.session_devices(settings, 5):
        providers.add_to(options, settings, device)
        assert devices.placement(settings, device).device == device
    assert [each["device_id"] for each in added] == numbers
    assert all(("use_ep_level_unified_stream" in each) == own_sessions for each in added)


@gpu
@pytest.mark.parametrize("memory", ["host", "pinned", "device"])
@pytest.mark.parametrize("own_sessions", [False, True])
def test_a_gpu_gives_the_right_answer(memory, own_sessions):
    options = {"io_memory": memory, "session_per_worker": own_sessions, "workers": 2, "iterations": 6}
    result = execnet.run(scaling(), compute="cuda", device=0, fill="ones", write_outputs_to_file="y.npy", **options)
    assert (list(result.runs[0].nodes_by_provider), np.load("y.npy").tolist()) == ([CUDA], [2, 2, 2])


@gpu
@pytest.mark.parametrize("memory", ["host", "device"])
def test_a_gpu_gives_each_of_many_input_sets_its_own_answer(memory):
    execnet.run(scaling(), input_sets=70, output_dir="cpu")
    result = execnet.run(scaling(), compute="cuda", io_memory=memory, input_sets=70, workers=2, expect="cpu")
    assert [check.held for check in result.checks] == [True]
