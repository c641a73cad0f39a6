import sys
from pathlib import Path
from types import SimpleNamespace

import needs
import numpy as np
import onnxruntime
import pytest
from graphs import Builder
from support import scaling

import execnet_bench as execnet
from execnet_bench.runtimes.interface import Environment
from execnet_bench.runtimes.onnx import devices, plugins, providers, sessions, snippet
from execnet_bench.runtimes.threads import ThreadPlan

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


def test_the_report_has_openvinos_own_device_and_threads(cli):
    flags = "--json - -c openvino --threads 2 --provider-option num_of_threads=1 --python"
    (run,) = cli("run", scaling(), flags, needs.prepared("openvino")).json["runs"]
    assert (run["devices"], run["threads"]) == (["OpenVINO CPU"], 1)


def test_the_openvino_plug_in_gets_the_device_that_was_asked_for_or_none(monkeypatch):
    """The real one offers devices only on Intel's hardware."""
    entries = [
        SimpleNamespace(ep_name=OPENVINO, ep_metadata={"ov_device": each}, memory_info=lambda _: None)
        for each in ("GPU.0", "CPU", "GPU.1")
    ]
    monkeypatch.setattr(onnxruntime, "get_ep_devices", lambda: entries)

    def chosen(*given):
        settings, added = execnet.Settings.of(compute="openvino", provider_option=[*given] or None), []
        providers.add_to(SimpleNamespace(add_provider_for_devices=lambda each, _: added.extend(each)), settings, None)
        assert devices.names(settings) == [f"OpenVINO {added[0].ep_metadata['ov_device']}"]
        return entries.index(added[0])

    assert [chosen(), chosen("device_type=GPU"), chosen("device_type=GPU.1")] == [1, 0, 2]
    with pytest.raises(execnet.ModelError, match="no device NPU"):
        chosen("device_type=NPU")


@pytest.mark.parametrize(
    ("name", "given", "key", "value"),
    [
        (providers.XNNPACK, [], "intra_op_num_threads", "3"),
        (OPENVINO, [], "load_config", '{"CPU": {"INFERENCE_NUM_THREADS": "3"}}'),
        (OPENVINO, ["num_of_threads=5"], "load_config", '{"CPU": {"INFERENCE_NUM_THREADS": "5"}}'),
        (OPENVINO, ['load_config={"CPU": {"A": 1}}'], "load_config", '{"CPU": {"A": 1, "INFERENCE_NUM_THREADS": "3"}}'),
    ],
)
def test_a_provider_with_its_own_pool_gets_the_threads(monkeypatch, name, given, key, value):
    monkeypatch.setattr(providers, "available", lambda: [name])
    monkeypatch.setattr(providers, "is_plugin", lambda _: False)
    added = {}
    monkeypatch.setattr(onnxruntime.SessionOptions, "add_provider", lambda _self, _name, values: added.update(values))
    settings = execnet.Settings.of(compute=name, provider_option=given or None)
    sessions.session_options(settings, ThreadPlan(3))
    assert added[key] == value
    assert repr(added) in snippet.session_code("m.onnx", settings, ThreadPlan(3), Environment([name], {}, False))


@pytest.mark.parametrize(("name", "package"), [("qnn", "onnxruntime-qnn"), ("openvino", "onnxruntime-ep-openvino")])
def test_a_missing_plug_in_is_advised(cli, name, package):
    cli(f"run example:digits -c {name} --python", needs.prepared("oldest")).refused(3, f"pip install {package}")


def test_qnn_is_found_and_registered_under_its_own_name(monkeypatch):
    Path("onnxruntime_qnn.py").write_text("def get_library_path(): return 'libonnxruntime_providers_qnn.so'")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(plugins, "_libraries", {})
    monkeypatch.setattr(plugins, "_library_of_provider", {})
    entries = []
    ort = SimpleNamespace(
        get_ep_devices=lambda: entries,
        register_execution_provider_library=lambda name, _: entries.append(SimpleNamespace(ep_name=name)),
    )
    assert "qnn" in plugins.packaged()
    assert plugins.register_package(ort, "qnn") == ["QNNExecutionProvider"]
    del sys.modules["onnxruntime_qnn"]


def test_directmls_graph_capture_is_guarded(cli):
    cli("run example:digits --session-config ep.dml.enable_graph_capture=1").refused(2, "fixed addresses")
