"""Where the winner goes. This is settled before any work, so that neither the work nor a file is lost."""

import os
from pathlib import Path

from ..measuring import overwriting
from ..measuring.subject import Subject
from ..support import files
from ..support.errors import UsageError


def ranges_file(target: Path) -> Path:
    return target.with_suffix(".ranges.json")


def target_for(subject: Subject, given: str | os.PathLike[str] | None) -> Path:
    target = Path(given).expanduser() if given else Path(f"{Path(subject.name).name}.optimized.onnx")
    if target.suffix.lower() != ".onnx":
        raise UsageError(f"--to takes the name of an .onnx file, such as fast.onnx, and not '{target}'.")
    if not given and target.exists():
        raise UsageError(f"{target} exists already. To replace it or to choose another name, give --to FILE.")
    files.check_writable(target)
    with files.announcing([*files.announced_outputs.get(), ("--to", target), ("--to", ranges_file(target))]):
        overwriting.refuse([subject])
    return target
