"""`gate --accept`: measure one case, and record that its change is intended."""

from dataclasses import replace

import msgspec

from ..comparing import acceptance
from ..results.outcome import Status
from ..results.records import Check
from ..results.result import CaseResult, Result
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
    if obstacle := _obstacle(found):
        found.notices.add("not-accepted", f"Nothing was accepted, because {obstacle}.")
        return result
    entries = [acceptance.entry_for(each, reason) for each in found.comparisons]
    try:
        if not any(entries):
            raise UsageError(
                "It was not found slower, and its signature and outputs pass, so there is nothing to accept. "
                f"{suite.path} is unchanged."
            )
        accepted_entries.append(suite.path, name, [entry for entry in entries if entry])
    except ExecnetError as error:
        found.add_error(error)
        return result
    for at, entry in enumerate(entries):
        if entry and entry.metric:
            found.comparisons[at] = msgspec.structs.replace(found.comparisons[at], accepted=entry)
    for check in found.checks:
        check.accepted = "" if check.held else reason
    return result


def _obstacle(found: CaseResult) -> str:
    for each, status in found.outcome.reasons:
        if isinstance(each, Check) and each.is_undecided:
            return f"it is not known to hold {each.check}: {each.detail}"
        if isinstance(each, Check) and not each.change:
            return f"it also fails {each.check}. --accept covers a slowdown, a changed signature and changed values"
        if status == Status.UNDECIDED:
            return "its speed could not be judged. Raise --budget"
    return ""
