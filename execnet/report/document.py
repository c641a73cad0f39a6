"""A whole result as blocks, the answer first."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import chain

from ..results.records import Run, Sweep
from ..results.result import Result
from ..support.units import counted, show_bytes, show_cpus
from . import generation, inferences, layers, profiles, runs, summary, verdicts, warnings
from .application import application
from .blocks import Block, Facts, Folded, Heading, Lines, Picture, Text
from .optimization import optimization

_BRIEF_ROWS = 1000


def blocks(
    result: Result, *, is_page: bool = False, brief: bool = False, short: bool = False, verbose: bool = False
) -> Iterator[Block]:
    """A page stands alone, so it also holds what goes to stderr, and the machine.

    `brief` leaves out the details. `short` shortens the lists of inferences, for a terminal. `verbose` adds
    what rarely changes a decision.
    """
    notes = [Text(f"Warning: {each}", "unsure") for each in warnings.merged(result) if is_page]
    ending = _provenance(result) if is_page else ()
    if result.optimization:
        yield from chain([summary.headline(result)], optimization(result, result.optimization), notes, ending)
        return
    is_compared = not result.sweep and (result.comparisons or result.is_gate or result.kind == "compare")
    if is_compared or result.sweep or result.checks or is_page or not result.complete:
        yield from summary.answer(result, with_errors=is_page)
    if result.application:
        yield from application(result.application)
    if not is_compared:
        yield from chain(
            _sweep(result, result.sweep) if result.sweep else _runs(result, brief, short),
            _findings(result),
            notes,
            ending,
        )
    elif brief and result.is_gate:
        yield from _findings(result, failures_only=True)
    elif (result.ranking or result.bisection) and not (is_page or verbose):
        yield from (block for each in result.layers for block in layers.layers(each, every_tensor=False))
    else:
        findings = _findings(result, every_tensor=is_page or verbose)
        details = chain(notes, verdicts.comparisons(result), _compared_runs(result), findings, ending)
        yield Folded(f"Details and {counted(len(notes), 'warning')}" if notes else "Details", details)


def _sweep(result: Result, sweep: Sweep) -> Iterator[Block]:
    yield from verdicts.sweep(sweep)
    if result.comparisons:
        yield Heading("Confirmation", f"against {result.comparisons[0].baseline}, on fresh measurements")
        yield from verdicts.comparisons(result)
    yield from verdicts.recommendation(sweep)


def _findings(result: Result, *, failures_only: bool = False, every_tensor: bool = False) -> Iterator[Block]:
    if checks := [check for check in result.checks if not (failures_only and check.held)]:
        yield verdicts.check_table(checks)
    for explanation in result.explanations:
        yield from profiles.explanation(explanation)
    for each in result.layers:
        yield from layers.layers(each, every_tensor=every_tensor)


def _compared_runs(result: Result) -> Iterator[Block]:
    if not (shown := result.runs):
        return
    if any(each.is_on_one_thread for each in result.comparisons):
        yield Text("The figures below are for the default threads.", "quiet")
    if any(run.generation and run.generation.prompts for run in shown):
        yield generation.side_by_side(shown)
    yield runs.side_by_side(shown, _compared_values(result))
    if any(run.summary and run.summary.thin for run in shown):
        yield Text(runs.THIN_TAIL, "quiet")
    if not result.cases:
        yield Picture("distributions", result.runs)
        guesses = dict.fromkeys(shlex.join(run.guesses) for run in result.runs if run.guesses)
        pairs = (
            runs.given_data(result.runs)
            + [("guessed", each) for each in guesses]
            + [("engine", ", ".join(dict.fromkeys(run.engine for run in result.runs)))]
        )
        if any("litert" in run.versions for run in result.runs):
            pairs += [(run.name, runs.providers(run)) for run in result.runs]
        pairs += [("device", each) for each in dict.fromkeys(name for run in result.runs for name in run.devices)]
        pairs += _versions(result.runs)
        yield Facts(pairs)
    machines = {
        run.name: run.machine.name
        for run in result.runs
        if run.machine and run.role in ("", "candidate") and result.cases
    }
    if set(machines.values()) - {result.machine.name if result.machine else ""}:
        yield Facts([(name, f"ran on {machine}") for name, machine in machines.items()])


_RUNTIMES = {"litert": "LiteRT", "onnxruntime": "onnxruntime", "keras": "Keras", "torch": "PyTorch", "python": "Python"}


def _versions(compared: Sequence[Run]) -> list[tuple[str, str]]:
    """A line that names the runtimes, if they differ."""
    names = [
        next((f"{name} {run.versions[key]}" for key, name in _RUNTIMES.items() if key in run.versions), "unknown")
        for run in compared
    ]
    if len(set(names)) < 2:
        return []
    if not all(name.startswith("onnxruntime ") for name in names):
        return [("runtimes", " against ".join(names))]
    return [("onnxruntime", " against ".join(name.removeprefix("onnxruntime ") for name in names))]


def _compared_values(result: Result) -> dict[tuple[str, str], float]:
    """By run and metric. A pooled median can contradict the paired ratio, so the comparison's own values are shown."""
    values, names = {}, {run.name for run in result.runs}
    for comparison in reversed(result.comparisons):
        found = comparison.default_threads or comparison
        if found.baseline_value and found.candidate_value and found.method and found.baseline in names:
            values[found.baseline, found.metric] = found.baseline_value
            values[found.candidate, found.metric] = found.candidate_value
    return values


def _runs(result: Result, brief: bool, short: bool) -> Iterator[Block]:
    several = len(result.runs) > 1
    if several and result.kind in ("bench", "report"):
        yield runs.side_by_side(result.runs)
        yield Picture("distributions", result.runs)
    for run in result.runs:
        yield from runs.setup(run)
        if result.kind == "run" or (result.kind == "report" and run.summary and not run.warmup):
            if brief and not short and len(run.samples.id) > _BRIEF_ROWS:
                yield Text(f"{len(run.samples.id):,} inferences are not listed; --json and --csv hold them.", "quiet")
            else:
                yield from inferences.listing(run, short=short)
            if not several:
                yield Picture("timeline", [run])
            yield from runs.run_summary(run)
        elif not run.profile:
            yield from runs.measurement(run)
        if run.profile:
            yield from profiles.profile(run.profile)
    if several and result.kind == "run":
        yield Picture("timeline", result.runs)


def _provenance(result: Result) -> Iterator[Block]:
    yield Heading("Machine")
    pairs = []
    if machine := result.machine:
        size = f"{counted(machine.usable_cpus, 'usable CPU')}, {show_bytes(machine.memory_mb * 1e6)}"
        pairs += [("processor", f"{machine.cpu} ({size})"), ("system", f"{machine.system} {machine.architecture}")]
        if machine.core_kinds:
            pairs.append(("kinds of cores", f"CPUs {show_cpus(machine.core_kinds)}, the fastest first"))
    yield Facts(
        [*pairs, ("versions", ", ".join(f"{k} {v}" for k, v in result.versions.items())), ("measured", result.created)]
    )
    if result.command:
        yield Lines([shlex.join(result.command)], "sh")
