"""Running a Python file of the user's. Only a name that was typed, or that is in the gate file, ever leads here."""

import sys
from functools import cache
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import UsageError, suggestion

_numbers = count()


def names_in(path: Path) -> dict[str, Any]:
    """It runs once for each version of the file, and may raise anything."""
    return _run(path, path.resolve(), path.stat().st_mtime_ns)


@cache
def _run(path: Path, place: Path, _modified_ns: int) -> dict[str, Any]:
    sys.path.insert(0, str(place.parent))  # as when it is run as a script
    module = ModuleType(f"execnet_user_code_{next(_numbers)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # TorchScript and transformers look a class's module up there
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return vars(module)


def function_among(names: dict[str, Any], path: Path, name: str) -> Any:
    functions = [key for key, value in names.items() if callable(value)]
    if name not in functions:
        raise UsageError(f"{path} has no function '{name}'. {suggestion(name, functions)}")
    return names[name]


def described(error: BaseException, *paths: object) -> str:
    """With the last line of these files that it passed through."""
    import traceback

    names = [str(path) for path in paths]
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in names]
    name, line = (frames[-1].filename, frames[-1].lineno) if frames else (names[0], getattr(error, "lineno", None))
    message = error.msg if isinstance(error, SyntaxError) else error
    return f"{name}{f', line {line}' if line else ''}: {type(error).__name__}: {message}"
