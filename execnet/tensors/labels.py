"""The names of classes, and the outputs that they belong to."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..support import files
from ..support.errors import UsageError
from ..support.units import counted, listed
from .spec import Spec, Value, Values

_NUMBERED = re.compile(r"""\{?"?([0-9]{1,6})"?(?:\s*[,;:|=]\s*|[.)]?\s+)(.+?)[,;}]*""")


class Labels:
    """One name per line, a JSON list, or a JSON object by class number (a model's config.json will do)."""

    def __init__(self, path: Path) -> None:
        text = files.read_text(path, 64 * 2**20)
        if not text.strip():
            raise UsageError(f"{path} holds no labels. Give one name per line.")
        readings = [_from_json(path, text)] if path.suffix.lower() == ".json" else _from_lines(path, text)
        self._path, self._count = path, len(readings[0])
        self._by_count = {len(names): names for names in reversed(readings)}

    def for_outputs(self, values: Values) -> dict[str, list[str]]:
        """The names for each output that has as many classes."""
        return self._for_counts({name: _classes_in(value) for name, value in values.items()})

    def require_fit(self, outputs: Sequence[Spec]) -> None:
        """Before anything runs, as far as the shapes are known."""
        self._for_counts({spec.name: _classes_of(spec) for spec in outputs})

    def _for_counts(self, counts: dict[str, int]) -> dict[str, list[str]]:
        found = {name: self._by_count[count] for name, count in counts.items() if count in self._by_count}
        if not found and all(counts.values()):  # 0 is an empty output, or an unknown size
            sizes = listed([f"'{name}' has {count:,}" for name, count in counts.items()], 4)
            raise UsageError(
                f"--labels: {self._path} has {counted(self._count, 'label')}, but no output has that many classes "
                f"({sizes}). Give one name for each class. Look for a heading, or for a missing background class."
            )
        return found


def _classes_of(spec: Spec) -> int:
    sizes = [dim if isinstance(dim, int) else 0 for dim in spec.shape or (0,)]
    return 0 if spec.containers else sizes[-1] if sizes[-1] > 1 else math.prod(sizes)


def _classes_in(value: Value) -> int:
    if isinstance(value, list):
        return _classes_in(value[0]) if value else 0
    if value is None or isinstance(value, dict):
        return len(value or ())
    array = np.asarray(value)
    return array.shape[-1] if array.ndim and array.shape[-1] > 1 else array.size


def _from_lines(path: Path, text: str) -> list[list[str]]:
    """Each way to read them, the likeliest first. They differ in length, so an output tells which is meant."""
    lines = [line.strip() for line in text.strip("\n").split("\n")]
    filled = [line for line in lines if line.strip(",;")]
    body = filled if _NUMBERED.fullmatch(filled[0] if filled else "") else filled[1:]
    matches = [match for line in body if (match := _NUMBERED.fullmatch(line))]
    by_number = {int(match[1]): match for match in matches}
    if len(matches) < max(2, len(body)) or min(by_number) > 1:
        return [filled, lines]  # an empty line may stand for a class without a name
    if len(by_number) < len(matches):
        raise UsageError(f"{path} has two labels with the same number. Give each class one line.")
    names = [by_number[at][2].strip("\"'") if at in by_number else "" for at in range(max(by_number) + 1)]
    if 0 in by_number or len(names) > len(by_number) + 1:
        return [names]
    return [[by_number[at][0] for at in sorted(by_number)], names]  # from 1, the number may be the name's: '1 star'


def _from_json(path: Path, text: str) -> list[str]:
    try:
        names = json.loads(text)
        if isinstance(names, dict):
            by_number = {int(key): name for key, name in names.get("id2label", names).items()}
            names = [by_number[number] for number in range(len(by_number))]
        return [str(name[-1] if isinstance(name, list) else name) for name in names]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise UsageError(f"{path} is not a list of labels, or an object of them numbered from 0.") from None
