"""Language models: tokens, their times, and gates on them."""

import json
from pathlib import Path

import numpy as np
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder
from hypothesis import given
from hypothesis import strategies as st
from language_models import VOCABULARY, exported_by_genai, exported_by_optimum, plain_logits
from support import commit, git, identity

import execnet_bench as execnet
from execnet_bench.runtimes.onnx import generation
from execnet_bench.stats.intervals import median_interval
from execnet_bench.support import clock
from execnet_bench.workload.kinds import compared_metrics

PROMPT = [3, 1, 4, 1, 5]


def plain_loop(path, count):
    return plain_logits(path, PROMPT, count).argmax(axis=1).tolist()


@pytest.mark.parametrize("load", [{}, {"workers": 2}, {"streams": 3}])
@pytest.mark.parametrize("export", ["optimum", "genai"])
def test_the_tokens_equal_a_plain_loops(export, load):
    model = exported_by_optimum() if export == "optimum" else exported_by_genai()
    expected = plain_loop(model if model.is_file() else model / "model.onnx", 12)
    run = execnet.run(model, data=np.array(PROMPT), new_tokens=12, iterations=6, **load).runs[0]
    assert len(set(expected)) > 1
    assert [each.tokens for each in run.generation.sequences] == [expected] * 6
    assert run.generation.cache == {"optimum": "each output is the next input", "genai": "one shared buffer"}[export]
    assert run.workers == max(load.values(), default=1)


@pytest.fixture
def scripted(monkeypatch):
    """A prompt takes 1 ms per token, and each later step takes 2 ms."""
    now = [1]

    def last_rows(logits, batch, real=generation._last_rows):
        now[0] += 1_000_000 * (logits.shape()[1] if logits.shape()[1] > 1 else 2)
        return real(logits, batch)

    monkeypatch.setattr(generation, "_last_rows", last_rows)
    monkeypatch.setattr(clock, "now_ns", lambda: now[0])


def test_each_length_of_prompt_has_its_own_figures(cli, scripted):
    done = cli("bench", exported_by_genai(), "--prompt-tokens 10,40 --new-tokens 5 -I 12 --json r.json")
    prompts = execnet.load_result("r.json").runs[0].generation.prompts
    assert [each.values for each in prompts] == [pytest.approx({"ttft": n, "tpot": 2, "tokens": 500}) for n in (10, 40)]
    assert [each.prompt_tokens_per_s for each in prompts] == pytest.approx([1000, 1000])
    assert [each.intervals["ttft"] for each in prompts] == [(10, 10), (40, 40)]
    assert "40  40.0 ms ±0.0%  2.00 ms ±0.0%  500/s ±0.0%" in done.out
    assert cli("report r.json --print ttft").out == "10\n40\n"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("'ttft<41ms'", 0),
        ("'ttft<20ms'", 1),
        ("'ttft>20ms'", 1),
        ("'tokens>499'", 0),
        ("'tpot<1ms'", 1),
        ("'tpot<1h' -I 1", 1),
    ],
)
def test_a_limit_applies_to_every_length(cli, scripted, flags, code):
    assert (
        cli("bench", exported_by_genai(), "--prompt-tokens 10,40 --require", flags, "-I 4" * ("-I" not in flags)).code
        == code
    )


def test_a_folder_generates_by_default_with_its_session_options(cli):
    done = cli("run", exported_by_genai(intra_op_num_threads=3, provider_options=[]), "--json -")
    run = done.json["runs"][0]
    assert (run["threads"], run["inputs"][0]["shape"], run["generation"]["new_tokens"], done.err) == (
        3,
        [1, 128],
        32,
        "",
    )
    assert cli("run lm --threads 1 --json -").json["runs"][0]["threads"] == 1
    assert "past_key_values.0.key" in cli("inspect lm").out
    bare = cli("run lm/model.onnx --json -")
    assert bare.json["runs"][0]["generation"] is None
    hint = next(each for each in bare.json["notices"] if each["code"] == "state-not-fed")
    assert "--prompt-tokens 128 --new-tokens 32" in hint["text"]


def test_text_goes_through_the_tokenizer(cli):
    words = {f"w{number}": number for number in range(VOCABULARY)}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "w0"}
    cli("run", exported_by_optimum(), "--prompt w1").refused(2, "tokenizer.json")
    Path("tokenizer.json").write_text(
        json.dumps({"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model})
    )
    out = cli("run m.onnx --new-tokens 4 --prompt 'w3 w1 w4 w1 w5'").out
    assert "".join(f"w{token}" for token in plain_loop("m.onnx", 4)) in out.partition("Text: ")[2].replace(" ", "")
    row = cli("run m.onnx --new-tokens 4 --prompt 'w3 w1 w4 w1 w5' --format jsonl").json
    assert row["outputs"]["text"].replace(" ", "") == "".join(f"w{token}" for token in plain_loop("m.onnx", 4))


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("m.onnx --prompt-tokens 190", "do not fit the model's context of 200"),
        ("lm --prompt-tokens 5,169", "do not fit the model's context of 200"),
        ("plain.onnx --new-tokens 2", "not an ONNX decoder"),
        ("t5.onnx --new-tokens 2", "encoder-decoder"),
        ("lm --dim sequence_length=2", "as in --dim batch_size=4"),
        ("lm --fill ones", "--fill does not apply"),
        ("lm --require encoder<1s", "models with an encoder"),
        ("lm --with-encoder", "has no encoder beside it"),
        ("lm --prompt x --prompt-tokens 3", "Give one of them"),
        ("plain.onnx --require ttft<1s", "Add --new-tokens"),
    ],
)
def test_what_cannot_generate_is_refused_before_it_runs(cli, fake, flags, phrase):
    exported_by_optimum(), exported_by_genai(), identity(name="plain.onnx")
    graph = Builder()
    graph.output("y", graph.input("encoder_hidden_states", [1, "n", 8]))
    graph.save(Path("t5.onnx"))
    cli("bench", flags).refused(2, phrase)
    assert not fake.loads


