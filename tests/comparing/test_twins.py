"""Pairing the tensors of an ONNX model with those of its .tflite twin, where the shapes cannot tell."""

from pathlib import Path

import numpy as np
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder

import execnet_bench as execnet
from execnet_bench.tensors.spec import Spec
from execnet_bench.workload.counterparts import counterparts

pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
from tflite_graphs import LiteBuilder


@pytest.fixture(autouse=True)
def one_round(monkeypatch):
    keep_children_in_process(monkeypatch)
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)


def agreeing(graph, lite, order=1):
    models = graph.save(Path("m.onnx")), lite.save(Path("m.tflite"))
    result = execnet.compare(*models[::order], max_abs_error=1e-4, threads=1)
    assert {check.held for check in result.checks} == {True}
    assert "paired-by-order" not in [each.code for each in result.notices]
    return result.report()


def test_outputs_of_one_shape_are_paired_by_their_values():
    graph, lite = Builder(), LiteBuilder()
    x, a = graph.input("x", [1, 8]), lite.input("a", [1, 8])
    for name in ("Tanh", "Neg"):
        graph.output(name, graph.node(name, x), [1, 8])
    for name, kind in (("first", "NEG"), ("second", "TANH")):
        lite.node(kind, [a], lite.output(name, [1, 8]))
    assert "Tanh = second (by values)" in agreeing(graph, lite)


@pytest.mark.parametrize(("rank", "order"), [(3, 1), (4, 1), (4, -1), (5, 1)])
def test_a_cube_is_transposed_on_the_way_in_and_out(rank, order):
    graph, lite, shape = Builder(), LiteBuilder(), [1] + [4] * (rank - 1)
    weights = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    graph.output("y", graph.node("Conv", graph.input("x", shape), weights.reshape(4, 4, *[1] * (rank - 2))), shape)
    a, b, strides = lite.input("a", shape), lite.output("b", shape), {"strideW": 1, "strideH": 1}
    constants = [lite.constant(weights[:, None, None]), lite.constant(np.zeros(4, np.float32))]
    if rank == 3:
        wide = lite.node("RESHAPE", [a, lite.constant(np.int32([1, 1, 4, 4]))], lite.tensor("wide", [1, 1, 4, 4]))
        mixed = lite.node("CONV_2D", [wide, *constants], lite.tensor("mixed", [1, 1, 4, 4]), "Conv2D", **strides)
        lite.node("RESHAPE", [mixed, lite.constant(np.int32(shape))], b)
    elif rank == 4:
        lite.node("CONV_2D", [a, *constants], b, "Conv2D", **strides)
    else:
        lite.node("CONV_3D", [a, lite.constant(weights.T[None, None, None])], b, "Conv3D", strideD=1, **strides)
    assert agreeing(graph, lite, order).count("by shape, transposed") == 2


@pytest.mark.parametrize(
    ("source", "target", "axes"),
    [((1, 80, 300), (1, 300, 80), (0, 2, 1)), ((3, 8, 9), (8, 9, 3), (1, 2, 0)), ((1, 8, 8, 8), (1, 8, 8, 8), None)],
)
def test_without_evidence_the_shapes_decide(source, target, axes):
    (pair,) = counterparts(
        [Spec("a", "float32", source)], [Spec("b", "float32", target)], {}, lambda _: 0, by_shape=True
    )
    assert pair.axes == axes
