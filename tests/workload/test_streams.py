"""State and pace."""

from pathlib import Path

import needs
import numpy as np
import onnxruntime
import pytest
from support import decoder

import execnet_bench as execnet

CACHE = "present.*=past_key_values.*"


@pytest.mark.parametrize("mode", ["-P 2", "--mode sync", "--mode futures"])
def test_silero_streams_equal_a_plain_loop_step_for_step(cli, mode):
    Path("chunks").mkdir()
    chunks = np.random.default_rng(0).normal(0, 0.3, (6, 1, 512)).astype(np.float32)
    for at, chunk in enumerate(chunks):
        np.save(f"chunks/{at}.npy", chunk)
    assert (
        cli(
            "run",
            needs.silero(),
            mode,
            "-d input=chunks --feed stateN=state --streams 8 -I 96 --threads 1 --output-dir out",
        ).code
        == 0
    )
    session, state = onnxruntime.InferenceSession(str(needs.silero())), np.zeros((2, 1, 128), np.float32)
    for step, chunk in enumerate(chunks):
        speech, state = session.run(None, {"input": chunk, "state": state, "sr": np.array(16000)})
        for number in (sequence * 48 + step * 8 + stream for sequence in (0, 1) for stream in range(8)):
            np.testing.assert_allclose(np.load(f"out/inference_{number}/output.npy"), speech, atol=1e-6)
            np.testing.assert_allclose(np.load(f"out/inference_{number}/stateN.npy"), state, atol=1e-5)


def test_a_growing_cache_equals_a_plain_loop():
    result = execnet.run(decoder(), feed=CACHE, steps=4, dim="sequence_length=5", save_inputs="in", output_dir="out")
    assert [(group.name, group.summary.count) for group in result.runs[0].groups] == [
        ("first step", 1),
        ("later steps", 3),
    ]
    session, feeds = (
        onnxruntime.InferenceSession("decoder.onnx"),
        {path.stem: np.load(path) for path in Path("in/set_0").iterdir()},
    )
    for step in range(4):
        logits, feeds["past_key_values.0.key"], feeds["past_key_values.0.value"] = session.run(None, feeds)
        np.testing.assert_array_equal(np.load(f"out/inference_{step}/logits.npy"), logits)
        feeds["input_ids"], feeds["position_ids"] = feeds["input_ids"][:, -1:], np.array([[5 + step]])
        feeds["attention_mask"] = np.ones((1, 6 + step), np.int64)


def test_paced_streams_report_missed_deadlines(brief):
    options = {"feed": "next_state=state", "streams": 4, "workers": 2, "iterations": 40, "require": "missed<1%"}
    result = execnet.measure("example:stream", period="4us", **options)
    pace = result.runs[0].pace
    assert (pace.missed, pace.streams, result.exit_code) == (40, 4, 1)
    assert pace.real_time_factor == pytest.approx(pace.parts[0].summary.mean_ms / 0.004)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (f"--feed '{CACHE}'", "Give --steps N"),
        (f"--feed '{CACHE}' --dim sequence_length=2,4", "cannot follow a mix"),
        ("--feed logits=input_ids", "cannot take"),
        ("--steps 3", "Add --feed"),
        ("--rate 5 --period 1s", "both set the pace"),
        ("--dim sequence_length=2:70%,4:20%", "add up to 100%"),
        ("--evict-cache", "--cold N"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(cli, brief, flags, phrase):
    cli("bench", decoder(), flags).refused(2, phrase)
