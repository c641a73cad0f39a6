"""Models from the Hugging Face hub."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from .. import runtimes
from ..graph import config
from ..support.errors import UsageError, missing_extra


def download(source: str) -> Path:
    """For hf:OWNER/REPO/FILE, or hf:OWNER/REPO@REVISION/FILE."""
    parts = source.removeprefix("hf:").split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise UsageError(f"'{source}' names no file. Write hf:OWNER/REPO/FILE, as in hf:owner/repo/onnx/model.onnx.")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    name = parts[2]
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import huggingface_hub
    except ImportError:
        raise missing_extra("Fetching a model", "hub", "huggingface_hub") from None

    def fetch(file: str, revision: str | None, folder: Path | None = None) -> Path:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision, local_dir=folder))
        except Exception as error:  # the client's errors share no base class
            raise UsageError(f"Cannot fetch {source}: {_cause_and_cure(error, repository)}") from None

    path = fetch(name, unquote(revision) or None)
    companions = runtimes.for_file(path).companion_files(path) if path.suffix == ".onnx" else []
    commit, folder = path.parents[len(Path(name).parts) - 1].name, None
    if companions:  # the hub's cache holds links, which onnxruntime before 1.32 refuses to follow to a model's weights
        folder = huggingface_hub.cached_assets_path("execnet", repository, commit)
    if path.suffix == ".onnx":
        beside = Path() if Path(name).parent.name == "onnx" and len(Path(name).parts) == 2 else Path(name).parent
        for each in config.NAMES:
            with suppress(UsageError):  # most models have only some of them
                fetch((beside / each).as_posix(), commit, folder)
    if not companions:
        return path
    for companion in companions:
        if Path(companion).is_absolute() or ".." in Path(companion).parts:
            raise UsageError(f"{source} looks for weights outside its folder ({companion}).")
        fetch((Path(name).parent / companion).as_posix(), commit, folder)
    return fetch(name, commit, folder)


def _cause_and_cure(error: BaseException, repository: str) -> str:
    for each in (error, error.__cause__):
        status = getattr(getattr(each, "response", None), "status_code", None)
        if status in (401, 403) or type(each).__name__ == "GatedRepoError":
            return (
                "the repository is gated or private, or it does not exist. Log in with 'hf auth login' or set "
                f"HF_TOKEN, and accept any terms at https://huggingface.co/{repository}."
            )
    first_line = str(error).strip().partition("\n")[0]
    return f"{first_line} Check the name and the connection."
