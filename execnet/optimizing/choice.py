"""The end of a search: the winner's file, the script that makes it, its settings, and the answer in words."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..measuring.subject import Subject
from ..measuring.survey import Survey, survey
from ..results.records import Optimization
from ..results.result import Result
from ..runtimes import for_file
from ..support import files, interrupts
from ..support.errors import WriteError
from . import steps
from .candidate import Candidate
from .target import ranges_file

_BETTER = {"latency": "faster", "throughput": "faster", "memory": "leaner", "size": "smaller"}


def conclude(
    result: Result, candidates: Sequence[Candidate], winner: Candidate | None, first: Survey, target: Path
) -> None:
    """`winner` is only the best so far, unless the result says that it is confirmed."""
    found = result.optimization
    assert found
    found.attempts = [each.record for each in candidates]
    if winner and winner.made:
        winner.record.status, found.winner = "best", winner.name
        source = _source(first.subject)
        if chain := winner.made.steps:
            found.script = steps.script(chain, winner.made.keep, source, str(target), str(ranges_file(target)))
        if found.is_confirmed:
            _write(result, found, winner, target)
        if winner.options:
            _add_settings(found, winner, first, str(target) if chain else source)
    found.conclusion = _conclusion(result, found, winner, target)


def _source(subject: Subject) -> str:
    """As the script names it. A model from memory, a commit or the hub has no path that lasts."""
    path = Path(subject.source).expanduser()
    is_the_users = path.is_file() and not path.is_relative_to(files.scratch_root())
    return str(path) if is_the_users else "PATH/OF/THE/ORIGINAL.onnx"


def _write(result: Result, found: Optimization, winner: Candidate, target: Path) -> None:
    assert winner.made
    copies = {target: winner.made.path} if winner.made.steps else {}
    copies |= {ranges_file(target): winner.made.ranges} if winner.made.ranges else {}
    try:
        for path, source in copies.items():
            with interrupts.deferred(), source.open("rb") as content, files.replacing(path) as file:
                shutil.copyfileobj(content, file)
            found.written.append(str(path))
    except WriteError as error:  # the report still has the script
        result.case().add_error(error)


def _add_settings(found: Optimization, winner: Candidate, first: Survey, path: str) -> None:
    subject = winner.subject(first.subject)
    found.flags = subject.settings.only(winner.options).flags()
    if found.is_confirmed:  # only a process that has loaded a provider knows its library
        facts = survey(replace(subject, given=()), first.workload).facts
        code = for_file(subject.path).plain_code(path, subject.settings, facts.threads, facts.environment)
        found.python = f"{code.imports}\n\n{code.load}"


def _conclusion(result: Result, found: Optimization, winner: Candidate | None, target: Path) -> str:
    name, untouched = found.original.name, f" {target} is as it was." if target.exists() else " Nothing was written."
    undecided = "".join(f" {check.detail}" for check in result.checks if check.is_undecided)
    if winner is None and not result.complete:
        return f"It was stopped before it had found a {_BETTER[found.goal]} model.{untouched}"
    if winner is None:
        within = " that holds the limits" if any(each.status == "breaks_limit" for each in found.attempts) else ""
        return (undecided.strip() or f"Nothing{within} was {_BETTER[found.goal]} than {name}.") + untouched
    gain = _gain(result, found, winner)
    if not found.is_confirmed:
        return f"The best so far is '{winner.name}', which {gain}. It is not confirmed.{undecided}{untouched}"
    needs = " with the settings below" if winner.options else ""
    if not found.script:
        return f"{name} itself {gain}{needs}, and holds the limits. It needs no new file."
    return f"{target if found.written else 'The winner'} {gain}{needs}, and holds the limits. It is '{winner.name}'."


def _gain(result: Result, found: Optimization, winner: Candidate) -> str:
    record, original = winner.record, found.original
    ratios = {each.metric: each.ratio for each in result.comparisons}
    if found.goal == "size":
        return f"is {1 - (record.bytes or 0) / (original.bytes or 1):.0%} smaller"
    if found.goal == "memory":
        return (
            f"takes {1 - (ratios.get('memory') or (record.memory_mb or 0) / (original.memory_mb or 1)):.0%} less memory"
        )
    times = 1 / (next(iter(ratios.values()), record.ratio) or 1)
    return f"has {times:.2f} times the throughput" if found.goal == "throughput" else f"is {times:.2f} times as fast"
