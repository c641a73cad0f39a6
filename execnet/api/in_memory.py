"""Models, arrays and functions that a Python caller gives in place of files."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..support import files
from ..support.errors import UsageError
from ..support.options import Files, Function, InMemory
from ..tensors import dtypes, formats
from ..workload import user_code


@contextmanager
def model_paths(models: Sequence[Any], names: Sequence[str] = ()) -> Iterator[list[str]]:
    """A path for each path, bytes or ModelProto. The copies are removed afterwards, since they can be large."""
    folder, paths = None, []
    try:
        for place, model in enumerate(models):
            if isinstance(model, str | os.PathLike):
                paths.append(os.fspath(model))
                continue
            folder = folder or files.scratch_folder()
            name = names[place] if len(names) == len(models) else "model" if len(models) == 1 else f"model-{place + 1}"
            content = _serialized(model)
            path = folder / f"{name}.{'tflite' if content[4:8] == b'TFL3' else 'onnx'}"
            with files.replacing(path) as file:
                file.write(content)
            paths.append(str(path))
        yield paths
    finally:
        if folder:
            import shutil

            shutil.rmtree(folder, ignore_errors=True)


def _serialized(model: Any) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not hasattr(model, "SerializeToString") or not hasattr(model, "graph"):
        raise UsageError(f"A model is a path, bytes or an onnx.ModelProto, and not a {type(model).__name__}.")
    if any(tensor.data_location == 1 for tensor in model.graph.initializer):
        raise UsageError("This ModelProto keeps its weights in other files. Give the path of the model instead.")
    try:
        return bytes(model.SerializeToString())
    except Exception as error:
        raise UsageError(f"This ModelProto cannot be serialized ({error}). Save it, and give its path.") from None


def data(value: Any, option: str) -> list[Any]:
    """Takes an array, a dictionary of arrays by tensor name, or a list of those. Paths stay as they are."""
    is_several = isinstance(value, list | tuple) and not any(isinstance(each, int | float | list) for each in value)
    parts: list[Any] = []
    for each in value if is_several else [value]:
        if isinstance(each, str | os.PathLike | Files | InMemory):
            parts.append(each)
        elif isinstance(each, Mapping):
            paths = {name: path for name, path in each.items() if isinstance(path, str | os.PathLike)}
            parts += [f"{name}={os.fspath(path)}" for name, path in paths.items()]
            if named := {str(name): item for name, item in each.items() if name not in paths}:
                parts.append(_held(named, option))
        else:
            parts.append(_held(formats.from_plain(each, None, option), option))
    return parts


def inputs(function: Callable[[], Any]) -> InMemory:
    """It is called here and now, so it may use anything that this process has."""
    return _held(user_code.checked_sets(function, "inputs="), "inputs")


def _held(value: Any, option: str) -> InMemory:
    pickled = pickle.dumps(_in_numpy(value))
    return InMemory(_label(option, pickled), pickled)


def _in_numpy(value: Any) -> Any:
    """A child process may have neither the library that made an array, nor ml_dtypes."""
    if hasattr(value, "__array__"):
        return dtypes.widened(np.asarray(value))
    if isinstance(value, Mapping):
        return {key: _in_numpy(each) for key, each in value.items()}
    return [_in_numpy(each) for each in value] if isinstance(value, list | tuple) else value


def _label(name: str, pickled: bytes) -> str:
    """What reports and results show where they would show a path. Other contents get another label."""
    return f"<{name} {hashlib.sha256(pickled).hexdigest()[:8]}>"


def postprocess(function: Callable[..., Any]) -> Function:
    import cloudpickle

    # Sent by value, because a child process cannot import a test module.
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    is_local = module is not None and "site-packages" not in (getattr(module, "__file__", None) or "site-packages")
    if is_local:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(
            f"postprocess= cannot be sent to the measuring process ({error}). Make what it needs inside the function."
        ) from None
    finally:
        if is_local:
            cloudpickle.unregister_pickle_by_value(module)
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else "postprocess"
    return Function(_label(name, pickled), pickled, name, tuple(sys.path))
