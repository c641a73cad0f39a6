"""Arrays that a Python caller gives in place of files. They are written out, so that child processes can read them."""

import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..support import files
from ..tensors import formats
from ..tensors.spec import Spec


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_files(value: Any, name: str) -> Any:
    """Takes an array, a dictionary of arrays by tensor name, or a list of those. Paths stay as they are."""
    if value is None or _is_path(value):
        return value
    if isinstance(value, list | tuple) and not any(isinstance(each, int | float | list) for each in value):
        return [path for each in value for path in _paths(each, name)]
    return _paths(value, name)


def _paths(value: Any, name: str) -> list[Any]:
    if _is_path(value):
        return [value]
    folder = files.scratch_folder()
    if not isinstance(value, Mapping):
        formats.write_value(path := folder / f"{name}.npy", formats.from_plain(value, None, name), Spec(name, ""))
        return [path]
    paths: list[Any] = [f"{key}={os.fspath(each)}" for key, each in value.items() if _is_path(each)]
    values = {str(key): each for key, each in value.items() if not _is_path(each)}
    if any(
        not isinstance(each, np.ndarray | np.generic) and not hasattr(each, "__array__") for each in values.values()
    ):
        formats.write_value(path := folder / f"{name}.json", values, Spec(name, ""))  # lists, maps and sequences
        return [*paths, path]
    if values:
        with files.replacing(path := folder / f"{name}.npz") as file, zipfile.ZipFile(file, "w") as archive:
            for key, each in values.items():
                archive.writestr(f"{key}.npy", formats.npy_bytes(np.asarray(each)))
        paths.append(path)
    return paths
