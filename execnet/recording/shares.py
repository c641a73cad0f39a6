"""How an application's time is divided among its models."""

from pathlib import Path

from ..results.records import Application, ModelShare
from ..tensors.spec import shape_flag
from . import CALLS, INDEX
from .reading import index_of, parts_of
from .stored import Part


def application_of(folder: Path) -> Application | None:
    """For one model's folder, that of the recording around it. None if it was taken out of that."""
    if (folder / CALLS).exists():
        name, folder = folder.resolve().name, folder.resolve().parent
        if not (folder / INDEX).exists() or name not in index_of(folder).models:
            return None
    index = index_of(folder)
    models = [
        ModelShare(part.name, part.count, len(part.model.shapes), _sizes(part), part.ns / 1e6)
        for part in parts_of(folder)
    ]
    return Application(index.wall_ns / 1e6, index.in_models_ns / 1e6, models, index.cpu)


def _sizes(part: Part) -> str:
    """Of the input that varies most, or else the largest, with a range for each size that varies."""
    shapes: dict[str, set[tuple[int, ...]]] = {}
    for each in part.model.shapes:
        for name, sizes in each.inputs.items():
            shapes.setdefault(name, set()).update([] if sizes is None else [sizes])
    if not (found := max(shapes.values(), key=lambda each: (len(each), max(map(sum, each), default=0)), default=None)):
        return ""
    if len(found) == 1 or len({len(sizes) for sizes in found}) > 1:
        return shape_flag(max(found))
    axes = [(min(axis), max(axis)) for axis in zip(*found, strict=True)]
    return "x".join(f"({low}..{high})" if low < high else str(low) for low, high in axes)
