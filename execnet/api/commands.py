"""The Python API. Each function is its command: the options are the long flags, and it returns what --json saves."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Union, Unpack

from .. import settings as keys
from ..cases import rules
from ..measuring import overwriting
from ..measuring.context import reproducing
from ..measuring.subject import Subject, own_settings, subjects_of
from ..metrics import GOALS_OF_OPTIMIZE
from ..recording import is_recording
from ..results import result as found
from ..results.findings import Inspection
from ..settings import Settings
from ..support import units
from ..support.errors import ExecnetError, Failure, UsageError
from . import in_memory
from .result import Result

if TYPE_CHECKING:
    from onnx import ModelProto

    from ..running.listing import Listing
    from . import option_types

Source = str | os.PathLike[str]
Model = Union[Source, bytes, "ModelProto"]
OnError = Callable[[Failure], None] | None
Options = Mapping[str, object]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def _held(options: Options) -> dict[str, object]:
    """With arrays and functions in the form that settings hold."""
    prepared = dict(options)
    for name, value in options.items():
        key = keys.declaration(name).key
        if key in ("input-tensor-data", "expect") and value is not None:
            prepared[name] = in_memory.data(value, name)
        elif key in ("inputs", "postprocess") and callable(value):
            prepared[name] = in_memory.inputs(value) if key == "inputs" else in_memory.postprocess(value)
    return prepared


def _settings(given: Settings | None, options: Options, allowed: Collection[str], command: str) -> Settings:
    settings = (given or Settings()).updated(_held(options))
    settings.refuse_others(allowed, command)
    return settings


def _subjects(command: str, sources: Sequence[str], settings: Settings) -> list[Subject]:
    if recording := next(filter(is_recording, sources), None):
        raise UsageError(f"{recording} is a recording. For {command}, name a model and add -d {recording}.")
    rules.check(command, [own_settings(source, settings) for source in sources])
    subjects = subjects_of(sources, settings)
    overwriting.refuse(subjects)
    return subjects


def _side_by_side(
    command: str,
    work: Callable[[list[Subject]], found.Result],
    models: Sequence[Model],
    chosen: Settings,
    on_error: OnError,
) -> Result:
    with in_memory.model_paths(models) as paths:
        words = reproducing(command, paths, chosen.flags())
        if command != "run" and any(map(is_recording, paths)):
            from . import replay

            return _finished(lambda: replay.each_model(command, work, paths, chosen), words, on_error)
        return _finished(lambda: work(_subjects(command, paths, chosen)), words, on_error)


def _finished(
    work: Callable[[], found.Result], command: list[str], on_error: OnError, options: Options | None = None
) -> Result:
    try:
        result = Result.of(work())
    except ExecnetError as error:
        if on_error and error.failure:
            on_error(error.failure)
        raise
    result.command = command + result.command
    for text in keys.doubtful_percentages(options or {}):
        result.case().notices.add("doubtful-percentage", text)
    if result.kind in ("run", "bench", "profile") and len(result.runs) == 1:
        result.command += result.runs[0].guesses
    for problem in result.errors:
        if on_error and problem.failure:
            on_error(problem.failure)
    if not result.complete and not result.errors:
        raise Interrupted(result)
    return result


def run(
    *models: Model,
    profiled: bool = False,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.RunOptions],
) -> Result:
    """Run inferences, some at once, and record each one's times and outputs. `profiled` is -e."""
    return run_listed(models, _settings(settings, options, keys.RUN_KEYS, "run"), None, profiled, on_error)


def run_listed(
    models: Sequence[Model], settings: Settings, listing: Listing | None, profiled: bool, on_error: OnError = None
) -> Result:
    """For the command line, which can print each inference as it completes."""
    from ..running.run import run as run_subjects

    if settings.inputs.reads_stdin and listing is None:
        raise UsageError("-d - is for the command line. To send inputs as they come, use execnet.Pool.")

    def work(subjects: list[Subject]) -> found.Result:
        result = run_subjects(subjects, listing=listing).result
        if profiled and result.complete and not result.errors:
            from ..profiling.profile import add_profiles

            add_profiles(result, subjects)
            result.command = ["-e"]
        return result

    return _side_by_side("run", work, models, settings, on_error)


