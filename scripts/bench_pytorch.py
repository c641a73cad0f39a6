"""Is execnet's ratio between PyTorch and an export that of a careful hand-written loop, and does a wrong export fail?

    python scripts/bench_pytorch.py FOLDER --python ENVIRONMENT [--prepare]

The environment needs torch, transformers, onnx, onnxruntime and msgspec. --prepare only downloads and exports.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

ORIGINALS = """\
from transformers import AutoModel, AutoModelForImageClassification


def minilm():
    return AutoModel.from_pretrained("minilm")


def resnet():
    return AutoModelForImageClassification.from_pretrained("resnet")
"""
SOURCES = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "resnet": "microsoft/resnet-50"}
LIMIT = ("--min-cosine", "0.9999")
CALLS_IN_A_TURN = 4


def export(name: str) -> None:
    """A right export, the inputs, and an export with a mistake that people make."""
    import numpy as np
    import torch
    from huggingface_hub import snapshot_download

    snapshot_download(SOURCES[name], local_dir=name, allow_patterns=["config.json", "model.safetensors"])
    model = runpy.run_path("originals.py")[name]().eval()
    torch.manual_seed(0)
    # Patches of colour. Fine noise looks the same in every channel.
    pixels = torch.nn.functional.interpolate(torch.randn(1, 3, 4, 4), 224, mode="bicubic")
    inputs, output = {"pixel_values": pixels}, "logits"
    if name == "minilm":
        mask = (torch.arange(128) < 100).long()[None]
        inputs, output = {"input_ids": torch.randint(1000, 9000, (1, 128)), "attention_mask": mask}, "last_hidden_state"
    np.savez(f"{name}.npz", **{key: value.numpy() for key, value in inputs.items()})
    options = {"input_names": list(inputs), "output_names": [output], "dynamo": False}

    class Exported(torch.nn.Module):
        def __init__(self, is_wrong: bool) -> None:
            super().__init__()
            self.model, self.is_wrong = model, is_wrong

        def forward(self, first, mask=None):
            if name == "resnet":  # the channels in another order
                return self.model(first.flip(1) if self.is_wrong else first)[0]
            return self.model(first, mask.clamp(min=1) if self.is_wrong else mask)[0]  # the padding is not masked

    for is_wrong, file in ((False, f"{name}.onnx"), (True, f"{name}-wrong.onnx")):
        torch.onnx.export(Exported(is_wrong).eval(), tuple(inputs.values()), file, **options)


def by_hand(name: str, threads: int, seconds: float) -> None:
    """Short turns, so that both see the same machine. The first call of a turn refills the caches."""
    import numpy as np
    import onnxruntime
    import torch

    torch.set_num_threads(threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(f"{name}.onnx", options)
    model, arrays = runpy.run_path("originals.py")[name]().eval(), dict(np.load(f"{name}.npz"))
    tensors = {key: torch.from_numpy(value) for key, value in arrays.items()}

    def turn(call) -> float:
        time.sleep(0.1 if threads > 1 else 0)  # until the other library's threads have stopped spinning
        times = []
        for _ in range(1 + CALLS_IN_A_TURN):
            began = time.perf_counter()
            call()
            times.append(time.perf_counter() - began)
        return statistics.median(times[1:])

    ratios, end = [], time.monotonic() + seconds
    with torch.inference_mode():
        while len(ratios) < 2 or time.monotonic() < end:
            ratios.append(turn(lambda: session.run(None, arrays)) / turn(lambda: model(**tensors)))
    print(json.dumps(statistics.median(ratios[1:])))


def main() -> None:
    from trials import execnet

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", type=Path, required=True, help="the environment that has PyTorch")
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--models", nargs="+", default=list(SOURCES), choices=list(SOURCES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=6, help="for each hand-written loop")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", choices=["speed", "accuracy"])
    asked = parser.parse_args()
    folder, python = asked.folder.absolute(), asked.python.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "originals.py").write_text(ORIGINALS)

    def there(call: str) -> str:
        code = f"import runpy; globals().update(runpy.run_path({os.path.abspath(__file__)!r})); {call}"
        return subprocess.check_output([python / "bin/python", "-c", code], cwd=folder, text=True)

    def compare(name: str, export: str, seconds: float) -> tuple[dict, int, float]:
        options = ["-d", f"{name}.npz", "--threads", asked.threads, "--budget", f"{seconds}s", *LIMIT]
        return execnet("compare", f"originals.py:{name}", export, "--python", python, *options, folder=folder)

    is_good = True
    for name in asked.models:
        if not (folder / f"{name}-wrong.onnx").exists():
            there(f"export({name!r})")
        if not asked.prepare and asked.only != "accuracy":
            pairs = []
            for _ in range(asked.turns):  # the ratio itself moves with the machine's other load
                by_loop = json.loads(there(f"by_hand({name!r}, {asked.threads}, {asked.seconds})"))
                result = compare(name, f"{name}.onnx", 30)[0]
                pairs.append((round(result["comparisons"][0]["ratio"], 3), round(by_loop, 3)))
            (ours, theirs), check = map(statistics.median, zip(*pairs, strict=True)), result["checks"][0]
            print(f"{name}: execnet {ours:.3f}, by hand {theirs:.3f}, {ours / theirs - 1:+.1%}. Each turn: {pairs}")
            print(f"{name}: the right export {'holds' if check['held'] else 'FAILS'} {check['detail']}", flush=True)
            is_good &= abs(ours / theirs - 1) <= 0.05 and check["held"]
        if not asked.prepare and asked.only != "speed":
            result, code, _ = compare(name, f"{name}-wrong.onnx", 1)
            check = result["checks"][0]
            print(f"{name}: the wrong export {'HOLDS' if check['held'] else 'fails'} {check['detail']}, exit {code}")
            is_good &= code == 1 and not check["held"]
    sys.exit(not is_good)


if __name__ == "__main__":
    main()
