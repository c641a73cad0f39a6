""".tflite models on LiteRT."""

import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder, layers
from hypothesis import given
from hypothesis import strategies as st
from repositories import edit, gated
from support import commit, git, spawned

import execnet_bench as execnet
from execnet_bench.runtimes.litert import LiteRt

Interpreter = pytest.importorskip(
    "ai_edge_litert.interpreter", reason="LiteRT has no build for this Python"
).Interpreter
from tflite_graphs import LiteBuilder, accumulator, dense_layers  # noqa: E402

MODEL = Path("m.tflite")
QUICK = {"threads": 1, "tolerance": "900%"}


def plain_run(path, value):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], value)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def values_of(result):
    run = result.runs[0]
    return [run.outputs[at][0].values for _, at in sorted(zip(run.samples.id, run.samples.output, strict=True))]


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("engine", ["python", "native"])
@pytest.mark.parametrize("mode", ["sync", "pool", "futures"])
def test_outputs_equal_a_plain_interpreters(dtype, engine, mode):
    sets = [np.random.default_rng(seed).uniform(0, 100, (1, 8)).astype(dtype) for seed in range(3)]
    expected = [plain_run(dense_layers(MODEL, 2, dtype=dtype), each) for each in sets]
    result = execnet.run(MODEL, data=sets, expect=expected, iterations=9, mode=mode, engine=engine, rtol=0, atol=0)
    result.raise_for_status()
    assert result.runs[0].nodes_by_provider == {"XNNPACK": 2, "built-in kernels": 0}
    assert mode == "sync" or result.runs[0].scheduler == engine


def test_the_file_is_known_by_its_content_and_litert_stays_quiet():
    done = spawned("bench", dense_layers(Path("m.bin"), 2), "-I 50 --cold 1 --json -")
    assert done.code == 0
    assert "INFO" not in done.err
    assert done.json["runs"][0]["cold"]["total_ms"] > 0
    assert "litert" in done.json["versions"]


def test_without_the_extra_the_error_gives_the_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    cli("run", dense_layers(MODEL, 1)).refused(2, "pip install ai-edge-litert")


def test_quantized_tensors_use_their_own_scale(cli):
    result = execnet.run(
        dense_layers(MODEL, 1, 2, "int8"), data=[1.0, -0.5], quantize_input=True, dequantize_output=True
    )
    assert values_of(result) == [[0.5, -0.25]]
    assert "scale 0.015625, zero point -8" in cli("inspect", MODEL).out


@pytest.mark.parametrize("engine", ["python", "native"])
def test_a_free_dimension_is_resized(engine):
    result = execnet.run(dense_layers(MODEL, 1, batch=-1), shape="5x8", fill="ones", engine=engine, full_output=True)
    assert values_of(result) == [[0.5] * 40]


def test_input_sets_may_differ_in_shape():
    result = execnet.run(dense_layers(MODEL, 1, 2, batch=-1), data=[np.ones((1, 2)), np.ones((2, 2))], iterations=3)
    assert values_of(result) == [[0.5] * 2, [0.5] * 4, [0.5] * 2]


def two_signatures():
    graph = LiteBuilder()
    for key, kind in (("negate", "NEG"), ("serving_default", "ABS")):
        x = graph.input(f"{key}_x:0", [1])
        graph.sign(key, {"x": x}, {"y": graph.node(kind, [x], graph.output("Call:0", [1]))})
        if key == "negate":
            graph.new_subgraph()
    return graph.save(MODEL)


@pytest.mark.parametrize("engine", ["python", "native"])
def test_signatures_and_both_kinds_of_name(cli, engine):
    result = execnet.run(two_signatures(), fill="x=3", engine=engine)
    assert values_of(result) == [[3]]
    assert result.notices[0].code == "several-signatures"
    assert values_of(execnet.run(MODEL, signature="negate", fill="negate_x:0=3", engine=engine)) == [[-3]]
    cli("run m.tflite --signature negat").refused(2, "Did you mean 'negate'?")


def test_indexes_stay_inside_their_table():
    graph = LiteBuilder()
    table = graph.constant(np.float32([[1], [2], [3]]))
    graph.node("GATHER", [table, graph.input("a", [99], "int32")], graph.output("y", [99, 1]), "Gather")
    assert set(values_of(execnet.run(graph.save(MODEL), full_output=True))[0]) == {1, 2, 3}


def test_variables_start_afresh_or_last_for_a_sequence():
    result = execnet.run(accumulator(MODEL), fill="2", iterations=4, workers=2)
    assert values_of(result) == [[2]] * 4
    assert result.notices[0].code == "variables-reset"
    assert values_of(execnet.run(MODEL, fill="2", steps=3, iterations=6)) == [[2], [4], [6]] * 2
    assert sorted(values_of(execnet.run(MODEL, fill="2", steps=2, streams=3, workers=2))) == [[2]] * 3 + [[4]] * 3


