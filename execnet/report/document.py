"""A whole result as blocks, the verdict first."""

import shlex
from collections.abc import Iterator

from ..results import ONE_THREAD, NotChecked, Result
from ..support.units import counted, figure, show_bytes, show_ms
from . import profiles, runs, verdicts
from .blocks import Block, Facts, Heading, Lines, Picture, Text, tone_of

_BRIEF_ROWS = 1000


def headlines(result: Result) -> list[Text]:
    lines = [] if result.complete else [Text("Incomplete: this is what was measured before it was stopped.", "unsure")]
    if result.sweep:
        return [
            *lines,
            Text(result.sweep.conclusion, "bad" if result.exit_code else "good" if result.sweep.winner else "unsure"),
        ]
    if result.kind in ("gate", "calibrate"):
        return [*lines, verdicts.gate_headline(result)]
    return lines + [Text(verdicts.sentence(each), tone_of(each.verdict)) for each in result.comparisons]


def short_verdict(result: Result) -> Text:
    """For a result without a headline of its own."""
    if failed := [check for check in result.checks if not check.held]:
        return Text(f"{counted(len(failed), 'check')} of {len(result.checks)} failed.", "bad")
    if result.errors or not result.runs:
        return Text("It ended with an error.", "bad")
    held = f" All checks held ({len(result.checks)})." if result.checks else ""
    run = result.runs[0]
    if len(result.runs) > 1:
        figures = f"{len(result.runs)} runs, side by side"
    elif run.summary:
        figures = (
            f"{run.name}: median {show_ms(run.summary.p50_ms)}, {figure(run.summary.throughput_per_s)} inferences/s"
        )
    elif run.profile and run.profile.operators:
        figures = f"{run.name}: {run.profile.operators[0].name} takes the most time"
    else:
        figures = f"{run.name}: cold start {show_ms(run.cold.total_ms)}" if run.cold else run.name
    return Text(f"{figures}.{held}", "good" if held else "")


def blocks(result: Result, *, standalone: bool = False, brief: bool = False) -> Iterator[Block]:
    """A `standalone` report also holds what goes to stderr, and the machine. A `brief` one has no long listing."""
    yield from headlines(result) or ([short_verdict(result)] if standalone else [])
    if standalone:
        yield from (Text(f"Error: {error_text(each.run, each.message, result)}", "bad") for each in result.errors)
    if result.sweep:
        yield from verdicts.sweep(result.sweep)
    if result.sweep and result.comparisons:
        yield Heading("Confirmation", f"against {result.comparisons[0].baseline}, on fresh measurements")
    if result.comparisons:
        yield from verdicts.comparisons(result)
    if result.sweep:
        yield from verdicts.recommendation(result.sweep)
    elif result.comparisons or result.cases:
        yield from _compared_runs(result)
    else:
        yield from _runs(result, brief)
    if result.checks:
        yield verdicts.check_table(result.checks)
    if result.removed:
        yield Text(f"Removed since the baseline: {', '.join(result.removed)}.", "unsure")
    if standalone:
        yield from (Text(not_checked_text(each, result), "unsure") for each in result.not_checked)
    for each in result.explanations:
        yield from profiles.explanation(each)
    if standalone:
        yield from (Text(f"Warning: {each}", "unsure") for each in result.warnings)
        yield from _provenance(result)


def error_text(name: str, message: str, result: Result) -> str:
    return f"{name}: {message}" if name and (result.cases or len(result.runs) > 1) else message


def not_checked_text(skipped: NotChecked, result: Result) -> str:
    return error_text(skipped.run, f"{skipped.what} was not checked: {skipped.reason}.", result)


def _compared_runs(result: Result) -> Iterator[Block]:
    if not result.runs:
        return
    if any(each.decided_on == ONE_THREAD for each in result.comparisons):
        yield Text("The figures below are for the default threads.", "quiet")
    yield runs.side_by_side(result.runs, _compared_values(result))
    if not result.cases:
        yield Picture("distributions", result.runs)
        guesses = dict.fromkeys(shlex.join(run.guesses) for run in result.runs if run.guesses)
        versions = [run.versions.get("onnxruntime", "") for run in result.runs]
        pairs = [("guessed", each) for each in guesses] + [
            ("engine", ", ".join(dict.fromkeys(run.engine for run in result.runs)))
        ]
        yield Facts(pairs + [("onnxruntime", " against ".join(versions))] * (len(set(versions)) > 1))
    machines = {run.name: run.machine.name for run in result.runs if run.machine and run.name in result.cases}
    if set(machines.values()) - {result.machine.name if result.machine else ""}:
        yield Facts([(name, f"ran on {machine}") for name, machine in machines.items()])


def _compared_values(result: Result) -> dict[tuple[str, str], float]:
    """By run and metric. A pooled median can contradict the paired ratio, so the comparison's own values are shown."""
    values = {}
    for comparison in reversed(result.comparisons):
        found = comparison.default_threads or comparison
        if found.baseline_value and found.candidate_value and found.method:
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
            yield from [] if several else [Picture("timeline", [run])]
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
    yield Facts(
        [*pairs, ("versions", ", ".join(f"{k} {v}" for k, v in result.versions.items())), ("measured", result.created)]
    )
    if result.command:
        yield Lines([shlex.join(result.command)], "sh")
