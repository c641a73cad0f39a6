"""One piece of the user's data, and where it came from."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..tensors.spec import Value
from .lazy import Deferred


@dataclass(slots=True)
class Datum:
    origin: str
    """What messages call it."""
    value: Value = None
    shaped: bool = True
    """False if the format keeps no shape, so that the model's must be put on it."""
    image: Path | None = None
    """An image is read only once its size is known."""
    sample_rate: int | None = None
    place: str = ""
    """Its file and row, or its folder, where that is not `origin`."""
    deferred: Deferred | None = None
    """If it was not kept. `value` is then only its outline."""
    unevenness: str = ""
    """Which rows of its text differ in length."""

    @property
    def source(self) -> str:
        return self.place or self.origin


DataSet = dict[str, Datum]


def source_of(data: DataSet) -> str:
    return ", ".join(dict.fromkeys(datum.source for datum in data.values()))


def numbered(source: str, count: int, rows: int = 1) -> list[str]:
    """The sources of the `count` sets in one file, each of which takes this many rows."""
    if count == 1:
        return [source]
    if rows == 1:
        return [f"{source}:{row}" for row in range(1, count + 1)]
    return [f"{source}:{at * rows + 1}-{(at + 1) * rows}" for at in range(count)]


def placed(data: DataSet, place: str) -> DataSet:
    return {name: replace(datum, place=place) for name, datum in data.items()}
