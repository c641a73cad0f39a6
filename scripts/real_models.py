"""The real models that the benchmarks use, and changed copies of them whose true cost is known."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
import zipfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from graphs import Builder
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper


def minilm(_folder: Path) -> onnx.ModelProto:
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def wake_word_file(folder: Path, name: str) -> onnx.ModelProto:
    """One of the models in openWakeWord's wheel."""
    if not any(folder.glob("openwakeword*.whl")):
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "openwakeword==0.5.1"]
        subprocess.run(download, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("openwakeword*.whl"))) as wheel:
        return onnx.load_from_string(wheel.read(f"openwakeword/resources/models/{name}.onnx"))


def wake_word(folder: Path) -> onnx.ModelProto:
    return wake_word_file(folder, "embedding_model")


def _float_tensors(path: str) -> dict[str, np.ndarray]:
    """A safetensors file is the length of a JSON header, that header, and the data."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "F32":
            low, high = entry["data_offsets"]
            tensors[name] = np.frombuffer(data[start + low : start + high], np.float32).reshape(entry["shape"])
    return tensors


def resnet50(_folder: Path) -> onnx.ModelProto:
    """The hub's weights, with batch normalization folded in as an export does. This spares installing PyTorch."""
    weights, graph = _float_tensors(hf_hub_download("microsoft/resnet-50", "model.safetensors")), Builder()

    def convolve(x: str, name: str, stride: int = 1) -> str:
        kernel, norm = weights[f"{name}.convolution.weight"], f"{name}.normalization"
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        layout = {"strides": [stride] * 2, "pads": [kernel.shape[2] // 2] * 4}
        return graph.node("Conv", x, kernel * scale[:, None, None, None], bias, name=name, **layout)

    x = graph.node("Relu", convolve(graph.input("pixels", ["batch", 3, 224, 224]), "resnet.embedder.embedder", 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            stride = 2 if stage and not block else 1
            y = graph.node("Relu", convolve(x, f"{name}.layer.0"))
            y = convolve(graph.node("Relu", convolve(y, f"{name}.layer.1", stride)), f"{name}.layer.2")
            shortcut = x if block else convolve(x, f"{name}.shortcut", stride)
            x = graph.node("Relu", graph.node("Add", y, shortcut))
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    logits = graph.node("Gemm", x, weights["classifier.1.weight"], weights["classifier.1.bias"], transB=1)
    graph.output("logits", logits, ["batch", 1000])
    return graph.model()


def distinct_layers(
    _folder: Path, count: int = 40, sets_of_weights: int = 40, *, with_extra_node: bool = False
) -> onnx.ModelProto:
    """Each set of weights takes 64 KiB, so forty of them outgrow a 1 or 2 MiB L2 cache."""
    graph = Builder()
    x, weights = graph.input("x", [1, 128]), [graph.weights(128, 128) for _ in range(sets_of_weights)]
    for layer in range(count):
        x = graph.node("Relu", graph.node("MatMul", x, weights[layer % sets_of_weights], name=f"layer_{layer}"))
    graph.output("y", graph.node("Abs", x) if with_extra_node else x, [1, 128])
    return graph.model()


MODELS = {"MiniLM": minilm, "ResNet-50": resnet50, "openWakeWord": wake_word, "40 layers": distinct_layers}


def with_other_weights(model: onnx.ModelProto, seed: int) -> onnx.ModelProto:
    """The same work, as after more training."""
    copy, draw = onnx.ModelProto(), np.random.default_rng(seed)
    copy.CopyFrom(model)
    for tensor in copy.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > 64:
            noise = draw.uniform(0.99, 1.01, values.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values * noise, tensor.name))
    return copy


def rearrange(model: onnx.ModelProto, seed: int) -> None:
    """Give it other node names and another order of initializers, as another export would."""
    draw = random.Random(seed)
    for number, node in enumerate(model.graph.node):
        node.name = f"{'n' * draw.randint(1, 40)}{number}"
    places = {tensor.name: draw.random() for tensor in model.graph.initializer}
    model.graph.initializer.sort(key=lambda tensor: places[tensor.name])


def with_extra_work(model: onnx.ModelProto, rows: int, width: int) -> onnx.ModelProto:
    """One more MatMul, named 'extra', whose result counts for nothing. Its cost is in proportion to `rows`."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph, output = copy.graph, copy.graph.output[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["before_extra" if name == output else name for name in names]
    draw = np.random.default_rng(0)
    constants = {
        "extra_rows": draw.random((rows, width), np.float32),
        "extra_weights": draw.random((width, width), np.float32),
        "extra_zero": np.float32(0),
    }
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    steps = [
        ("ReduceMax", ["before_extra"], "extra_seed", {"keepdims": 0}),
        ("Add", ["extra_rows", "extra_seed"], "extra_input", {}),
        ("MatMul", ["extra_input", "extra_weights"], "extra", {}),
        ("ReduceMax", ["extra"], "extra_largest", {"keepdims": 0}),
        ("Mul", ["extra_largest", "extra_zero"], "extra_nothing", {}),
        ("Add", ["before_extra", "extra_nothing"], output, {}),
    ]
    graph.node.extend(helper.make_node(op, inputs, [name], name, **more) for op, inputs, name, more in steps)
    return copy


def plain_session(
    model: onnx.ModelProto | Path, threads: int, *, with_feeds: bool = True
) -> tuple[onnxruntime.InferenceSession, dict]:
    """A session that knows nothing of execnet, and inputs of the sizes that execnet would choose."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString(), options)
    feeds = {}
    for spec in session.get_inputs() if with_feeds else ():
        shape = [size if isinstance(size, int) else 128 if axis else 1 for axis, size in enumerate(spec.shape)]
        is_index = "int64" in spec.type
        feeds[spec.name] = np.ones(shape, np.int64) if is_index else np.random.default_rng(0).random(shape, np.float32)
    return session, feeds


def wall_ratio(first: onnx.ModelProto | Path, second: onnx.ModelProto | Path, loads: int, threads: int = 1) -> float:
    """The second model's wall time over the first's, by plain sessions in turns. It needs a quiet machine."""

    def block_ns(session: onnxruntime.InferenceSession, feeds: dict) -> float:
        binding = session.io_binding()
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output(session.get_outputs()[0].name)
        times = [time.perf_counter_ns()]
        while times[-1] - times[0] < 10_000_000:
            session.run_with_iobinding(binding)
            times.append(time.perf_counter_ns())
        return float(np.median(np.diff(times)))

    ratios = []
    for _ in range(loads):
        order = random.sample([0, 1], 2)
        sides = {at: plain_session((first, second)[at], threads) for at in order}
        turns = [{at: block_ns(*sides[at]) for at in random.sample([0, 1], 2)} for _ in range(12)][2:]
        ratios.append(statistics.median(turn[1] / turn[0] for turn in turns))
    return statistics.median(ratios)
