"""Recording on real applications.

python scripts/bench_recording.py prepare FOLDER    an environment without execnet, and a faster recognizer
python scripts/bench_recording.py outputs FOLDER    equal outputs, and a million calls. --whisper PYTHON adds Optimum.
python scripts/bench_recording.py timed FOLDER      overhead, shares and predicted gain. It needs a quiet machine.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from graphs import layers
from trials import execnet

PACKAGES = "numpy onnxruntime opencv-python-headless pyclipper shapely pyyaml pillow six tqdm psutil"
PACKAGES += " ai-edge-litert scipy scikit-learn requests"
OCR = """
import hashlib, json, random, sys, time, numpy
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR
draw, words = random.Random(0), "the quick brown fox jumps over a lazy dog invoice total amount due 2024".split()
pages = [Image.new("RGB", (1000, 680), "white") for _ in range(int(sys.argv[1]))]
for page in pages:
    for line in range(9):
        text = " ".join(draw.choices(words, k=draw.randint(2, 9)))
        ImageDraw.Draw(page).text((30, 30 + line * 60), text, "black", ImageFont.load_default(28))
began = time.perf_counter()
ocr, spent = RapidOCR(**({"rec_model_path": sys.argv[2]} if sys.argv[2:] else {})), {}
def timing(name, session):
    def run(*args, run=session.run):
        start = time.perf_counter()
        outputs = run(*args)
        spent[name] = spent.get(name, 0) + time.perf_counter() - start
        return outputs
    session.run = run
timing("det", ocr.text_det.infer.session), timing("cls", ocr.text_cls.infer.session)
timing("rec", ocr.text_rec.session.session)
digest = hashlib.sha256(repr([ocr(numpy.array(page))[0] for page in pages]).encode()).hexdigest()
print(json.dumps({"outputs": digest, "seconds": time.perf_counter() - began, "spent": spent}))
"""
WAKE_WORD = """
import hashlib, json, sys, numpy, ai_edge_litert.interpreter
# openWakeWord knows LiteRT by its earlier name.
sys.modules["tflite_runtime"], sys.modules["tflite_runtime.interpreter"] = ai_edge_litert, ai_edge_litert.interpreter
from openwakeword.model import Model
numpy.random.seed(0)
model = Model(["alexa", "hey_jarvis"], inference_framework="tflite")
scores = model.predict_clip(numpy.random.randint(-3000, 3000, 51200, "int16"))
print(json.dumps({"outputs": hashlib.sha256(repr(scores).encode()).hexdigest()}))
"""
WHISPER = """
import json, numpy, transformers
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
model = ORTModelForSpeechSeq2Seq.from_pretrained("whisper")
parts = transformers.AutoProcessor.from_pretrained("whisper")
listen = transformers.pipeline(
    "automatic-speech-recognition", model, tokenizer=parts.tokenizer, feature_extractor=parts.feature_extractor
)
options = {"min_new_tokens": 20, "max_new_tokens": 20, "num_beams": 1, "language": "en"}
print(json.dumps({"outputs": listen(numpy.sin(numpy.arange(48000, dtype="f4") / 12), generate_kwargs=options)}))
"""
MILLION = """
import json, numpy, onnxruntime, psutil
session, memory = onnxruntime.InferenceSession("small.onnx"), []
feeds = [{"x": numpy.ones((rows, 4), "f4")} for rows in range(1, 101)]
for number in range(1_000_000):
    session.run(None, feeds[number % 100])
    if number % 100_000 == 99_999:
        memory.append(round(psutil.Process().memory_info().rss / 1e6, 1))
