"""Outputs that no node computes, or that stand twice, are those of a plain loop on every engine and in every mode."""

from pathlib import Path

import needs
import numpy as np
import onnx
import pytest
from graphs import Builder
from support import plain_run

import execnet_bench as execnet

KINDS = ["an input", "a constant", "a copy of an input", "one tensor under two names", "one name twice"]
CONSTANT = np.array([7, 8, 9], np.float32)


@pytest.fixture(params=["python", "native"])
def engine(request):
    if request.param == "native":
        needs.native_engine()
    return request.param


@pytest.fixture(params=[{}, {"workers": 2}, {"mode": "futures"}], ids=["sync", "pool", "futures"])
def mode(request):
    return request.param


def input_sets(count):
    return [{"x": np.full(3, number + 1, np.float32)} for number in range(count)]


def onnx_model(kind):
    graph = Builder()
    doubled = graph.node("Add", graph.input("x", [3]), "x")
    graph.output("y", doubled, [3])
    listed = {"an input": "x", "a constant": graph.constant(CONSTANT), "one name twice": "y"}
    if kind in listed:
        graph.graph.output.append(onnx.helper.make_tensor_value_info(listed[kind], onnx.TensorProto.FLOAT, [3]))
    else:
        graph.output("z", "x" if kind == "a copy of an input" else doubled, [3])
    return graph.save(Path("m.onnx")), [each.name for each in graph.graph.output]


@pytest.mark.parametrize("count", [3, 80])
@pytest.mark.parametrize("kind", KINDS)
def test_onnx(kind, count, engine, mode):
    (path, names), sets = onnx_model(kind), input_sets(count)
    expected = [dict(zip(names, plain_run(path, each), strict=True)) for each in sets]
    result = execnet.run(path, data=sets, expect=expected, iterations=2 * count, engine=engine, **mode)
    result.raise_for_status()
    assert len(result.checks) == len(set(names))


def litert_model(kind):
    """Also gives what its outputs are for an input."""
    from tflite_graphs import LiteBuilder

    graph = LiteBuilder()
    x = graph.input("x", [3])
    y = graph.node("ADD", [x, x], graph.output("y", [3]), "Add")
    if kind == "a copy of an input":
        graph.node("RESHAPE", [x, graph.constant(np.array([3], np.int32))], graph.output("z", [3]))
        return graph.save(Path("m.tflite")), lambda value: {"y": 2 * value, "z": value}
    graph.graph.outputs.append({"an input": x, "a constant": graph.constant(CONSTANT)}.get(kind, y))
    if kind == "one tensor under two names":
        graph.sign("serving_default", {"x": x}, {"z": y, "y": y})

    def outputs(value):
        return {"y": 2 * value} | {"an input": {"x": value}, "a constant": {"constant_1": CONSTANT}}.get(kind, {})

    return graph.save(Path("m.tflite")), outputs


@pytest.mark.parametrize("kind", KINDS)
def test_litert(kind, engine, mode):
    pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    (path, outputs), sets = litert_model(kind), input_sets(3)
    expected = [outputs(each["x"]) for each in sets]
    result = execnet.run(path, data=sets, expect=expected, iterations=6, engine=engine, **mode)
    result.raise_for_status()
    assert len(result.checks) == len(expected[0])
