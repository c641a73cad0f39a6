"""Telling the files that a shell made of `-d crops/*.png` from the models that follow them."""

import os
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path

from ..support.options import Files
from ..tensors import suffixes

_TAKING_FILES = ("-d", "--data", "--input-tensor-data", "--expect")
_JOINT = "\0"
"""No word of a command line can hold it."""
_NEVER_DATA = (".onnx", ".ort", ".tflite", ".toml")


def gathered(words: Sequence[str], flags_with_values: Collection[str], *, needs_operand: bool) -> list[str]:
    """With the files that follow each of those flags joined into its value."""
    done: list[str] = []
    at, last_joined = 0, None
    while at < len(words) and words[at] != "--":
        flag, equals, value = words[at].partition("=")
        own = 2 if words[at] in flags_with_values else 1
        done += words[at : at + own]
        at += own
        if flag in _TAKING_FILES and flag in flags_with_values:
            following = [*takewhile(lambda word: not word.startswith("-"), words[at:])]
            if count := _count_data(value if equals else done[-1], following):
                done[-1], last_joined = _JOINT.join([done[-1], *following[:count]]), len(done) - 1
                at += count
        elif not flag.startswith("-") or flag.startswith(("-m", "--model-path")):
            needs_operand = False
    if needs_operand and last_joined is not None and at + 1 >= len(words):
        # A model may have the extension of its data, as in: -d x.pb model.pb
        files, _, last = done[last_joined].rpartition(_JOINT)
        if Path(last).suffix.lower() not in suffixes.ONLY_DATA:
            done[last_joined : last_joined + 1] = [files, last]
    return [*done, *words[at:]]


def _count_data(first: str, following: Sequence[str]) -> int:
    """Up to the last that is surely data, since a pattern may also match stray files."""
    if not following or not os.path.exists(first):
        return 0
    count = 0
    for number, word in enumerate(following, 1):
        if not os.path.exists(word) or Path(word).suffix.lower() in _NEVER_DATA:
            break
        if _is_data(Path(word), Path(first)):
            count = number
    return count


def _is_a_model(folder: Path) -> bool:
    from ..graph.parts import is_model_folder

    return is_model_folder(folder)


def _is_data(path: Path, first: Path) -> bool:
    if path.is_dir():
        return first.is_dir() and path.parent == first.parent and not _is_a_model(path)
    suffix = path.suffix.lower()
    if path.name.lower() in suffixes.LITTER:
        return True
    return suffix in suffixes.ONLY_DATA or (bool(suffix) and suffix == first.suffix.lower())


def parted(value: object) -> object:
    """One value of an option, with what `gathered` has joined taken apart."""
    if isinstance(value, str) and _JOINT in value:
        return Files.of(value.split(_JOINT))
    return value
