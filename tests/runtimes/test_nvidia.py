"""The CUDA and TensorRT paths, as far as they can be followed without a GPU."""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import onnxruntime
import pytest
from support import scaling, with_external_data

from execnet_bench import Settings
from execnet_bench.profiling.kernels import attribute
from execnet_bench.runtimes.interface import Environment
from execnet_bench.runtimes.onnx import nvidia, profiles, providers, snippet
from execnet_bench.runtimes.onnx.nvidia import CUDA, TENSORRT
from execnet_bench.runtimes.threads import ThreadPlan


@pytest.fixture
def gpu_wheel(monkeypatch):
    """It lists both providers. Returns the calls that were made."""
    calls = []
    monkeypatch.setattr(providers, "available", lambda: [TENSORRT, CUDA, providers.CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: (calls.append("preload"), print("Failed to load")))
    monkeypatch.setattr(nvidia, "register_tensorrt_operators", lambda *_: calls.append("operators"))
    nvidia.preload_libraries.cache_clear()
    yield calls
    nvidia.preload_libraries.cache_clear()


def added(calls, model, **options):
    given = {}

    def add_provider(name, values):
        calls.append(name)
        given.update(values)

    providers.add_to(SimpleNamespace(add_provider=add_provider), Settings.of(**options), None, model)
    return given


def test_libraries_are_preloaded_once_and_quietly_and_tensorrt_gets_its_operators(gpu_wheel, capsys):
    added(gpu_wheel, scaling(), compute="tensorrt,cuda")
    assert gpu_wheel == ["preload", TENSORRT, "operators", CUDA]
    assert capsys.readouterr().out == ""


def test_an_engine_is_shared_only_by_loads_of_the_same_weights(gpu_wheel):
    def folder(**options):
        return added(gpu_wheel, Path("m.onnx"), compute="tensorrt", **options).get("trt_engine_cache_path")

    with_external_data(scaling())
    first = folder()
    assert Path(first).is_dir()
    assert folder() == first
    assert folder(provider_option="trt_fp16_enable=True") != first
    assert folder(provider_option="trt_engine_cache_enable=False") is None
    Path("weights.bin").write_bytes(bytes(8))
    assert folder() != first


def test_plain_code_prepares_what_execnet_prepares():
    prepared = Environment([TENSORRT, CUDA], {}, is_cpu_only=False)
    code = snippet.session_code("m.onnx", Settings.of(compute="tensorrt,cuda"), ThreadPlan(1), prepared)
    assert code.index("preload_dlls()") < code.index("add_provider") < code.index("register_tensorrt_plugins")


def test_gpu_acc_passes_over_providers_that_are_listed_but_do_not_start(gpu_wheel, monkeypatch):
    if CUDA in onnxruntime.get_available_providers():
        pytest.skip("it needs a build in which CUDA cannot start")
    monkeypatch.setattr(providers.plugins, "has_package", lambda _: False)
    assert providers.first_gpu_provider() is None
    assert providers._starts(providers.CPU)
    monkeypatch.setattr(providers, "_starts", lambda name: name == CUDA)
    assert providers.first_gpu_provider() == CUDA


def test_the_gpu_is_named_by_its_driver(monkeypatch):
    def name(buffer, _size, _device):
        buffer.value = b"NVIDIA T4"
        return 0

    driver = SimpleNamespace(cuInit=lambda _: 0, cuDeviceGet=lambda _, number: number, cuDeviceGetName=name)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver)
    assert nvidia.gpu_name(0) == "NVIDIA T4"
    assert nvidia.gpu_name(1) is None


def test_a_profile_takes_the_devices_own_times_where_there_are_any():
    def node(name, start, provider=CUDA):
        details = {"op_name": "MatMul", "provider": provider}
        return {"cat": "Node", "name": f"{name}_kernel_time", "tid": 7, "ts": start, "dur": 10, "args": details}

    def kernel(parent, start, duration):
        details = {"parent_name": f"{parent}_kernel_time"}
        return {"cat": "Kernel", "name": "gemm", "tid": 1, "ts": start, "dur": duration, "args": details}

    events = [node("shape", 0, providers.CPU), node("a", 20), kernel("a", 100, 3000), kernel("a", 3100, 1000)]
    events += [node("view", 40), node("b", 60), kernel("b", 4100, 5000), {"name": "model_run", "ts": 0, "dur": 9200}]
    found = attribute(profiles.trace_of(events, on_a_device=True), 0, 9.0, trim=False)
    assert {each.name: each.ms for each in found.nodes} == {"b": 5, "a": 4, "shape": 0.01, "view": 0}
    assert not found.has_launch_times
    assert profiles.trace_of(
        [each for each in events if each.get("cat") != "Kernel"], on_a_device=True
    ).has_launch_times


def test_tensorrts_switch_is_spelt_as_the_runtime_demands(gpu_wheel):
    assert added(gpu_wheel, scaling(), compute="tensorrt")["trt_engine_cache_enable"] == "True"
