"""What is wrong with a file that was given as a model, found before any runtime sees it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..support.errors import NEEDS_CODE, Failure, UsageError, reason, suggestion

_CONVERSIONS = {
    ".armnn": "an Arm NN model, which nothing converts. Give the .tflite or .onnx file that it was made from.",
    ".py": "Python code. Name the function in it that returns the model, as in original.py:load.",
}
_BUILT = "model = MyModel()  # your own class\n    model.load_state_dict({})\n    return model"
# The import, and the body of the function.
_LOADERS = {
    **dict.fromkeys((".pt", ".pth"), ("import torch", _BUILT.format("torch.load({!r}, weights_only=True)"))),
    ".safetensors": ("from safetensors.torch import load_file", _BUILT.format("load_file({!r})")),
    ".pt2": ("import torch", "return torch.export.load({!r}).module()"),
    **dict.fromkeys((".keras", ".h5"), ("import keras", "return keras.saving.load_model({!r})")),
}


def _how_to_load(path: Path) -> UsageError:
    imports, body = _LOADERS[path.suffix.lower()]
    body = body.format(str(path))
    if path.name == "model.safetensors" and path.with_name("config.json").is_file():
        imports, body = "from transformers import AutoModel", f"return AutoModel.from_pretrained({str(path.parent)!r})"
    text = f"{path} needs your own code to load it. Write a function that returns the model, and give original.py:load."
    return UsageError(text, Failure(NEEDS_CODE, text, raw=f"# original.py\n{imports}\n\ndef load():\n    {body}"))


def _models_in(folder: Path, suffixes: Sequence[str]) -> list[str]:
    return sorted(str(path) for suffix in suffixes for path in folder.glob(f"*{suffix}"))


def _refuse_bundle(path: Path, suffixes: Sequence[str]) -> None:
    import zipfile

    try:
        with zipfile.ZipFile(path) as bundle:
            names = bundle.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UsageError(f"{path} is a zip file that is cut off or damaged. Download it again.") from None
    models = [name for name in names if name.endswith((*suffixes, ".task"))]
    unpack = shlex.join(["python", "-m", "zipfile", "-e", str(path), path.stem + "-unpacked"])
    raise UsageError(
        f"{path} is a bundle, not a model. It holds {', '.join((models or names)[:12]) or 'nothing'}. "
        f"Unpack it, and name one model: {unpack}"
    )


def checked_head(path: Path, suffixes: Sequence[str]) -> bytes:
    """The first bytes of the file. Where there is none, a model with one of `suffixes` is suggested."""
    if path.is_dir():
        models = _models_in(path, suffixes)
        raise UsageError(f"{path} is a folder. Name the model file{f', such as {models[0]}' if models else ''}.")
    if path.suffix.lower() in _LOADERS:
        raise _how_to_load(path)
    if conversion := _CONVERSIONS.get(path.suffix.lower()):
        raise UsageError(f"{path} is {conversion}")
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except FileNotFoundError:
        if path.is_symlink():
            raise UsageError(f"The model {path} is a link to {path.readlink()}, which does not exist.") from None
        near = _models_in(path.parent, suffixes)
        cure = suggestion(str(path), near) if near else "Check the path."
        raise UsageError(f"The model {path} does not exist. {cure}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    if not head:
        raise UsageError(f"{path} is empty. Download or export it again.")
    if head.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the model. Fetch it with: git lfs pull")
    if head.lstrip(b"\0").startswith(b"PK\x03\x04"):  # MediaPipe pads the start of a .task file
        _refuse_bundle(path, suffixes)
    if path.suffix.lower() == ".tflite" and head[4:8] != b"TFL3" and not head.startswith(b"\x08"):
        raise UsageError(f"{path} is not a LiteRT model, or it is damaged. Download or export it again.")
    return head
