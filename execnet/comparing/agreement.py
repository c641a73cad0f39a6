"""How far two sides' outputs differ, and the limits on that."""

import math
import re
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..results.records import NOT_FINITE, Agreement, Check, NotChecked
from ..results.result import CaseResult
from ..settings import Judging
from ..support.units import counted, show_percent
from ..tensors.compare import Difference, difference, has_new_non_finite, sums_to_one
from ..tensors.shelf import fetched
from ..tensors.spec import Value, Values

_NAMES_OF_SCORES = re.compile("logit|prob|score|class|label|softmax|pred", re.IGNORECASE)
_WIDTHS_OF_IMAGENET = ((1000,), (1001,))
_SINGLE_NUMBER = "a cosine cannot judge an output that is one number. Use --max-abs-error"
_ROUNDING = 1e-5
_NOTHING_FINITE = "no finite value was compared"


def agreement(
    baseline: Sequence[Values], candidate: Sequence[Values], names: Mapping[str, str], inputs: Sequence[str] = ()
) -> list[Agreement]:
    """The candidate's outputs have the baseline's names. `names` has its own name for each, and `inputs` each set's."""
    found = []
    for name in {name: None for values in baseline for name in values}:
        if not any(name in values for values in candidate):
            found.append(Agreement(name, len(baseline), problem="the candidate has no such output"))
            continue
        pairs = zip(baseline, candidate, strict=True)
        differences = [difference(after.get(name), before.get(name)) for before, after in pairs]
        found.append(_over_sets(name, differences))
        if len(inputs) == len(differences) and (found[-1].problem or found[-1].max_abs_error):
            found[-1].worst_input = inputs[max(range(len(inputs)), key=lambda at: _badness(differences[at]))]
            found[-1].largest_error_input = inputs[max(range(len(inputs)), key=lambda at: differences[at].max_error)]
        found[-1].candidate_output = "" if names.get(name, name) == name else names[name]
        found[-1].has_classes = _has_classes(name, fetched(baseline[0].get(name)))
    return found


def _badness(found: Difference) -> tuple[bool, float, float]:
    is_broken = bool(found.problem) or math.isinf(found.max_error)
    return is_broken, -round(found.cosine, 12) if found.finite else -math.inf, found.max_error


def _has_classes(name: str, value: Value) -> bool:
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    if value.dtype.kind != "f" and value.dtype.itemsize > 1:
        return True
    if _NAMES_OF_SCORES.search(name) or value.shape[-1:] in _WIDTHS_OF_IMAGENET:
        return True
    return value.dtype.kind == "f" and value.ndim > 0 and sums_to_one(value, -1, 0.01)


def _over_sets(name: str, differences: list[Difference]) -> Agreement:
    """An input set that gave no finite value says nothing about the agreement, and does not count."""
    if problem := next((each.problem for each in differences if each.problem), None):
        return Agreement(name, len(differences), problem=problem)
    if any(math.isinf(each.max_error) for each in differences):
        return Agreement(name, len(differences), problem=NOT_FINITE)
    judged = [each for each in differences if each.finite]
    if not judged:
        return Agreement(name, 0, values=0)
    errors, cosines = [each.max_error for each in judged], [each.cosine for each in judged]
    tops = {at: each.top1_agreement for at, each in enumerate(judged) if each.top1_agreement is not None}
    rows = [each.worst_row_cosine for each in judged if each.worst_row_cosine is not None]
    values = sum(each.finite for each in judged)
    # An input whose output is nearly zero would make any rounding look large.
    usual = statistics.fmean(each.typical_size for each in judged) or sys.float_info.epsilon
    return Agreement(
        output=name,
        sets=len(judged),
        max_abs_error=max(errors),
        mean_abs_error=statistics.fmean(errors),
        min_cosine=min(cosines),
        mean_cosine=statistics.fmean(cosines),
        top1_agreement=statistics.fmean(tops.values(), [judged[at].choices for at in tops]) if tops else None,
        mean_value_error=sum(each.total_error for each in judged) / values,
        values=values,
        worst_row_cosine=min(rows, default=None),
        max_relative_error=max(each.typical_error / max(usual, each.typical_size) for each in judged),
    )


def newly_not_finite(baseline: Sequence[Values], candidate: Sequence[Values]) -> str | None:
    """An output of the candidate that has NaN or Inf where the baseline had none."""
    for index, after in enumerate(candidate):
        before = baseline[min(index, len(baseline) - 1)]
        for name, value in after.items():
            if has_new_non_finite(value, before.get(name)):
                return name
    return None


