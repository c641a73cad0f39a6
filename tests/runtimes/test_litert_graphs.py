""".tflite models that are old, loop, change their shapes or come in a bundle."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from fake_runtime import keep_children_in_process

import execnet_bench as execnet
from execnet_bench.runtimes.litert import LiteRt

pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
from tflite_graphs import LiteBuilder, accumulator, dense_layers

MODEL = Path("m.tflite")


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    keep_children_in_process(monkeypatch)


def first_output(result):
    return result.runs[0].outputs[0][0]


def calls_of(**options):
    return {each.name: each.calls for each in execnet.profile(MODEL, iterations=2, **options).runs[0].profile.operators}


def test_an_old_file_has_its_operators():
    graph = LiteBuilder()
    graph.node("TANH", [graph.input("x", [1])], graph.output("y", [1]))
    graph.model.operatorCodes[0].builtinCode = 0
    assert LiteRt().read_graph(graph.save(MODEL)).operators == {"TANH": 1}


SIZED = {
    "PAD": ([[0, 0], [1, 1], [0, 0], [0, 0]], (1, 6, 4, 1)),
    "SLICE": ([1, 2, 3, 1], (1, 2, 3, 1)),
    "RESIZE_NEAREST_NEIGHBOR": ([8, 6], (1, 8, 6, 1)),
}


def sized_by_an_input(kind):
    free = [-1] * 4
    graph, size, shape = LiteBuilder(), np.int32(SIZED[kind][0]), [1, 4, 4, 1]
    inputs = [graph.input("x", shape), graph.input("size", size.shape, "int32")]
    if kind == "SLICE":
        inputs.insert(1, graph.constant(np.zeros(4, np.int32)))
    sized = graph.node(kind, inputs, graph.tensor("sized", free), "ResizeNearestNeighbor" * kind.startswith("RESIZE"))
    y = graph.node("ABS", [sized], graph.output("y", free))
    graph.sign("serving_default", {"x": inputs[0], "size": inputs[-1]}, {"y": y})
    graph.save(MODEL)
    return {"x": np.ones(shape, np.float32), "size": size}


@pytest.mark.parametrize("kind", SIZED)
def test_a_size_may_be_an_input(kind):
    data = sized_by_an_input(kind)
    assert tuple(first_output(execnet.run(MODEL, data=data, workers=2, iterations=4)).shape) == SIZED[kind][1]
    with pytest.raises(execnet.ModelError, match="known only at run time"):
        execnet.run(MODEL, data=data, engine="native")


def test_such_a_model_is_profiled():
    calls = calls_of(data=sized_by_an_input("PAD"))
    assert list(calls.values()) == [1, 1]
    assert "PAD" in calls


def test_a_shape_that_is_known_ahead_runs_natively():
    graph = LiteBuilder()
    x = graph.input("x", [2, 3])
    shape = graph.node("SHAPE", [x], graph.tensor("shape", [2], "int32"), "Shape", outType=2)
    graph.node("RESHAPE", [graph.input("flat", [6]), shape], graph.output("y", [-1, -1]))
    output = first_output(execnet.run(graph.save(MODEL), fill="2", engine="native", iterations=3, full_output=True))
    assert (tuple(output.shape), output.values) == ((2, 3), [2] * 6)
    assert calls_of(compute="cpu") == {"SHAPE": 1, "RESHAPE": 1}


def loop():
    """It adds 1 to x for each step from i to n."""
    graph = LiteBuilder()

    def three(make, ending=""):
        return [make(f"x{ending}", [1]), make(f"i{ending}", [], "int32"), make(f"n{ending}", [], "int32")]

    graph.node("WHILE", three(graph.input), None, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    graph.graph.operators[0].outputs = three(graph.output, "_after")
    graph.new_subgraph()
    graph.node("LESS", three(graph.input)[1:], graph.output("goes_on", [], "bool"))
    graph.new_subgraph()
    x, i, n = three(graph.input)
    graph.node("ADD", [x, graph.constant(np.float32([1]))], graph.output("sum", [1]), "Add")
    graph.node("ADD", [i, graph.constant(np.array(1, np.int32))], graph.output("next", [], "int32"), "Add")
    graph.graph.outputs.append(n)
    return graph.save(MODEL)


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_loop_runs(engine):
    result = execnet.run(loop(), fill="x=0", engine=engine, iterations=3)
    assert [each[0].values for each in result.runs[0].outputs] == [[100]] * len(result.runs[0].outputs)
    assert any("--fill n=100" in each.text for each in result.notices)


def test_a_loop_is_profiled_with_its_body():
    profile = execnet.profile(loop(), iterations=2).runs[0].profile
    assert sorted(node.calls for node in profile.nodes) == [1, 100, 100, 101]
    assert profile.kernels_ms <= profile.profiled_ms
    assert "subgraph 1/goes_on" in [node.name for node in profile.nodes]


def test_variables_are_profiled():
    accumulator(MODEL)
    assert calls_of(compute="cpu")["ASSIGN_VARIABLE"] == 1


def test_a_fused_lstm_runs_and_its_profile_is_refused_with_the_cause(cli):
    graph = LiteBuilder()
    weights = [graph.constant(np.ones((2, 2), np.float32)) for _ in range(8)]
    biases = [graph.constant(np.ones(2, np.float32)) for _ in range(4)]
    states = [graph.tensor(name, [1, 2]) for name in "hc"]
    for state in states:
        graph.graph.tensors[state].isVariable = True
    inputs = [graph.input("x", [1, 3, 2]), *weights, -1, -1, -1, *biases, -1, -1, *states]
    graph.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, graph.output("y", [1, 3, 2]), "UnidirectionalSequenceLSTM")
    graph.save(MODEL)
    assert cli("run m.tflite -P 2").code == 0
    cli("profile m.tflite").refused(3, "fused LSTM")


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_fixed_shape_is_resized(cli, engine):
    data = np.ones((4, 8), np.float32)
    result = execnet.run(dense_layers(MODEL, 1), shape="x=4x8", data=data, expect=data / 2, engine=engine)
    result.raise_for_status()
    assert tuple(first_output(result).shape) == (4, 8)
    cli("run m.tflite -s x=1x4x8").refused(2, "but the model takes")


def test_both_sides_are_resized(monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    result = execnet.compare(dense_layers(Path("a.tflite"), 1), dense_layers(MODEL, 1), shape="4x8", threads=1)
    assert [tuple(run.inputs[0].shape) for run in result.runs] == [(4, 8)] * 2


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_layer_that_xnnpack_refuses_names_the_cure(cli, engine):
    graph = LiteBuilder()
    inputs = [graph.input("x", [1, 2], "int8", (1, 0)), graph.constant(np.ones((2, 2), np.int8), (1, 0)), -1]
    graph.node("FULLY_CONNECTED", inputs, graph.output("y", [1, 2], "int8", (1e-3, 0)), "FullyConnected")
    cli("run", graph.save(MODEL), "--engine", engine).refused(3, "add -c cpu")
    assert cli("run m.tflite -c cpu --engine", engine).code == 0


@pytest.mark.parametrize("padding", [b"", b"\0\0"])
def test_a_bundle_lists_its_models(cli, padding):
    Path("face.task").write_bytes(padding)
    with zipfile.ZipFile("face.task", "a") as bundle:
        for name in ("detector.tflite", "geometry.binarypb", "landmarks.tflite"):
            bundle.writestr(name, "")
    cli("run face.task").refused(2, "is a bundle, not a model. It holds detector.tflite, landmarks.tflite.")
