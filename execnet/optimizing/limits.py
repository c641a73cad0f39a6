"""How far a candidate's outputs may differ from the original's."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..comparing import agreement
from ..results.records import ACCURACY_LIMITS, Agreement
from ..results.result import CaseResult
from ..settings import Judging, Settings

DEFAULT_ERROR, ROUNDING_ERROR = 0.03, 0.001
_SHARE_OF_THE_NOISE = 0.8
"""Of its power, which is the square of an error."""


def with_default(settings: Settings, *, has_data: bool) -> Settings:
    """Generated inputs cannot show that a loose limit would hold on real ones."""
    if not has_data:
        given = settings.judging.max_relative_error
        return settings.updated({"max-relative-error": ROUNDING_ERROR if given is None else min(given, ROUNDING_ERROR)})
    if settings.given.isdisjoint(ACCURACY_LIMITS):
        return settings.updated({"max-relative-error": DEFAULT_ERROR})
    return settings


def with_room(limits: Judging) -> Judging:
    """Tighter limits, since later inputs may hold a worse one than those of the search."""
    share, root = _SHARE_OF_THE_NOISE, math.sqrt(_SHARE_OF_THE_NOISE)
    errors = {
        name: root * value for name in ("max_abs_error", "max_relative_error") if (value := getattr(limits, name))
    }
    likeness = {
        name: 1 - factor * (1 - value)
        for name, factor in (("min_cosine", share), ("min_top1_agreement", root))
        if (value := getattr(limits, name)) is not None
    }
    return replace(limits, **errors, **likeness)


def breach(found: Sequence[Agreement], limits: Judging) -> str:
    """The first limit that these outputs break, in words. An output that no limit can judge has the default."""
    result = CaseResult()
    agreement.judge(result, found, limits, [{}])
    unjudged = [each for each in found if each.values and not agreement.options_covering(each, limits)]
    if unjudged:
        agreement.judge(result, unjudged, Judging(max_relative_error=DEFAULT_ERROR), [{}])
    return next((f"{check.check} ({check.detail})" for check in result.checks if not check.held), "")


def error_of(found: Sequence[Agreement]) -> float:
    return max((math.inf if each.problem else each.max_relative_error or 0.0 for each in found), default=0.0)