@pytest.mark.parametrize(("flag", "nodes"), [("cpu", {"built-in kernels": 3}), ("reference", {"reference kernels": 3})])
def test_xnnpack_can_be_turned_off(flag, nodes):
    result = execnet.profile(dense_layers(MODEL, 3), compute=flag, iterations=2)
    assert result.runs[0].nodes_by_provider == nodes
    assert {node.name for node in result.runs[0].profile.nodes} == {"layer_0", "layer_1", "y"}


def test_what_the_native_engine_cannot_serve_has_one_exit_code(cli):
    model = dense_layers(MODEL, 1)
    cli("run", model, "--feed y=x --engine native").refused(3, "carry state")
    cli("profile", model, "--feed y=x").refused(3, "carry state")


def test_a_profile_has_xnnpacks_operators():
    operators = execnet.profile(dense_layers(MODEL, 3, 256), iterations=4).runs[0].profile.operators
    assert [(each.calls, each.provider) for each in operators if "Fully Connected" in each.name] == [(3, "XNNPACK")]


@needs.linux
@pytest.mark.parametrize("engine", ["python", "native"])
def test_threads_are_started(engine):
    from execnet_bench.measuring.concurrency import Concurrency
    from execnet_bench.measuring.loaded_model import LoadedModel
    from execnet_bench.measuring.subject import Subject

    model = LoadedModel(Subject.of(str(dense_layers(MODEL, 1)), execnet.Settings.of(threads=4)))
    model.prepare(Concurrency(), 1)
    before = {path.name for path in Path("/proc/self/task").iterdir()}
    model.load(engine)
    started = {path.name for path in Path("/proc/self/task").iterdir()} - before
    model.close()
    assert len(started) == 3


@needs.linux
def test_an_external_delegate_gets_its_options_and_its_nodes_are_counted():
    source = Path(__file__).with_name("delegate.c")
    subprocess.run([needs.program("gcc"), "-shared", "-fPIC", "-o", "libarmnnDelegate.so", source], check=True)
    command = "run", dense_layers(MODEL, 3), "-N -b libarmnnDelegate.so --provider-option"
    nodes = spawned(*command, "take=first --json -").json["runs"][0]["nodes_by_provider"]
    assert nodes == {"libarmnnDelegate.so": 1, "XNNPACK": 2, "built-in kernels": 0}
    assert Path("options.txt").read_text() == "take=first\n"
    spawned(*command, "take=none").refused(3, "takes none of the model's 3 nodes")
    spawned(*command, "take=first --no-fallback").refused(3, "takes only 1")
    assert spawned("armnn -c GpuAcc,CpuAcc -T delegate -b . -m m.tflite").code == 0
    assert Path("options.txt").read_text() == "backends=GpuAcc,CpuAcc\n"


@pytest.mark.parametrize(
    "flags", ["--optimization-level none", "--no-spinning", "-c cuda", "--provider-option a=b", "--device 0"]
)
def test_an_option_that_means_nothing_is_an_error(cli, flags):
    cli("run", dense_layers(MODEL, 1), flags).refused(2, ".tflite model")


def test_an_unknown_operator_is_named(cli):
    graph = LiteBuilder()
    graph.node("Landmarks", [graph.input("x", [-1])], graph.output("y", [1]))
    cli("run", graph.save(MODEL)).refused(3, "custom operator Landmarks")


@pytest.mark.parametrize("share", [0.004, 0.1, 0.5, 0.99])
def test_a_cut_off_file_gets_one_error(cli, share):
    data = dense_layers(MODEL, 2).read_bytes()
    MODEL.write_bytes(data[: round(len(data) * share)])
    cli("run m.tflite").refused(2, "damaged")


