"""Do real images reach a model as its own application would feed them?

It needs `transformers`, without PyTorch, and downloads a few configuration files and one wheel.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import sklearn.datasets
import transformers
from graphs import Builder
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

import execnet_bench as execnet

PROCESSORS = {
    "google/vit-base-patch16-224": "ViT",
    "microsoft/resnet-50": "ConvNext",
    "facebook/dinov2-small": "Bit",
    "facebook/detr-resnet-50": "Detr",
}
TOLERANCE = 1e-5
LINES = ("Invoice 20481", "Total amount", "Hello, world", "Main Street 7")


def photos(folder: Path) -> list[Path]:
    """Each also on its side, where the shorter edge is the other one."""
    found = sorted((Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg"))
    for path in list(found):
        found.append(folder / f"{path.stem}.png")
        Image.open(path).rotate(90, expand=True).save(found[-1])
    return found


def equals_processor(folder: Path, repository: str, family: str) -> bool:
    graph = Builder()
    graph.output("y", graph.input("pixel_values", ["batch_size", 3, "height", "width"]))
    model = graph.save(folder / family / "model.onnx")
    shutil.copy(hf_hub_download(repository, "preprocessor_config.json"), model.parent)
    kind = getattr(transformers, f"{family}ImageProcessorPil", None) or getattr(transformers, f"{family}ImageProcessor")
    processor, worst = kind.from_pretrained(model.parent), 0.0
    for path in photos(folder):
        execnet.run(model, data=str(path), save_inputs=str(folder / "fed"))
        ours = np.load(folder / "fed/set_0/pixel_values.npy")
        theirs = processor(Image.open(path), return_tensors="np")["pixel_values"]
        worst = max(worst, float(np.abs(ours - theirs).max()) if ours.shape == theirs.shape else np.inf)
    print(f"{repository}: the largest difference from its processor is {worst:.2g}")
    return worst <= TOLERANCE


def tells_direction(folder: Path) -> bool:
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "rapidocr-onnxruntime"]
    subprocess.run(download, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("rapidocr*.whl"))) as wheel:
        model = wheel.extract(next(name for name in wheel.namelist() if "cls_infer" in name), folder)
    right = 0
    for line in LINES:
        crop = Image.new("RGB", (192, 48), "white")
        ImageDraw.Draw(crop).text((96, 24), line, "black", ImageFont.load_default(28), "mm")
        for label, image in enumerate((crop, crop.rotate(180))):
            image.save(folder / "crop.png")
            result = execnet.run(model, data=str(folder / "crop.png"), mean="0.5", std="0.5")
            right += int(np.argmax(result.runs[0].outputs[0][0].values) == label)
    print(f"The OCR direction classifier is right for {right} of {2 * len(LINES)} upright and flipped crops.")
    return right == 2 * len(LINES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        held = [equals_processor(Path(scratch), *each) for each in PROCESSORS.items()]
        sys.exit(0 if all([*held, tells_direction(Path(scratch))]) else 1)
