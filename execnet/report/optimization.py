"""The report of `optimize`: every candidate, what the winner was confirmed on, and how to make and load it."""

import shlex
from collections.abc import Iterator

from ..metrics import show_metric
from ..results.records import ACCURACY_LIMITS, Attempt, Optimization
from ..results.result import Result
from ..support.units import counted, show_bytes
from . import verdicts
from .blocks import Block, Facts, Heading, Lines, Table, Text

_WORTH_A_LOSS, _STILL_ALIKE = 0.9, 0.9
_RESULTS = {"near_limit": "near the limit", "not_confirmed": "not confirmed", "failed": "error", "behind": ""}


def _error(attempt: Attempt) -> str:
    errors = [each.max_relative_error for each in attempt.agreement if each.max_relative_error is not None]
    return "" if not errors else "0" if not max(errors) else "< 0.1%" if max(errors) < 0.001 else f"{max(errors):.1%}"


def _result(attempt: Attempt) -> str:
    if attempt.status != "breaks_limit":
        return _RESULTS.get(attempt.status, attempt.status)
    return f"FAIL: {next((name for name in ACCURACY_LIMITS if attempt.note.startswith(name)), 'other outputs')}"


def _row(attempt: Attempt, result: str) -> list[str]:
    return [
        attempt.name,
        f"{1 / attempt.ratio:.2f}x" if attempt.ratio else "",
        show_bytes(attempt.bytes) if attempt.bytes else "",
        show_metric("memory", attempt.memory_mb) if attempt.memory_mb else "",
        _error(attempt),
        verdicts.accuracy(attempt.agreement),
        result,
    ]


def optimization(result: Result, found: Optimization) -> Iterator[Block]:
    rows = [_row(each, _result(each)) for each in found.attempts]
    headers = ["candidate", "speed", "file", "memory", "error", "accuracy", "result"]
    yield Table(headers, [_row(found.original, "original"), *rows], "lrrrrlv").without_empty_columns()
    if notes := [
        f"{each.name}: {each.note}"
        for each in found.attempts
        if each.note and not each.note.startswith(tuple(found.limits))
    ]:
        yield Text(" ".join(note if note.endswith(".") else f"{note}." for note in notes), "quiet")
    if found.kept_outputs_because:
        yield Text(f"Only recipes that keep the outputs were tried, since {found.kept_outputs_because}.", "unsure")
    if sentences := list(_next_steps(result, found)):
        yield Text(" ".join(sentences))
    yield Facts(_facts(result, found))
    if found.flags:
        yield Heading("Settings", "that the winner needs")
        yield Lines([shlex.join(found.flags)], "sh")
    if found.python:
        yield Lines(found.python.split("\n"), "python")
    if found.script:
        yield Heading("Script", "only if you want to make the same model without execnet")
        yield Lines(found.script.split("\n"), "python")


def _next_steps(result: Result, found: Optimization) -> Iterator[str]:
    if found.written:
        yield f"Load {found.written[0]} in place of {found.original.name}. Its signature is the same."
        if result.application and result.command:
            command = shlex.join(["execnet", "compare", result.command[2], found.written[0]])
            yield f"For the effect on the whole application, run: {command}"
        return
    missed = [each for each in found.attempts if each.status == "breaks_limit" and (each.ratio or 1) < _WORTH_A_LOSS]
    if missed and not found.kept_outputs_because:
        nearest = max(missed, key=_cosine)
        if nearest.is_beyond_repair:
            yield f"Leaving nodes of '{nearest.name}' in float cannot make it hold the limits."
        if _STILL_ALIKE < (cosine := _cosine(nearest)) < 1:
            limit = f"--min-cosine {1 - float(f'{2 * (1 - cosine):.1g}'):g}"
            yield f"If the accuracy of '{nearest.name}' is enough for you, give a looser limit, such as {limit}."


def _cosine(attempt: Attempt) -> float:
    return min((each.min_cosine or 0.0 for each in attempt.agreement), default=0.0)


def _facts(result: Result, found: Optimization) -> list[tuple[str, str]]:
    pairs = [("error", "how far the outputs differ from the original's, as a share of their size")]
    pairs.append(("limits", ", ".join(found.limits) + " (the default)" * found.has_default_limit))
    if not found.kept_outputs_because and any(each.ratio for each in found.attempts):
        pairs.append(("chosen on", f"{counted(found.search_sets, 'input set')}, which the table is for"))
    if found.is_confirmed:
        others = "input set" if found.kept_outputs_because else "other input set"
        accuracy = "; ".join(
            f"{check.check} held ({check.detail})" for check in result.checks if check.compares_outputs
        )
        pairs.append(("confirmed on", f"{counted(found.confirming_sets, others)}: {accuracy}"))
        pairs += [("in new rounds", verdicts.sentence(each)) for each in result.comparisons]
    if machine := result.machine:
        run = next((each for each in result.runs if each.role == "candidate"), None)
        devices = "".join(f", {name}" for name in run.devices) if run else ""
        threads = f", {counted(run.threads, 'thread')}" if run and run.threads else ""
        version = f", onnxruntime {result.versions['onnxruntime']}" if "onnxruntime" in result.versions else ""
        pairs.append(("holds for", f"{machine.cpu} ({machine.architecture}){devices}{threads}{version}"))
    if len(found.written) > 1:
        pairs.append(("written", f"{', '.join(found.written)}. Only the script needs the second."))
    return pairs
