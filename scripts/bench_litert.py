"""execnet on 23 real .tflite models: their outputs, their times, and the nine that exist as ONNX too.

python scripts/bench_litert.py FOLDER [outputs] [times] [pairs]
"""

import ctypes
import json
import math
import random
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tabulate import tabulate
from trials import Trials
from trials import execnet as command

import execnet_bench as execnet
from execnet_bench.measuring.concurrency import Concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.measurement import Measurement
from execnet_bench.measuring.subject import Subject
from execnet_bench.runtimes.litert import c_api
from execnet_bench.runtimes.litert.options import kernels_of

WHEELS = ("mediapipe==0.10.14", "openwakeword==0.5.1", "basic-pitch==0.4.0")
TIMED = ("weather_v0.1", "timer_v0.1", "embedding_model", "face_detection_short_range", "selfie_segmentation")
_LOADS, _TURNS, _TURN_SECONDS = 10, 12, 0.02
# A shorter turn would mostly measure how two workers start and end.
_SCALING_SECONDS = 0.2


def models(folder: Path) -> dict[str, Path]:
    if not any(folder.rglob("*.tflite")):
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, *WHEELS], check=True)
        for wheel in map(zipfile.ZipFile, folder.glob("*.whl")):
            wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith((".tflite", ".onnx"))])
    return {path.stem: path for path in sorted(folder.rglob("*.tflite"))}


def plain_interpreter(path: Path, inputs: list[np.ndarray], threads: int = 1) -> Interpreter:
    interpreter = Interpreter(str(path), num_threads=threads)
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(details["index"], value.shape)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    return interpreter


def check_outputs(paths: dict[str, Path]) -> None:
    equal = 0
    for name, path in paths.items():
        try:
            first = execnet.run(path, do_not_print_output=True).runs[0]
        except execnet.ExecnetError as error:
            print(f"{name}: {error}")
            continue
        workload = LoadedModel(Subject.of(str(path), execnet.Settings())).workload
        interpreter = plain_interpreter(path, list(workload.sets[0].values()))
        interpreter.invoke()
        expected = {spec.name: interpreter.get_tensor(spec.index) for spec in workload.outputs}
        exact = {"expect": expected, "rtol": 0, "atol": 0, "iterations": 4, "do_not_print_output": True}
        results = [execnet.run(path, mode=mode, **exact) for mode in ("sync", "pool", "futures")]
        equal += not any(result.exit_code for result in results)
        print(name, first.inputs[0].shape, first.nodes_by_provider, [(r.runs[0].engine, r.exit_code) for r in results])
    print(f"{equal} of {len(paths)} equal a plain Interpreter in all three modes.")


def measurement(path: Path, engine: str, workers: int) -> Measurement:
    model = LoadedModel(Subject.of(str(path), execnet.Settings.of(threads=1)))
    found = Measurement([model], Concurrency("pool" if workers > 1 else "sync", workers, workers))
    found.prepare()
    found.load(engine)
    found.warm_up()
    return found


def turn(found: Measurement, seconds: float = _TURN_SECONDS) -> tuple[float, float]:
    """The median in µs, and the inferences per second."""
    found.begin()
    found.measure(seconds)
    samples = found.samples[0]
    return float(np.median(samples.latencies(samples.rows))) / 1e3, samples.count / samples.seconds


def median_us(found: Measurement) -> float:
    return turn(found)[0]


def plain_c_api(path: Path, inputs: list[np.ndarray]) -> tuple[Callable[[], object], object]:
    """A bare call of LiteRtRunCompiledModel on a load of its own, and what must live as long as the call is used."""
    model = c_api.CompiledModel(path, kernels_of(execnet.Settings()), 1, 0, profiled=False)
    input_shapes = [value.shape for value in inputs]
    arguments, blocks = [model.handle, ctypes.c_size_t(model.signature)], []
    for side, shapes in (("Input", input_shapes), ("Output", model.resize(input_shapes))):
        buffers = []
        for place, ((_, tensor), shape) in enumerate(zip(model.tensors(side), shapes, strict=True)):
            blocks.append(c_api.aligned(math.prod(shape) * model.element_bytes(tensor)))
            if side == "Input":
                blocks[-1][:] = inputs[place].ravel().view(np.uint8)
            buffers.append(model.buffer(tensor, shape, blocks[-1]))
        arguments += [ctypes.c_size_t(len(buffers)), (ctypes.c_void_p * len(buffers))(*buffers)]
    call = partial(c_api.function("RunCompiledModel"), *arguments)
    if status := call():
        raise RuntimeError(f"LiteRT gave the status {status}.")
    return call, (model, blocks)


