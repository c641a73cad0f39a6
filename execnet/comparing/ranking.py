"""The order of several candidates, and which of them to ship."""

from collections.abc import Sequence
from itertools import pairwise

from ..metrics import METRICS
from ..results.records import Place, Ranking
from ..results.result import CaseResult
from ..rounds.side import Side
from ..stats import sequential
from ..stats.ranking import standing
from .candidate import Candidate
from .pairing import Pairing

# Among those that are not the first, a wrong order costs little.
_ALPHA_OF_LATER_PLACES = 0.05


def _deciding(candidates: Sequence[Candidate]) -> list[Pairing]:
    """Each candidate's pairing on the same threads: on one, which is precise, unless the default ones disagree."""
    given = [each.first.as_given for each in candidates]
    on_one = [pairing for each in candidates if (pairing := each.first.one_thread) and pairing.played]
    if len(on_one) < len(given):
        return given
    for default, single in zip(given, on_one, strict=True):
        if default.is_decided and single.is_decided and default.comparison.verdict != single.comparison.verdict:
            return given
    eligible = _eligible(candidates)
    leader = min(eligible, key=lambda at: _ratio(on_one[at]), default=0)
    if any(_standing(given[leader], given[leader].sides[1], given[at].sides[1]) == "behind" for at in eligible):
        return given
    return on_one


def _ratio(pairing: Pairing) -> float:
    return pairing.comparison.ratio or 1.0


def _standing(pairing: Pairing, side: Side, other: Side, alpha: float = sequential.ALPHA) -> str:
    found = pairing.comparison
    return standing(pairing.field.gaps(side, other, METRICS[found.metric]), found.tolerance, alpha)


def _holds_limits(candidate: Candidate) -> bool:
    return all(check.held or check.is_undecided for check in candidate.found.checks if check.compares_outputs)


def _eligible(candidates: Sequence[Candidate]) -> list[int]:
    """By their places in the list. If all have grossly other outputs, the models are unrelated, and that is no bar."""
    holding = [at for at, each in enumerate(candidates) if _holds_limits(each)]
    if all(each.outputs["output_changes"] for each in candidates):
        return holding
    return [at for at in holding if not candidates[at].outputs["output_changes"]]


def still_open(candidates: Sequence[Candidate]) -> list[Pairing]:
    """Those of the candidates that could be chosen, and cannot yet be told from a neighbour."""
    if not candidates:
        return []
    deciding = _deciding(candidates)
    order = sorted((deciding[at] for at in _eligible(candidates) if not deciding[at].is_hopeless), key=_ratio)
    found = []
    for place, (ahead, behind) in enumerate(pairwise(order)):
        alpha = _ALPHA_OF_LATER_PLACES if place else sequential.ALPHA
        if ahead.sides[1] is not behind.sides[1] and _standing(ahead, behind.sides[1], ahead.sides[1], alpha) == "open":
            found += [ahead, behind]
    # One slower shape gives a verdict, but does not say whether the mix as a whole is ahead of the baseline.
    found += [each for each in order[:1] if _is_open_against_the_baseline(each)]
    return found + _to_confirm(candidates, deciding)


def _is_open_against_the_baseline(pairing: Pairing) -> bool:
    baseline, candidate = pairing.sides
    return _standing(pairing, candidate, baseline) == _standing(pairing, baseline, candidate) == "open"


def _to_confirm(candidates: Sequence[Candidate], deciding: list[Pairing]) -> list[Pairing]:
    """The leader on one thread, and any candidate that seems to be well ahead of it on the default threads."""
    eligible, given = _eligible(candidates), [each.first.as_given for each in candidates]
    if not eligible or deciding[0] is given[0]:
        return []
    leader = given[min(eligible, key=lambda at: _ratio(deciding[at]))]
    rivals = [given[at] for at in eligible if leader.seems_behind(given[at].sides[1])]
    return [leader, *rivals] if rivals else []


def ranking(baseline: str, candidates: Sequence[Candidate], cases: Sequence[CaseResult], metric: str) -> Ranking:
    """`cases` also has those that failed."""
    measured = [each for each in candidates if each.first.as_given.comparison.ratio]
    names = {each.found.name for each in measured}
    others = [Place(each.name, "failed" if each.errors else "unmeasured") for each in cases if each.name not in names]
    if not measured:
        return Ranking(metric, baseline, [Place(baseline, "unmeasured"), *others])
    deciding, eligible = _deciding(measured), _eligible(measured)
    first = max(deciding, key=lambda each: each.played)
    anchor, found = first.sides[0], first.comparison
    level = found.baseline_value or 0.0
    places, sides = [Place(baseline, "behind", level, 1.0)], {baseline: anchor}
    for at, (candidate, pairing) in enumerate(zip(measured, deciding, strict=True)):
        own, name = pairing.comparison, candidate.found.name
        # Every time is at one speed of the machine, so the times agree with the ratios.
        value = level * METRICS[found.metric].cost(_ratio(pairing))
        status = "behind" if at in eligible else "other_outputs" if _holds_limits(candidate) else "breaks_limit"
        twin = pairing.sides[1].name
        places.append(Place(name, status, value, own.ratio, own.low, own.high, "" if twin == name else twin))  # type: ignore[arg-type]
        sides[name] = pairing.sides[1]
    places.sort(key=lambda place: place.ratio or 1.0)
    leader, *rest = (place for place in places if place.status == "behind")
    tied = [each for each in rest if _standing(first, sides[each.name], sides[leader.name]) != "behind"]
    tied = [each for each in tied if sides[each.name] is not sides[leader.name]]
    for place in (leader, *tied):
        place.status = "tie" if tied else "best"
    for place in rest:
        if sides[place.name] is sides[leader.name]:
            place.status = leader.status
    is_open = any(_standing(first, sides[each.name], sides[leader.name]) == "open" for each in tied)
    is_on_one_thread = first is not measured[deciding.index(first)].first.as_given
    return Ranking(found.metric, baseline, places + others, is_on_one_thread, is_open)
