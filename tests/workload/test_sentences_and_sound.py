"""Sentences and sound reach a model as its own files say."""

import json
import tomllib
from pathlib import Path

import needs
import numpy as np
import pytest
import soundfile
from graphs import Builder
from support import identity

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.measuring.survey import survey
from execnet_bench.workload import plan
from execnet_bench.workload.lazy import Reading

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "red", "fox", "runs", "42", ","]
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor", "sampling_rate": 16000, "chunk_length": 1}


def subject(model, data, **options):
    return Subject.of(str(model), execnet.Settings.of(data=data, **options))


def fed(model, data, **options):
    return LoadedModel(subject(model, data, **options)).workload


def column(workload, name="input_ids"):
    return [each[name][0].tolist() for each in workload.sets]


def written(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def encoder(length="sequence", folder=".", words=WORDS):
    Path(folder).mkdir(exist_ok=True)
    graph = Builder()
    for name in ("input_ids", "attention_mask", "token_type_ids"):
        graph.output(f"{name}_out", graph.input(name, ["batch", length], np.int64), ["batch", length], np.int64)
    if words:
        tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
        tokenizer["model"] = {"type": "WordLevel", "vocab": {w: n for n, w in enumerate(words)}, "unk_token": "[UNK]"}
        tokenizer["post_processor"] = {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}
        written(f"{folder}/tokenizer.json", tokenizer)
    return graph.save(Path(folder, "m.onnx"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.txt", "red, fox\r\n\r\nruns\r\n"),
        ("s.csv", 'text\n"red, fox"\nruns\n'),
        ("s.csv", "id;Review;stars\n7;red, fox;5\n8;runs;4\n"),
        ("s.csv", ',opinion\n0,"red, fox"\n1,runs\n'),
        ("s.tsv", "7\tred, fox\n8\truns\n"),
        ("s.tsv", "sentence\tlabel\nred, fox\tgood\nruns\tbad\n"),
        ("s.jsonl", '{"id": "a", "text": "red, fox"}\n{"id": "b", "text": "runs"}\n'),
        ("s.csv", 'Survey\n\nid,text\n1,"red, fox"\n2,runs\n'),
        ("s.json", '["red, fox", "runs"]'),
        ("s.json", '[{"id": 1, "text": "red, fox"}, {"id": 2, "text": "runs"}]'),
        ("s.json", '{"id": [1, 2], "text": ["red, fox", "runs"]}'),
        ("s.jsonl", '"red, fox"\n"runs"\n'),
    ],
)
def test_each_sentence_is_an_input_set(name, content):
    for data in (written(name, content), f"input_ids={name}"):
        workload = fed(encoder(), data)
        assert column(workload) == [[1, 4, 8, 5, 2], [1, 6, 2]]
        assert column(workload, "attention_mask") == [[1] * 5, [1] * 3]
        assert workload.origins == [f"{name}:1", f"{name}:2"]
        assert workload.sources["input_ids"] == f"{name} (2 sentences, tokenized)"


@pytest.mark.parametrize(("name", "content"), [("s.txt", "red\tfox\n"), ("s.csv", "passage,query\nfox,red\n")])
def test_a_pair_gets_type_ids_and_a_fixed_length_gets_padding(name, content):
    for workload in (fed(encoder(7), written(name, content)), fed(encoder(), name, dim="sequence=7")):
        assert column(workload) == [[1, 4, 2, 5, 2, 3, 3]]
        assert column(workload, "token_type_ids") == [[0, 0, 0, 1, 1, 0, 0]]
        assert column(workload, "attention_mask") == [[1, 1, 1, 1, 1, 0, 0]]


def test_a_quote_between_tabs_is_text():
    workload = fed(encoder(), written("s.tsv", 'id\ttext\n1\t"red\n2\tfox"\n'))
    assert column(workload) == [[1, 0, 4, 2], [1, 5, 0, 2]]


def test_a_sentence_is_cut_to_the_models_context_and_may_be_a_number():
    written("config.json", {"max_position_embeddings": 4})
    workload = fed(encoder(), written("s.txt", "red fox runs\nfox\n42"))
    assert column(workload) == [[1, 4, 5, 2], [1, 5, 2], [1, 7, 2]]
    assert [each.code for each in workload.notices] == ["text-cut"]


@pytest.mark.parametrize("content", ["1 42 2\n", "# my ids\n1,42,2\n", "ids\n1\n42\n2\n", "[1, 42, 2]"])
def test_token_ids_stay_numbers(content):
    assert column(fed(encoder(), f"input_ids={written('ids.txt', content)}")) == [[1, 42, 2]]


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("s.csv", "id,title,body\n1,red,fox\n", "Name the column"),
        ("s.csv", "red fox\nruns\n", "Name the column"),
        ("s.txt", "red\tfox\nruns\n", "line 2 has other columns"),
        ("s.csv", "text\n", "no rows"),
        ("s.csv", "red\ntext\nfox\n", "line 1 may be a heading"),
        ("s.tsv", "title\tbody\nred\tfox runs\n", "line 1 may be a heading"),
        ("s.jsonl", '{"text": "red"}\n{"text": null}\n', "line 2 has no text"),
    ],
)
def test_unclear_text_is_refused(cli, name, content, phrase):
    cli("run", encoder(), "-d", written(name, content)).refused(2, phrase)


