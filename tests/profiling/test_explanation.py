"""Why a model is slower, and where its answers part."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Builder
from support import with_external_data

import execnet_bench as execnet
from execnet_bench.comparing import layers
from execnet_bench.graph.differences import differences
from execnet_bench.graph.matching import Dataflow, match
from execnet_bench.profiling.explanation import Profiled, explain
from execnet_bench.profiling.kernels import KernelTimes
from execnet_bench.runtimes.onnx.reader import read_graph


def convolutions(name, *, coarse=None, inserted=None):
    graph = Builder()
    x, draw = graph.input("x", [1, 16, 12, 12]), np.random.default_rng(0)
    for layer in range(5):
        weights = draw.normal(0, 0.12, (16, 16, 3, 3)).astype(np.float32)
        if layer == coarse:
            weights = np.round(weights * 4) / 4
        x = graph.node("Relu", graph.node("Conv", x, weights, name=f"conv{layer}", pads=[1] * 4))
        if layer == inserted:
            x = graph.node("Softmax", x, name="softmax")
    graph.output("y", x, [1, 16, 12, 12])
    return graph.save(Path(name))


def renamed(path):
    model = onnx.load(path)
    names = {name: f"t{at}" for at, node in enumerate(model.graph.node[:-1]) for name in node.output}
    for node in model.graph.node:
        node.name = ""
        for listed in (node.input, node.output):
            listed[:] = [names.get(name, name) for name in listed]
    onnx.save(model, path)
    return path


def quantized(path, form):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        sets = iter([{"x": np.random.default_rng(0).uniform(-1, 1, (1, 16, 12, 12)).astype(np.float32)}])

        def get_next(self):
            return next(self.sets, None)

    if form == "dynamic":
        quantization.quantize_dynamic(path, "q.onnx", weight_type=quantization.QuantType.QUInt8)
    else:
        kind = quantization.QuantType.QUInt8
        quantization.quantize_static(path, "q.onnx", Reader(), quantization.QuantFormat[form], activation_type=kind)
    return Path("q.onnx")


def test_tensors_are_matched_after_renaming_and_an_insertion():
    flows = [
        Dataflow(read_graph(path)) for path in (convolutions("a.onnx"), renamed(convolutions("b.onnx", inserted=1)))
    ]
    pairs = match(*flows)
    assert [pairs[f"conv{layer}_out"] for layer in range(5)] == ["t0", "t2", "t5", "t7", "t9"]
    assert differences(*flows, pairs) == {"1 node was added: t4 (Softmax).": ["t4"]}


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic", "renamed"])
def test_kernels_are_matched_across_fusion_and_quantization(form):
    other = renamed(convolutions("b.onnx")) if form == "renamed" else quantized(convolutions("b.onnx"), form)
    (found,) = execnet.profile(convolutions("a.onnx"), other, iterations=3, threads=1).explanations
    assert found.matched_share == pytest.approx(1)
    assert len(found.nodes) == 5, found.nodes
    assert (found.graph_changes[0] == "The candidate is quantized.") == (form != "renamed")


def noisy_profile(seed, **factors):
    """Forty nodes of 1 ms, on a machine that is slow at times and stalls at others."""
    draw = np.random.default_rng(seed)
    mood = np.where(draw.random(20) < 0.3, 1.5, 1)

    def times(name):
        return factors.get(name, 1) * draw.normal(1, 0.03) * mood + 4 * (draw.random(20) < 0.1)

    return Profiled("m", KernelTimes({(f"n{at}", "Op"): times(f"n{at}") for at in range(40)}, [0] * 20, None), None)


def test_noise_is_not_blamed_and_a_slower_node_is():
    for seed in range(0, 40, 2):
        assert not any(each.clear for each in explain(noisy_profile(seed), noisy_profile(seed + 1)).nodes)
        found = explain(noisy_profile(seed), noisy_profile(seed + 1, n7=2)).nodes
        assert [each.name for each in found if each.clear] == ["n7"]


@pytest.mark.parametrize("form", ["float", "QDQ", "QOperator", "dynamic"])
def test_layers_name_the_coarse_node_first(cli, fake, form):
    candidate = convolutions("b.onnx", coarse=2)
    candidate = with_external_data(candidate) if form == "float" else quantized(candidate, form)
    done = cli("compare", convolutions("a.onnx"), candidate, "--layers --fill -1..1 --json r.json")
    (found,) = execnet.load_result("r.json").layers
    assert max(found.tensors, key=lambda each: each.loss_db).node.startswith("conv2")
    assert "loses the most accuracy" in done.out


def test_layers_give_the_same_figures_in_small_batches(fake, monkeypatch):
    models, x = (convolutions("a.onnx"), convolutions("b.onnx", coarse=4)), np.ones((1, 16, 12, 12), np.float32)
    whole = execnet.compare(*models, layers=True, data=x)
    monkeypatch.setattr(layers, "BATCH_BYTES", 3 * x.nbytes)
    assert execnet.compare(*models, layers=True, data=x).layers == whole.layers
    *earlier, _, last = whole.layers[0].tensors
    before, after = (
        np.array(execnet.run(each, data=x, full_output=True).runs[0].outputs[0][0].values) for each in models
    )
    assert [each.snr_db for each in earlier] == [None] * 8
    assert last.snr_db == pytest.approx(
        20 * np.log10(np.linalg.norm(before) / np.linalg.norm(before - after)), abs=0.01
    )


def test_a_node_whose_output_was_renamed_for_an_insertion_is_not_new():
    def dataflow(is_extended):
        graph = Builder()
        x = graph.node("MatMul", graph.input("x", [1, 4]), graph.weights(4, 4), name="product")
        if is_extended:
            graph.graph.node[0].output[0] = "earlier"
            graph.graph.node.append(onnx.helper.make_node("Sin", ["earlier"], [x], "sine"))
        for _ in range(30):
            x = graph.node("Relu", x, name=f"after_{x}")
        graph.output("y", x)
        return Dataflow(read_graph(graph.save(Path("m.onnx"))))

    old, new = dataflow(False), dataflow(True)
    assert list(differences(old, new, match(old, new))) == ["1 node was added: sine (Sin)."]
