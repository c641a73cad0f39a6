"""A result's warnings, each said once."""

from ..results.notices import Notice
from ..results.result import Result
from ..support.units import listed

_NAMED = 4


def merged(result: Result) -> list[str]:
    """A warning that several cases or models share names them all, in front."""
    skipped = (Notice("", f"{each.what} was not checked: {each.reason}.", each.run) for each in result.not_checked)
    owners: dict[str, dict[str, None]] = {}
    for notice in (*result.notices, *skipped):
        is_shared = result.ranking is not None and notice.side == "baseline"  # one candidate's case holds it for all
        owners.setdefault(notice.text, {})["" if is_shared else notice.case] = None
    return [result.labelled(listed([name for name in names if name], _NAMED), text) for text, names in owners.items()]
