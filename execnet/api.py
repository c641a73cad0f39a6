"""The Python API. Each function is its command: the options are the long flags, and it returns what --json saves."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from . import settings as keys
from .findings import Inspection
from .measuring import overwriting
from .measuring.context import reproducing
from .measuring.subject import Subject, subjects_of
from .results import Result
from .settings import Settings
from .support import units
from .support.errors import ExecnetError, Failure, UsageError

Source = str | os.PathLike[str]
OnError = Callable[[Failure], None] | None
Options = Mapping[str, object]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def _texts(sources: Sequence[Source]) -> list[str]:
    return [os.fspath(each) for each in sources]


def _with_files(options: Options) -> dict[str, object]:
    """Arrays become files."""
    prepared = dict(options)
    for name, value in options.items():
        if keys.declaration(name).key in ("input-tensor-data", "expect"):
            from .arrays import as_files

            prepared[name] = as_files(value, name)
    return prepared


def _settings(given: Settings | None, options: Options, allowed: Collection[str], command: str) -> Settings:
    settings = (given or Settings()).updated(_with_files(options))
    settings.refuse_others(allowed, command)
    return settings


def _protected(subjects: list[Subject]) -> list[Subject]:
    overwriting.refuse(subjects)
    return subjects


def _finished(
    work: Callable[[], Result], command: list[str], on_error: OnError, options: Options | None = None
) -> Result:
    try:
        result = work()
    except ExecnetError as error:
        if on_error and error.failure:
            on_error(error.failure)
        raise
    result.command = command
    result.warnings += keys.doubtful_percentages(options or {})
    if result.kind in ("run", "bench", "profile") and len(result.runs) == 1:
        result.command += result.runs[0].guesses
    for problem in result.errors:
        if on_error and problem.failure:
            on_error(problem.failure)
    if not result.complete and not result.errors:
        raise Interrupted(result)
    return result


def run(
    *models: Source,
    profiled: bool = False,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: object,
) -> Result:
    """Run inferences, some at once, and record each one's times and outputs. `profiled` is -e."""
    from .running.run import run as run_subjects

    chosen = _settings(settings, options, keys.RUN_KEYS, "run")

    def work() -> Result:
        subjects = _protected(subjects_of(_texts(models), chosen))
        result = run_subjects(subjects).result
        if profiled and result.complete and not result.errors:
            from .profiling.profile import add_profiles

            add_profiles(result, subjects)
        return result

    return _finished(work, reproducing("run", models, chosen.flags() + ["-e"] * profiled), on_error)


def measure(*models: Source, settings: Settings | None = None, on_error: OnError = None, **options: object) -> Result:
    """`execnet bench`: latency, throughput and memory, with their uncertainty."""
    from .benchmarking.bench import bench

    chosen = _settings(settings, options, keys.BENCH_KEYS, "bench")
    command = reproducing("bench", models, chosen.flags())
    return _finished(lambda: bench(_protected(subjects_of(_texts(models), chosen))), command, on_error)


def compare(
    *sides: Source,
    baseline: Options | None = None,
    candidate: Options | None = None,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: object,
) -> Result:
    """Compare models, or saved results (.json), with the first. `baseline` and `candidate` are options for one side."""
    from .comparing import compare as live
    from .comparing import saved

    chosen = _settings(settings, options, keys.COMPARE_KEYS, "compare")
    sources = _texts(sides)
    own = {"--baseline": baseline or {}, "--candidate": candidate or {}}

    def work() -> Result:
        are_saved = [source.lower().endswith(".json") for source in sources]
        if not any(are_saved):
            chosen.refuse_others(keys.COMPARE_KEYS - {"drift"}, "a comparison of models, which is interleaved")
            return live.compare(_protected(live.sides_of(sources, chosen, *map(_with_files, own.values()))))
        if not all(are_saved) or any(own.values()):
            raise UsageError(
                "Saved results can be compared only with each other, as they are. Name two, or two models."
            )
        return saved.compare_saved(sources, chosen)

    words = [
        word
        for flag, table in own.items()
        for key, value in table.items()
        for each in (value if isinstance(value, list) else [value])
        for word in (flag, f"{key}={each}")
    ]
    return _finished(work, reproducing("compare", sides, words + chosen.flags()), on_error, options)


