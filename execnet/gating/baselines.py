"""Finding the files of a case's two sides."""

import filecmp
import os
from pathlib import Path

from ..runtimes import open_model
from ..sources import git
from ..sources.locate import SCHEMES, locate
from ..support.errors import UsageError


def find(source: str, folder: Path) -> Path:
    if not source.startswith("git:"):
        return folder / locate(source)
    ref, _, name = source.removeprefix("git:").partition(":")
    if (path := git.extract(ref, folder / name)) is None:
        raise UsageError(f"{name} is not in the commit {ref}. Check the path.")
    return path


def find_baseline(baseline: str, model: str, folder: Path) -> tuple[str, Path | None]:
    """Its name, and its file; None if the model is new since then."""
    if baseline.startswith(("example:", "hf:")) or baseline.count(":") >= 2 or (folder / baseline).is_file():
        return baseline, find(baseline, folder)
    if (folder / baseline).is_dir():
        beside = (folder / baseline / name for name in (model, Path(model).name) if not os.path.isabs(name))
        return baseline, next((path for path in beside if path.is_file()), None)
    if baseline.endswith((".onnx", ".ort", "/")) or baseline.startswith((".", "/")):
        raise UsageError(f"The baseline {baseline} does not exist. Check the path.")
    if model.startswith(SCHEMES):
        raise UsageError(f"{model} has no history in this repository. Give the case a model file as its baseline.")
    ref = baseline.removeprefix("git:")
    path = folder / model
    if git.is_unchanged(ref, path, open_model(model, path).files):
        return f"git:{ref}:{model}", path
    return f"git:{ref}:{model}", git.extract(ref, path)


def have_same_files(first: Path, second: Path) -> bool:
    if first == second:
        return True
    ours, theirs = (open_model(str(path), path).files for path in (first, second))
    filecmp.clear_cache()  # it would trust a file's size and date
    return len(ours) == len(theirs) and all(filecmp.cmp(a, b, shallow=False) for a, b in zip(ours, theirs, strict=True))