@dataclass(frozen=True)
class _Limit:
    option: str
    bound: str
    field: str
    worst_of: Callable[..., Agreement]
    holds: Callable[[float], bool]
    form: str = ".6g"

    @property
    def label(self) -> str:
        return f"{self.option} {self.bound}"

    def check(self, name: str, held: bool, detail: str) -> Check:
        return Check(name, self.label, held, detail, option=self.option)

    def covers(self, found: Agreement) -> bool:
        """The cosine of two single numbers is 1 however far apart they are, unless their signs differ."""
        if self.field == "min_cosine" and found.values == found.sets and (found.min_cosine or 0) > 0:
            return (found.max_abs_error or 0) <= _ROUNDING
        return getattr(found, self.field) is not None


def _limits(judging: Judging) -> list[_Limit]:
    limits = []
    if (most := judging.max_abs_error) is not None:
        limits.append(_Limit("max-abs-error", f"{most:g}", "max_abs_error", max, lambda value: value <= most))
    if (error := judging.max_relative_error) is not None:
        limits.append(
            _Limit("max-relative-error", show_percent(error), "max_relative_error", max, lambda v: v <= error, ".2%")
        )
    if (cosine := judging.min_cosine) is not None:
        limits.append(_Limit("min-cosine", f"{cosine:g}", "min_cosine", min, lambda value: value >= cosine - 1e-12))
    if (share := judging.min_top1_agreement) is not None:
        limits.append(
            _Limit(
                "min-top1-agreement", show_percent(share), "top1_agreement", min, lambda value: value >= share, ".1%"
            )
        )
    return limits


def limit_labels(judging: Judging) -> list[str]:
    return [limit.label for limit in _limits(judging)]


def options_covering(found: Agreement, judging: Judging) -> set[str]:
    """The accuracy limits that judge this output."""
    return {limit.option for limit in _limits(judging) if found.values and limit.covers(found)}


def judge(result: CaseResult, found: Sequence[Agreement], judging: Judging, candidate: Sequence[Values]) -> None:
    """Add the checks of the accuracy limits to the result, with whatever they could not cover."""
    limits, name = _limits(judging), result.name
    for limit in limits:
        result.checks.append(_check(name, found, limit))
        if result.checks[-1].held:
            for each in found:
                if each.values and not limit.covers(each):
                    reason = _SINGLE_NUMBER if limit.field == "min_cosine" else "it has no classes"
                    result.not_checked.append(NotChecked(name, f"{limit.label} on '{each.output}'", reason))
    if not limits:
        for each in found:
            if each.problem not in ("", NOT_FINITE):
                result.notices.add(
                    "output-not-compared", f"The output '{each.output}' cannot be compared, as {each.problem}."
                )
        return
    for each in found:
        if each.sets < len(candidate):
            what = f"The output '{each.output}' of {counted(len(candidate) - each.sets, 'input set')}"
            result.not_checked.append(NotChecked(name, what, "it is empty, or all NaN or Inf, on both sides"))
        if (limit_of_rows := judging.min_cosine) is not None and _hides_a_bad_row(each, limit_of_rows):
            result.notices.add(
                "bad-row",
                f"'{each.output}' holds min-cosine as a whole, but its worst row, such as one token or one item, has a "
                f"cosine of {each.worst_row_cosine:.4f}. To judge single values, add --max-abs-error.",
            )
    paired = {each.output for each in found}
    if found:
        for output in candidate[0]:
            if output not in paired:
                result.not_checked.append(NotChecked(name, f"The output '{output}'", "the baseline has no such output"))


def _hides_a_bad_row(found: Agreement, limit: float) -> bool:
    if found.worst_row_cosine is None or found.min_cosine is None:
        return False
    return found.worst_row_cosine < limit <= found.min_cosine


def _check(name: str, found: Sequence[Agreement], limit: _Limit) -> Check:
    if broken := next((each for each in found if each.problem), None):
        return limit.check(name, False, f"{broken.output}: {broken.problem}")
    having = [each for each in found if limit.covers(each)]
    if not having:
        if limit.field == "min_cosine" and any(each.values for each in found):
            return limit.check(name, False, _SINGLE_NUMBER)
        is_empty = bool(found) and not any(each.values for each in found)
        return limit.check(name, False, _NOTHING_FINITE if is_empty else "no output could be compared in this way")
    worst = limit.worst_of(having, key=lambda each: getattr(each, limit.field))
    value = getattr(worst, limit.field)
    detail = f"{worst.output}: {value:{limit.form}}"
    if where := {"min_cosine": worst.worst_input, "max_abs_error": worst.largest_error_input}.get(limit.field):
        detail += f" on {where}"
    if limit.field == "min_cosine" and worst.worst_row_cosine is not None:
        detail += f" (worst row {worst.worst_row_cosine:.6g})"
    return limit.check(name, limit.holds(value), detail)
