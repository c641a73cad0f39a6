"""`gate --init`: a starting file that works as it is."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..comparing.rounds import Contender
from ..graph.model_file import SCHEMES
from ..measuring.subject import Subject
from ..settings import Settings, declaration
from ..sources import git as history
from ..support import files
from ..support.errors import UsageError
from .gate_file import FORMAT

_HEADROOM = 10


def write_starting_file(path: Path, sources: Sequence[str], settings: Settings) -> None:
    if path.exists():
        raise UsageError(f"{path} exists already. Edit it, or remove it first.")
    if not sources:
        raise UsageError("--init needs the models to gate, as in: execnet gate --init model.onnx")
    files.check_writable(path)
    defaults = {"tolerance": "2%", "max-undetected": "10%", "seed": 0} | settings.changed()
    lines = [f"format = {FORMAT}", "", "[defaults]", _baseline_line(path.absolute().parent), *_assignments(defaults)]
    for source in dict.fromkeys(sources):
        survey = Contender.meet(Subject.of(source, settings)).survey
        is_file = not source.startswith(SCHEMES)
        case: dict[str, object] = {
            "model": Path(os.path.relpath(source, path.parent)).as_posix() if is_file else source
        }
        case |= {} if is_file else {"baseline": False}
        words = survey.workload.guesses
        for flag, value in zip(words[::2], words[1::2], strict=True):
            key = "input-tensor-shape" if flag == "-s" else declaration(flag).key
            if key != "seed":
                case[key] = [*case.get(key, defaults.get(key, [])), value]  # type: ignore[misc]
        lines += ["", "[[case]]", *_assignments(case)]
        if "require" not in defaults:
            limit_ms = float(f"{max(1.0, _HEADROOM * survey.typical_ns / 1e6):.2g}")
            lines += [
                "# A loose limit, which holds even where there is no baseline. Set your own.",
                f'require = ["p50<{limit_ms:g}ms"]',
            ]
    files.write_text(path, "\n".join(lines) + "\n")


def _assignments(table: dict[str, object]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()]


def _baseline_line(folder: Path) -> str:
    if shutil.which("git") and history.git(folder, "rev-parse", "--git-dir"):
        usual = (
            name
            for name in ("main", "master")
            if history.git(folder, "for-each-ref", f"refs/heads/{name}", f"refs/remotes/origin/{name}")
        )
        branch = next(usual, None) or history.git(folder, "symbolic-ref", "--short", "HEAD") or "HEAD"
        return f"baseline = {json.dumps(f'git:{branch}', ensure_ascii=False)}"
    return '# baseline = "git:main"  # or a folder that holds the earlier models'
