"""The inputs of a model that does not say what it takes: they are those of the other side, or of the user's data."""

import pickle
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from .. import runtimes
from ..graph.config import Config, read_config
from ..graph.model_file import ModelFile, stamps_of
from ..graph.structure import RESIZABLE, Graph
from ..process.supervisor import within_timeout
from ..runtimes.function import PythonFunction
from ..runtimes.interface import BORROWED, Loading
from ..runtimes.threads import plan_threads
from ..settings import Inputs
from ..support.errors import UsageError
from ..support.options import Files, InMemory
from ..tensors import dtypes, formats
from ..tensors.spec import Spec
from ..workload import user_code
from ..workload.datum import Datum
from ..workload.kinds import plan
from ..workload.lazy import Reading
from ..workload.names import is_pattern, matches
from ..workload.plan import Planner
from ..workload.workload import Workload
from .concurrency import concurrency, usable_cpus
from .subject import Subject

# A candidate is planned again for each draw and probe, and a trial costs a load.
_trials: dict[object, Graph] = {}


def borrowed_plan(subject: Subject, reading: Reading) -> tuple[Workload, Planner | None, Graph]:
    """With the signature, whose outputs are those that one call gives."""
    settings, runtime = subject.settings, PythonFunction(subject.path)
    if settings.inputs.generates:
        raise UsageError(f"{subject.source} cannot generate tokens. Compare single steps of a model without a cache.")
    file, signature, config = _described(subject, runtime)
    trial = (*stamps_of(runtime.source.files).items(), subject.path, *((s.name, s.dtype) for s in signature.inputs))
    if trial not in _trials or not subject.given:
        without_outputs = settings.without("output-name", "feed", "steps")
        first = plan(file, signature, without_outputs, config, subject.given, Reading.IN_TURN)[0]
        threads = plan_threads(settings, concurrency(settings).workers, usable_cpus(settings))
        work = partial(runtime.tried, Loading(subject.path, settings, threads, 1, first))
        is_watched = threading.current_thread() is not threading.main_thread()  # as in a survey
        _trials[trial] = within_timeout(None if is_watched else settings.session.timeout, work)
    tried = _trials[trial]
    traits = signature.traits | tried.traits | {BORROWED}
    signature = structs.replace(signature, outputs=tried.outputs, traits=traits, notices=tried.notices)
    return *plan(file, signature, settings, config, subject.given, reading), signature


def _described(subject: Subject, runtime: PythonFunction) -> tuple[ModelFile, Graph, Config]:
    """The twin's graph and files say much more about good inputs than their shapes do."""
    twin = subject.twin
    if twin and not subject.given and not runtimes.is_function(twin.path):
        file = twin.open()
        theirs = file.graph or runtimes.for_file(twin.path).signature(twin.path, twin.settings)
        signature = Graph(theirs.inputs, normalizations=theirs.normalizations, traits=theirs.traits & {RESIZABLE})
        return file, signature, read_config(twin.path, theirs.metadata)
    specs = [*_specs_of(subject.given[0])] if subject.given else _specs_in(subject.settings.inputs)
    return subject.open(), Graph(specs) if specs else runtime.signature(subject.path, subject.settings), Config()


def _specs_of(values: Mapping[str, Any]) -> Iterator[Spec]:
    for name, given in values.items():
        value = given.value if isinstance(given, Datum) else given
        array = np.asarray(value)
        yield Spec(name, dtypes.name_of(array), (None,) * array.ndim)


def _specs_in(options: Inputs) -> list[Spec]:
    if options.inputs:
        return [*_specs_of(user_code.input_sets(options.inputs)[0])]
    arrays: dict[str, Any] = {}
    for source in options.input_tensor_data:
        arrays |= _arrays_in(source)
    specs = {spec.name: spec for spec in _specs_of(arrays)}
    for text in options.input_tensor_shape:
        if (name := text.rpartition("=")[0] or ("" if specs else "input")) and name not in specs:
            specs[name] = Spec(name, "float32")
    return [*specs.values()]


def _arrays_in(source: str | Files | InMemory) -> dict[str, Any]:
    """The first set, from the formats that keep both types and shapes. Any other needs -s to describe it."""
    if isinstance(source, InMemory):
        value = pickle.loads(source.pickled)
        return value if isinstance(value, dict) else {"input": value}
    text = source.paths[0] if isinstance(source, Files) else source
    name, _, text = ("", "", text) if Path(text).exists() else text.rpartition("=")
    path = next(iter(matches(text)), Path(text)) if is_pattern(text) else Path(text)
    if path.is_dir():
        path = next(iter(sorted([*path.glob("*.np[yz]"), *path.glob("*/*.np[yz]")])), path)
        if path.suffix == ".npy" and not name:  # as --save-inputs writes them
            return {each.stem: _loaded(each) for each in sorted(path.parent.glob("*.npy"))}
    if path.suffix == ".npz":
        (arrays,) = formats.read_named(path, {}) or [{name or _only_name(path): _loaded(path)}]
        return arrays
    return {name or "input": _loaded(path)} if path.suffix == ".npy" else {}


def _only_name(archive: Path) -> str:
    with np.load(archive) as arrays:
        return str(arrays.files[0])


def _loaded(path: Path) -> Any:
    return formats.read_value(path, Spec("input", "float32"), lambda *_: None)
