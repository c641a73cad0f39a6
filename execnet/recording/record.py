"""`record`: run an application with the recorder in every Python that it starts."""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from ..support import files
from ..support.errors import ExecnetError, UsageError, presentable
from ..support.units import listed
from . import INDEX, ORDER, TERMS, UNFINISHED, launching, stored
from .stored import FORMAT, Part, Recording, Terms

_NOT_COMMITTED = (ORDER, f"{UNFINISHED}/", "*.onnx", "*.ort", "*.tflite")


class Recorded(NamedTuple):
    code: int
    """The application's exit code, or minus the signal that ended it."""
    has_calls: bool
    warnings: list[str]


def record(folder: Path, command: Sequence[str], limit: int, *, values: bool) -> Recorded:
    files.check_writable(folder, folder=True)
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Remove it, or record to another folder.")
    existed, raw = folder.exists(), folder.absolute() / UNFINISHED
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    raw.mkdir(0o700)
    files.write_text(folder / ".gitignore", "".join(f"{line}\n" for line in (["*"] if values else _NOT_COMMITTED)))
    recorder = (os.getpid(), psutil.Process().create_time())
    stored.write(raw / TERMS, Terms(FORMAT, limit, values, time.perf_counter_ns(), os.getcwd(), recorder))
    paths = filter(None, (str(Path(__file__).with_name("agent")), os.environ.get("PYTHONPATH")))
    try:
        code = launching.run(
            command, os.environ | {"PYTHONPATH": os.pathsep.join(paths), "EXECNET_RECORDING": str(raw)}
        )
    except ExecnetError:
        _remove(folder, existed)
        raise
    try:
        has_calls, warnings = _conclude(folder, time.perf_counter_ns(), values)
    except Exception as error:  # the exit code stays the application's
        return Recorded(code, False, [f"The recording could not be finished. {presentable(error)}"])
    if not has_calls:
        _remove(folder, existed)
    return Recorded(code, has_calls, warnings)


def _remove(folder: Path, existed: bool) -> None:
    """Only what we wrote, since the application may have put files there too."""
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    for name in (INDEX, ORDER, ".gitignore"):
        (folder / name).unlink(missing_ok=True)
    if not existed and not any(folder.iterdir()):
        folder.rmdir()


def _conclude(folder: Path, end_ns: int, values: bool) -> tuple[bool, list[str]]:
    from .finishing import finish
    from .reading import parts_of

    raw = folder / UNFINISHED
    problems = [line for path in raw.glob("*.problem") for line in path.read_text("utf-8").splitlines()]
    warnings, why_nothing = sorted(set(problems)), _why_nothing(raw)
    finish(folder, end_ns)
    if not stored.read(folder / INDEX, Recording).models:
        return False, [*warnings, f"Nothing was recorded. {why_nothing}"]
    return True, warnings + _shortcomings(parts_of(folder), values)


def _why_nothing(raw: Path) -> str:
    if (raw / "imported").exists():
        return "A runtime was imported, but no InferenceSession or Interpreter completed a call."
    if (raw / "started").exists():
        return (
            "Python started, but never imported onnxruntime or LiteRT's Interpreter. A library that calls the runtime "
            "from C++, as onnxruntime-genai and MediaPipe do, cannot be recorded."
        )
    return (
        "No Python loaded the recorder, which comes through PYTHONPATH. Python's -I, -E and -S ignore that, and "
        "sudo, tox and containers drop it. Put execnet record directly in front of python."
    )


def _shortcomings(parts: list[Part], values: bool) -> list[str]:
    warnings = []
    if names := [part.name for part in parts if not part.model.path]:
        warnings.append(f"There was no room for the model {listed(names, 3)}. To replay it, raise --max-size.")
    bare = [part.name for part in parts if any(part.model.shapes[0].inputs) and not part.calls()[0].values]
    if values and bare:
        warnings.append(
            f"No values were kept for {listed(bare, 3)}, so a replay generates them. Either --max-size is too small, "
            "or the inputs are no plain tensors in the CPU's memory."
        )
    return warnings