def loop_turn(invoke: Callable[[], object], seconds: float = _TURN_SECONDS) -> float:
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        start = time.perf_counter_ns()
        invoke()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1e3


def plain_rate(calls: list[Callable[[], object]]) -> float:
    """Inferences per second, with one thread for each call. It shows how well the machine itself scales."""

    def rate(call: Callable[[], object]) -> float:
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < _SCALING_SECONDS:
            call()
            count += 1
        return count / elapsed

    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(rate, calls))


def litert_script_us(path: Path, folder: Path) -> float:
    tool = [sys.executable, "-m", "ai_edge_litert.tools.benchmark_litert_model", "--model", path, "--num_threads", "1"]
    subprocess.run([*tool, "--result_json", folder / "peer.json"], check=True, capture_output=True)
    return json.loads((folder / "peer.json").read_text())["latency"]["median_ms"] * 1e3


def timed_row(name: str, path: Path, folder: Path) -> list[str]:
    """Each of several loads takes turns with the others, since one load can be a few percent off by itself."""
    loops, native, python, across, scaling, plain_scaling, peer = ([] for _ in range(7))
    for _ in range(_LOADS):
        ours = [measurement(path, *each) for each in (("native", 1), ("python", 1), ("native", 2))]
        inputs = list(ours[0].models[0].workload.sets[0].values())
        invoke, (call, _kept) = plain_interpreter(path, inputs).invoke, plain_c_api(path, inputs)
        ways = [partial(loop_turn, invoke), partial(median_us, ours[0]), partial(median_us, ours[1])]
        ways.append(partial(loop_turn, call))
        for _ in range(_TURNS):
            medians = {place: ways[place]() for place in random.sample(range(len(ways)), len(ways))}
            loops.append(medians[0])
            native.append(medians[1] / medians[3])
            across.append(medians[3] / medians[0])
            python.append(medians[2] / medians[0])
        second_call, _also_kept = plain_c_api(path, inputs)
        for _ in range(2):
            scaling.append(turn(ours[2], _SCALING_SECONDS)[1] / turn(ours[0], _SCALING_SECONDS)[1])
            plain_scaling.append(plain_rate([call, second_call]) / plain_rate([call]))
        for each in ours:
            each.finish()
    for _ in range(3):
        peer.append(litert_script_us(path, folder) / loop_turn(invoke, _SCALING_SECONDS))
    ratios = [f"{statistics.median(each):.3f}" for each in (native, python, across, peer, scaling, plain_scaling)]
    return [name, f"{statistics.median(loops):.0f} µs", *ratios]


def pair_row(name: str, path: Path) -> list[str]:
    result, code, seconds = command("compare", path.with_suffix(".onnx"), path)
    (found,) = result["comparisons"]
    errors = [f"{each['problem'] or format(each['max_abs_error'], '.1e')}" for each in found["agreement"]]
    cosine = min((each["min_cosine"] or 0 for each in found["agreement"]), default=0)
    return [name, f"{found['ratio']:.2f}", found["verdict"], " ".join(errors), f"{cosine:.6f}", f"{seconds:.0f}", code]


if __name__ == "__main__":
    place, parts = Path(sys.argv[1]).absolute(), sys.argv[2:] or ["outputs", "times", "pairs"]
    log, found = Trials(place), models(place)
    if "outputs" in parts:
        with log.alone():
            check_outputs(found)
    if "times" in parts:
        log.run({("times", name): 1 for name in TIMED}, lambda key, _: {"row": timed_row(key[1], found[key[1]], place)})
        headers = ["Model", "Loop", "Native engine", "Python engine", "C API loop", "LiteRT's script", "Two workers"]
        headers.append("Two plain threads")
        print(tabulate([each["row"] for each in log.read("times")], headers, "github", disable_numparse=True))
    if "pairs" in parts:
        both = {("pairs", name): 1 for name, path in found.items() if path.with_suffix(".onnx").exists()}
        log.run(both, lambda key, _: {"row": pair_row(key[1], found[key[1]])})
        headers = ["Model", "LiteRT to ONNX", "Verdict", "Largest errors", "Cosine", "Seconds", "Exit code"]
        print(tabulate([each["row"] for each in log.read("pairs")], headers, "github", disable_numparse=True))
