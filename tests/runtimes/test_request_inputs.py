"""Inputs that come with their requests, on every engine and in any order of shapes."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import needs
import numpy as np
import pytest
from graphs import Builder
from support import identity, lookup, scaling

from execnet_bench import ModelError, Settings
from execnet_bench.measuring.concurrency import Concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.schedule.engine import Request


@pytest.fixture(params=["python", "native"])
def engine(request):
    if request.param == "native":
        needs.native_engine()
    return request.param


@pytest.fixture
def lite():
    pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    return pytest.importorskip("tflite_graphs")


@contextmanager
def memory_of(path, engine="python"):
    model = LoadedModel(Subject.of(str(path), Settings.of(threads=1)))
    model.workload = replace(model.workload, binds_ahead=False)
    model.prepare(Concurrency(), 1)
    model.load(engine)
    try:
        yield model.memories[0]
    finally:
        model.close()


def outputs(memory, values):
    return memory.execute(Request(keep_outputs=True, inputs=values)).outputs


def test_shapes_may_come_in_any_order(engine):
    sets = [{"x": np.arange(size, dtype="f") + at} for at, size in enumerate([2, 2, 2, 2, 5, 0, 0, 0, 2, 5, 5, 1])]
    with memory_of(scaling(shape=["n"]), engine) as memory:
        found = [outputs(memory, each) for each in sets] + [each.outputs for each in memory.answer_all(sets)]
    assert [each["y"].tolist() for each in found] == [(each["x"] * 2).tolist() for each in sets] * 2


def test_the_values_may_decide_the_shape_of_an_output(engine):
    graph = Builder()
    graph.output("y", graph.node("NonZero", graph.input("x", [3])), [1, "n"], np.int64)
    rows = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]]
    with memory_of(graph.save(Path("m.onnx")), engine) as memory:
        answers = memory.answer_all([{"x": np.float32(row)} for row in rows])
    assert [each.outputs["y"][0].tolist() for each in answers] == [np.flatnonzero(row).tolist() for row in rows]
    assert all(0 < each.start_ns <= each.end_ns for each in answers)


def test_a_failure_takes_only_its_own_place(engine):
    with memory_of(lookup(), engine) as memory:
        answers = memory.answer_all([{"index": np.array([index])} for index in (0, 1, 0, 7, 1, 7, 7, 0)])
    found = [type(each) if isinstance(each, Exception) else each.outputs["y"][0] for each in answers]
    assert found == [10, 20, 10, ModelError, 20, ModelError, ModelError, 10]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype="f")[::2],
        np.frombuffer(bytes(range(12)), np.int32),
        np.arange(6, dtype="f").reshape(2, 3).T,
        np.array(2.5),
        np.array([1, -2, 3], ml_dtypes.int4),
        np.array([1, -2, 3], ml_dtypes.bfloat16),
    ],
    ids=["strided", "read-only", "transposed", "scalar", "int4", "bfloat16"],
)
def test_any_kind_of_array_arrives_whole(engine, array):
    if array.dtype == ml_dtypes.int4:
        graph = Builder(21)
        graph.output("y", graph.node("DequantizeLinear", graph.input("x", [3], array.dtype), np.float32(1)), [3])
        model = graph.save(Path("m.onnx"))
    else:
        model = identity(array.shape, array.dtype)
    with memory_of(model, engine) as memory:
        assert [each.outputs["y"].tolist() for each in memory.answer_all([{"x": array}] * 4)] == [array.tolist()] * 4


def test_litert_resizes_and_sees_new_values_in_the_same_dictionary(lite, capfd):
    values = {}
    with memory_of(lite.dense_layers(Path("m.tflite"), 1, 2, batch=-1)) as memory:
        for at, batch in enumerate([1, 3, 3, 1, 200, 2]):
            values["x"] = np.full((batch, 2), at, "f")
            assert outputs(memory, values)["y"].tolist() == [[at / 2] * 2] * batch
    assert capfd.readouterr().err == ""


def test_litert_goes_on_after_shapes_that_do_not_fit(lite, capfd):
    graph = lite.LiteBuilder()
    graph.node("ADD", [graph.input("a", [-1]), graph.input("b", [-1])], graph.output("y", [-1]), "Add")
    sizes = [(2, 2), (2, 3), (2, 2), (4, 3), (4, 3), (3, 3)]
    with memory_of(graph.save(Path("m.tflite"))) as memory:
        answers = memory.answer_all([{"a": np.ones(a, "f"), "b": np.ones(b, "f")} for a, b in sizes])
    found = [type(each) if isinstance(each, Exception) else each.outputs["y"].tolist() for each in answers]
    assert found == [[2, 2], ModelError, [2, 2], ModelError, ModelError, [2, 2, 2]]
    assert capfd.readouterr().err == ""