def measure(
    *models: Model,
    every_row: bool = False,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.MeasureOptions],
) -> Result:
    """`execnet bench`: latency, throughput and memory. It keeps the first 100,000 rows, or `every_row`."""
    from ..benchmarking.bench import bench

    work = partial(bench, every_row=every_row)
    return _side_by_side("bench", work, models, _settings(settings, options, keys.BENCH_KEYS, "bench"), on_error)


def compare(
    *sides: Model,
    baseline: Options | None = None,
    candidate: Options | None = None,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.CompareOptions],
) -> Result:
    """Compare models, or saved results (.json), with the first. `baseline` and `candidate` are options for one side."""
    from ..bisecting import search, versions
    from ..cases import from_flags
    from ..comparing import saved

    chosen = _settings(settings, options, keys.COMPARE_KEYS, "compare")
    own = {"--baseline": _held(baseline or {}), "--candidate": _held(candidate or {})}

    def work() -> found.Result:
        are_saved = [source.lower().endswith(".json") for source in sources]
        if not any(are_saved):
            chosen.refuse_others(keys.COMPARE_KEYS - {"drift"}, "a comparison of models, which is interleaved")
            if any(map(is_recording, sources)):
                from . import replay

                return replay.compare(sources, chosen, *own.values())
            if versions.is_range(sources, own["--candidate"]):
                return search.search(versions.versions_in(sources, chosen, *own.values()))
            return from_flags.compare(sources, chosen, *own.values())
        if not all(are_saved) or any(own.values()):
            raise UsageError(
                "Saved results can be compared only with each other, as they are. Name two, or two models."
            )
        return saved.compare_saved(sources, chosen)

    words = [word for flag, table in own.items() for word in _assignments(flag, table)]
    with in_memory.model_paths(sides, ("baseline", "candidate")) as sources:
        return _finished(work, reproducing("compare", sources, words + chosen.flags()), on_error, options)


def _assignments(flag: str, options: Options) -> list[str]:
    return [
        word
        for key, value in options.items()
        for each in (value if isinstance(value, list) else [value])
        for word in (flag, f"{key}={each}")
    ]


def gate(
    file: Source | None = None,
    *,
    against: str | None = None,
    only: str | Sequence[str] = (),
    accept: str | None = None,
    reason: str | None = None,
    baseline: Options | None = None,
    calibrate: bool = False,
    shard: tuple[int, int] | None = None,
    cluster: str | None = None,
    case_timeout: str | None = None,
    time_unchanged: bool = False,
    settings: Settings | None = None,
    on_error: OnError = None,
    on_case: Callable[[Result, int, int], None] | None = None,
    **options: Unpack[option_types.GateOptions],
) -> Result:
    """Run the cases of a gate file. Options given here win over the file's, and `baseline` holds those for one side.

    With `time_unchanged`, unchanged cases are timed too, for a service that keeps a history of the figures.
    `on_case` gets each case's own result as it ends, how many cases have ended, and how many there are.
    """
    from ..gating import gate_file
    from ..gating.accept import accept as accept_change
    from ..gating.gate import gate as run_gate
    from ..gating.planning import GateOptions

    names, baseline = [only] if isinstance(only, str) else list(only), _held(baseline or {})
    chosen = _settings(settings, options, keys.GATE_KEYS, "gate")
    keys.refuse_repeats(baseline, "--baseline")
    own = {"against": against, "accept": accept, "reason": reason, "cluster": cluster, "case-timeout": case_timeout}
    rules.check("gate", [Settings()], baseline=baseline, calibrate=calibrate, only=names, shard=shard, **own)
    try:
        seconds = units.duration(case_timeout) if case_timeout else None
    except ValueError as error:
        raise UsageError(f"Bad value '{case_timeout}' for --case-timeout: {error}.") from None
    path = Path(file) if file else gate_file.find()
    suite = gate_file.read_suite(path, chosen)
    own["shard"] = "{}/{}".format(*shard) if shard else None
    words = [word for flag, value in own.items() if value for word in (f"--{flag}", value)]
    words += [flag for flag, is_on in (("--calibrate", calibrate), ("--time-unchanged", time_unchanged)) if is_on]
    words += [word for name in names for word in ("--only", name)] + _assignments("--baseline", baseline)
    side = gate_file.side_from_command_line(baseline)

    def report(result: found.Result, ended: int, count: int) -> None:
        if on_case:
            on_case(Result.of(result), ended, count)

    how = GateOptions(against, calibrate, shard, cluster, seconds, time_unchanged, names, side, on_case=report)

    def work() -> found.Result:
        return run_gate(suite, how) if accept is None else accept_change(suite, accept, reason or "", how)

    return _finished(work, reproducing("gate", [path], words + chosen.flags()), on_error, options)


