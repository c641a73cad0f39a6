"""The folder that `record` writes. docs/recording.md describes it, and format 1 changes only by addition."""

import hashlib
import math
import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from ..support import files
from ..support.errors import UsageError
from .agent.sampling import MOST_SAMPLES

FORMAT = 1
_MAX_BYTES = 256 * 2**20

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0)]
Name = Annotated[str, Meta(pattern=r"\A\w[\w.-]*\Z")]
"""Of something in the same folder."""


class Shapes(Struct):
    """The calls whose inputs had these shapes. None stands for an input that is no tensor."""

    inputs: dict[str, tuple[Count, ...] | None]
    calls: Annotated[int, Meta(ge=1)]
    ns: Count
    values: list[Name] = []
    """A file for each call whose values were kept. Its arrays are named for the inputs' places in sorted order."""

    @property
    def elements(self) -> int:
        return sum(math.prod(sizes) for sizes in self.inputs.values() if sizes is not None)


class Call(Struct):
    """One that is replayed, and the recorded calls that it stands for."""

    shapes: Shapes
    values: Path | None
    calls: float = 0.0
    ns: float = 0.0


class RecordedModel(Struct):
    format: int
    runtime: str
    path: str
    """From this file's folder. Empty if the model came from bytes, and there was no room for it."""
    sha256: str
    outputs: dict[str, int]
    """The rank of each."""
    options: dict[str, Any]
    not_replayed: list[str]
    shapes: Annotated[list[Shapes], Meta(min_length=1)]


class Terms(Struct):
    """What `record` tells the application's processes, and whoever finishes the recording."""

    format: int
    limit: int
    values: bool
    start_ns: int
    folder: str
    """In which the command started."""
    recorder: tuple[int, float]
    """Its process, and when that was created."""


class Recording(Struct):
    format: int
    models: list[Name]
    wall_ns: Count
    in_models_ns: Count
    """How long at least one model was running."""
    cpu: str = ""


class Part(Struct):
    """One model of a recording."""

    folder: Path
    model: RecordedModel

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def file(self) -> Path:
        path = Path(os.path.normpath(self.folder.resolve() / os.path.expanduser(self.model.path)))
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    @property
    def count(self) -> int:
        return sum(each.calls for each in self.model.shapes)

    @property
    def ns(self) -> int:
        return sum(each.ns for each in self.model.shapes)

    def calls(self) -> list[Call]:
        """Those whose values were kept, or else a spread of the shapes. The nearest in size stands for any other."""
        shapes = self.model.shapes
        chosen = [[Call(each, self.folder / name) for name in each.values] for each in shapes if each.values]
        chosen = chosen or [[Call(each, None)] for each in _spread(shapes)]
        own = {id(group[0].shapes): group for group in chosen}
        sizes = [math.log1p(group[0].shapes.elements) for group in chosen]
        for each in shapes:
            distances = [abs(size - math.log1p(each.elements)) for size in sizes] if id(each) not in own else []
            group = own.get(id(each)) or chosen[distances.index(min(distances))]
            for call in group:
                call.calls += each.calls / len(group)
                call.ns += each.ns / len(group)
        return sorted((call for group in chosen for call in group), key=lambda call: call.values or Path())


def _spread(shapes: list[Shapes]) -> list[Shapes]:
    """Evenly over the calls in order of size, up to the largest."""
    if len(shapes) <= MOST_SAMPLES:
        return shapes
    total, seen, chosen = sum(each.calls for each in shapes), 0, []
    for each in sorted(shapes, key=lambda each: each.elements):
        if (seen + each.calls) * MOST_SAMPLES // total > seen * MOST_SAMPLES // total:
            chosen.append(each)
        seen += each.calls
    return chosen


def sha256_of(path: Path) -> str:
    """Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def read(path: Path, kind: type[T]) -> T:
    class Header(Struct):
        format: Annotated[int, Meta(ge=1)]

    text = files.read_text(path, _MAX_BYTES)
    try:
        if (version := msgspec.json.decode(text, type=Header).format) > FORMAT:
            raise UsageError(f"{path} has format {version}, and this execnet reads up to {FORMAT}. Upgrade execnet.")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or not part of a recording ({error}). Record it again.") from None


def write(path: Path, record: Struct) -> None:
    files.write_text(path, msgspec.json.encode(record).decode() + "\n")
    path.chmod(0o600)
