"""A real asynchronous device: the WebGPU plug-in, on a Vulkan driver that computes on the CPU."""

import json
import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from graphs import Builder
from language_models import exported_by_genai
from stateful_decoders import encoder_decoder
from support import scaling, spawned

WEBGPU = "WebGpuExecutionProvider"


@pytest.fixture(autouse=True)
def software_device(monkeypatch):
    vulkan, package = needs.prepared("vulkan"), needs.prepared("webgpu")
    monkeypatch.syspath_prepend(package)
    monkeypatch.setenv("PYTHONPATH", str(package))
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(vulkan / "lib"))
    monkeypatch.setenv("VK_ICD_FILENAMES", str(next(vulkan.glob("share/vulkan/icd.d/lvp*.json"))))


def product(name="m.onnx"):
    graph = Builder()
    x = graph.node("MatMul", graph.input("x", ["batch", 8]), graph.weights(8, 8))
    graph.output("y", graph.node("Relu", x), ["batch", 8])
    return graph.save(Path(name))


@pytest.mark.parametrize("mode", ["", "-P 2", "--simultaneous-iterations 3"])
@pytest.mark.parametrize("way", ["--engine python", "--engine native", "--io-memory device"])
def test_outputs_equal_the_cpus(cli, mode, way):
    if "native" in way:
        needs.native_engine()
    assert cli("run", product(), "--input-sets 3 --output-dir cpu").code == 0
    done = cli("run m.onnx -c webgpu --no-fallback --input-sets 3 -I 12 --expect cpu --json -", mode, way)
    assert done.code == 0, done
    assert [check["held"] for check in done.json["checks"]] == [True]
    assert list(done.json["runs"][0]["nodes_by_provider"]) == [WEBGPU]
    assert done.json["runs"][0]["devices"]


@pytest.mark.parametrize("memory", ["host", "device"])
@pytest.mark.parametrize("has_free_dimension", [False, True])
def test_each_of_many_input_sets_gets_its_own_answer(cli, memory, has_free_dimension):
    flags = "--input-sets 70"
    assert cli("run", product() if has_free_dimension else scaling(), flags, "--output-dir cpu").code == 0
    assert cli("run m.onnx -c webgpu --engine python -I 140 -N --expect cpu --io-memory", memory, flags).code == 0


def test_several_sessions_do_not_call_the_device_at_once(cli):
    done = cli("run", product(), scaling(name="other.onnx"), "-c webgpu -P 2 --session-per-worker -I 100 -N")
    assert done.code == 0, done


POOLING = """
import sys
import numpy as np
from execnet_bench import Pool

sets = [np.full((size % 3 + 1, 8), size, "f") for size in range(12)]
with Pool("m.onnx", provider="webgpu", engine=sys.argv[1], io_memory=sys.argv[2]) as device, Pool("m.onnx") as cpu:
    for found, expected in zip(list(device.map(sets)), cpu.map(sets), strict=True):
        np.testing.assert_allclose(found.outputs["y"], expected.outputs["y"], rtol=1e-4)
"""


@pytest.mark.parametrize("way", ["auto host", "native host", "auto device"])
def test_a_pools_outputs_equal_the_cpus(way):
    if "native" in way:
        needs.native_engine()
    product()
    done = subprocess.run([sys.executable, "-c", POOLING, *way.split()], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


OBSERVING = """
import json, sys
import onnxruntime
from execnet_bench import Settings
from execnet_bench.measuring.concurrency import Concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.support import clock

engine, memory = sys.argv[1:]
model = LoadedModel(Subject.of("m.onnx", Settings.of(compute="webgpu", io_memory=memory, fill="ones")))
model.prepare(Concurrency(), 1)
model.load(engine)
model.execute(0)
model.workload.sets[0]["x"][:] = 5
waits, copy = [], onnxruntime.copy_tensors
onnxruntime.copy_tensors = lambda *tensors: (copy(*tensors), waits.append(clock.now_ns()))
start, end, outputs, _ = model.execute(0, keep=True)
print(json.dumps([outputs["y"].tolist(), [start <= each <= end for each in waits]]))
"""


@pytest.mark.parametrize(
    ("engine", "memory", "answer", "waits"),
    [("python", "host", 10, []), ("native", "host", 10, []), ("python", "device", 2, [True])],
)
def test_what_is_timed(engine, memory, answer, waits):
    """An input that changes after it was bound reaches the device only if the timed call itself copies it."""
    if engine == "native":
        needs.native_engine()
    scaling()
    done = subprocess.run([sys.executable, "-c", OBSERVING, engine, memory], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[answer] * 3, waits]


@pytest.mark.parametrize(
    ("flags", "code", "phrase"),
    [
        ("--io-memory device --engine native", 3, "only with --io-memory host"),
        ("--io-memory pinned", 3, "offers no pinned memory"),
        ("--device 5", 3, "has no device 5"),
        ("--provider-option enableGraphCapture=1", 2, "needs --io-memory device"),
        ("--provider-option enableGraphCapture=1 --io-memory device --input-sets 2", 2, "one input set"),
        ("--provider-option enableGraphCapture=1 --io-memory device -P 2", 2, "one worker for each session"),
    ],
)
def test_what_the_device_cannot_do_is_refused(cli, flags, code, phrase):
    cli("run", product(), "-c webgpu", flags).refused(code, phrase)


def test_a_captured_graph_gives_the_right_answer(cli):
    flags = "--provider-option enableGraphCapture=1 --io-memory device --fill ones -I 4 -w y.npy"
    assert cli("run", scaling(), "-c webgpu", flags).code == 0
    assert np.load("y.npy").tolist() == [2, 2, 2]


def test_a_plug_in_without_a_device_says_so(cli, monkeypatch):
    if Path("/dev/dri").exists() or Path("/dev/nvidiactl").exists():
        pytest.skip("it needs a machine without a GPU")
    monkeypatch.delenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER")
    cli("run", scaling(), "-c webgpu").refused(3, "found no device")


def test_a_profile_says_that_it_has_only_launch_times(cli):
    done = cli("profile", product(), "-c webgpu -I 4 --json p.json")
    assert "cannot show where the device's time goes" in done.out
    assert json.loads(Path("p.json").read_text())["runs"][0]["profile"]["has_launch_times"]


def test_bench_says_what_is_timed_and_what_memory_leaves_out_and_starts_cold(cli):
    done = cli("bench", product(), "-c webgpu -I 3 --warmup 1 --cold 1 --require 'memory<9GB' --json b.json")
    assert done.code == 0, done
    assert "copies from and to host memory" in done.out
    assert "cold start" in done.out
    assert "host-memory-only" in [each["code"] for each in json.loads(Path("b.json").read_text())["notices"]]


@pytest.mark.parametrize("export", [exported_by_genai, encoder_decoder])
def test_a_language_model_generates_the_cpus_tokens(cli, export):
    export("decoder")
    runs = [cli("run decoder --prompt-tokens 4 --new-tokens 4 --json - -c", name).json for name in ("cpu", "webgpu")]
    on_cpu, on_device = (each["runs"][0]["generation"]["sequences"][0]["tokens"] for each in runs)
    assert on_device == on_cpu


def test_gpu_acc_and_doctor_find_the_plug_in():
    assert f"Running on GpuAcc ({WEBGPU})" in spawned("armnn -c GpuAcc,CpuAcc -m", scaling()).out
    assert "webgpu: " in spawned("doctor").out
