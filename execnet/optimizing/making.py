"""The work of the child processes: making a candidate's file, and finding out how far its outputs differ."""

import json
import logging
import os
import pickle
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ..comparing.agreement import agreement
from ..graph.structure import Graph
from ..measuring.concurrency import Concurrency
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement
from ..measuring.presentation import Presenter
from ..measuring.sampling import only
from ..measuring.subject import Subject
from ..profiling.profiler import Profiler
from ..results.records import Agreement, Profile
from ..runtimes import onnx as runtime
from ..runtimes import open_model
from ..schedule.engine import Request
from ..support import files
from ..support.errors import ExecnetError, ModelError, UsageError, blamed_on
from ..tensors.shelf import Shelf
from ..tensors.spec import Values
from ..workload.workload import Workload
from . import steps
from .steps import Step

_PROFILED_RUNS = 3
_MOST_CALIBRATING_SETS = 64


@dataclass(frozen=True)
class Job:
    """What all the calls of one search share."""

    original: Subject
    workload_file: Path
    """With only the input sets of the search."""


@dataclass(frozen=True)
class Made:
    path: Path
    steps: tuple[Step, ...] = ()
    """From the original on."""
    prepared: Path | None = None
    """What the last step started from."""
    ranges: Path | None = None
    nodes: dict[str, int] = field(default_factory=dict)
    """Those that the last step can quantize, each with its number of weights."""
    keep: tuple[str, ...] = ()
    """Those of them that stay in float."""


@cache
def _workload(path: Path) -> Workload:
    found: Workload = pickle.loads(path.read_bytes())
    return found


@cache
def _prepare_process() -> None:
    """The libraries write much, and leave files behind when they are killed."""
    logging.disable()
    warnings.simplefilter("ignore")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    tempfile.tempdir = str(files.scratch_folder())
    with suppress(OSError):  # if Linux runs out of memory, it then ends this process first
        Path("/proc/self/oom_score_adj").write_text("1000")


@contextmanager
def _in_a_library() -> Iterator[None]:
    _prepare_process()
    try:
        yield
    except ExecnetError:
        raise
    except Exception as error:
        raise ModelError(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}") from None


def _run(chain: Sequence[Step], source: Path, target: Path, ranges: Path | None, keep: Sequence[str] = ()) -> None:
    with _in_a_library():
        exec(steps.script(chain, keep, str(source), str(target), str(ranges)), {})


def make(job: Job, base: Made, step: Step | None, options: dict[str, object], folder: Path) -> Made | None:
    """None if the step finds nothing to do. A model that is returned has been loaded and run."""
    made = _after(step, job, base, folder) if step else base
    if made:
        _require_same_inputs(job, made.path)
        with _loaded(job, replace(job.original, path=made.path).with_options(options)) as model:
            model.first_inference()
    return made


def _graph(path: Path) -> Graph:
    graph = open_model(str(path), path).graph
    assert graph
    return graph


def _require_same_inputs(job: Job, path: Path) -> None:
    """Old exporters list every weight as an input. Any other input with a default is one that a program may set."""
    before, after = _graph(job.original.path), _graph(path)
    optional = [] if _lists_its_weights(before) else before.overridable
    kept = {spec.name for spec in (*after.inputs, *after.overridable)}
    if lost := [spec.name for spec in (*before.inputs, *optional) if spec.name not in kept]:
        raise ModelError(f"It removes the input '{lost[0]}'.")


def _lists_its_weights(graph: Graph) -> bool:
    computed = {name for node in graph.nodes for name in node.outputs}
    weights = {name for name, each in graph.constants.items() if len(each.shape) > 1} - computed
    return bool(weights) and weights <= {spec.name for spec in graph.overridable}


def _after(step: Step, job: Job, base: Made, folder: Path) -> Made | None:
    prepared, ranges = base.path, folder / "ranges.json" if step.calibrates else None
    if before := steps.preparing(step, _graph(prepared)):
        _run(before, base.path, prepared := folder / "prepared.onnx", None)
    graph = _graph(prepared)
    nodes = {node.name: steps.weights_of(node, graph) for node in step.nodes_in(graph)}
    if step.quantizes and not nodes:
        return None
    if ranges:
        sets = _workload(job.workload_file).sets
        # The other half shows what happens to values that lie outside the ranges.
        calibrating = (sets[index] for index in range(0, len(sets), 2)[:_MOST_CALIBRATING_SETS])
        with _in_a_library():
            ranges.write_text(json.dumps(runtime.tensor_ranges(prepared, calibrating, folder)))
    made = Made(folder / "model.onnx", (*base.steps, *before, step), prepared, ranges, nodes)
    _run([step], prepared, made.path, ranges)
    return made


