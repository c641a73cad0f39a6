"""Encoder-decoder models: each layout, in each command."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from language_models import VOCABULARY
from stateful_decoders import START, encoder_decoder, plain_answer
from support import commit, git

import execnet_bench as execnet
from execnet_bench.cases.case import Unchanged
from execnet_bench.gating import cluster, gate_file, planning
from execnet_bench.gating.fetching import Fetcher
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.profiling.explanation import Profiled, explain
from execnet_bench.profiling.kernels import KernelTimes
from execnet_bench.runtimes.onnx import generation
from execnet_bench.support import clock

PROMPT = np.array([[3, 1, 4, 1, 5]])
INPUTS = {"input_ids": PROMPT, "attention_mask": np.ones_like(PROMPT)}
SPECIAL = {"<|startoftranscript|>": START, "<|en|>": 30, "<|de|>": 31, "<|transcribe|>": 32, "<|notimestamps|>": 33}
QUICK = "--prompt-tokens 4 --new-tokens 3 --threads 1"


def tokenizer(folder):
    words = {f"w{number}": number for number in range(VOCABULARY)}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "w0"}
    document = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(document))


def recording(seconds):
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-9000, 9000, 16000 * seconds, np.int16).tobytes())
    return "a.wav"


def tokens_of(model, **options):
    return [each.tokens for each in execnet.run(model, threads=1, **options).runs[0].generation.sequences]


@pytest.mark.parametrize("layout", ["merged", "split"])
@pytest.mark.parametrize("options", [{"workers": 2}, {"dim": "batch_size=2"}])
def test_the_tokens_equal_a_plain_loops(layout, options):
    expected = plain_answer(INPUTS, 12)
    assert len(set(expected)) > 2
    assert tokens_of(encoder_decoder("t5", layout), data=PROMPT, new_tokens=12, **options) == [expected] * 2


@pytest.mark.parametrize("layout", ["merged", "split", "genai"])
def test_whisper_opens_with_its_language_and_task(layout):
    suppressed = [0, 5, 9, 17]
    stated = {
        "lang_to_id": {"<|en|>": 30, "<|de|>": 31},
        "task_to_id": {"transcribe": 32},
        "no_timestamps_token_id": 33,
    }
    folder = encoder_decoder(
        "w", layout, sound=True, suppress_tokens=suppressed, **({} if layout == "genai" else stated)
    )
    if layout == "genai":
        added = [{"content": name, "id": number} for name, number in SPECIAL.items()]
        (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": added}))
    model = LoadedModel(Subject.of("w", execnet.Settings.of(data=recording(2), new_tokens=10)))
    (features,) = model.workload.sets[0].values()
    expected = plain_answer({"input_features": features}, 10, (START, None, 32, 33), (30, 31), suppressed)
    assert expected != plain_answer({"input_features": features}, 10)
    np.save("tokens.npy", expected)
    assert (
        execnet.measure("w", data="a.wav", new_tokens=10, expect="tokens.npy", iterations=1, threads=1).exit_code == 0
    )


def test_run_stops_at_the_end_of_the_text_and_a_benchmark_does_not(cli):
    tokens = plain_answer(INPUTS, 12)
    length = max(tokens.index(each) for each in tokens) + 1
    tokenizer(encoder_decoder(eos_token_id=tokens[length - 1]))
    text = "".join(f"w{token}" for token in tokens[: length - 1])
    assert f"Text:{text}\n" in cli("run t5 --prompt 'w3 w1 w4 w1 w5'").out.replace(" ", "")
    Path("lines.txt").write_text("w3 w1 w4 w1 w5\nw9 w8\n")
    assert f"lines.txt:1:{text}\n" in cli("run t5 -d lines.txt --new-tokens 20").out.replace(" ", "")
    assert "[stopped at 2 tokens]" in cli("run t5 --prompt 'w3 w1 w4 w1 w5' --new-tokens 2").out
    assert tokens_of("t5", data=PROMPT) == [tokens[:length]]
    assert len(tokens_of("t5", prompt_tokens=5)[0]) == 32
    assert execnet.measure("t5", data=PROMPT, iterations=1).runs[0].generation.prompts[0].new_tokens == 32


def test_an_answer_of_one_token_has_no_time_per_token(cli):
    encoder_decoder(eos_token_id=list(range(VOCABULARY)))
    result = execnet.run("t5", data=PROMPT)
    assert "tpot" not in result.runs[0].figures()
    assert "Tokens: " in result.report()


def test_each_part_has_its_time(cli, monkeypatch):
    now = [1]

    def ran(self, session, binding, real=generation.GeneratingMemory._ran):
        now[0] += 2_000_000 if session is self._session else 50_000_000
        return real(self, session, binding)

    monkeypatch.setattr(generation.GeneratingMemory, "_ran", ran)
    monkeypatch.setattr(clock, "now_ns", lambda: now[0])
    folder = encoder_decoder("w", sound=True)
    done = cli("bench", folder, "-d", recording(3), "--new-tokens 5 -I 2 --require 'rtfx>51x' --json r.json")
    assert done.code == 1, done.err
    (found,) = execnet.load_result("r.json").runs[0].generation.prompts
    times = {"encoder": 50, "ttft": 52, "tpot": 2, "tokens": 500, "decoder": 10, "sequence": 60, "rtfx": 50}
    assert (found.values, found.sound_s) == (pytest.approx(times), 3)
    assert "rtfx is 50.0x" in done.out + done.err


def test_the_plain_precision_is_used_unless_another_is_named(cli):
    encoder_decoder("t5/onnx", precision="_q4"), encoder_decoder("t5/onnx", precision="_fp16")
    cli("run t5").refused(2, "onnx/decoder_model_merged_fp16.onnx, onnx/decoder_model_merged_q4.onnx")
    encoder_decoder("t5/onnx")
    assert "encoder_model.onnx, decoder_model_merged.onnx (the plain precision)" in cli("run t5", QUICK).out
    named = cli("run t5/onnx/decoder_model_merged_q4.onnx --with-encoder --threads 1").out
    assert "encoder_model_q4.onnx, decoder_model_merged_q4.onnx\n" in named
    assert cli("run t5/onnx/decoder_model_merged.onnx --json -").json["runs"][0]["generation"] is None


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("bench w --prompt x", "no prompt"),
        ("bench w --new-tokens 50", "context of 48 tokens"),
        ("bench w --dim batch_size=900000", "Batches of 900,000"),
        ("bench t5 --require rtfx>1", "models with sound"),
        ("bench t5 --save-optimized-model o.onnx", "has several"),
        ("bench bare", "decoder_start_token_id"),
        ("bench half", "Put all"),
        ("bench t5/encoder_model.onnx --new-tokens 2", "name its folder"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, flags, phrase):
    encoder_decoder(), encoder_decoder("w", sound=True, max_target_positions=48)
    (encoder_decoder("bare") / "config.json").unlink()
    (encoder_decoder("half", "split") / "decoder_model.onnx").unlink()
    cli(flags).refused(2, phrase)


def test_a_profile_and_a_cold_start_cover_every_part(cli):
    encoder_decoder("t5", "split")
    nodes = execnet.profile("t5", prompt_tokens=4, new_tokens=3, threads=1).runs[0].profile.nodes
    calls = {each.name: each.calls for each in nodes if each.name.endswith("extra")}
    assert calls == {"encoder: extra": 1, "first decoder: extra": 1, "extra": 2}
    assert cli("bench t5 --cold 1 -I 1 --json -", QUICK).json["runs"][0]["cold"]


def test_a_gate_names_the_part_that_became_slower(cli):
    git("init", "-b", "main")
    options = 'prompt-tokens = 4\nnew-tokens = 2\nthreads = 1\ntolerance = "900%"\nbudget = "1h"\nwarmup = 1'
    Path("execnet.toml").write_text(f'baseline = "git:main"\nmodel = "{encoder_decoder()}"\n{options}')
    commit()
    encoder_decoder(work=(300_000, 0))
    done = cli("gate")
    headline = done.out.splitlines()[0]
    assert (done.code, "slower in its encoder" in headline, "decoder" in headline) == (1, True, False)


@pytest.mark.parametrize("against", ["git:main", "earlier"])
def test_a_gate_sees_a_change_to_any_file(against):
    def is_unchanged():
        suite = gate_file.read_suite(Path("execnet.toml"), execnet.Settings())
        planner = planning.Planner(suite, planning.GateOptions(), Fetcher(60))
        return isinstance(planner.case(suite.entries[0]).steps[0], Unchanged)

    git("init", "-b", "main")
    shutil.copytree(encoder_decoder("models/t5/onnx", "split").parent, "earlier/models/t5")
    Path("execnet.toml").write_text(f'baseline = "{against}"\n[[case]]\nmodel = "models/*"')
    commit()
    assert is_unchanged()
    for changed in encoder_decoder("changed", "split", work=(1, 1), suppress_tokens=[4]).iterdir():
        own = Path("models/t5/onnx", changed.name)
        before = own.read_bytes()
        own.write_bytes(changed.read_bytes())
        assert not is_unchanged(), changed.name
        own.write_bytes(before)


def test_an_explanation_covers_the_encoders_graph():
    changed = encoder_decoder("new") / "encoder_model.onnx"
    model = onnx.load(changed)
    model.graph.node[-1].op_type = "Tanh"
    onnx.save(model, changed)
    models = (Subject.of(str(folder), execnet.Settings()).open() for folder in (encoder_decoder(), "new"))
    times = KernelTimes({("encoder: extra", "Sin"): np.ones(4)}, [0] * 4, None)
    sides = (Profiled("", times, each.graph, {"encoder": each.parts["encoder"].graph}) for each in models)
    first = explain(*sides).graph_changes[0]
    assert first.startswith("Encoder: ")
    assert "Tanh" in first


def test_a_cluster_is_sent_every_file():
    folder, sent = encoder_decoder("t5", "split").absolute(), set()
    cluster._portable(Subject.of("t5", execnet.Settings()), Path.cwd(), sent)
    assert sent == set(folder.iterdir())


def test_git_names_a_folder_and_layouts_can_be_compared(cli):
    git("init", "-b", "main")
    encoder_decoder("t5", "split")
    commit()
    shutil.rmtree("t5")
    result = cli("compare git:main:t5", encoder_decoder(), QUICK, "--tolerance 900% --json -").json
    assert [each["metric"] for each in result["comparisons"]] == ["encoder", "decoder", "ttft"]
    assert result["comparisons"][0]["agreement"][0]["top1_agreement"] == 1
    assert result["runs"][1]["model"]["bytes"] == sum(path.stat().st_size for path in Path("t5").glob("*.onnx"))
