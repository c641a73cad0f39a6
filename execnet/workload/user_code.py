"""The user's own functions. Only an option, typed or in the gate file, ever leads here."""

import copy
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..settings import MAX_INPUT_SETS
from ..support import user_files
from ..support.errors import UsageError
from ..support.options import Function, InMemory
from ..tensors.spec import Values


@contextmanager
def _their_code(path: Path | Function) -> Iterator[None]:
    """Their prints stay out of our results, and their exceptions point at their own line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise UsageError(user_files.described(error, path)) from None


@lru_cache(maxsize=8)
def _unpickled(function: Function) -> Any:
    sys.path += [each for each in function.search_path if each not in sys.path]
    with _their_code(function):
        return pickle.loads(function.pickled)


def load(reference: str | Function) -> tuple[Path | Function, str, Any]:
    """Where it comes from, its name, and the function."""
    if isinstance(reference, Function):
        return reference, reference.name, _unpickled(reference)
    file, _, name = reference.rpartition(":")
    path = Path(file)
    if not path.is_file():
        raise UsageError(f"{path} does not exist, so {reference} cannot be called. Check the path.")
    with _their_code(path):
        names = user_files.names_in(path)
    return path, name, user_files.function_among(names, path, name)


def input_sets(reference: str | InMemory) -> list[Values]:
    if isinstance(reference, InMemory):
        return list(pickle.loads(reference.pickled))
    path, _, function = load(reference)
    with _their_code(path):
        sets = _collected(function)
    return _checked(sets, reference)


def checked_sets(function: Callable[[], Any], name: str) -> list[Values]:
    """For a function that the caller holds, whose exceptions are the caller's to see."""
    return _checked(_collected(function), name)


def _collected(function: Callable[[], Any]) -> list[Any]:
    made = function()
    several = hasattr(made, "__iter__") and not isinstance(made, Mapping)
    # Copied as they come, since a generator may fill one array again and again.
    return [copy.deepcopy(each) for each in islice(made if several else [made], MAX_INPUT_SETS + 1)]


def _checked(sets: list[Any], name: str) -> list[Values]:
    if not sets or not all(isinstance(each, Mapping) for each in sets):
        raise UsageError(f"{name} must return a dictionary of arrays by input name, or yield several.")
    if len(sets) > MAX_INPUT_SETS:
        raise UsageError(f"{name} gives more than the limit of {MAX_INPUT_SETS:,} input sets. Make it stop sooner.")
    return [dict(each) for each in sets]


def postprocess(reference: str | Function, inputs: Values, outputs: Values) -> Values:
    path, name, function = load(reference)
    with _their_code(path):
        made = function(copy.deepcopy(inputs), copy.deepcopy(outputs))
        named = made if isinstance(made, Mapping) else {name: made}
        values = {str(name): np.asarray(value) for name, value in named.items()}
    if not values or any(
        value.dtype == object and not all(isinstance(v, str) for v in value.flat) for value in values.values()
    ):
        raise UsageError(f"{reference} must return an array, a number or a string, or a dictionary of them.")
    return {name: value.astype(object) if value.dtype.kind == "U" else value for name, value in values.items()}
