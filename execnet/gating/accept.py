"""`gate --accept`: measure one case, and record that its slowdown is intended."""

from dataclasses import replace

import msgspec

from ..comparing import acceptance
from ..results.result import Result
from ..support import files
from ..support.errors import ExecnetError, UsageError
from . import accepted_entries
from .gate import gate
from .planning import GateOptions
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
    found = result.case(name)
    if failed := [check.check for check in found.checks if not check.held]:
        found.notices.add(
            "not-accepted", f"Nothing was accepted, because it also fails {failed[0]}. --accept covers only a slowdown."
        )
        return result
    slower = {
        at: acceptance.for_slowdown(each, reason)
        for at, each in enumerate(found.comparisons)
        if each.verdict == "slower"
    }
    try:
        if not slower:
            raise UsageError(f"It was not found slower, so there is nothing to accept. {suite.path} is unchanged.")
        accepted_entries.append(suite.path, name, list(slower.values()))
    except ExecnetError as error:
        found.add_error(error)
        return result
    for at, entry in slower.items():
        found.comparisons[at] = msgspec.structs.replace(found.comparisons[at], accepted=entry)
    return result
