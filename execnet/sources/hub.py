"""Models from the Hugging Face hub."""

import os
from pathlib import Path

from .. import runtimes
from ..support.errors import UsageError, missing_extra


def download(source: str) -> Path:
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
        for name in runtimes.for_file(path).companion_files(path):
            fetch((Path(parts[2]).parent / name).as_posix())
    return path
