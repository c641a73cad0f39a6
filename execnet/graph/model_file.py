"""From what the user calls a model to a file that is known to be one."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..results import Model
from ..support.errors import UsageError, missing_extra, reason, suggestion
from .flow import Flow
from .reader import Graph, read_graph

SCHEMES = ("example:", "hf:", "git:")
"""What starts the name of a model that is no path."""
_CONVERSIONS = {
    ".tflite": "a TensorFlow Lite model. Convert it: python -m tf2onnx.convert --tflite {path} --output model.onnx",
    ".armnn": "an Arm NN model, which nothing converts. Convert the model that it was made from to ONNX "
    "(for a .tflite: python -m tf2onnx.convert --tflite model.tflite --output model.onnx).",
    **dict.fromkeys(
        (".pt", ".pth", ".safetensors"), "a PyTorch model or its weights. Export it with torch.onnx.export."
    ),
}


def examples_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "models" if (package / "models").is_dir() else package.parent / "models"


def locate(source: str) -> Path:
    """A path for a path, example:NAME, git:REF:PATH or hf:OWNER/REPO/FILE."""
    if source.startswith("git:"):
        from ..sources import git as history

        return history.locate(source)
    if source.startswith("example:"):
        name = source.removeprefix("example:")
        known = {path.stem if path.suffix == ".onnx" else path.name: path for path in examples_folder().glob("*.*")}
        if name not in known:
            raise UsageError(f"There is no example '{name}'. {suggestion(name, sorted(known))}")
        return known[name]
    return _download(source) if source.startswith("hf:") else Path(os.path.expanduser(source))


def _download(source: str) -> Path:
    parts = source.removeprefix("hf:").split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise UsageError(f"'{source}' names no file. Write hf:OWNER/REPO/FILE, as in hf:owner/repo/onnx/model.onnx.")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise missing_extra("Fetching a model", "hub", "huggingface_hub") from None

    def fetch(file: str) -> Path:
        try:
            return Path(hf_hub_download("/".join(parts[:2]), file))
        except Exception as error:  # the client's errors share no base class
            cause = str(error).strip().split("\n")[0]
            raise UsageError(f"Cannot fetch {source}: {cause} Check the name and the connection.") from None

    path = fetch(parts[2])
    if path.suffix == ".onnx":
        for name in read_graph(path).external_files:
            fetch((Path(parts[2]).parent / name).as_posix())
    return path


@dataclass
class ModelFile:
    source: str
    path: Path
    graph: Graph | None
    """None for an .ort file, whose graph we do not read."""

    @classmethod
    def open(cls, source: str, path: Path | None = None) -> "ModelFile":
        path = path or locate(source)
        head = _head(path)
        if head[4:8] == b"ORTM":
            return cls(source, path, None)
        model = cls(source, path, read_graph(path))
        for data in model.files[1:]:
            if not data.is_file():
                raise UsageError(f"{path} keeps its weights in {data}, which is missing. Put it beside the model.")
            _head(data)
        return model

    @cached_property
    def flow(self) -> Flow | None:
        return None if self.graph is None else Flow(self.graph)

    @cached_property
    def load_path(self) -> Path:
        """External data lies beside a link to the model, or else beside the file that it leads to."""
        names = self.graph.external_files if self.graph else ()
        return self.path if all((self.path.parent / name).exists() for name in names) else self.path.resolve()

    @property
    def files(self) -> list[Path]:
        names = sorted(self.graph.external_files) if self.graph else []
        for name in names:
            if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
                raise UsageError(f"{self.path} looks for weights outside its folder ({name}). Save it again.")
        return [self.load_path, *(self.load_path.parent / name for name in names)]

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)

    def record(self) -> Model:
        import hashlib

        digest = hashlib.sha256()
        for path in self.files:
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
        return Model(self.source, digest.hexdigest(), self.size)


def short_name(source: str) -> str:
    return Path(source.rpartition(":")[2] if source.startswith(("example:", "git:")) else source).stem or source


def _head(path: Path) -> bytes:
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
