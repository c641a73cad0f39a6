import os
from pathlib import Path

import build_models
import needs
import numpy as np
import onnx
import onnxruntime
import pytest
import threadpoolctl
from graphs import Builder
from onnx import helper
from support import answer, plain_run, scaling, with_external_data

import execnet_bench as execnet
from execnet_bench.runtimes.onnx.reader import read_graph


def test_functions_that_differ_by_their_overload_are_kept_apart():
    graph = Builder()
    graph.output("y", graph.node("f", graph.input("x", [1]), domain="local"))
    graph.graph.node[0].overload = "first"
    model = graph.model()
    for overload, operator in (("first", "Neg"), ("second", "Abs")):
        body = [helper.make_node(operator, ["a"], ["b"])]
        model.functions.append(
            helper.make_function("local", "f", ["a"], ["b"], body, model.opset_import, overload=overload)
        )
    onnx.save(model, "m.onnx")
    assert read_graph(Path("m.onnx")).operators == {"Neg": 1, "Identity": 1}


def test_the_reader_agrees_with_onnx_on_real_files(minilm):
    def operators(graph):
        for node in graph.node:
            yield node.op_type
            for attribute in (each for each in node.attribute if each.HasField("g")):
                yield from operators(attribute.g)

    paths = [minilm, *(path for module in (onnx, onnxruntime) for path in Path(module.__file__).parent.rglob("*.onnx"))]
    assert len(paths) > 10
    for path in paths[:: 1 + len(paths) // 300]:
        ours, theirs = read_graph(path), onnx.load(path)
        weights = {each.name: tuple(each.dims) for each in theirs.graph.initializer}
        assert [spec.name for spec in ours.inputs] == [e.name for e in theirs.graph.input if e.name not in weights], (
            path
        )
        assert [spec.name for spec in ours.outputs] == [each.name for each in theirs.graph.output], path
        assert {name: ours.constants[name].shape for name in weights} == weights, path
        if not theirs.functions:
            assert sorted(name.rpartition(".")[2] for name in ours.operators.elements()) == sorted(
                operators(theirs.graph)
            )
        for spec, value in zip(ours.outputs, theirs.graph.output, strict=True):
            fixed = [dim.dim_value if dim.HasField("dim_value") else None for dim in value.type.tensor_type.shape.dim]
            assert spec.containers or [dim if isinstance(dim, int) else None for dim in spec.shape or ()] == fixed, path


def test_external_data_is_found_through_a_link_and_hashed():
    model = with_external_data(scaling(3, name="folder/m.onnx"))
    Path("link.onnx").symlink_to(model)
    before = execnet.inspect("link.onnx").sha256
    assert answer("link.onnx") == 3
    Path("folder/weights.bin").write_bytes(np.float32(4).tobytes())
    assert answer(model) == 4
    assert execnet.inspect(model).sha256 != before
    os.remove("folder/weights.bin")
    with pytest.raises(execnet.UsageError, match=r"weights\.bin, which is missing"):
        answer(model)


def test_an_ort_file_runs():
    execnet.run(scaling(3), save_optimized_model="m.ort")
    assert (Path("m.ort").read_bytes()[4:8], answer("m.ort")) == (b"ORTM", 3)


def test_the_bundled_models_are_what_their_script_builds(tmp_path):
    with threadpoolctl.threadpool_limits(1):  # its matrices are too small to share out
        build_models.build(tmp_path)
    for name in ("encoder.onnx", "stream.onnx"):
        assert onnx.load(name).graph == onnx.load(needs.ROOT / "models" / name).graph
    seven = {"pixels": np.loadtxt("digit-7.txt", np.float32)[None]}
    np.testing.assert_allclose(
        plain_run("digits.onnx", seven), plain_run(needs.ROOT / "models/digits.onnx", seven), atol=0.01
    )
