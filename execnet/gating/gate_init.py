"""`gate --init`: a starting file that works as it is."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from ..cases import rules
from ..measuring.subject import Subject, own_settings
from ..measuring.survey import survey
from ..settings import Settings
from ..sources import git
from ..sources.locate import SCHEMES
from ..support import files
from ..support.errors import UsageError
from .gate_file import FORMAT

_HEADROOM = 10
_NO_BASELINE = '# baseline = "git:main"  # or a folder that holds the earlier models\n'


def write_starting_file(path: Path, sources: Sequence[str], settings: Settings) -> list[str]:
    """Returns the warnings about the models."""
    if path.exists():
        raise UsageError(f"{path} exists already. Edit it, or remove it first.")
    if not sources:
        raise UsageError("--init needs the models to gate, as in: execnet gate --init model.onnx")
    rules.check("gate", [own_settings(source, settings) for source in sources])
    files.check_writable(path)
    defaults = {"tolerance": "2%", "max-undetected": "10%", "seed": 0} | settings.changed()
    baseline = _git_baseline(path.absolute().parent)
    text = f"format = {FORMAT}\n\n[defaults]\n"
    text += tomlkit.dumps({"baseline": baseline}) if baseline else _NO_BASELINE
    text += tomlkit.dumps(defaults)
    warnings = []
    for source in dict.fromkeys(sources):
        found = survey(Subject.of(source, settings))
        warnings += [f"{source}: {each.text}" for each in found.workload.notices]
        case: dict[str, object] = {"model": source, "baseline": False}
        has_history = False
        if not source.startswith(SCHEMES):
            case = {"model": Path(os.path.relpath(source, path.parent)).as_posix()}
            has_history = bool(baseline) and git.is_trackable(path.absolute().parent, Path(source))
            if baseline and not has_history:
                case["baseline"] = False
        for key, value in found.workload.guesses:
            if key != "seed":
                case[key] = [*case.get(key, defaults.get(key, [])), value]  # type: ignore[misc]
        if found.state_feeds:
            case["feed"] = found.state_feeds
        text += "\n" + tomlkit.dumps({"case": [case]})
        if not has_history and "require" not in defaults:
            limit_ms = float(f"{max(1.0, _HEADROOM * found.typical_ns / 1e6):.2g}")
            text += "# There is no baseline to compare with, so this is a loose limit. Set your own.\n"
            text += tomlkit.dumps({"require": [f"p50<{limit_ms:g}ms"]})
    files.write_text(path, text)
    return warnings


def _git_baseline(folder: Path) -> str | None:
    if not (shutil.which("git") and git.git(folder, "rev-parse", "--git-dir")):
        return None
    for name in ("main", "master"):
        if git.git(folder, "for-each-ref", f"refs/heads/{name}", f"refs/remotes/origin/{name}"):
            return f"git:{name}"
    return f"git:{git.git(folder, 'symbolic-ref', '--short', 'HEAD') or 'HEAD'}"
