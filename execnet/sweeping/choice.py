"""A sweep's choice: ready to paste, and confirmed afresh, since the best of many is lucky as well as good."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from ..benchmarking import bench, length
from ..comparing import compare
from ..comparing.terms import Terms
from ..measuring.subject import Subject
from ..metrics import METRICS
from ..process import child
from ..results.records import Check, Sweep
from ..results.result import Result
from ..rounds.budget import Budget
from ..rounds.side import Side
from ..runtimes import for_file
from ..support.errors import ModelError, UsageError
from ..support.units import counted, figure, show_budget, show_change

_RATE_SHARES = (1.0, 0.85, 0.7)
_TRIALS_IN_A_SEARCH = 7  # its loading counts as one
_SHORTEST_TRIAL = 3.0


def recommend(sweep: Sweep, side: Side) -> None:
    subject, facts = side.subject, side.survey.facts
    settings = subject.settings.without("require", "tolerance", "budget", "evict-cache", "arrival")
    sweep.flags = settings.flags()
    path = subject.source if subject.path.name in subject.source and ":" not in subject.source else subject.path.name
    code = for_file(subject.path).plain_code(path, settings, facts.threads, facts.environment)
    lines = [code.imports, "", code.load]
    if (workers := side.concurrency.workers) > 1:
        shared = "each with a session of its own" if settings.threads.session_per_worker else "which share this session"
        lines.append(f"# Call session.run from {workers} threads, {shared}.")
    if settings.memory.allocator == "mimalloc":
        lines.append("# Start Python with LD_PRELOAD=libmimalloc.so.2.")
    if settings.threads.cpus:
        lines.append(f"# Measured on {counted(settings.threads.cpus, 'CPU')}.")
    sweep.python = "\n".join(lines)


def measured_afresh(subject: Subject) -> Result:
    with child.Child(subject.settings) as process:
        found = process.call_interruptibly(bench.bench_here, [subject])
    if not found.complete:
        raise KeyboardInterrupt
    if found.errors:
        raise ModelError(f"{subject.name}: {found.errors[0].message}")
    return found


def confirm(result: Result, chosen: Subject, rival: Subject, metric: str, seconds: float | None) -> str:
    """Adds the comparison to `result`, and returns a sentence about it."""
    judging = {"metric": metric, "require": None, "budget": seconds and f"{seconds:.1f}s"}
    chosen = replace(chosen, name=f"{chosen.name} (again)") if chosen.name == rival.name else chosen
    found = compare.compare(rival.with_options(judging), chosen.with_options(judging), Terms(explains=False))
    result.complete &= found.complete
    result.case(chosen.name).comparisons += [
        msgspec.structs.replace(each, is_advice=True, agreement=[]) for each in found.comparisons
    ]
    if not found.comparisons:
        return ""
    them = "the defaults" if rival.name == "defaults" else rival.name
    change = show_change(METRICS[metric].cost(found.comparisons[0].ratio or 1))  # of the goal's own figure
    return {
        "faster": f" Fresh measurements confirm that it beats {them} ({change}).",
        "same": f" On fresh measurements it equals {them}.",
        "slower": f" On fresh measurements it loses to {them} ({change}).",
    }.get(found.comparisons[0].verdict, f" Fresh measurements could not tell it from {them}.")


def _trials_in(searches: int) -> int:
    """With the one that confirms the choice."""
    return searches * _TRIALS_IN_A_SEARCH + 1


def require_time_for_searches(budget: Budget, searches: int) -> None:
    needed = _SHORTEST_TRIAL * _trials_in(searches)
    if budget.is_given and budget.left < needed:
        # The rounds before the searches grow with the budget.
        enough = show_budget(budget.spent + 1.5 * needed)
        raise UsageError(f"The budget is too short for --goal rate. Give --budget {enough}, or leave it out.")


def searching(subject: Subject, budget: Budget, searches_left: int) -> Subject:
    """For a rate search, whose trials are as long as the budget allows."""
    seconds = budget.left / _trials_in(searches_left)
    is_short = budget.is_given and seconds < length.MAX_SECONDS
    return subject.with_options({"find-rate": True, "duration": f"{max(1.0, seconds):.1f}s" if is_short else None})


def confirm_rate(result: Result, chosen: Subject, found: float, budget: Budget) -> str:
    """Likewise. The machine may have slowed since the search, so a rate that fails gives way to a lower one."""
    sentences = ""
    checks: Sequence[Check] = ()
    for attempt, share in enumerate(_RATE_SHARES, 1):
        if budget.is_given and budget.left < _SHORTEST_TRIAL:
            sentences += " The budget left no time to confirm a rate."
            break
        seconds = min(length.MAX_SECONDS, budget.left) if budget.is_given else length.MAX_SECONDS
        seed = (chosen.settings.inputs.seed + 100 * attempt) % 2**32
        options = {"rate": found * share, "seed": seed, "duration": f"{seconds:.1f}s"}
        fresh = measured_afresh(chosen.with_options(options))
        checks = fresh.checks
        held = "did not hold" if fresh.exit_code else "held"
        sentences += f" A fresh run at {figure(found * share)}/s {held} the limits."
        if not fresh.exit_code:
            break
    result.case(chosen.name).checks += checks
    return sentences