@given(st.integers(8, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(place, value):
    data = bytearray(two_signatures().read_bytes())
    data[8 + place % (len(data) - 8)] = value
    MODEL.write_bytes(data)
    try:
        assert LiteRt().read_graph(MODEL) is not None
    except execnet.UsageError as error:
        assert "m.tflite" in str(error)


def pictures(dtype="float32", outputs=("b",)):
    """The same mixing of three channels, as ONNX in NCHW and as .tflite in NHWC."""
    weights = np.float32([[0.5, 0.25, 0], [0, -0.5, 0.25]])
    graph = Builder()
    mixed = graph.node("Conv", graph.input("image", [1, 3, 4, 5]), weights[:, :, None, None])
    graph.output("mixed", mixed, [1, 2, 4, 5])
    lite, scaling = LiteBuilder(), None if dtype == "float32" else (1 / 100, 0)
    kernel = weights * 100 if scaling else weights
    constants = (
        lite.constant(kernel[:, None, None].astype(dtype), scaling),
        lite.constant(np.zeros(2, "int32" if scaling else dtype), scaling and (1e-4, 0)),
    )
    x = lite.input("a", [1, 4, 5, 3], dtype, scaling)
    for name in outputs:
        lite.node(
            "CONV_2D", [x, *constants], lite.output(name, [1, 4, 5, 2], dtype, scaling), "Conv2D", strideW=1, strideH=1
        )
    return graph.save(Path("m.onnx")), lite.save(MODEL)


@pytest.mark.parametrize(("dtype", "order", "error"), [("float32", 1, 1e-6), ("int8", 1, 0.01), ("int8", -1, 0.01)])
def test_across_runtimes_both_get_the_same_values(dtype, order, error):
    result = execnet.compare(*pictures(dtype)[::order], max_abs_error=error, **QUICK)
    assert [check.held for check in result.checks] == [True]
    if order == 1:
        assert "image = a (by shape, transposed from NCHW to NHWC" in result.report()
        assert ("dequantized" in result.report()) == (dtype == "int8")


def test_an_ambiguous_pairing_still_compares_speed_and_can_be_settled():
    result = execnet.compare(*pictures(outputs=("b", "c")), max_abs_error=1, **QUICK)
    assert result.comparisons[0].ratio
    assert result.checks[0].held is False
    assert "unpaired-outputs" in [each.code for each in result.notices]
    assert execnet.compare("m.onnx", MODEL, pair="mixed=c", max_abs_error=1e-6, **QUICK).checks[0].held
    result = execnet.compare("m.onnx", dense_layers(MODEL, 1), **QUICK)
    assert result.comparisons[0].agreement == []
    assert "unpaired-inputs" in [each.code for each in result.notices]


def test_layers_see_through_a_quantized_tflite():
    models = dense_layers(Path("a.tflite"), 3), dense_layers(MODEL, 3, dtype="int8")
    (found,) = execnet.compare(*models, layers=True, **QUICK).layers
    assert [each.tensor for each in found.tensors] == ["layer_0", "layer_1", "y"]
    assert 40 > found.tensors[0].snr_db > found.tensors[2].snr_db > 10


def test_a_gate_in_git_catches_a_slower_model(cli):
    git("init", "-b", "main")
    assert cli("gate --init", dense_layers(MODEL, 1, 256), "--threads 1 --budget 1h").code == 0
    commit()
    assert cli("gate").code == 0
    dense_layers(MODEL, 40, 256)
    done = cli("gate")
    assert done.code == 1
    assert "39 nodes were added" in done.out


def test_a_sweep_prints_code_that_runs(monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    result = execnet.sweep(dense_layers(MODEL, 2, 256), {"provider": ["reference", "xnnpack"]}, threads=1, budget="2s")
    names = {}
    exec(result.sweep.python, names)
    assert names["session"].get_input_details()[0]["name"] == "x"


def test_executenetworks_flags(cli):
    Path("x.txt").write_text("56 24")
    command = "armnn -m", dense_layers(MODEL, 1, 2, "int8"), "-f tflite-binary -d x.txt"
    done = cli(*command, "-c CpuAcc -y qasymms8 -z qsymms8 -D -A")
    assert "x, [1,2], QAsymmS8 Quantization Offset: -8 Quantization scale: 0.015625" in done.out
    assert done.code == 0
    assert done.out.count("\ny: 24 8 \n") == 2
    assert done.out.endswith("square error: 0\n")
    assert "\ny: 0.500000 0.250000 \n" in cli(*command, "-c CpuRef -l").out
    assert cli(*command, "-c CpuAcc -T tflite -w y.txt -p -v").code == 0
    assert Path("y.txt").read_text() == "24 8 "
    assert "Fatal: input-type says float, but 'x' is int8" in cli(*command, "-c CpuAcc -y float").out
    assert "Fatal: Invalid tflite-executor" in cli(*command, "-c CpuAcc -T other").out
    Path("x.txt").write_text("3")
    outputs = [cli("armnn -c CpuAcc -d x.txt -m", two_signatures(), f"-x {number}").out for number in (0, 1, 2)]
    assert ["Call:0: -3.0" in outputs[0], "Call:0: 3.0" in outputs[1], "no signature or subgraph" in outputs[2]] == [
        True
    ] * 3


def test_an_onnx_model_that_becomes_a_tflite_is_compared_with_it(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    keep_children_in_process(monkeypatch)
    gated(cli, layers(Path("m.onnx"), 2, 8), "--threads 1")
    Path("m.onnx").unlink()
    edit('model = "m.onnx"', f'model = "{dense_layers(MODEL, 2)}"')
    result = cli("gate --json -").json
    assert [run["model"]["source"] for run in result["runs"]] == ["git:main:m.onnx", "m.tflite"]
    assert result["comparisons"][0]["ratio"] > 0
