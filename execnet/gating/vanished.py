"""A model that no case finds any longer may have been removed. Or it is only out of the gate's sight."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..runtimes import model_suffixes
from ..sources import dvc, git
from ..support.errors import UsageError
from .succession import without_version
from .suite import Suite


def refuse_out_of_sight(removed: Sequence[str], suite: Suite, commit: str) -> None:
    """`removed` are models of `commit`, as the gate file names them."""
    folder = suite.folder.resolve()
    if not removed or not (top := git.top_of(folder)):
        return
    gated = {Path(os.path.normpath(folder / entry.model)) for entry in suite.entries}
    ungated = [
        path for path in git.added_since(top, commit) if path.suffix.lower() in model_suffixes() and path not in gated
    ]
    for model in removed:
        if git.is_left_out(top, folder / model):
            raise UsageError(f"The sparse checkout leaves out {model}. Add it with: git sparse-checkout add")
        if dvc.pointer_to(top, folder / model) and dvc.is_stale(top, folder / model):
            raise UsageError(f"DVC still keeps {model}, but the file is not here. Get it with: dvc pull")
        for path in ungated:
            if without_version(path.name) == without_version(Path(model).name):
                name = Path(os.path.relpath(path, folder)).as_posix()
                raise UsageError(
                    f"{model} is gone and {name} is new, but no case covers it. Add it to {suite.path.name}."
                )