def sweep(
    model: Model,
    vary: Mapping[str, Sequence[object]] | None = None,
    *,
    goal: str = "latency",
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.SweepOptions],
) -> Result:
    """Compare several settings, and find the best. The keys of `vary` are options or free dimensions."""
    from ..sweeping.sweep import sweep as sweep_subject

    chosen, variations = _settings(settings, options, keys.SWEEP_KEYS, "sweep"), vary or {}
    words = []
    for key, values in variations.items():
        separator = ";" if any("," in str(each) for each in values) else ","
        words += ["--vary", f"{key}={separator.join(map(str, values))}"]
    with in_memory.model_paths([model]) as (source,):
        command = reproducing("sweep", [source], [*words, "--goal", goal, *chosen.flags()])
        if is_recording(source):
            from . import replay

            return _finished(lambda: replay.sweep(source, chosen, variations, goal), command, on_error, options)
        subject = Subject.of(source, chosen)
        return _finished(lambda: sweep_subject(subject, variations, goal), command, on_error, options)


def optimize(
    model: Model,
    to: Source | None = None,
    *,
    goal: str = "latency",
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.OptimizeOptions],
) -> Result:
    """Search for a better version of an .onnx model, and write it `to` a file if it is confirmed."""
    from ..optimizing.optimize import optimize as optimize_subject
    from ..optimizing.target import target_for
    from . import replay

    chosen = _settings(settings, options, keys.OPTIMIZE_KEYS, "optimize")
    if goal not in GOALS_OF_OPTIMIZE:
        raise UsageError(f"There is no goal '{goal}'. Choose from: {', '.join(GOALS_OF_OPTIMIZE)}.")

    def work(subject: Subject) -> found.Result:
        rules.check("optimize", [subject.settings], goal="throughput" if goal == "throughput" else "latency")
        return optimize_subject(subject, target_for(subject, to), goal)

    with in_memory.model_paths([model]) as (source,):
        words = [*(["--to", os.fspath(to)] if to else []), "--goal", goal, *chosen.flags()]
        if is_recording(source):
            search = partial(replay.on_the_costliest, source, chosen, work)
        else:
            search = partial(work, Subject.of(source, chosen))
        return _finished(search, reproducing("optimize", [source], words), on_error, options)


def profile(
    *models: Model,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: Unpack[option_types.ProfileOptions],
) -> Result:
    """Time by operator and by node; for two models, also what changed."""
    from ..profiling.profile import profile as profile_subjects

    chosen = _settings(settings, options, keys.PROFILE_KEYS, "profile")
    return _side_by_side("profile", profile_subjects, models, chosen, on_error)


def inspect(
    model: Model, *, settings: Settings | None = None, **options: Unpack[option_types.InspectOptions]
) -> Inspection:
    """A model's inputs, outputs and operators, and what would be guessed for it."""
    from ..inspecting.inspect import inspect as inspect_subject

    chosen = _settings(settings, options, keys.INSPECT_KEYS, "inspect")
    with in_memory.model_paths([model]) as (path,):
        (subject,) = _subjects("inspect", [path], chosen)
        return inspect_subject(subject.with_options({"new-tokens": None, "with-encoder": None}))