@contextmanager
def _loaded(job: Job, subject: Subject) -> Iterator[LoadedModel]:
    _prepare_process()
    # Another model's outputs may have other shapes.
    workload = replace(_workload(job.workload_file), repeatable=False)
    with closing(LoadedModel(subject, workload)) as model:
        Measurement([model], Concurrency(streams=int(workload.unit.runs_in_streams))).prepare()
        model.load()
        yield model


def profile(job: Job, path: Path) -> Profile:
    """Of the graph as it is written, so that its nodes keep their names."""
    _prepare_process()
    plain = {"optimization-level": "none", "compute": None, "provider-option": None, "io-memory": None, "device": None}
    subject, workload = replace(job.original, path=path).with_options(plain), _workload(job.workload_file)
    if workload.unit.can_be_sampled:
        workload = only(workload, range(min(_PROFILED_RUNS, len(workload.sets))))
    profiler = Profiler(subject, workload, files.scratch_folder(), False)
    profiler.load()
    profiler.step(_PROFILED_RUNS)
    return profiler.finish(0)[0]


def require_usable_outputs(job: Job) -> None:
    """The original must run on every input set, and give something that can be compared."""
    name, workload, has_values = job.original.name, _workload(job.workload_file), False
    with _loaded(job, job.original) as model:
        presenter, state = Presenter(model), workload.unit.new_state()
        for index, _ in workload.unit.checked():
            try:
                outputs = presenter.present(index, model.memories[0].execute(Request(index, state, True)).outputs)
            except ExecnetError as error:
                raise blamed_on(f"{name} on {workload.origins[index]}" if workload.origins else name, error) from None
            has_values = has_values or any(each.values for each in agreement([outputs], [outputs], {}))
    if not has_values:
        raise UsageError(
            f"The outputs of {name} are empty, NaN or Inf for these inputs, so nothing could be held against them. "
            "Check the data, and any --postprocess."
        )


def installed_providers() -> list[str]:
    _prepare_process()
    return runtime.installed_providers()


def _outputs(job: Job, subject: Subject, sets: Sequence[int], folder: Path, *, raw: bool) -> list[Values]:
    with _loaded(job, subject) as model:
        presenter, shelf, found = Presenter(model), Shelf(folder), []
        for index in sets:
            outputs = model.execute(index, keep=True).outputs
            shown = {name: outputs[name] for name in model.workload.shown}
            found.append(shelf.put(shown if raw else presenter.present(index, outputs)))
        return found


_expected: dict[tuple[Path, tuple[int, ...], bool], list[Values]] = {}


def _agreement(job: Job, path: Path, sets: tuple[int, ...], *, raw: bool) -> list[Agreement]:
    if (key := (job.workload_file, sets, raw)) not in _expected:
        _expected[key] = _outputs(job, job.original, sets, files.scratch_folder(), raw=raw)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        found = _outputs(job, replace(job.original, path=path), sets, Path(folder), raw=raw)
        return agreement(_expected[key], found, {})


def _again(made: Made, keep: Sequence[str], folder: Path) -> Made:
    assert made.prepared
    _run(made.steps[-1:], made.prepared, folder / "model.onnx", made.ranges, keep)
    return replace(made, path=folder / "model.onnx", keep=tuple(keep))


def harm(job: Job, made: Made, quantized: Sequence[str], sets: tuple[int, ...]) -> float:
    """The outputs' squared relative error if only these nodes are quantized. It adds up over nodes, roughly.

    It is taken before any post-processing, which often gives the same labels until it is too late.
    """
    folder = files.scratch_folder()
    try:
        partly = _again(made, [name for name in made.nodes if name not in quantized], folder)
        found = _agreement(job, partly.path, sets, raw=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return sum(1.0 if each.problem else (each.max_relative_error or 0.0) ** 2 for each in found)


def partly_in_float(job: Job, made: Made, keep: Sequence[str], folder: Path) -> tuple[Made, list[Agreement]]:
    partly = _again(made, keep, folder)
    return partly, _agreement(job, partly.path, tuple(range(len(_workload(job.workload_file).sets))), raw=False)
