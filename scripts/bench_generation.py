"""execnet's tokens per second, beside hand-written loops and onnxruntime-genai, in one interleaved run.

    python scripts/bench_generation.py GENAI_FOLDER [OPTIMUM_MODEL.onnx]

It needs onnxruntime-genai. docs/language-models.md shows how to make the first export. If an export by Optimum is
given, its tokens are checked against a plain loop too.
"""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as genai
from tabulate import tabulate

import execnet_bench as execnet
from execnet_bench.measuring.concurrency import concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.measurement import Measurement
from execnet_bench.measuring.subject import Subject
from execnet_bench.workload.units.sequence import TokenSequence

THREADS, NEW_TOKENS = 2, 32
TURNS = {32: 15, 1024: 5}
Generated = tuple[list[int], float]
"""The tokens, and the rate from the first to the last."""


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


def by_genai(model: genai.Model, prompt: np.ndarray) -> Generated:
    parameters = genai.GeneratorParams(model)
    total = prompt.shape[1] + NEW_TOKENS
    parameters.set_search_options(max_length=total, min_length=total, do_sample=False)
    generator, times = genai.Generator(model, parameters), []
    generator.append_tokens(prompt.astype(np.int32))
    for _ in range(NEW_TOKENS):
        generator.generate_next_token()
        times.append(time.perf_counter())
    return generator.get_sequence(0)[prompt.shape[1] :].tolist(), (NEW_TOKENS - 1) / (times[-1] - times[0])


def by_execnet(measurement: Measurement) -> Generated:
    """Through the path that `bench` takes."""
    measurement.begin()
    measurement.traffic[0].keep = lambda *_: 0
    measurement.measure(count=1)
    unit = measurement.models[0].workload.unit
    assert isinstance(unit, TokenSequence)
    (found,) = unit.by_prompt(measurement.samples[0])
    return measurement.traffic[0].marked[0].outputs["tokens"].tolist(), found.values["tokens"]


def rows(folder: Path) -> list[list[object]]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session, config = ort.InferenceSession(folder / "model.onnx", options), genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": THREADS}}}}))
    head_size = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
    peer, found = genai.Model(config), []
    for length, turns in TURNS.items():
        subject = Subject.of(str(folder), execnet.Settings.of(prompt_tokens=length, threads=THREADS))
        measurement = Measurement([LoadedModel(subject)], concurrency(subject.settings))
        measurement.prepare()
        measurement.load()
        prompt = measurement.models[0].workload.sets[0]["input_ids"]
        ways: dict[str, Callable[[], Generated]] = {
            "execnet": partial(by_execnet, measurement),
            "one shared buffer": partial(bound_loop, session, prompt, head_size, shared=True),
            "outputs as inputs": partial(bound_loop, session, prompt, head_size, shared=False),
            "onnxruntime-genai": partial(by_genai, peer, prompt),
        }
        results = [{name: ways[name]() for name in random.sample(list(ways), len(ways))} for _ in range(turns)]
        for name in ways:
            ratio = statistics.median(each["execnet"][1] / each[name][1] for each in results)
            rate = statistics.median(each[name][1] for each in results)
            found.append([length, name, f"{rate:.1f}", f"{ratio:.3f}", results[0][name][0] == results[0]["execnet"][0]])
        measurement.finish()
    return found


if __name__ == "__main__":
    print(tabulate(rows(Path(sys.argv[1])), ["Prompt", "Loop", "Tokens/s", "execnet to it", "Same tokens"], "github"))
    for path in sys.argv[2:]:
        ours = execnet.run(path, prompt="The capital of France is").runs[0].generation.sequences[0]
        plain, subject = (
            ort.InferenceSession(path),
            Subject.of(path, execnet.Settings.of(prompt="The capital of France is")),
        )
        first = LoadedModel(subject).workload.sets[0]
        theirs, _ = bound_loop(plain, first["input_ids"], first["past_key_values.0.key"].shape[-1], shared=False)
        print(f"{path}: the tokens {'equal' if ours.tokens == theirs else 'DIFFER FROM'} a plain loop's:{ours.text!r}")
