"""The files that options name."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ..settings import DECLARATIONS, Settings
from ..support.options import Files, InMemory
from ..workload.names import is_pattern, matches


def rewritten(settings: Settings, folder: Path, rewrite: Callable[[Path], str]) -> dict[str, object]:
    """The options that name files, with each path that exists replaced. Paths start from `folder`."""

    def one(text: str | Files | InMemory) -> str | Files | InMemory:
        if isinstance(text, InMemory):
            return text
        if isinstance(text, Files):
            return Files.of([rewrite(folder / path) for path in text.paths])
        # A value is a path, or has paths between these marks: NAME=PATH,PATH or FILE.py:FN.
        pieces, done = re.split(r"([=,:])", text), []
        while pieces:
            # The longest that exists, since a path may hold those marks too.
            for count in range(min(len(pieces), 33), 0, -1):
                name = "".join(pieces[:count]).strip()
                is_a_tensors_name = pieces[count : count + 1] == ["="]
                if name and not is_a_tensors_name and os.path.exists(path := folder / os.path.expanduser(name)):
                    done.append(rewrite(path))
                    break
                if is_pattern(name, folder) and not is_a_tensors_name and (found := matches(name, folder)):
                    for path in found:  # the pattern stays, and finds them again
                        rewrite(path)
                    done.append(name)
                    break
            else:
                done.append(pieces[0])
            del pieces[:count]
        return "".join(done)

    return {
        key: [one(text) for text in settings[key]] if declared.repeats else one(settings[key])
        for key, declared in DECLARATIONS.items()
        if declared.option.names_files and settings[key]
    }


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(Path(root, name) for root, _, names in os.walk(path, followlinks=True) for name in names)


def paths_named_by(settings: Settings, folder: Path) -> list[Path]:
    found: list[Path] = []

    def note(path: Path) -> str:
        found.append(path)
        return ""

    rewritten(settings, folder, note)
    return found


def files_named_by(settings: Settings, folder: Path) -> list[Path]:
    """With all that lies in the folders among them."""
    return [file for path in paths_named_by(settings, folder) for file in files_in(path)]
