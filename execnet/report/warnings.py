"""A result's warnings, each said once."""

import re

from ..results.records import NotChecked, Result
from ..support.units import listed

_NAMED = 4


def merged(result: Result) -> list[str]:
    """A warning that several cases or models share names them all, in front."""
    names = sorted({*result.cases, *(run.name for run in result.runs if not result.cases)}, key=len, reverse=True)
    start = (
        re.compile(rf"({'|'.join(map(re.escape, names))})(?: \((?:baseline|alone|itself)[^)]*\))?: ") if names else None
    )
    owners: dict[str, dict[str, None]] = {}
    for warning in (*result.warnings, *(_not_checked(each, result) for each in result.not_checked)):
        match = start.match(warning) if start else None
        own = owners.setdefault(warning[match.end() :] if match else warning, {})
        if match:
            own[match[1]] = None
    return [f"{listed(list(own), _NAMED)}: {text}" if own else text for text, own in owners.items()]


def of_run(name: str, message: str, result: Result) -> str:
    """With the name of its case or model, where there could be a doubt."""
    return f"{name}: {message}" if name and (result.cases or len(result.runs) > 1) else message


def _not_checked(skipped: NotChecked, result: Result) -> str:
    return of_run(skipped.run, f"{skipped.what} was not checked: {skipped.reason}.", result)
