"""Folders of named tensors: file names that are safe, and that can be traced back to their tensors."""

import re
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import numpy as np

from ..support import files
from ..support.errors import UsageError, WriteError, reason
from . import formats
from .spec import Spec, Values
from .suffixes import LITTER
from .tables import folded

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A different stem for each name, even where letter case is ignored, and none that leaves its folder."""
    stems = {}
    for name in names:
        stem = re.sub(r"^[.-]|[^\w.-]", lambda m: "".join(f"%{byte:02X}" for byte in m[0].encode()), name, flags=re.A)
        stems[name] = stem
    counts = Counter(stem.lower() for stem in stems.values())
    for name, stem in stems.items():
        if not 0 < len(stem) <= 150 or counts[stem.lower()] > 1 or _RESERVED_ON_WINDOWS.fullmatch(stem):
            stems[name] = f"~{zlib.crc32(name.encode()):08x}~{stem[:100]}"
    return stems


def write_folder(folder: Path, values: Values, specs: Sequence[Spec]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"Cannot write {folder}: {reason(error)}.") from None
    stems = file_stems(values)
    by_name = {spec.name: spec for spec in specs}
    for name, value in values.items():
        suffix = ".npy" if isinstance(value, np.ndarray) and value.dtype != object else ".json"
        formats.write_value(folder / f"{stems[name]}{suffix}", value, by_name.get(name, Spec(name, "")))


def remove_others(parent: Path, prefix: str, written: Container[int], names: Iterable[str]) -> list[Path]:
    """Remove these tensors' files from the folders PREFIX_N that were not written. Returns those that hold more."""
    own = {f"{stem}{suffix}" for stem in file_stems(names).values() for suffix in (".npy", ".json")}
    kept = []
    try:
        for folder in entries(parent):
            match = re.fullmatch(rf"{prefix}_([0-9]+)", folder.name)
            if match and int(match[1]) not in written and folder.is_dir() and not folder.is_symlink():
                for path in (each for each in folder.iterdir() if each.name in own):
                    path.unlink()
                if any(folder.iterdir()):
                    kept.append(folder)
                else:
                    folder.rmdir()
    except OSError as error:
        raise WriteError(f"Cannot remove what an earlier run left in {parent}: {reason(error)}.") from None
    return kept


def entries(folder: Path) -> list[Path]:
    """What people put in a folder, in the order that they count, without what their systems leave there."""
    try:
        found = [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {reason(error)}.") from None
    return sorted((p for p in found if p.name.lower() not in LITTER), key=files.natural_order)


def named_files(paths: Sequence[Path], names: Sequence[str], role: str) -> dict[str, Path]:
    """The files that are named for a tensor, or numbered as in ONNX test data: input_0.pb, output_0.pb."""
    by_stem = {f"{role}{mark}{index}": name for index, name in enumerate(names) for mark in ("_", "")}
    numbered = {by_stem[path.stem]: path for path in paths if path.stem in by_stem and path.suffix.lower() == ".pb"}
    by_stem = {name: name for name in names} | {stem: name for name, stem in file_stems(names).items()}
    exact = {by_stem[path.stem]: path for path in paths if path.stem in by_stem}
    counts = Counter(map(folded, names))
    by_key = {key: name for name in names if (key := folded(name)) and counts[key] == 1}
    found = {by_key[folded(path.stem)]: path for path in paths if folded(path.stem) in by_key} | exact
    # One loose match among other files is chance, as input_1.npy is among numbered samples for 'input.1'.
    return numbered or (found if len(found) > 1 or len(paths) == 1 else exact)
