"""A model's files, and its graph if that could be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..results.records import Model
from ..support.errors import UsageError
from .flow import Flow
from .structure import Graph


@dataclass
class ModelFile:
    source: str
    path: Path
    graph: Graph | None
    """None for an .ort file, whose graph we do not read."""
    parts: dict[str, "ModelFile"] = field(default_factory=dict)
    """If this is the decoder of a model of several files: the others, by role."""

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
        own = [self.load_path, *(self.load_path.parent / name for name in names)]
        return [*own, *(path for part in self.parts.values() for path in part.files)]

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


def stamps_of(paths: Iterable[Path]) -> dict[Path, tuple[int, int, int] | None]:
    """What changes when a file is written or replaced. None for a file that is gone."""
    stamps: dict[Path, tuple[int, int, int] | None] = {}
    for path in paths:
        try:
            status = path.stat()
            stamps[path.absolute()] = (status.st_ino, status.st_size, status.st_mtime_ns)
        except OSError:
            stamps[path.absolute()] = None
    return stamps
