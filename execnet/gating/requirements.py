"""What a CI job must install for a gate: the project's own runtimes, and the extras that its cases need.

This runs before any of them is there, and perhaps before the models are. So it only skims the gate file.
"""

import glob
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ..process.releases import NUMPY_1
from ..sources import pins
from ..support import files
from ..support.errors import UsageError
from . import gate_file

HUB, TEXT, TFLITE = "huggingface_hub>=0.30", "tokenizers>=0.20", "ai-edge-litert>=2.4"
_FOR_NUMPY_1 = re.compile(r"onnxruntime[\w-]*==1\.1[78]\b")
_DVC_EXTRAS = {"s3": "s3", "gs": "gs", "azure": "azure", "ssh": "ssh", "gdrive": "gdrive", "oss": "oss"}
_DVC_EXTRAS |= {"hdfs": "hdfs", "webhdfs": "webhdfs", "webdav": "webdav", "webdavs": "webdav"}


def requirements(file: Path | None) -> list[str]:
    """Lines for pip. A gate file that cannot be read adds none, so that the gate itself gets to report it."""
    try:
        file = file or gate_file.find()
        document = tomllib.loads(files.read_text(file))
        entries = list(_entries("", document.get("tool", {"execnet": document}).get("execnet", {})))
    except (UsageError, ValueError, AttributeError):
        entries = []
    folders = _up_to_the_repository((file or Path("file")).absolute().parent)
    models = [text for key, text in entries if key in ("model", "models", "baseline", "baselines", "against")]
    models += [found for each in models for found in glob.glob(f"{each}*", root_dir=folders[0], recursive=True)]
    lines = _pinned(pins.ONNXRUNTIME, folders) or ["onnxruntime"]
    # If it is pinned, a baseline may need it although no case does any longer.
    lines += _pinned(pins.LITERT, folders) or [TFLITE] * any(".tflite" in each.lower() for each in models)
    lines += [HUB] * any(re.search(r"(^|=)hf:", text) for _, text in entries)
    has_text = any(re.search(r"(?i)\.(txt|[ct]sv|jsonl|ndjson)$", text) for key, text in entries if "data" in key)
    beside = (folder / "tokenizer.json" for each in models for folder in (folders[0] / each).parents[:2])
    has_tokenizer = HUB in lines or any(map(os.path.exists, beside))
    lines += [TEXT] * (any(key == "prompt" for key, _ in entries) or (has_text and has_tokenizer))
    return lines + _dvc(folders)


def _entries(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Every value of a document, with its nearest key."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _entries(name.lower(), each)
    elif isinstance(value, list):
        for each in value:
            yield from _entries(key, each)
    else:
        yield key, str(value)


def _up_to_the_repository(folder: Path) -> list[Path]:
    """This folder and its parents, up to the top of its repository."""
    folders = [folder, *folder.parents]
    return folders[: next((at for at, each in enumerate(folders) if (each / ".git").exists()), 0) + 1]


def _read(folder: Path, name: str) -> str | None:
    return files.read_text(folder / name) if (folder / name).is_file() else None


def _pinned(names: tuple[str, ...], folders: Sequence[Path]) -> list[str]:
    found = pins.nearest(names, [partial(_read, folder) for folder in folders])
    old = [pin for pin in found if pin.is_exact and _FOR_NUMPY_1.match(f"{pin.name}{pin.versions}")]
    return [str(pin) for pin in (*found, *(pins.Pin(each, marker=pin.marker) for pin in old for each in NUMPY_1))]


def _dvc(folders: Sequence[Path]) -> list[str]:
    """With what DVC needs to reach the project's remotes."""
    project = next((folder for folder in folders if (folder / ".dvc").is_dir()), None)
    if project is None:
        return []
    schemes = re.findall(r"url\s*=\s*['\"]?(\w+)://", _read(project, ".dvc/config") or "")
    extras = ",".join(sorted({_DVC_EXTRAS[each] for each in schemes if each in _DVC_EXTRAS}))
    return [f"dvc[{extras}]" if extras else "dvc"]
