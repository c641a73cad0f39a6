"""Which earlier case each case follows. A model under a new name is still held to its predecessor."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..support.errors import UsageError, suggestion
from ..support.units import listed
from .suite import Entry

_NAMED = 4


@dataclass
class Succession:
    earlier: dict[str, Entry] = field(default_factory=dict)
    """By the name of the case that follows it."""
    errors: dict[str, UsageError] = field(default_factory=dict)
    gone: list[Entry] = field(default_factory=list)
    """The earlier cases that none follows."""


def without_version(model: str) -> str:
    return re.sub(r"[-_.]?v?[0-9]+", "", _without_suffix(model))


def _without_suffix(model: str) -> str:
    return Path(model).with_suffix("").as_posix() if Path(model).name else model


def succession(
    now: Sequence[Entry], before: Sequence[Entry], renamed_from: Callable[[Entry], str | None]
) -> Succession:
    """`renamed_from` gives the earlier path of a model, if git can tell it."""
    found = Succession(gone=list(before))

    def pair(key: Callable[[Entry], Hashable], earlier_key: Callable[[Entry], Hashable] | None = None) -> None:
        """Those that are alone with their key on both sides."""
        ours = {
            entry.name: (entry, key(entry))
            for entry in now
            if entry.name not in found.earlier and entry.replaces is True
        }
        theirs = [(entry, (earlier_key or key)(entry)) for entry in found.gone]
        counts = Counter(each for _, each in ours.values()), Counter(each for _, each in theirs)
        alone = {each: entry for entry, each in theirs if counts[0][each] == counts[1][each] == 1}
        found.earlier |= {name: alone[each] for name, (_, each) in ours.items() if each in alone}
        found.gone = [entry for entry, each in theirs if each not in alone]

    by_model = {Path(entry.model): entry for entry in before}
    for entry in now:
        # Once the change is merged, the baseline has the case itself, and `replaces` no longer applies.
        if same := next((each for each in found.gone if each.name == entry.name), None):
            found.earlier[entry.name] = same
            found.gone.remove(same)
    for entry in (each for each in now if isinstance(each.replaces, str) and each.name not in found.earlier):
        if named := by_model.get(Path(str(entry.replaces))):
            found.earlier[entry.name] = named
            found.gone = [each for each in found.gone if each is not named]
        else:
            cure = suggestion(str(entry.replaces), (each.model for each in before))
            found.errors[entry.name] = UsageError(
                f"It replaces {entry.replaces}, which is no model of the baseline. {cure}"
            )
    if found.gone:
        pair(lambda entry: Path(entry.model))
        pair(renamed_from, lambda entry: Path(entry.model).as_posix())
        pair(lambda entry: _without_suffix(entry.model))
        pair(lambda entry: Path(entry.model).name)
        pair(lambda entry: without_version(entry.model))
        pair(lambda _: None)
    for entry in (each for each in now if found.gone and each.name not in found.earlier and each.replaces is True):
        found.errors[entry.name] = UsageError(
            f"It is new, while {listed([each.model for each in found.gone], _NAMED)} is gone, so it is not clear what "
            f'it should be compared with. Give it a [[case]] with replaces = "{found.gone[0].model}", or with '
            "replaces = false if it is a new model."
        )
    return found
