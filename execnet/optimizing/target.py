"""Where the winner goes. This is settled before any work, so that neither the work nor a file is lost."""

import os
from pathlib import Path

import msgspec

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
    if files.has_content(ranges := ranges_file(target)) and not _holds_ranges(ranges):
        raise UsageError(f"optimize may write {ranges}, which now holds something else. Give another --to.")
    return target


def _holds_ranges(path: Path) -> bool:
    try:
        return bool(msgspec.json.decode(path.read_bytes(), type=dict[str, tuple[float, float]]))
    except (OSError, msgspec.MsgspecError):
        return False
