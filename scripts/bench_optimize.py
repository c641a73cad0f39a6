"""What `optimize --min-cosine 0.99` gains on eight real models, by plain onnxruntime on inputs that it never saw.

    python scripts/bench_optimize.py FOLDER [MODEL...]

FOLDER/torch must be an environment with torch, transformers and onnx. If FOLDER/nncf is one with nncf, onnx and
onnxruntime, NNCF's accuracy-aware quantization is a peer for two models. OpenVINO is one where it is installed. The
script goes on from FOLDER/trials.jsonl.
"""

import json
import logging
import random
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxslim
import real_inputs
from onnxruntime.quantization import quantize_dynamic
from tabulate import tabulate
from trials import Key, Trials, execnet

THREADS, SECONDS_OF_A_TURN, TURNS = 2, 0.2, 9
WITH_NNCF, NNCF_SECONDS = ("MiniLM", "openWakeWord"), 180
NNCF = """
import pathlib, nncf, numpy as np, onnx, onnxruntime as ort
folders = sorted(pathlib.Path("search-tensors").iterdir())
sets = [{path.stem: np.load(path) for path in each.iterdir()} for each in folders]
model = onnx.load("model.onnx")
if min(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")) < 13:
    model = onnx.version_converter.convert_version(model, 13)
plain = ort.InferenceSession("model.onnx")
items = [(each, plain.run(None, each)[0].ravel()) for each in sets[1::2]]
def worst_cosine(model, items):
    session = ort.InferenceSession(model.SerializeToString())
    pairs = [(session.run(None, inputs)[0].ravel(), wanted) for inputs, wanted in items]
    return float(min(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs))
kind = nncf.ModelType.TRANSFORMER if "input_ids" in sets[0] else None
data = nncf.Dataset(sets[::2]), nncf.Dataset(items, lambda item: item[0])
onnx.save(nncf.quantize_with_accuracy_control(model, *data, worst_cosine, max_drop=0.01, model_type=kind), "nncf.onnx")
"""


def tensors(place: Path, part: str, flags: list[str]) -> list[dict[str, np.ndarray]]:
    if not (saved := place / f"{part}-tensors").exists():
        execnet(
            "run", "model.onnx", "-d", data(place, part), *flags, "-N", "-I", 1, "--save-inputs", saved, folder=place
        )
    return [{path.stem: np.load(path) for path in each.iterdir()} for each in sorted(saved.iterdir())]


def data(place: Path, part: str) -> str:
    return part if (place / part).exists() else f"{part}.txt"


def session(path: Path, provider: str = "CPUExecutionProvider") -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")
    config = {"device_type": "CPU", "load_config": json.dumps({"CPU": {"INFERENCE_NUM_THREADS": str(THREADS)}})}
    return ort.InferenceSession(path, options, [(provider, config if "OpenVINO" in provider else {})])