print(json.dumps({"memory": memory}))
"""


def prepare(folder: Path) -> None:
    import onnx

    if not (folder / "app").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "app"], check=True)
    install = [folder / "app/bin/pip", "install", "-q"]
    subprocess.run([*install, *PACKAGES.split()], check=True)
    subprocess.run([*install, "--no-deps", "rapidocr-onnxruntime==1.4.4", "openwakeword==0.5.1"], check=True)
    # The recognizer on lines of half the width. It reads worse, which changes no call that RapidOCR makes.
    model = onnx.load(next(folder.glob("app/lib/*/site-packages/rapidocr_onnxruntime/models/*_rec_*.onnx")))
    for node in model.graph.node:
        node.input[:] = ["narrow" if name == "x" else name for name in node.input]
    model.graph.node.insert(0, onnx.helper.make_node("MaxPool", ["x"], ["narrow"], kernel_shape=[1, 2], strides=[1, 2]))
    onnx.save(model, folder / "faster.onnx")


def run(
    folder: Path, code: str, *words: object, to: str = "", python: str = "app/bin/python", size: str = "1GB"
) -> dict:
    recorder = []
    if to:
        shutil.rmtree(folder / to, ignore_errors=True)
        recorder = [sys.executable, "-m", "execnet_bench", "record", "--to", to, "--max-size", size, "--"]
    done = subprocess.run([*recorder, python, "-c", code, *map(str, words)], cwd=folder, capture_output=True, text=True)
    if done.returncode or (to and not (folder / to).exists()):
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def outputs(folder: Path, whisper: str | None) -> None:
    applications = {"RapidOCR": (OCR, "app/bin/python"), "openWakeWord": (WAKE_WORD, "app/bin/python")}
    if whisper:
        applications["Whisper"] = (WHISPER, whisper)
        if not (folder / "whisper").exists():
            export = [Path(whisper).with_name("optimum-cli"), "export", "onnx", "-m", "openai/whisper-tiny"]
            subprocess.run([*export, folder / "whisper"], check=True)
    for name, (code, python) in applications.items():
        alone, recorded = (run(folder, code, 1, to=to, python=python)["outputs"] for to in ("", f"{name}.calls"))
        result, exit_code, _ = execnet("bench", f"{name}.calls", "-I", 1, "--warmup", 0, folder=folder)
        calls = [each["calls"] for each in result["application"]["models"]]
        print(f"{name}: equal outputs: {alone == recorded}. Calls: {calls}. Its replay exits {exit_code}.", flush=True)
    layers(folder / "small.onnx", 1, 4, "n")
    memory = run(folder, MILLION, to="million", size="20MB")["memory"]
    size = sum(path.stat().st_size for path in (folder / "million").rglob("*"))
    count = execnet("bench", "million", "-I", 1, folder=folder)[0]["application"]["models"][0]["calls"]
    print(f"{count:,} calls take {size / 1e6:.1f} MB of 20 MB. Resident MB after each tenth: {memory}")


def timed(folder: Path, pages: int, rounds: int) -> None:
    kinds = {"alone": ([], ""), "recorded": ([], "ocr"), "faster": (["faster.onnx"], "")}
    runs: dict[str, list[dict]] = {kind: [] for kind in kinds}
    for number in range(rounds):
        for kind, (words, to) in list(kinds.items())[:: -1 if number % 2 else 1]:
            runs[kind].append(run(folder, OCR, pages, *words, to=to))

    def ratios(kind: str, figure) -> list[float]:
        return [figure(other) / figure(alone) for alone, other in zip(runs["alone"], runs[kind], strict=True)]

    def in_models(each: dict) -> float:
        return sum(each["spent"].values())

    overheads = [ratio - 1 for ratio in ratios("recorded", lambda each: each["seconds"])]
    print(f"Overhead: {statistics.median(overheads):+.1%}, the median of", *(f"{each:+.1%}" for each in overheads))
    models = execnet("bench", "ocr", folder=folder)[0]["application"]["models"]
    last = runs["recorded"][-1]
    own = (in_models(last) - sum(each["recorded_ms"] for each in models) / 1e3) / last["seconds"]
    print(f"The recorder's own work around the calls took {own:.1%} of the last recorded run.")
    for name in ("det", "cls", "rec"):
        real = statistics.median(each["spent"][name] / in_models(each) for each in runs["alone"])
        replayed = next(each["replayed_ms"] for each in models if f"_{name}_" in each["name"])
        print(f"{name}: {real:.1%} in the application, {replayed / sum(e['replayed_ms'] for e in models):.1%} replayed")
    models = execnet("compare", "ocr", "faster.onnx", folder=folder)[0]["application"]["models"]
    saved = sum(min(each["recorded_ms"], each["replayed_ms"]) * (1 - each["ratio"]) for each in models if each["ratio"])
    predicted = saved / sum(each["recorded_ms"] for each in models)
    # The two models that stay the same show how fast the machine was in each run.
    left = ratios("faster", lambda each: in_models(each) / (each["spent"]["det"] + each["spent"]["cls"]))
    real = 1 - statistics.median(left)
    print("Saved in each pair of runs:", *(f"{1 - each:.1%}" for each in left))
    print(f"Time saved in the models: {predicted:.1%} predicted, {real:.1%} real, off by {predicted / real - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("prepare", "outputs", "timed"))
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--whisper", metavar="PYTHON", help="One that has optimum-onnx.")
    parser.add_argument("--pages", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    if given.step == "prepare":
        prepare(given.folder)
    elif given.step == "outputs":
        outputs(given.folder, given.whisper)
    else:
        timed(given.folder, given.pages, given.rounds)
