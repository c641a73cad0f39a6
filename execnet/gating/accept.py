"""`gate --accept`: measure one case, and record that its slowdown is intended."""

from dataclasses import replace

from ..comparing import acceptance
from ..results.records import Problem, Result
from ..support import files
from ..support.errors import ExecnetError, UsageError
from . import accepted_entries
from .gate import GateOptions, gate
from .suite import Suite

# A verdict can come after a few rounds, with a bound that is far too high to hold later runs to.
_LEAST_SECONDS = 15.0


def accept(suite: Suite, name: str, reason: str, options: GateOptions) -> Result:
    cases = suite.named(name)
    if len(cases) > 1:
        raise UsageError(
            f"--accept takes one case, and '{name}' names {len(cases)}. Name one, as in '{cases[0].name}'."
        )
    files.check_writable(suite.path)
    name = cases[0].name
    result = gate(
        replace(suite, accepted={}), replace(options, only=(name,), least_seconds=_LEAST_SECONDS, on_case=None)
    )
    if result.errors or not result.complete:
        return result
    if failed := [check.check for check in result.checks if not check.held]:
        result.warnings.append(
            f"Nothing was accepted, because {name} also fails {failed[0]}. --accept covers only a slowdown."
        )
        return result
    slower = [comparison for comparison in result.comparisons if comparison.verdict == "slower"]
    entries = [acceptance.for_slowdown(comparison, reason) for comparison in slower]
    try:
        if not entries:
            raise UsageError(f"It was not found slower, so there is nothing to accept. {suite.path} is unchanged.")
        accepted_entries.append(suite.path, name, entries)
    except ExecnetError as error:
        result.errors.append(Problem(name, str(error), error.exit_code))
        return result
    for comparison, entry in zip(slower, entries, strict=True):
        comparison.accepted = entry
    return result