def by_hand_for_minilm(place: Path) -> Path:
    """The best recipe known for it: fused attention and int8, with each block's last MatMul left in float."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(onnx.load(place / "model.onnx"), "bert", opt_level=0).save_model_to_file(str(place / "fused.onnx"))
    fused = onnx.load(place / "fused.onnx")
    last = [node.name for node in fused.graph.node if node.name.endswith("output/dense/MatMul")]
    last = [name for name in last if "attention" not in name]
    details = {"nodes_to_exclude": last, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    quantize_dynamic(fused, place / "by-hand.onnx", ["MatMul", "Attention"], per_channel=True, **details)
    return place / "by-hand.onnx"


def winner(place: Path, found: dict) -> ort.InferenceSession:
    """Loaded by the code in the report, if it needs settings."""
    if not found["python"]:
        return session(place / ("fast.onnx" if found["written"] else "model.onnx"))
    code = found["python"].replace(
        "session = ", "options.add_session_config_entry('session.force_spinning_stop', '1')\nsession = "
    )
    for name in ("fast.onnx", "model.onnx"):
        code = code.replace(repr(name), repr(str(place / name)))
    (place / "load.py").write_text(code)
    return runpy.run_path(str(place / "load.py"))["session"]


def race(sessions: dict[str, ort.InferenceSession], sets: list[dict]) -> dict[str, tuple[float, float, int]]:
    """For each: its speed-up, its worst cosine over all outputs, and how many inputs are below 0.99."""

    def cosines(each: ort.InferenceSession) -> list[float]:
        pairs = (
            zip(each.run(None, inputs), wanted, strict=True) for inputs, wanted in zip(sets, expected, strict=False)
        )
        return [min(float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in pair) for pair in pairs]

    def seconds(each: ort.InferenceSession, some: list[dict]) -> float:
        began = time.perf_counter()
        for inputs in some:
            each.run(None, inputs)
        return time.perf_counter() - began

    expected = [sessions["original"].run(None, inputs) for inputs in sets]
    count, turns = max(1, int(SECONDS_OF_A_TURN / seconds(sessions["original"], sets[:1]))), []
    found = {name: cosines(each) for name, each in sessions.items() if name != "original"}
    for _ in range(TURNS):
        some = random.choices(sets, k=count)
        turns.append({name: seconds(sessions[name], some) for name in random.sample(list(sessions), len(sessions))})
    return {
        name: (statistics.median(turn["original"] / turn[name] for turn in turns), min(own), sum(c < 0.99 for c in own))
        for name, own in found.items()
    }


def trial(key: Key, _number: int) -> dict:
    name, place = key[1], folder / key[1]
    if not (place / "flags.json").exists():
        place.mkdir(exist_ok=True)
        (place / "flags.json").write_text(json.dumps(real_inputs.MODELS[name](place, folder)))
    flags, peers, notes = json.loads((place / "flags.json").read_text()), {}, {}
    words = ["model.onnx", "-d", data(place, "search"), *flags, "--min-cosine", "0.99", "--threads", THREADS]
    (place / "fast.onnx").unlink(missing_ok=True)
    result, code, seconds = execnet("optimize", *words, "--to", "fast.onnx", folder=place)
    (place / "result.json").write_text(json.dumps(result))
    found, unseen = result["optimization"], tensors(place, "unseen", flags)
    original = onnx.load(place / "model.onnx")
    # This quantizer fails on weights in Constant nodes, which the OCR models have.
    quantize_dynamic(original if original.graph.initializer else onnxslim.slim(original), place / "default.onnx")
    peers["quantize_dynamic"] = session(place / "default.onnx")
    if name == "MiniLM":
        peers["by hand"] = session(by_hand_for_minilm(place))
    if "OpenVINOExecutionProvider" in ort.get_available_providers():
        peers["OpenVINO"] = session(place / "model.onnx", "OpenVINOExecutionProvider")
    if name in WITH_NNCF and (folder / "nncf").exists():
        notes["NNCF"] = by_nncf(place, flags)
        peers |= {"NNCF": session(place / "nncf.onnx")} if (place / "nncf.onnx").exists() else {}
    figures = race({"original": session(place / "model.onnx"), "optimize": winner(place, found), **peers}, unseen)
    chosen = found["winner"] if found["is_confirmed"] else "nothing"
    return {"winner": chosen, "code": code, "seconds": seconds, "unseen": len(unseen), "figures": figures, **notes}


def by_nncf(place: Path, flags: list[str]) -> str:
    tensors(place, "search", flags)
    if not (log := place / "nncf.txt").exists():
        began = time.monotonic()
        try:
            command = [folder / "nncf/bin/python", "-c", NNCF]
            subprocess.run(command, cwd=place, check=True, capture_output=True, timeout=NNCF_SECONDS)
            log.write_text(f"done in {time.monotonic() - began:.0f} s")
        except subprocess.TimeoutExpired:
            log.write_text(f"not done in {NNCF_SECONDS} s")
    return log.read_text()


def report(log: Trials) -> None:
    rows, found = [], log.read("optimize")
    for each in found:
        cells = [f"{name} {gain:.2f} ({cosine:.3f})" for name, (gain, cosine, _) in each["figures"].items()]
        below = f"{each['figures']['optimize'][2]} of {each['unseen']}"
        rows.append(
            [each["key"][1], each["winner"], f"{each['seconds']:.0f}", below, ", ".join(cells), each.get("NNCF")]
        )
    print(tabulate(rows, ["Model", "Winner", "Seconds", "Unseen below 0.99", "Speed-up (cosine)", "NNCF"], "github"))
    print(f"Geometric mean: {statistics.geometric_mean(each['figures']['optimize'][0] for each in found):.2f}")


if __name__ == "__main__":
    logging.disable()
    ort.set_default_logger_severity(4)
    folder = Path(sys.argv[1]).absolute()
    log = Trials(folder)
    log.run({("optimize", name): 1 for name in sys.argv[2:] or real_inputs.MODELS}, trial)
    report(log)
