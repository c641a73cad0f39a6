"""Each known cause is named where it holds, and nowhere else. The runtime really runs, but the times are made up."""

import platform
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder

from execnet_bench.graph.model_file import ModelFile
from execnet_bench.profiling import diagnosis
from execnet_bench.profiling.explanation import Profiled, explain
from execnet_bench.profiling.kernels import attribute, kernel_times
from execnet_bench.report import profiles
from execnet_bench.runtimes.onnx import profiles as traces
from execnet_bench.runtimes.onnx.reader import read_graph
from execnet_bench.runtimes.traces import Kernel, Trace
from execnet_bench.settings import Settings

on_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="it is a cause only on x86")
MICROSECONDS = {"Conv": 100, "FusedConv": 100, "QLinearConv": 50, "ConvInteger": 400, "MatMulNBits": 100}


def trace_with(steps, runs=8):
    """`steps` are the kernels of one inference, which follow each other without a gap."""
    length, kernels, now = sum(each.duration for each in steps) + 1, [], 0
    for run in range(runs):
        now = run * length
        for each in steps:
            kernels.append(replace(each, start=now))
            now += each.duration
    return Trace([(run * length, length - 1) for run in range(runs)], kernels)


@pytest.fixture
def scripted(fake, monkeypatch):
    """The profiles are of the real runtime's kernels, with times that depend only on the operator."""
    from execnet_bench import runtimes
    from execnet_bench.runtimes.onnx import OnnxRuntime

    def retimed(events, real=traces.trace_of, **how):
        trace = real(events, **how)
        first = [each for each in trace.kernels if each.start <= sum(trace.inferences[0])]
        first = first[: len(trace.kernels) // len(trace.inferences)]
        steps = [replace(each, duration=MICROSECONDS.get(each.operator, 1)) for each in first]
        return trace_with(steps, len(trace.inferences))

    def load(what, pretended=fake.load):
        return OnnxRuntime().load(what) if what.tracing else pretended(what)

    monkeypatch.setattr(traces, "trace_of", retimed)
    monkeypatch.setattr(runtimes.RUNTIMES[0], "load", load)
    return fake


def residual(name="float.onnx"):
    """A tensor with two users is what keeps the runtime from turning int8 activations into uint8."""
    graph, draw = Builder(), np.random.default_rng(0)
    x = graph.input("x", [1, 8, 6, 6])
    for layer in range(3):
        weights = draw.normal(0, 0.1, (8, 8, 3, 3)).astype(np.float32)
        x = graph.node("Add", x, graph.node("Conv", x, weights, name=f"conv{layer}", pads=[1] * 4))
    graph.output("y", x, [1, 8, 6, 6])
    return graph.save(Path(name))


def quantized(form, activations="QInt8"):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        sets = iter([{"x": np.random.default_rng(0).uniform(-1, 1, (1, 8, 6, 6)).astype(np.float32)}])

        def get_next(self):
            return next(self.sets, None)

    path, kind = Path(f"{form}-{activations}.onnx"), quantization.QuantType[activations]
    if form == "dynamic":
        quantization.quantize_dynamic(residual(), path, weight_type=kind)
    else:
        quantization.quantize_static(residual(), path, Reader(), quantization.QuantFormat[form], activation_type=kind)
    return path


def blocks(rows, **attributes):
    graph = Builder()
    inputs = graph.input("x", [1, rows, 32]), np.zeros((32, 1, 16), np.uint8), np.ones(32, np.float32)
    layout = {"K": 32, "N": 32, "bits": 4, "block_size": 32}
    graph.output(
        "y", graph.node("MatMulNBits", *inputs, name="product", domain="com.microsoft", **layout, **attributes)
    )
    return graph.save(Path("blocks.onnx"))


def named(cli, *words):
    found = cli("profile", *words, "-I 4 --json -").json["runs"][0]["profile"]
    return [each["code"] for each in found["known_causes"]]


@pytest.mark.parametrize(
    ("make", "codes"),
    [
        (residual, []),
        (lambda: quantized("dynamic", "QUInt8"), ["dynamic-convolutions"]),
        pytest.param(lambda: quantized("QOperator"), ["int8-convolutions"], marks=on_x86),
        (lambda: quantized("QOperator", "QUInt8"), []),
        pytest.param(lambda: quantized("QDQ"), ["unfused-int8"], marks=on_x86),
        (lambda: quantized("QDQ", "QUInt8"), []),
        (lambda: blocks(1), ["nbits-in-float"]),
        (lambda: blocks(1, accuracy_level=4), []),
        (lambda: blocks(128), []),
    ],
)
def test_a_cause_is_named_and_its_cured_twin_is_left_alone(cli, scripted, make, codes):
    assert named(cli, make()) == codes


@pytest.mark.parametrize("flags", ["--optimization-level basic", "--session-config session.disable_quant_qdq=1"])
def test_the_model_is_not_blamed_when_fusion_is_turned_off(cli, scripted, flags):
    assert named(cli, quantized("QDQ"), flags) == []


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_int8_activations_are_no_cause_on_arm(cli, scripted, monkeypatch, form):
    path = quantized(form)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert named(cli, path) == []


def test_the_share_is_that_of_the_profiles_own_table(cli, scripted):
    path = quantized("dynamic", "QUInt8")
    found = cli("profile", path, "-I 4 --json -").json["runs"][0]["profile"]
    (cause,), operator = found["known_causes"], found["operators"][0]
    assert cause["ms"] == pytest.approx(operator["ms"]) == pytest.approx(1.2)
    assert cause["share"] == pytest.approx(operator["ms"] / found["profiled_ms"])
    assert f"{cause['share']:.0%} of the time goes to ConvInteger" in cli("profile", path, "-I 4").out


def test_a_slower_verdict_gives_the_cause_and_the_cure_in_every_report(cli, scripted):
    done = cli("compare", residual(), quantized("dynamic", "QUInt8"), "--markdown r.md --html r.html --json r.json")
    assert done.code == 1
    for text in (
        done.out,
        Path("r.md").read_text("utf-8"),
        Path("r.html").read_text("utf-8"),
        cli("report r.json").out,
    ):
        assert text.count("of the time goes to ConvInteger") == text.count("Quantize statically") == 1


def kernel(name, operator, microseconds, shapes="", provider="CPUExecutionProvider"):
    return Kernel(name, operator, provider, shapes, 0, 0, microseconds)


def symptoms(trace, model=None):
    profile = attribute(trace, 0, 0.0, trim=False)
    return diagnosis.symptoms(profile, trace, 0, model or ModelFile("m", Path("m"), None), Settings())


def test_a_trivial_share_is_not_named():
    for microseconds, count in ((5, 0), (20, 1)):
        trace = trace_with([kernel("a", "ConvInteger", microseconds), kernel("b", "MatMul", 100)])
        assert len(diagnosis.worth_naming(symptoms(trace))) == count


def test_other_providers_and_untimed_devices_show_no_cause():
    assert not symptoms(trace_with([kernel("a", "ConvInteger", 100, provider="CUDAExecutionProvider")]))
    assert not symptoms(trace_with([kernel("a", "ConvInteger", 100)])._replace(has_launch_times=True))


def test_only_the_short_calls_of_a_node_count_also_in_another_part():
    part = ModelFile("e", Path("e"), read_graph(blocks(1)))
    calls = [("1x1x32, 32 -> 1x1x32", 25), ("2x64x32, 32 -> 2x64x32", 75)]
    trace = trace_with([kernel("encoder: product", "MatMulNBits", time, shapes) for shapes, time in calls])
    (found,) = symptoms(trace, ModelFile("m", Path("m"), None, {"encoder": part}))
    assert found.cause.share == pytest.approx(0.25)
    assert not symptoms(trace)  # without a graph, the accuracy level is not known


def explained(baseline, candidate):
    """Each is {node: (operator, µs)}."""

    def side(nodes):
        graph = Builder()
        x = graph.input("x", [1])
        for name, (operator, _) in nodes.items():
            x = graph.node(operator, x, name=name)
        graph.output("y", x)
        trace = trace_with([kernel(name, *each) for name, each in nodes.items()])
        return Profiled("m", kernel_times(trace, 0), read_graph(graph.save(Path("m.onnx"))), symptoms=symptoms(trace))

    return explain(side(baseline), side(candidate))


@pytest.mark.parametrize(
    ("before", "after", "is_named"),
    [
        ({"a": ("Conv", 100), "b": ("Tanh", 100)}, {"a": ("ConvInteger", 400), "b": ("Tanh", 100)}, True),
        ({"a": ("ConvInteger", 400), "b": ("Conv", 100)}, {"a": ("ConvInteger", 400), "b": ("ConvInteger", 400)}, True),
        # Another node is slower, and the baseline has the cause too, or it costs no more than what it replaces.
        ({"a": ("ConvInteger", 400), "b": ("Tanh", 100)}, {"a": ("ConvInteger", 400), "b": ("Tanh", 200)}, False),
        ({"a": ("Conv", 300), "b": ("Tanh", 100)}, {"a": ("ConvInteger", 340), "b": ("Tanh", 400)}, False),
        # The same nodes became slower, or there are more of all.
        ({"a": ("ConvInteger", 100), "b": ("Tanh", 100)}, {"a": ("ConvInteger", 400), "b": ("Tanh", 100)}, False),
        ({"a": ("ConvInteger", 400)}, {"a": ("ConvInteger", 400), "b": ("ConvInteger", 400)}, False),
        # It is not slower, or only by the noise of a profile.
        ({"a": ("Conv", 100), "b": ("Tanh", 900)}, {"a": ("ConvInteger", 400), "b": ("Tanh", 100)}, False),
        ({"a": ("Conv", 400)}, {"a": ("ConvInteger", 404)}, False),
    ],
)
def test_a_slowdown_is_blamed_on_a_cause_only_if_it_comes_from_it(before, after, is_named):
    assert [each.code for each in explained(before, after).known_causes] == ["dynamic-convolutions"] * is_named


def test_a_cause_of_only_part_of_a_slowdown_does_not_hide_the_slowest_node():
    before = {"a": ("Conv", 100), "b": ("Tanh", 100)}
    text = profiles.cause(explained(before, {"a": ("ConvInteger", 400), "b": ("Tanh", 700)}))
    assert "b (Tanh) went from 100 µs to 700 µs. 36% of the time goes to ConvInteger" in text