def test_a_comparison_judges_both_times_and_feeds_the_baselines_tokens():
    quick = {"prompt_tokens": 5, "new_tokens": 8, "threads": 1, "tolerance": "900%", "min_top1_agreement": "90%"}
    result = execnet.compare(exported_by_optimum("a.onnx"), exported_by_optimum("b.onnx", flipped=True), **quick)
    assert [each.metric for each in result.comparisons] == ["tpot", "ttft"]
    (found,) = result.comparisons[0].agreement
    # With tokens of its own, the candidate's logits would not stay the exact opposite.
    assert (found.top1_agreement, found.min_cosine, result.exit_code) == (0, pytest.approx(-1), 1)
    assert "These inputs were generated" in result.report()
    assert compared_metrics(execnet.Settings.of(new_tokens=2, metric="p50").only(["new-tokens", "metric"])) == ("p50",)


def test_a_gate_on_tpot_catches_a_decoder_that_is_slower_only_in_later_steps(cli):
    git("init", "-b", "main")
    assert (
        cli("gate --init", exported_by_optimum(), "--prompt-tokens 5 --threads 1 --metric tpot --budget 1h").code == 0
    )
    commit()
    assert cli("gate").code == 0
    exported_by_optimum(late_work=10_000)
    done = cli("gate")
    assert done.code == 1
    assert "worse in tpot" in done.out.splitlines()[0]


def test_a_gate_takes_a_folder(cli):
    git("init", "-b", "main")
    assert cli("gate --init", exported_by_genai(), "--require ttft<1h -I 2").code == 0
    commit()
    result = cli("gate --json -").json
    assert result["cases"] == ["lm"]
    assert result["comparisons"][0]["identical"] is True
    assert result["checks"][0]["held"] is True


@pytest.mark.parametrize("against", ["git:main", "earlier"])
def test_a_gate_gives_each_side_its_own_session_options(cli, against):
    git("init", "-b", "main")
    exported_by_genai("earlier/lm", intra_op_num_threads=1)
    assert cli("gate --init", exported_by_genai(intra_op_num_threads=1), "--prompt-tokens 4 --new-tokens 2").code == 0
    commit()
    assert cli("gate --json - --against", against).json["comparisons"][0]["identical"]
    exported_by_genai(intra_op_num_threads=2)
    result = cli("gate --json - --budget 1s --against", against).json
    assert not result["comparisons"][0]["identical"]
    assert [run["threads"] for run in result["runs"]] == [1, 2]


@pytest.mark.parametrize("against", ["git:main", "earlier", "earlier/lm"])
def test_a_decoder_with_a_new_name_is_still_compared(cli, against):
    git("init", "-b", "main")
    exported_by_genai("earlier/lm")
    assert cli("gate --init", exported_by_genai(), "--prompt-tokens 4 --new-tokens 2").code == 0
    commit()
    Path("lm/model.onnx").rename("lm/q4.onnx")
    config = Path("lm/genai_config.json")
    config.write_text(config.read_text().replace("model.onnx", "q4.onnx"))
    (found,) = cli("gate --only lm --json - --against", against).json["comparisons"]
    assert found["identical"]


def test_a_deleted_folder_is_listed_as_removed(cli):
    git("init", "-b", "main")
    exported_by_genai("models/a"), exported_by_genai("models/b")
    Path("execnet.toml").write_text('baseline = "git:main"\n[[case]]\nmodel = "models/*"')
    commit()
    git("rm", "-r", "models/b")
    assert cli("gate --json -").json["removed"] == ["models/b"]


@given(st.integers(6, 300))
def test_the_interval_of_a_median_covers_it(count):
    draws = np.random.default_rng(count).lognormal(0, 1, (60, count))
    assert sum(low <= 1 <= high for low, high in map(median_interval, draws)) >= 52


def test_a_budget_takes_a_sample_of_many_prompts(cli, monkeypatch):
    keep_children_in_process(monkeypatch)
    sides = exported_by_genai("a"), exported_by_genai("b")
    done = cli(
        "compare", *sides, "--prompt-tokens 3,5 --input-sets 20 --new-tokens 2 --budget 1ms --threads 1 --json -"
    )
    assert [[each["name"] for each in run["generation"]["prompts"]] for run in done.json["runs"]] == [["3", "5"]] * 2
    assert "of the 40 input sets fit" in done.json["not_checked"][0]["reason"]
