"""Models and functions that a Python caller gives in place of files. They are written out for child processes."""

import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..support import files
from ..support.errors import UsageError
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
            data = _serialized(model)
            with files.replacing(path := folder / f"{name}.{'tflite' if data[4:8] == b'TFL3' else 'onnx'}") as file:
                file.write(data)
            paths.append(str(path))
        yield paths
    finally:
        if folder:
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


def inputs_reference(function: Callable[[], Any]) -> str:
    """It is called here and now, so it may use anything that this process has."""
    return _reference("inputs", "lambda: stored", pickle.dumps(user_code.checked_sets(function, "inputs=")))


def postprocess_reference(function: Callable[..., Any]) -> str:
    import cloudpickle

    # Sent by value, because a child process cannot import a test module.
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    is_local = module is not None and "site-packages" not in (getattr(module, "__file__", None) or "site-packages")
    if is_local:
        cloudpickle.register_pickle_by_value(module)
    try:
        data = cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(
            f"postprocess= cannot be sent to the measuring process ({error}). Make what it needs inside the function."
        ) from None
    finally:
        if is_local:
            cloudpickle.unregister_pickle_by_value(module)
    name = getattr(function, "__name__", "")
    return _reference(name if name.isidentifier() else "postprocess", "stored", data)


def _reference(name: str, expression: str, data: bytes) -> str:
    """FILE.py:FN for a file that unpickles `data` as `stored`."""
    path = files.scratch_folder() / "function.py"
    with files.replacing(path.with_suffix(".pickle")) as file:
        file.write(data)
    files.write_text(
        path,
        f"import pathlib, pickle, sys\nsys.path += [each for each in {sys.path!r} if each not in sys.path]\n"
        f"stored = pickle.loads(pathlib.Path(__file__).with_suffix('.pickle').read_bytes())\n{name} = {expression}\n",
    )
    return f"{path}:{name}"
