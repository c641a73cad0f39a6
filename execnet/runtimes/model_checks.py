"""What is wrong with a file that was given as a model, found before any runtime sees it."""

from pathlib import Path

from ..support.errors import UsageError, reason, suggestion

_CONVERSIONS = {
    ".tflite": "a TensorFlow Lite model. Convert it: python -m tf2onnx.convert --tflite {path} --output model.onnx",
    ".armnn": "an Arm NN model, which nothing converts. Convert the model that it was made from to ONNX "
    "(for a .tflite: python -m tf2onnx.convert --tflite model.tflite --output model.onnx).",
    **dict.fromkeys(
        (".pt", ".pth", ".safetensors"), "a PyTorch model or its weights. Export it with torch.onnx.export."
    ),
}


def checked_head(path: Path) -> bytes:
    """The first bytes of the file."""
    if path.is_dir():
        models = [str(each) for each in sorted(path.glob("*.onnx"))]
        raise UsageError(f"{path} is a folder. Name the model file{f', such as {models[0]}' if models else ''}.")
    if conversion := _CONVERSIONS.get(path.suffix.lower()):
        raise UsageError(f"{path} is {conversion.format(path=path)}")
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except FileNotFoundError:
        near = [str(each) for each in path.parent.glob("*.onnx")]
        cure = suggestion(str(path), near) if near else "Check the path."
        raise UsageError(f"The model {path} does not exist. {cure}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    if not head:
        raise UsageError(f"{path} is empty. Download or export it again.")
    if head.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the model. Fetch it with: git lfs pull")
    if head[4:8] == b"TFL3":
        raise UsageError(f"{path} is {_CONVERSIONS['.tflite'].format(path=path)}")
    return head
