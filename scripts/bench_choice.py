"""How often `compare` ranks five variants rightly, and decides a slow model, beside the bursty hog and with no flags.

    python scripts/bench_choice.py FOLDER [PART...]

The parts are five and slow, which take about 20 minutes together. The part `prepare` only makes the models. The script
goes on from FOLDER/trials.jsonl if it is stopped.
"""

import shutil
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import hog
import onnx
import real_models
from huggingface_hub import hf_hub_download
from trials import Key, Trials, execnet

VARIANTS = ("float", "fp16", "int8", "int8-matmul", "8-bit-weights")
PLANNED: dict[Key, int] = {("five", "reference"): 1, ("five", "all"): 20, ("five", "two"): 4, ("slow",): 10}


def prepare(folder: Path) -> None:
    from onnxruntime.quantization import matmul_nbits_quantizer, quantize_dynamic
    from onnxruntime.transformers.float16 import convert_float_to_float16

    original = shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "float.onnx")
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), folder / "int8.onnx")
    onnx.save(convert_float_to_float16(onnx.load(original), keep_io_types=True), folder / "fp16.onnx")
    # Each block's last MatMul stays in float, which keeps most of the accuracy.
    last = [node.name for node in onnx.load(original).graph.node if node.name.endswith("output/dense/MatMul")]
    last = [name for name in last if "attention" not in name]
    details = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "nodes_to_exclude": last}
    quantize_dynamic(original, folder / "int8-matmul.onnx", **details)
    config = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(block_size=32, accuracy_level=4, bits=8)
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(original), bits=8, algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "8-bit-weights.onnx")
    resnet = real_models.resnet50(folder)
    onnx.save(resnet, folder / "resnet.onnx")
    onnx.save(real_models.with_other_weights(resnet, 1), folder / "retrained.onnx")
    subprocess.run(["sync"], check=True)


def trial(key: Key, number: int) -> dict:
    if key == ("slow",):
        with hog.beside("bursty"):
            result, _, seconds = execnet(
                "compare", "resnet.onnx", "retrained.onnx", "--dim", "batch=6,9,12", folder=folder
            )
        default = result["runs"][0]["summary"]["p50_ms"]
        return {"verdict": result["comparisons"][0]["verdict"], "seconds": seconds, "ms": default}
    names = [VARIANTS[0], VARIANTS[1 + number]] if key[1] == "two" else VARIANTS
    is_reference = key[1] == "reference"
    flags = ["--tolerance", "0.2%", "--budget", "60s", "--min-cosine", "-1", "--strict"] if is_reference else []
    with hog.beside("quiet" if is_reference else "bursty"):
        result, _, seconds = execnet("compare", *(f"{name}.onnx" for name in names), *flags, folder=folder)
    places = result["ranking"]["places"] if result["ranking"] else []
    return {"ratios": {place["name"]: place["ratio"] for place in places}, "seconds": seconds}


def report(log: Trials) -> None:
    def seconds(*key: str) -> float:
        return statistics.median(each["seconds"] for each in log.read(*key))

    if log.read("five", "reference") and (found := log.read("five", "all")):
        reference = log.read("five", "reference")[0]["ratios"]
        right = sum(list(each["ratios"]) == list(reference) for each in found)
        print("Quiet:", ", ".join(f"{name} {ratio:.3f}" for name, ratio in reference.items()))
        print(f"Ranked alike in {right} of {len(found)}, in {seconds('five', 'all'):.1f} s.")
        print(f"Two take {seconds('five', 'two'):.1f} s.")
    if found := log.read("slow"):
        median = statistics.median(each["ms"] for each in found)
        print(
            f"Slow model of {median:.0f} ms: {Counter(each['verdict'] for each in found)}, in {seconds('slow'):.0f} s."
        )


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]).absolute(), sys.argv[2:]
    log = Trials(folder)
    if not (folder / "retrained.onnx").exists():
        prepare(folder)
    log.run({key: count for key, count in PLANNED.items() if key[0] in parts or not parts}, trial)
    report(log)
