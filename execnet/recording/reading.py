"""Opening a recording, and finding the model in it whose calls another model can take."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ..graph.structure import RESIZABLE, Graph
from ..support.errors import UsageError
from ..support.units import listed
from ..tensors.spec import Spec
from . import CALLS, INDEX, TERMS, UNFINISHED, stored
from .finishing import finish
from .stored import Part, RecordedModel, Recording, Terms


def index_of(folder: Path) -> Recording:
    """If `record` itself was killed, this finishes its work."""
    if not (folder / INDEX).exists():
        pid, created = stored.read(folder / UNFINISHED / TERMS, Terms).recorder
        with suppress(psutil.Error):
            recorder = psutil.Process(pid)
            if abs(recorder.create_time() - created) < 2 and recorder.status() != psutil.STATUS_ZOMBIE:
                raise UsageError(f"{folder} is still being recorded. Stop the application first.")
        finish(folder)
    found = stored.read(folder / INDEX, Recording)
    if not found.models:
        raise UsageError(f"{folder} holds no call of a model. Record it again.")
    return found


def parts_of(folder: Path) -> list[Part]:
    """The models of a recording, the costliest first, or the one whose folder this is."""
    folders = [folder] if (folder / CALLS).exists() else [folder / name for name in index_of(folder).models]
    return [Part(each, stored.read(each / CALLS, RecordedModel)) for each in folders]


def inputs_for(part: Part, graph: Graph) -> dict[str, Spec] | None:
    """The input that takes each recorded one. None unless all the calls fit."""
    specs = {name: spec for spec in (*graph.inputs, *graph.overridable) for name in (spec.alias, spec.name)}
    names = {name for each in part.model.shapes for name in each.inputs}
    if len(names) == len(graph.inputs) == 1:  # exporters rename it
        specs = dict.fromkeys(names, graph.inputs[0])
    needed = {spec.name for spec in graph.inputs if "optional" not in spec.containers}
    if not names <= specs.keys() or not needed <= {specs[name].name for name in names}:
        return None
    may_resize = RESIZABLE in graph.traits and part.model.runtime == "litert"
    for name, sizes in {pair for each in part.model.shapes for pair in each.inputs.items()}:
        spec = specs[name]
        if not (sizes is None or spec.admits(sizes) or (may_resize and len(sizes) == len(spec.shape or ()))):
            return None
    return {name: specs[name] for name in names}


def part_for(folder: Path, path: Path, graph: Graph) -> Part:
    """The one whose calls fit this model. Of several, the one that is most like it."""
    parts = parts_of(folder)
    fitting = [part for part in parts if inputs_for(part, graph) is not None]
    if not fitting:
        recorded = [f"{part.name} ({_first_shapes(part)})" for part in parts]
        takes = listed([f"{spec.name} {list(spec.shape or ())}" for spec in graph.inputs], 3)
        raise UsageError(f"No calls in {folder} fit {path.name}, which takes {takes}. It has: {listed(recorded, 4)}.")
    sha256 = stored.sha256_of(path) if len(fitting) > 1 else ""
    likenesses: Sequence[Callable[[Part], bool]] = (
        lambda part: part.model.sha256 == sha256,
        lambda part: part.file.resolve() == path.resolve(),
        lambda part: [*part.model.outputs.values()] == [len(spec.shape or ()) for spec in graph.outputs],
        lambda part: part.model.outputs.keys() == {spec.name for spec in graph.outputs},
        lambda part: part.name in path.name,
    )
    for is_like in likenesses:
        fitting = [part for part in fitting if is_like(part)] or fitting
    if len(fitting) > 1:
        choices = listed([str(part.folder) for part in fitting], 4)
        raise UsageError(f"The calls of several models fit {path.name}. In place of {folder}, give one of: {choices}.")
    return fitting[0]


def _first_shapes(part: Part) -> str:
    return listed([f"{name} {list(sizes or ())}" for name, sizes in part.model.shapes[0].inputs.items()], 2)
