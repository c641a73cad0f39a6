"""execnet's tokens per second, beside hand-written loops and onnxruntime-genai or Optimum, in one interleaved run.

    python scripts/bench_generation.py FOLDER... [--sound SPEECH.wav] [--turns N]

A folder holds a decoder that onnxruntime-genai built, or Whisper or T5 as that or Optimum exported it. The script needs
the package that made each. docs/language-models.md shows how to make them.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from tabulate import tabulate

import execnet_bench as execnet
from execnet_bench.measuring.concurrency import concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.measurement import Measurement
from execnet_bench.measuring.subject import Subject
from execnet_bench.workload.units.sequence import TokenSequence

THREADS, NEW_TOKENS = 2, 32
TURNS = {32: 15, 1024: 3}
TURNS_WITH_AN_ENCODER, LOADS_WITH_AN_ENCODER = 7, 6
PROMPT = "translate English to German: " + "We measured the model twice, and it was faster the second time. " * 3
Generated = tuple[list[int], float]
"""The tokens, and the rate from the first to the last."""
Ways = dict[str, Callable[[], Generated]]


def bound_loop(session: ort.InferenceSession, prompt: np.ndarray, head_size: int, *, shared: bool) -> Generated:
    """With one buffer for each cache, or with each output bound as the next input."""
    binding, length, wrap = session.io_binding(), prompt.shape[1], ort.OrtValue.ortvalue_from_numpy
    pasts = [each for each in session.get_inputs() if "past" in each.name]
    presents = [each.name.replace("past_key_values", "present") for each in pasts]
    room = length + NEW_TOKENS if shared else 0
    caches = [wrap(np.zeros((1, each.shape[1], room, head_size), np.float32)) for each in pasts]
    has_positions = any(each.name == "position_ids" for each in session.get_inputs())
    tokens, times, ids = [], [], prompt
    for step in range(NEW_TOKENS):
        binding.bind_cpu_input("input_ids", ids)
        binding.bind_cpu_input("attention_mask", np.ones((1, length + step), np.int64))
        if has_positions:
            binding.bind_cpu_input("position_ids", np.arange(length + step - ids.shape[1], length + step)[None])
        binding.bind_output("logits")
        for past, present, cache in zip(pasts, presents, caches, strict=True) if not (shared and step) else ():
            binding.bind_ortvalue_input(past.name, cache)
            if shared:
                binding.bind_ortvalue_output(present, cache)
            else:
                binding.bind_output(present)
        session.run_with_iobinding(binding)
        outputs = binding.get_outputs_as_ortvaluevector() if shared else binding.get_outputs()
        tokens.append(int(outputs[0].numpy()[0, -1].argmax()))
        times.append(time.perf_counter())
        caches, ids = caches if shared else outputs[1:], np.array([tokens[-1:]])
    return tokens, (NEW_TOKENS - 1) / (times[-1] - times[0])


def rate_of(times: list[float]) -> float:
    return (len(times) - 1) / (times[-1] - times[0])


def loop_with_an_encoder(sessions: list[Any], inputs: dict, start: dict, opening: Any, *, bound: bool) -> Generated:
    """For a merged decoder, or for genai's. With `bound`, the later steps use one binding, not session.run."""
    encoder, decoder = sessions
    encoded = dict(zip([each.name for each in encoder.get_outputs()], encoder.run(None, inputs), strict=True))
    feeds = start | {name.replace("present", "past"): value for name, value in encoded.items()}
    feeds |= {"encoder_hidden_states": encoded.get("last_hidden_state")}
    feeds |= {"encoder_attention_mask": inputs.get("attention_mask")}
    feeds = {each.name: feeds[each.name] for each in decoder.get_inputs()}
    presents = {name: name.replace("past_key_values", "present").replace("past", "present") for name in feeds}
    presents = {name: new for name, new in presents.items() if new != name and "cross" not in name}
    logits, *caches = decoder.run(["logits", *presents.values()], feeds)
    feeds |= dict(zip(presents, caches, strict=True))
    feeds |= {"use_cache_branch": np.array([True])} if "use_cache_branch" in feeds else {}
    presents = {name: new for name, new in presents.items() if "encoder" not in name}
    names, ids = ["logits", *presents.values()], feeds["input_ids"].copy()
    feeds["input_ids"], binding = ids, decoder.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("logits")
    tokens, times, suppressed = [], [], np.array(opening.suppressed, int)
    for known in [*opening.tokens[1:], *[-1] * NEW_TOKENS]:
        row = logits[0, -1]
        if known == -1:
            row[suppressed if tokens else [*suppressed, *opening.suppressed_at_first]] = -np.inf
            tokens.append(int(row.argmax()))
            times.append(time.perf_counter())
        if len(tokens) == NEW_TOKENS:
            break
        ids[0, 0] = tokens[-1] if tokens else known or opening.languages[row[opening.languages].argmax()]
        if bound:
            for name in presents.values():
                binding.bind_output(name)
            decoder.run_with_iobinding(binding)
            outputs = binding.get_outputs()
            logits = outputs[0].numpy()
            for name, value in zip(presents, outputs[1:], strict=True):
                binding.bind_ortvalue_input(name, value)
        else:
            logits, *caches = decoder.run(names, feeds)
            feeds.update(zip(presents, caches, strict=True))
    return tokens, rate_of(times)


def open_genai(folder: Path) -> Any:
    import onnxruntime_genai as genai

    config, stated = genai.Config(str(folder)), json.loads((folder / "genai_config.json").read_text())["model"]
    threads = {"session_options": {"intra_op_num_threads": THREADS}}
    config.overlay(json.dumps({"model": {part: threads for part in ("decoder", "encoder") if part in stated}}))
    return genai.Model(config)


