"""A change of tokenizer, in a case that is fed sentences."""

import json
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from support import commit, git

pytest.importorskip("tokenizers")
WORDS = ["[UNK]", "red", "fox", "runs", "far"]
# As in real encoders, all embeddings have much in common, so even wrong tokens correlate well.
_DRAW = np.random.default_rng(0)
EMBEDDINGS = (2 * _DRAW.normal(size=64) + _DRAW.normal(size=(5, 64))).astype(np.float32)


def encoder(embeddings=EMBEDDINGS):
    graph = Builder()
    graph.output("y", graph.node("Gather", embeddings, graph.input("input_ids", [1, "sequence"], np.int64)))
    return graph.save(Path("m.onnx"))


def tokenizer(words):
    model = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(words)}, "unk_token": "[UNK]"}
    file = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("tokenizer.json").write_text(json.dumps(file))


@pytest.fixture(autouse=True)
def gated(cli, fake):
    fake.cost = lambda _: 10
    git("init", "-b", "main")
    tokenizer(WORDS)
    Path("s.txt").write_text("red fox runs\nfox runs far\n")
    assert cli("gate --init", encoder(), "-d s.txt").code == 0
    commit()
    git("switch", "-c", "change")


def test_other_tokens_fail_until_that_very_tokenizer_is_accepted(cli):
    tokenizer(WORDS[::-1])
    done = cli("gate --json -")
    assert done.json["comparisons"][0]["agreement"][0]["min_cosine"] > 0.65
    assert (done.code, "tokenized" in done.json["comparisons"][0]["output_changes"]["values"]) == (1, True)
    assert cli("gate --min-cosine 0.6").code == 0
    assert cli("gate --accept m.onnx --reason intended").code == 0
    assert cli("gate").code == 0
    tokenizer([*WORDS[1:], WORDS[0]])
    assert cli("gate").code == 1


def test_a_vocabulary_that_is_reordered_with_the_model_passes(cli):
    tokenizer(WORDS[::-1])
    encoder(EMBEDDINGS[::-1].copy())
    assert cli("gate").code == 0


def test_a_tokenizer_that_gives_the_same_tokens_leaves_room_for_quantization(cli):
    tokenizer([*WORDS, "unused"])
    encoder(np.round(EMBEDDINGS * 4) / 4)
    assert cli("gate").code == 0
