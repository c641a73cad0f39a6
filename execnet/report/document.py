"""A whole result as blocks, the answer first."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from ..results.records import Result, Run
from ..support.units import counted, show_bytes, show_cpus
from . import generation, layers, profiles, runs, summary, verdicts, warnings
from .blocks import Block, Facts, Folded, Heading, Lines, Picture, Text, tone_of

Form = Literal["plain", "terminal", "page"]
"""Plain text keeps every table that a script may read. A page also holds what goes to stderr, and the machine."""
_BRIEF_ROWS = 1000


def first_blocks(result: Result) -> Iterator[Block]:
    """The answer and its reasons, in few lines."""
    yield summary.headline(result)
    yield from summary.listing(result)
    yield from summary.reasons(result, with_errors=True)


def blocks(result: Result, form: Form = "plain", *, brief: bool = False) -> Iterator[Block]:
    """A `brief` report has no long listing."""
    is_judged = bool(result.sweep or result.comparisons or result.checks or summary.is_gate(result))
    if is_judged or form == "page":
        yield summary.headline(result)
    if not result.complete:
        yield Text("Incomplete: this is what was measured before it was stopped.", "unsure")
    if not result.sweep and (result.comparisons or summary.is_gate(result)):
        yield from _comparisons(result, form)
        return
    if form == "page":
        yield from _errors(result)
    if result.sweep:
        yield from verdicts.sweep(result.sweep)
        if result.comparisons:
            yield Heading("Confirmation", f"against {result.comparisons[0].baseline}, on fresh measurements")
            yield from verdicts.comparisons(result, result.comparisons, is_whole=form == "plain")
        yield from verdicts.recommendation(result.sweep)
    else:
        yield from _runs(result, brief)
    if result.checks:
        yield verdicts.check_table(result.checks)
    yield from _causes(result)
    if form == "page":
        yield from _warnings(result)
        yield from _provenance(result)


def _errors(result: Result) -> Iterator[Block]:
    return (Text(f"Error: {warnings.of_run(each.run, each.message, result)}", "bad") for each in result.errors)


def _causes(result: Result) -> Iterator[Block]:
    for explanation in result.explanations:
        yield from profiles.explanation(explanation)
    for each in result.layers:
        yield from layers.layers(each)


def _warnings(result: Result) -> Iterator[Block]:
    return (Text(f"Warning: {each}", "unsure") for each in warnings.merged(result))


def _comparisons(result: Result, form: Form) -> Iterator[Block]:
    is_gate = summary.is_gate(result)
    if not is_gate and form != "page":
        yield from (Text(verdicts.sentence(each), tone_of(each.verdict)) for each in result.comparisons)
    elif form == "plain":
        yield from summary.listing(result)
    else:
        yield from summary.table(result)
    yield from summary.counts(result)
    if is_gate or form == "page":
        yield from summary.reasons(result, with_errors=form == "page")
    if form == "page":
        yield from (Text(f"Error: {each.message}", "bad") for each in result.errors if not each.run)
        count = len(warnings.merged(result))
        yield Folded(f"Details and {counted(count, 'warning')}" if count else "Details", _details(result, form))
    elif is_gate and form == "terminal":
        if failed := [check for check in result.checks if not check.held]:
            yield verdicts.check_table(failed)
        yield from _causes(result)
    else:
        yield from _details(result, form)
        if not is_gate:
            yield from summary.next_steps(result)


def _details(result: Result, form: Form) -> Iterator[Block]:
    is_whole = form == "plain"
    if form == "page":
        yield from _warnings(result)
    if shown := [each for each in result.comparisons if is_whole or (each.ratio and not each.identical)]:
        yield from verdicts.comparisons(result, shown, is_whole=is_whole)
    yield from _compared_runs(result, is_whole=is_whole)
    if checks := [check for check in result.checks if is_whole or check.detail != "unchanged"]:
        yield verdicts.check_table(checks)
    yield from _causes(result)
    if form == "page":
        yield from _provenance(result)


def _compared_runs(result: Result, *, is_whole: bool) -> Iterator[Block]:
    shown = [run for run in result.runs if is_whole or run.summary or run.cold]
    if not shown:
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
        pairs = [("guessed", each) for each in guesses] + [
            ("engine", ", ".join(dict.fromkeys(run.engine for run in result.runs)))
        ]
        if any("litert" in run.versions for run in result.runs):
            pairs += [(run.name, runs.providers(run)) for run in result.runs]
        pairs += [("device", each) for each in dict.fromkeys(name for run in result.runs for name in run.devices)]
        pairs += _versions(result.runs)
        yield Facts(pairs)
    machines = {run.name: run.machine.name for run in result.runs if run.machine and run.name in result.cases}
    if set(machines.values()) - {result.machine.name if result.machine else ""}:
        yield Facts([(name, f"ran on {machine}") for name, machine in machines.items()])


def _versions(compared: Sequence[Run]) -> list[tuple[str, str]]:
    """A line that names the runtimes, if they differ."""
    names = [
        f"LiteRT {run.versions['litert']}"
        if "litert" in run.versions
        else f"onnxruntime {run.versions.get('onnxruntime')}"
        for run in compared
    ]
    if len(set(names)) < 2:
        return []
    if any("litert" in run.versions for run in compared):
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


def _runs(result: Result, brief: bool) -> Iterator[Block]:
    several = len(result.runs) > 1
    if several and result.kind in ("bench", "report"):
        yield runs.side_by_side(result.runs)
        yield Picture("distributions", result.runs)
    for run in result.runs:
        yield from runs.setup(run)
        if result.kind == "run" or (result.kind == "report" and run.summary and not run.warmup):
            if brief and len(run.samples.id) > _BRIEF_ROWS:
                yield Text(f"{len(run.samples.id):,} inferences are not listed; --json and --csv hold them.", "quiet")
            else:
                yield from runs.listing(run)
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
