"""Models run with no flags, at sizes and with values that suit them."""

import shlex
from pathlib import Path

import needs
import numpy as np
import onnx
import onnxruntime
import onnxruntime.datasets
import pytest
from graphs import Builder
from support import decoder, identity, lookup, picture, saved_with_output

import execnet_bench as execnet

PIPER = "rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def fed(model, **options):
    """The inputs that it ran on, in the model's order."""
    result = execnet.run(model, save_inputs="fed", do_not_print_output=True, **options)
    assert result.exit_code == 0
    return [np.load(f"fed/set_0/{each.name}.npy") for each in result.runs[0].inputs]


def scrambled(path):
    """With input and dimension names that say nothing."""
    model = onnx.load(path)
    names = {each.name: f"v{at}q" for at, each in enumerate(model.graph.input)}
    dims = {}

    def rename(graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = names.get(value.name, value.name)
            for dim in (dim for dim in value.type.tensor_type.shape.dim if dim.dim_param):
                dim.dim_param = dims.setdefault(dim.dim_param, f"d{len(dims)}q")
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            for attribute in (each for each in node.attribute if each.HasField("g")):
                rename(attribute.g)

    rename(model.graph)
    onnx.save(model, "scrambled.onnx")
    return "scrambled.onnx"


@pytest.fixture(params=[str, scrambled], ids=["named", "scrambled"])
def disguise(request):
    return request.param


def test_minilm_gets_a_sentence(minilm, disguise):
    ids, mask, segments = fed(disguise(minilm))
    assert ids.shape == mask.shape == segments.shape == (1, 128)
    assert len(set(ids.flat)) > 100
    assert mask.all()
    assert segments.max() <= 1


def test_silero_gets_a_chunk_at_16000_hz(disguise):
    chunk, state, rate = fed(disguise(needs.silero()))
    assert (chunk.shape, state.shape, rate) == ((1, 512), (2, 1, 128), 16000)


def test_piper_gets_a_length_equal_to_its_dimension(disguise):
    phonemes, lengths, scales = fed(disguise(needs.hub_file(PIPER)))
    assert lengths.tolist() == [phonemes.shape[1]] == [128]
    assert scales.min() > 0.1


def test_iris_gives_its_map(cli):
    done = cli("run", Path(onnxruntime.datasets.get_example("logreg_iris.onnx")))
    assert done.code == 0
    assert "probabilities[0] map [3] = {0: " in done.out


def test_an_image_classifier_meets_its_published_output(cli):
    folder = Path(onnx.__file__).parent / "backend/test/data/light"
    done = cli("run", folder / "light_shufflenet.onnx", "--expect", folder / "light_shufflenet_output_0.pb")
    assert done.code == 0
    assert "gpu_0/data_0 float32 [1, 3, 224, 224]" in done.out


def test_a_decoder_gets_a_prompt_an_empty_cache_and_a_hint():
    ids, mask, positions, keys, _ = fed(decoder())
    assert (ids.shape, mask.shape, keys.shape, positions[0, -1]) == ((1, 128), (1, 128), (1, 1, 0, 8), 127)
    hint = execnet.run("decoder.onnx").notices[0]
    assert hint.code == "state-not-fed"
    assert "--feed 'present.*=past_key_values.*'" in hint.text


def test_indexes_stay_inside_a_two_row_table_behind_a_cast():
    graph = Builder()
    indexes = graph.node("Cast", graph.input("a", [64], np.int32), to=onnx.TensorProto.INT64)
    graph.output("y", graph.node("Gather", graph.weights(2, 4), indexes))
    assert set(fed(graph.save(Path("m.onnx")))[0]) == {0, 1}


def test_a_mask_is_on_so_that_compress_leaves_an_element():
    graph = Builder()
    kept = graph.node("Compress", graph.input("a", [5]), graph.input("b", [5], bool))
    graph.output("y", graph.node("Gather", kept, np.int64(0)))
    assert fed(graph.save(Path("m.onnx")))[1].all()


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_range_from_three_scalars_is_not_empty(dtype):
    graph = Builder()
    graph.output("y", graph.node("Range", *(graph.input(name, [], dtype) for name in "abc")), None, dtype)
    assert 1 < len(np.arange(*fed(graph.save(Path("m.onnx"))))) <= 1000


def test_a_divisor_is_not_near_zero():
    graph = Builder()
    graph.output("y", graph.node("Div", graph.input("a", [500]), graph.input("b", [500])))
    assert fed(graph.save(Path("m.onnx")))[1].min() >= 0.5


def test_a_convolution_gets_an_image():
    graph = Builder()
    graph.output("y", graph.node("Conv", graph.input("a", ["?"] * 4), graph.weights(4, 3, 3, 3)))
    assert fed(graph.save(Path("m.onnx")))[0].shape == (1, 3, 224, 224)


def test_an_initializer_that_is_listed_as_an_input_keeps_its_value():
    graph = Builder()
    weight = graph.input(graph.constant(np.float32([5])), [1])
    graph.output("y", graph.node("Mul", graph.input("x", [1]), weight))
    assert execnet.run(graph.save(Path("m.onnx")), fill="ones").runs[0].outputs[0][0].values == [5]


def reshaping(size):
    graph = Builder()
    graph.output("y", graph.node("Reshape", graph.input("x", [1, "sequence"]), [size]))
    return graph.save(Path("m.onnx"))


def reshaping_in_litert(size):
    pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    from tflite_graphs import LiteBuilder

    graph = LiteBuilder()
    x, shape = graph.input("x", [1, -1]), graph.constant(np.array([size], np.int32))
    graph.node("RESHAPE", [x, shape], graph.output("y", [size]))
    return graph.save(Path("m.tflite"))


@pytest.mark.parametrize("model", [reshaping, reshaping_in_litert])
@pytest.mark.parametrize("flags", ["", "-P 2", "--mode futures", "-P 2 --engine python"])
def test_a_guess_that_fails_gives_way_to_one_that_runs(cli, model, flags):
    done = cli("run", model(64), flags, "--json -")
    assert done.code == 0
    (run,) = done.json["runs"]
    assert (run["inputs"][0]["shape"], run["failed"]) == ([1, 64], 0)


def test_inspect_says_that_it_has_not_tried_its_guesses(cli):
    assert "not tried" in cli("inspect", reshaping(64)).out
    assert "not tried" not in cli("inspect m.onnx --dim sequence=64 --fill ones").out


def test_with_no_working_guess_the_error_names_the_input_and_the_flag(cli):
    cli("run", reshaping(1234)).refused(3, "input 'x'", "-s x=SHAPE")


def test_what_the_user_gave_is_never_overridden(cli):
    cli("run", reshaping(77), "--dim sequence=5").refused(3, "Reshape")
    cli("run", lookup(), "--fill 9").refused(3, "Gather")


def test_the_printed_guesses_reproduce_the_inputs(cli):
    def fingerprint(flags=""):
        return cli("run example:encoder --json -", flags).json["runs"][0]["workload_sha256"]

    guesses = cli("run example:encoder --json -").json["runs"][0]["guesses"]
    assert fingerprint() == fingerprint(shlex.join(guesses)) != fingerprint("--seed 1")


def test_a_shape_that_cannot_fit_is_refused(cli):
    cli("run", identity(["a", "b"]), "-s 1000000x100000000").refused(2, "would take", "--dim or -s")


def test_inspect_shows_the_model_and_the_guesses(cli):
    found = cli("inspect example:digits --json -").json
    assert (found["parameters"], found["operators"]["Gemm"], found["opsets"]) == (2410, 2, {"ai.onnx": 17})
    assert "--dim sequence=128" in cli("inspect example:encoder").out


@pytest.mark.parametrize("command", ["run", "bench -I 3", "profile -I 2"])
def test_an_empty_output_draws_a_warning(cli, command):
    graph = Builder()
    limits = np.int64([10]), np.float32([0.5]), np.float32([2])
    kept = graph.node("NonMaxSuppression", graph.input("boxes", [1, 9, 4]), graph.input("scores", [1, 1, 9]), *limits)
    graph.output("found", kept, ["n", 3], np.int64)
    notices = cli(command, graph.save(Path("m.onnx")), "--json -").json["notices"]
    assert any(each["code"] == "empty-output" and "'found'" in each["text"] for each in notices)


def test_an_empty_input_draws_a_warning(cli):
    notices = cli("run", identity([1, "n"]), "--dim n=0 --json -").json["notices"]
    assert any(each["code"] == "empty-input" and "'x'" in each["text"] for each in notices)


def test_a_string_that_is_cast_to_a_number_gets_digits():
    graph = Builder()
    result = execnet.run(saved_with_output(graph, graph.node("Cast", graph.input("x", [2], object), to=1)))
    assert result.runs[0].outputs[0][0].values == [42, 42]


@pytest.mark.parametrize("flag", ["--fill mask=zeros", "--dim n=0"])
def test_a_users_value_that_breaks_the_model_is_named(cli, flag):
    graph = Builder()
    kept = graph.node("Compress", graph.input("a", ["n"]), graph.input("mask", ["n"], bool))
    done = cli("run", saved_with_output(graph, graph.node("Gather", kept, np.int64(0))), flag)
    done.refused(3, f"The model runs without {flag},")
    assert "No guess" not in done.err


def test_results_with_other_guesses_say_how_to_repeat_the_old_ones(cli, fake):
    cli("bench", picture(3), "-I 20 --json old.json")
    Path("config.json").write_text('{"image_size": 32}')
    cli("bench m.onnx -I 20 --json new.json")
    done = cli("compare old.json new.json --json -")
    assert done.code == 2
    cli("bench m.onnx -I 20 --json new.json", done.json["comparisons"][0]["note"].partition("add: ")[2])
    assert cli("compare old.json new.json").code == 0
