"""Each kind of state that a decoder can have gives the tokens of a plain loop."""

import json
from pathlib import Path

import numpy as np
import pytest
from language_models import exported_by_genai
from stateful_decoders import decoder, embedding, grouped, plain_tokens

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.shared_inputs import model_on
from execnet_bench.measuring.subject import Subject

PROMPT, COUNT = [3, 1, 4, 1, 5], 14
CONV = ("past.1.conv", "present.1.conv", ["batch_size", 4, 4])


def tokens_of(model, prompts=PROMPT, **options):
    """Of the second inference, which must not see the first one's state."""
    run = execnet.run(model, data=np.array(prompts), new_tokens=COUNT, iterations=2, threads=1, **options).runs[0]
    rows = [each.tokens for each in run.generation.sequences if each.id == 1]
    assert len(set(rows[0])) > 2
    return rows[0] if len(rows) == 1 else rows


def genai_folder(**model):
    model["decoder"] = {"filename": "model.onnx"} | model.get("decoder", {})
    Path("lm/genai_config.json").write_text(json.dumps({"model": model}))
    return "lm"


@pytest.mark.parametrize(
    "state",
    [
        ("past_key_values.0.recurrent_state", "present.0.recurrent_state", ["batch_size", 1, 4, 4]),
        CONV,
        ("memory", "memory_out", ["batch_size", 16]),
    ],
)
def test_state_starts_at_zero_and_is_carried(state):
    expected = plain_tokens(decoder(state=state), PROMPT, COUNT, [state])
    assert tokens_of("m.onnx") == expected != plain_tokens(decoder("stateless.onnx"), PROMPT, COUNT)


def test_genais_configuration_pairs_any_names():
    state = ("a0", "b0", ["batch_size", 16])
    expected = plain_tokens(decoder("lm/model.onnx", state=state), PROMPT, COUNT, [state])
    names = {"inputs": {"past_conv_names": "a%d"}, "outputs": {"present_conv_names": "b%d"}}
    assert tokens_of(genai_folder(decoder=names)) == expected


@pytest.mark.parametrize("cache", ["scattered", "shifted", "in place"])
def test_a_cache_of_a_fixed_length(cli, cache):
    growing, fixed = grouped("a.onnx"), grouped("b.onnx", 64)
    if cache != "in place":
        growing, fixed = decoder("a.onnx"), decoder("b.onnx", cache=cache)
    assert tokens_of(fixed) == plain_tokens(growing, PROMPT, COUNT, [CONV])
    cli("bench b.onnx --prompt-tokens 40").refused(2, "context of 64 tokens")


@pytest.mark.parametrize(("window", "slack"), [(4, 0), (4, 3), (100, 0)])
def test_a_sliding_windows_buffer_is_sized_from_the_window(window, slack):
    expected = plain_tokens(grouped("whole.onnx", local_window_size=window), PROMPT, COUNT, [CONV])
    grouped("lm/model.onnx", "past_sliding_length", local_window_size=window, sliding_window_cache=1)
    assert tokens_of(genai_folder(decoder={"sliding_window": {"cache_slack": slack}})) == expected


@pytest.mark.parametrize("build", [decoder, grouped])
def test_a_batch_is_several_sequences(cli, build):
    model, prompts = build("m.onnx"), np.random.default_rng(0).integers(0, 40, (4, 5))
    expected = [plain_tokens(model, prompt, COUNT, [CONV]) for prompt in prompts.tolist()]
    assert tokens_of(model, prompts, dim="batch_size=4") == expected
    assert tokens_of(model, prompts[0], dim="batch_size=2") == expected[:1] * 2
    run = execnet.run(model, prompt_tokens=5, dim="batch_size=4", threads=1).runs[0]
    values = run.generation.prompts[0].values
    assert (run.inputs[0].shape, values["tokens"] * values["tpot"]) == ([4, 5], pytest.approx(4000))


def test_both_sides_of_a_comparison_get_the_batch():
    settings = execnet.Settings.of(prompt_tokens=5, dim="batch_size=3")
    baseline = LoadedModel(Subject.of(str(decoder("a.onnx")), settings)).workload
    candidate = model_on(Subject.of(str(decoder("b.onnx", cache="shifted")), settings), baseline)[0].workload
    assert candidate.unit.batch == 3
    assert [each["input_ids"].tolist() for each in candidate.sets] == [baseline.sets[0]["input_ids"].tolist()]


def test_embeddings_come_from_the_folders_embedding_model(cli):
    decoder("lm/model.onnx", embeds=True)
    cli("run", genai_folder()).refused(2, "has no embedding model beside it")
    embedding("lm/embedding.onnx")
    folder = genai_folder(embedding={"filename": "embedding.onnx"})
    assert tokens_of(folder) == plain_tokens(decoder(), PROMPT, COUNT)
    assert cli("bench lm --cold 1 -I 1 --threads 1 --json -").json["runs"][0]["cold"]


def test_inter_op_threads_do_not_turn_on_parallel_execution():
    threads = Subject.of(str(exported_by_genai(inter_op_num_threads=2)), execnet.Settings()).settings.threads
    assert not (threads.inter_op_threads or threads.parallel_execution)
