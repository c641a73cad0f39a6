"""What every kind of baseline gives."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...runtimes import is_function, open_model
from ...settings import Settings
from ...support.errors import UsageError
from ..succession import Succession
from ..suite import Entry
from ..upgrades import Pins

WAYS_TO_NAME_A_BASELINE = (
    'Commit it, or keep it in Git LFS or DVC. Or give its case a command that fetches it (fetch = "..."), or a '
    "folder of earlier models as its baseline."
)


@dataclass(frozen=True)
class Baseline:
    """One case, as it was."""

    source: str
    path: Path | None
    """A model or its folder. None if the model is new since then."""
    settings: Settings = field(default_factory=Settings)
    """The options that the case had."""
    commit: str = ""
    is_head: bool = False
    has_own_config: bool = False
    """Whether the lack of a configuration file beside it means that it had none."""
    pins: Pins | None = None


class Place(Protocol):
    def succession(self, entries: Sequence[Entry]) -> Succession:
        """`entries` are all the cases, whichever baseline they have."""

    def find(self, entry: Entry, earlier: Entry | None, own: Path) -> Baseline:
        """`own` is where the case's model lies now."""


def refuse_a_link_to_itself(baseline: Path, own: Path) -> None:
    """Two links into one store of models are fine. A link to the model's own file can never show a change."""
    if not own.is_symlink() and baseline.resolve() == own.resolve():
        raise UsageError(
            f"Its baseline {baseline} is the model itself, so no change can be seen. Give an earlier copy."
        )


def have_same_files(first: Path, second: Path) -> bool:
    if first == second:
        return True
    if is_function(first) or is_function(second):  # the same code may read other weights
        return False
    ours, theirs = (open_model(str(path), path).files for path in (first, second))
    filecmp.clear_cache()  # it would trust a file's size and date
    return len(ours) == len(theirs) and all(filecmp.cmp(a, b, shallow=False) for a, b in zip(ours, theirs, strict=True))
