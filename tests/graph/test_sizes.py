"""Sizes follow from the graph and the files beside it, or a warning says that they were assumed."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Builder
from support import decoder, looping, picture, saved_with_output

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.runtimes.onnx.python_memory import BindingMemory
from execnet_bench.support.errors import OutOfMemory


def planned(model, **options):
    workload = LoadedModel(Subject.of(str(model), execnet.Settings.of(**options))).workload
    return workload.sets[0], {each.code: each.text for each in workload.notices}


def notices_of(done):
    return {each["code"]: each["text"] for each in done.json["notices"]}


def shapes(model, **options):
    return [value.shape for value in planned(model, **options)[0].values()]


def test_a_trip_count_is_realistic_and_named(cli):
    assert "--fill turns=100" in notices_of(cli("run", looping(), "--json -"))["assumed-size"]
    assert cli("run loop.onnx --fill turns=5").err == ""


@pytest.mark.parametrize(
    ("operator", "slots", "count", "expected"),
    [("Resize", ["", ""], 4, [1, 3, 16, 16]), ("ConstantOfShape", None, 2, [512, 512]), ("Tile", [], 4, [1] * 4)],
)
def test_a_value_that_sets_an_outputs_size_is_named(cli, operator, slots, count, expected):
    graph = Builder()
    earlier = [] if slots is None else [graph.input("x", [1, 3, 8, 8]), *slots]
    values, notes = planned(
        saved_with_output(graph, graph.node(operator, *earlier, graph.input("n", [count], np.int64)))
    )
    assert values["n"].tolist() == expected
    assert "--fill n=" in notes["assumed-size"]
    assert cli("run m.onnx", re.search(r"--fill \S+", notes["assumed-size"])[0]).err == ""


def attention(past, head_size=16):
    graph = Builder()
    x = graph.input("x", ["b", "s", 32])
    query, key, value = (graph.node("MatMul", x, graph.weights(32, width)) for width in (64, 32, 32))
    cache = [graph.input(name, ["b", 2, past, head_size]) for name in "kv"]
    lengths = graph.input("a", ["b"], np.int32), graph.input("t", [], np.int32)
    out = graph.node(
        "GroupQueryAttention", query, key, value, *cache, *lengths, domain="com.microsoft", num_heads=4, kv_num_heads=2
    )
    graph.graph.node[-1].output.extend(["k2", "v2"])
    return saved_with_output(graph, out)


def test_attention_gets_the_lengths_of_its_past(cli):
    values, _ = planned(attention("p"), dim="p=4096")
    assert (values["a"].tolist(), values["t"].tolist(), values["x"].shape[1]) == ([4096], 4097, 1)
    assert cli("run m.onnx --dim p=4096").code == 0
    values, _ = planned(attention(4096), dim="s=1")
    assert (values["a"].tolist(), values["t"].tolist()) == ([4096], 4097)


def test_a_head_size_follows_from_the_weights():
    values, notes = planned(attention("p", "kv_cache_dim"))
    assert values["k"].shape == (1, 2, 0, 16)
    assert "kv_cache_dim" not in str(notes)


@pytest.mark.parametrize(
    "total", ["total_sequence_length", "past_sequence_length + sequence_length", "past_sequence_length + 1"]
)
def test_sizes_are_derived_in_both_directions(cli, total):
    model = onnx.load(decoder())
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = total
    onnx.save(model, "m.onnx")
    assert shapes("m.onnx", dim=[f"{total}=2048", "sequence_length=1"])[3] == (1, 1, 2047, 8)
    assert shapes("m.onnx", dim=[f"{total}=20", "past_sequence_length=15"])[0] == (1, 5)
    assert shapes("m.onnx", dim=f"{total}=20")[0] == (1, 20)
    assert shapes("m.onnx", dim="past_sequence_length=15")[:2] == [(1, 1), (1, 16)]
    cli("run m.onnx --dim sequence_length=9 --dim", shlex.quote(f"{total}=3")).refused(
        2, "No size of 'past_sequence_length'"
    )


def test_inputs_that_meet_in_an_operator_agree():
    graph = Builder()
    product = graph.node("MatMul", graph.input("a", [4, 2, "?"]), graph.input("b", [7, 3]))
    assert shapes(saved_with_output(graph, graph.node("Add", product, 1.0)))[0] == (4, 2, 7)


def merged_decoder():
    graph = Builder()
    graph.input("input_ids", ["batch_size", "decoder_sequence_length"], np.int64)
    states = graph.input("encoder_hidden_states", ["batch_size", "encoder_sequence_length / 2", 8])
    graph.input("past_key_values.0.decoder.key", ["batch_size", 2, "past_decoder_sequence_length", 4])
    graph.input("past_key_values.0.encoder.key", ["batch_size", 2, "encoder_sequence_length_out", 4])
    branches = {name: Builder() for name in ("then_branch", "else_branch")}
    for name, branch in branches.items():
        branch.output(name, states)
    switch = graph.input("use_cache_branch", [1], bool)
    return saved_with_output(
        graph, graph.node("If", switch, **{name: branch.graph for name, branch in branches.items()})
    )


def test_a_merged_decoder_with_a_past_takes_the_cached_branch():
    values, notes = planned(merged_decoder(), dim="past_decoder_sequence_length=200")
    assert [each.shape for each in values.values()][:4] == [(1, 1), (1, 128, 8), (1, 2, 200, 4), (1, 2, 128, 4)]
    assert values["use_cache_branch"].all()
    assert "--dim 'encoder_sequence_length / 2=128'" in notes["assumed-size"]
    assert not planned("m.onnx")[0]["use_cache_branch"].any()


def test_a_config_gives_whispers_encoder_length():
    Path("config.json").write_text(json.dumps({"max_source_positions": 1500}))
    values, notes = planned(merged_decoder())
    assert values["encoder_hidden_states"].shape[1] == values["past_key_values.0.encoder.key"].shape[2] == 1500
    assert "encoder" not in str(notes)
    Path("config.json").write_text("{")
    assert "config.json" in planned("m.onnx")[1]["config-unreadable"]


def test_a_preprocessor_above_the_onnx_folder_gives_the_size_but_the_user_wins():
    Path("preprocessor_config.json").write_text(json.dumps({"size": {"height": 96, "width": 160}}))
    values, notes = planned(picture(3, "onnx/m.onnx"))
    assert (values["sample"].shape, notes) == ((1, 3, 96, 160), {})
    assert shapes("onnx/m.onnx", dim="height=32") == [(1, 3, 32, 160)]


def test_a_diffusion_model_gets_a_latent():
    assert shapes(picture(4, timestep=True))[0] == (1, 4, 64, 64)


def test_after_memory_runs_out_the_guess_steps_down_and_is_shown(cli, monkeypatch):
    def run(self, binding, real=BindingMemory._run):
        if self._workload.sets[0]["sample"].shape[2] > room:
            raise OutOfMemory("Memory ran out.")
        return real(self, binding)

    monkeypatch.setattr(BindingMemory, "_run", run)
    room = 200
    text = notices_of(cli("run", picture(3), "--engine python --json -"))["second-guess"]
    assert re.search("--dim height=640 --dim width=640.*memory.*--dim height=160", text)
    room = 1
    cli("run m.onnx --engine python").refused(3, "The guess was: --dim batch=1 --dim height=640")


@pytest.mark.parametrize(
    ("shape", "with_state", "transposed", "expected"),
    [
        ([10, "?", 64], False, False, (10, 1, 64)),
        (["T", "N", 64], True, False, (128, 1, 64)),
        (["batch", "length", 64], False, False, (128, 1, 64)),
        (["?", "?", "?"], False, True, (1, 128, 64)),
        (["T", 4, 64], True, False, (128, 4, 64)),
    ],
)
def test_an_operators_meaning_for_an_axis_beats_its_position_and_name(cli, shape, with_state, transposed, expected):
    graph = Builder()
    x = graph.input("x", shape)
    x = graph.node("Transpose", x, perm=[1, 0, 2]) if transposed else x
    state = ["", "", graph.input("h", ["?", "?", "?"])] if with_state else []
    model = saved_with_output(
        graph, graph.node("LSTM", x, graph.weights(1, 32, 64), graph.weights(1, 32, 8), *state, hidden_size=8)
    )
    assert shapes(model) == [expected, (1, expected[1], 8)][: 1 + with_state]
    assert "second-guess" not in notices_of(cli("run m.onnx --json -"))


@pytest.mark.parametrize("prefix", ["x", "past."])
def test_planning_is_linear_in_the_number_of_inputs(prefix):
    def calls(count):
        graph = Builder()
        for at in range(count):
            graph.output(
                f"present.{at}", graph.node("Relu", graph.input(f"{prefix}{at}", ["?", f"n{at}", 4])), ["?", "?", 4]
            )
        subject, made = Subject.of(str(graph.save(Path("m.onnx"))), execnet.Settings()), []
        sys.setprofile(lambda *_: made.append(None))
        try:
            LoadedModel(subject).planner.feed_hint()
        finally:
            sys.setprofile(None)
        return len(made)

    calls(1)
    assert calls(400) < 4.3 * calls(100)


def test_a_length_with_an_axis_of_its_own_has_one_value_for_each_row():
    graph = Builder()
    graph.output("y", graph.input("audio_signal", ["batch", 80, "time"]))
    graph.output("n", graph.input("length", ["length_dynamic_axes_1"], np.int64), None, np.int64)
    model = graph.save(Path("m.onnx"))
    assert planned(model, dim="time=50")[0]["length"].tolist() == [50]
    assert planned(model, input_tensor_shape="audio_signal=3x80x70")[0]["length"].tolist() == [70] * 3