def by_genai(model: Any, prompt: np.ndarray, sound: Path | None = None) -> Generated:
    import onnxruntime_genai as genai

    parameters = genai.GeneratorParams(model)
    total = prompt.shape[1] + NEW_TOKENS
    parameters.set_search_options(max_length=total, min_length=total, do_sample=False)
    generator, times = genai.Generator(model, parameters), []
    if sound:
        opening = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
        generator.set_inputs(model.create_multimodal_processor()([opening], audios=genai.Audios.open(str(sound))))
    else:
        generator.append_tokens(prompt.astype(np.int32))
    for _ in range(NEW_TOKENS):
        generator.generate_next_token()
        times.append(time.perf_counter())
    return generator.get_sequence(0)[prompt.shape[1] :].tolist(), rate_of(times)


def by_optimum(model: Any, inputs: dict) -> Generated:
    import torch

    torch.set_num_threads(1)  # its idle threads would take the runtime's cores
    times = []

    def noting_the_time(_: Any, scores: Any) -> Any:
        times.append(time.perf_counter())
        return scores

    search = {"num_beams": 1, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
    found = model.generate(**tensors, **search, logits_processor=[noting_the_time], return_dict_in_generate=True)
    return found.sequences[0, -NEW_TOKENS:].tolist(), rate_of(times)


def by_execnet(measurement: Measurement) -> Generated:
    """Through the path that `bench` takes."""
    measurement.begin()
    measurement.traffic[0].keep = lambda *_: 0
    measurement.measure(count=1)
    unit = measurement.models[0].workload.unit
    assert isinstance(unit, TokenSequence)
    (found,) = unit.by_prompt(measurement.samples[0])
    return measurement.traffic[0].marked[0].outputs["tokens"].tolist(), found.values["tokens"]


def loaded(folder: Path, **options: Any) -> Measurement:
    subject = Subject.of(str(folder), execnet.Settings.of(threads=THREADS, **options))
    measurement = Measurement([LoadedModel(subject)], concurrency(subject.settings))
    measurement.prepare()
    measurement.load()
    return measurement


def raced(label: str, load: Callable[[], tuple[Measurement, Ways]], turns: int, loads: int = 1) -> list[list]:
    """Tokens are compared up to the end of the text, which the libraries suppress so as to go on.

    Where a load's weights land in memory is worth several percent, so a fair ratio needs several loads.
    """
    results, rows = [], []
    for _ in range(loads):
        measurement, others = load()
        ways = {"execnet": partial(by_execnet, measurement)} | others
        results += [{name: ways[name]() for name in random.sample(list(ways), len(ways))} for _ in range(turns)]
        measurement.finish()
    ours, opening = results[0]["execnet"][0], measurement.models[0].workload.unit.loop.opening
    end = next((at for at, token in enumerate(ours) if opening and token in opening.ends), NEW_TOKENS)
    for name in ways:
        ratio = statistics.median(each["execnet"][1] / each[name][1] for each in results)
        rate = statistics.median(each[name][1] for each in results)
        rows.append([label, name, f"{rate:.1f}", f"{ratio:.3f}", results[0][name][0][:end] == ours[:end]])
    return rows


def session_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    return options


def rows_of_a_decoder(folder: Path, turns: int | None) -> list[list]:
    session, peer, rows = ort.InferenceSession(folder / "model.onnx", session_options()), open_genai(folder), []
    head_size = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
    for length, usual in TURNS.items():
        measurement = loaded(folder, prompt_tokens=length)
        prompt = measurement.models[0].workload.sets[0]["input_ids"]
        ways = {
            "one shared buffer": partial(bound_loop, session, prompt, head_size, shared=True),
            "outputs as inputs": partial(bound_loop, session, prompt, head_size, shared=False),
            "onnxruntime-genai": partial(by_genai, peer, prompt),
        }
        rows += raced(f"{folder.name}, {length} prompt tokens", lambda both=(measurement, ways): both, turns or usual)
    return rows


def ways_with_an_encoder(folder: Path, sound: Path | None) -> tuple[Measurement, Ways]:
    measurement = loaded(folder, **({"data": str(sound)} if sound else {"prompt": PROMPT}))
    model = measurement.models[0]
    inputs, plan = model.workload.sets[0], model.workload.unit.loop
    sessions = [ort.InferenceSession(path, session_options()) for path in (plan.parts["encoder"], model.subject.path)]
    loop = partial(loop_with_an_encoder, sessions, inputs, plan.start, plan.opening)
    ways = {"one binding": partial(loop, bound=True), "session.run": partial(loop, bound=False)}
    if (folder / "genai_config.json").exists():
        ways["onnxruntime-genai"] = partial(by_genai, open_genai(folder), np.zeros((1, 4)), sound)
    else:
        from optimum import onnxruntime as optimum

        kind = optimum.ORTModelForSpeechSeq2Seq if sound else optimum.ORTModelForSeq2SeqLM
        ways["Optimum"] = partial(by_optimum, kind.from_pretrained(folder, session_options=session_options()), inputs)
    return measurement, ways


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--sound", type=Path, help="English speech, for the folders with 'whisper' in their names")
    parser.add_argument("--turns", type=int)
    given = parser.parse_args()
    for each in given.folders:
        if (each / "model.onnx").exists():
            found = rows_of_a_decoder(each, given.turns)
        else:
            load = partial(ways_with_an_encoder, each, given.sound if "whisper" in each.name else None)
            found = raced(each.name, load, given.turns or TURNS_WITH_AN_ENCODER, LOADS_WITH_AN_ENCODER)
        print(tabulate(found, ["Model", "Loop", "Tokens/s", "execnet to it", "Same tokens"], "github"), flush=True)