def test_text_needs_a_sound_tokenizer(cli):
    cli("run", encoder(words=None), "-d", written("s.txt", "red fox")).refused(2, "tokenizer.json")
    written("tokenizer.json", "{")
    cli("run m.onnx -d s.txt").refused(2, "Cannot read")


def test_each_side_of_a_comparison_uses_its_own_tokenizer_if_it_has_one():
    baseline = fed(encoder(folder="a"), written("s.txt", "red"))
    other = encoder(folder="b", words=[*WORDS[:4], "fox", "red"])
    assert column(survey(subject(other, "s.txt"), baseline).workload) == [[1, 5, 2]]
    assert column(survey(subject(encoder(folder="c", words=None), "s.txt"), baseline).workload) == [[1, 4, 2]]
    written("b/tokenizer.json", "{")
    with pytest.raises(execnet.UsageError, match="Cannot read"):
        survey(subject(other, "s.txt"), baseline)


def test_a_fill_replaces_the_type_ids_and_a_batch_is_refused(cli):
    workload = fed(encoder(), written("s.txt", "red"), fill="token_type_ids=ones")
    assert column(workload, "token_type_ids") == [[1, 1, 1]]
    cli("run m.onnx -d s.txt --dim batch=2").refused(2, "a batch of 1")


def tone(rate, seconds=0.5, name="s.wav"):
    samples = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(int(rate * seconds)) / rate)
    soundfile.write(name, samples, rate, "FLOAT")
    return samples


def test_sound_is_resampled_and_normalized():
    wanted, _ = tone(16000), tone(48000)
    written("preprocessor_config.json", {"sampling_rate": 16000, "do_normalize": True})
    workload = fed(identity(["batch", "samples"]), "s.wav")
    np.testing.assert_allclose(column(workload, "x")[0][200:-200], wanted[200:-200] / wanted.std(), atol=2e-3)
    assert workload.sources["x"] == "s.wav (48,000 Hz, 0.5 s, resampled to 16,000 Hz, normalized)"
    assert not workload.notices


