"""How far two sides' outputs differ, and the limits on that."""

import math
import statistics
from collections.abc import Callable, Sequence

from ..results import Agreement, Check
from ..settings import Judging
from ..support.units import show_percent
from ..tensors.compare import difference
from ..tensors.spec import Values


def agreement(baseline: Sequence[Values], candidate: Sequence[Values]) -> list[Agreement]:
    ours, theirs = list(baseline[0]), list(candidate[0])
    renamed = len(ours) == len(theirs) and not set(ours) & set(theirs)
    found = []
    for name, other in zip(ours, theirs if renamed else ours, strict=True):
        if other not in theirs:
            found.append(Agreement(name, len(baseline), problem="the candidate has no such output"))
            continue
        each = [
            difference(after.get(other), before.get(name)) for before, after in zip(baseline, candidate, strict=True)
        ]
        errors, cosines = [one.max_error for one in each], [one.cosine for one in each]
        tops = [one.top1_agreement for one in each if one.top1_agreement is not None]
        problem = next((one.problem for one in each if one.problem), "NaN or Inf differ" if math.inf in errors else "")
        if problem:
            found.append(Agreement(name, len(each), problem=problem))
        else:
            figures = (max(errors), statistics.fmean(errors), min(cosines), statistics.fmean(cosines))
            found.append(Agreement(name, len(each), *figures, statistics.fmean(tops) if tops else None))
            found[-1].mean_value_error = sum(one.total_error for one in each) / max(1, sum(one.count for one in each))
    return found


def checks(name: str, found: Sequence[Agreement], judging: Judging) -> list[Check]:
    def worst(label: str, field: str, pick: Callable[..., Agreement], holds: Callable[[float], bool]) -> Check:
        if broken := next((each for each in found if each.problem), None):
            return Check(name, label, False, f"{broken.output}: {broken.problem}")
        having = [each for each in found if getattr(each, field) is not None]
        if not having:
            return Check(name, label, False, "no output could be compared in this way")
        loser = pick(having, key=lambda each: getattr(each, field))
        value = getattr(loser, field)
        return Check(
            name, label, holds(value), f"{loser.output}: {f'{value:.1%}' if 'top1' in field else f'{value:.6g}'}"
        )

    made = []
    if (most := judging.max_abs_error) is not None:
        made.append(worst(f"max-abs-error {most:g}", "max_abs_error", max, lambda value: value <= most))
    if (cosine := judging.min_cosine) is not None:
        made.append(worst(f"min-cosine {cosine:g}", "min_cosine", min, lambda value: value >= cosine - 1e-12))
    if (share := judging.min_top1_agreement) is not None:
        made.append(
            worst(f"min-top1-agreement {show_percent(share)}", "top1_agreement", min, lambda value: value >= share)
        )
    return made