def gate(
    file: Source | None = None,
    *,
    against: str | None = None,
    calibrate: bool = False,
    shard: tuple[int, int] | None = None,
    cluster: str | None = None,
    case_timeout: str | None = None,
    time_unchanged: bool = False,
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: object,
) -> Result:
    """Run the cases of a gate file. Options given here win over the file's.

    With `time_unchanged`, unchanged cases are timed too, for a service that keeps a history of the figures.
    """
    from .gating import gate as gates
    from .gating import gate_file

    chosen = _settings(settings, options, keys.GATE_KEYS, "gate")
    if shard and not 1 <= shard[0] <= shard[1] <= gate_file.MAX_CASES:
        raise UsageError("--shard takes I/N with I from 1 to N, as in 2/4.")
    if calibrate and against:
        raise UsageError("--calibrate compares each case with itself. Leave out --against.")
    try:
        seconds = units.duration(case_timeout) if case_timeout else None
    except ValueError as error:
        raise UsageError(f"Bad value '{case_timeout}' for --case-timeout: {error}.") from None
    path = Path(file) if file else gate_file.find()
    # An option that is set to its default must still win, so `chosen.changed()` alone would not do.
    overrides = chosen.changed() | {keys.declaration(key).key: value for key, value in _with_files(options).items()}
    suite = gate_file.read_suite(path, overrides)
    own = {
        "--against": against,
        "--shard": shard and "{}/{}".format(*shard),
        "--cluster": cluster,
        "--case-timeout": case_timeout,
    }
    words = [word for flag, value in own.items() if value for word in (flag, value)] + ["--calibrate"] * calibrate
    how = gates.GateOptions(against, calibrate, shard, cluster, seconds, time_unchanged)
    return _finished(lambda: gates.gate(suite, how), reproducing("gate", [path], words + chosen.flags()), on_error)


def sweep(
    model: Source,
    vary: Mapping[str, Sequence[object]] | None = None,
    *,
    goal: str = "latency",
    settings: Settings | None = None,
    on_error: OnError = None,
    **options: object,
) -> Result:
    """Race settings against each other. The keys of `vary` are options or free dimensions."""
    from .sources.locate import locate, short_name
    from .sweeping.sweep import sweep as race

    chosen, source, variations = _settings(settings, options, keys.SWEEP_KEYS, "sweep"), os.fspath(model), vary or {}
    words = []
    for key, values in variations.items():
        words += [
            "--vary",
            f"{key}={(';' if any(',' in str(each) for each in values) else ',').join(map(str, values))}",
        ]
    command = reproducing("sweep", [model], [*words, "--goal", goal, *chosen.flags()])
    # Not `Subject.of`: options that clash here may be whole once a case adds its own.
    return _finished(
        lambda: race(Subject(short_name(source), source, locate(source), chosen), variations, goal),
        command,
        on_error,
        options,
    )


def profile(*models: Source, settings: Settings | None = None, on_error: OnError = None, **options: object) -> Result:
    """Time by operator and by node; for two models, also what changed."""
    from .profiling.profile import profile as profile_subjects

    chosen = _settings(settings, options, keys.PROFILE_KEYS, "profile")
    command = reproducing("profile", models, chosen.flags())
    return _finished(lambda: profile_subjects(_protected(subjects_of(_texts(models), chosen))), command, on_error)


def inspect(model: Source, *, settings: Settings | None = None, **options: object) -> Inspection:
    """A model's inputs, outputs and operators, and what would be guessed for it."""
    from .inspecting.inspect import inspect as inspect_subject

    (subject,) = _protected([Subject.of(os.fspath(model), _settings(settings, options, keys.INSPECT_KEYS, "inspect"))])
    return inspect_subject(subject)