@pytest.mark.parametrize(("fill", "rate"), [([], 16000), (["sr=8000"], 8000)])
def test_sound_gets_the_rate_that_the_model_is_told(fill, rate):
    graph = Builder()
    graph.output("y", graph.input("x", [1, "samples"]), [1, "samples"])
    graph.output("is_wide", graph.node("Equal", graph.input("sr", [], np.int64), np.int64(16000)), [], bool)
    tone(44100)
    [values] = fed(graph.save(Path("m.onnx")), "x=s.wav", fill=fill).sets
    assert (values["x"].size, values["sr"]) == (rate // 2, rate)


def test_added_silence_is_masked():
    graph = Builder()
    graph.output("y", graph.input("x", [1, 4]), [1, 4])
    graph.output("m", graph.input("attention_mask", [1, 4], np.int32), [1, 4], np.int32)
    written("preprocessor_config.json", {"do_normalize": True, "return_attention_mask": True})
    soundfile.write("s.wav", [0.5, 0.25], 16000)
    workload = fed(graph.save(Path("m.onnx")), "x=s.wav")
    assert column(workload, "x") == [pytest.approx([1, -1, 0, 0], abs=1e-4)]
    assert column(workload, "attention_mask") == [[1, 1, 0, 0]]


def test_whisper_gets_log_mel_features_also_when_they_are_read_late(monkeypatch):
    written("preprocessor_config.json", WHISPER)
    Path("clips").mkdir()
    for name in "abc":
        tone(48000, 1.5, f"clips/{name}.wav")
    workload = fed(identity(["batch", "feature_size", "frames"]), "clips")
    features = workload.sets[1]["x"][0]
    assert features.shape == (80, 100)
    assert features[:, 20].argmax() == 26  # the band of 1 kHz
    assert np.ptp(features) == pytest.approx(2)
    monkeypatch.setattr(plan, "SMALL_BYTES", 0)
    late = LoadedModel(subject("m.onnx", "clips"), reading=Reading.IN_STRETCHES).workload
    assert not late.binds_ahead
    assert column(late, "x") == column(workload, "x")


def test_an_mp3_is_read():
    soundfile.write("s.mp3", wanted := tone(16000), 16000)
    np.testing.assert_allclose(
        column(fed(identity([1, "samples"]), "s.mp3"), "x")[0][2000:6000], wanted[2000:6000], atol=0.05
    )


def test_a_broken_configuration_of_sound_is_refused(cli):
    written("preprocessor_config.json", WHISPER | {"hop_length": 0})
    tone(16000)
    cli("run", identity([1, 80, 100]), "-d s.wav").refused(2, "hop_length")


def test_the_extra_all_has_every_feature():
    extras = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = {name for line in extras["all"] for name in line.partition("[")[2].partition("]")[0].split(",")}
    assert named == extras.keys() - {"all", "test", "lint"}


@pytest.mark.parametrize("record", ["red", {"id": 7, "Sentence": "red"}, {"title": "red"}])
def test_a_sentence_may_come_through_a_pipe(record):
    values = LoadedModel(subject(encoder(), "-")).planner.set_from(record, "line")
    assert [values[name].tolist() for name in values] == [[[1, 4, 2]], [[1, 1, 1]], [[0, 0, 0]]]


def test_a_pool_takes_sentences_and_pairs_but_no_list_of_them():
    with execnet.Pool(encoder()) as pool:
        assert pool.submit("red").result().outputs["input_ids_out"].tolist() == [[1, 4, 2]]
        pair = pool.submit({"text": "red", "text_pair": "fox"}).result()
        assert pair.outputs["token_type_ids_out"].tolist() == [[0, 0, 0, 1, 1]]
        with pytest.raises(execnet.UsageError, match="not one sentence"):
            pool.submit(["red", "fox"]).result()


@pytest.mark.parametrize("data", ["r.jsonl", "input_ids.npy", ["attention_mask.npy", "input_ids.npy"]])
def test_the_type_ids_may_be_left_out(data):
    written("r.jsonl", {"input_ids": [5, 6], "attention_mask": [1, 1], "label": 0})
    np.save("input_ids.npy", [5, 6])
    np.save("attention_mask.npy", [1, 1])
    [values] = fed(encoder(), data).sets
    assert [values[name].tolist() for name in values] == [[[5, 6]], [[1, 1]], [[0, 0]]]


def test_type_ids_that_index_a_table_are_zeros_too():
    graph = Builder()
    for name in ("input_ids", "token_type_ids"):
        graph.output(f"{name}_out", graph.node("Gather", graph.weights(2, 3), graph.input(name, [1, 16], np.int64)))
    model = LoadedModel(subject(graph.save(Path("m.onnx")), written("r.jsonl", {"input_ids": [1] * 16})))
    model.planner.require_whole_data()
    assert column(model.workload, "token_type_ids") == [[0] * 16]


def test_inspect_says_what_is_done_to_the_data(cli):
    assert "s.txt (1 sentence, tokenized)" in cli("inspect", encoder(), "-d", written("s.txt", "red")).out
