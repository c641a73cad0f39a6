"""After the verdict: why a candidate is slower, and where its outputs start to differ."""

from contextlib import suppress

from ..measuring.survey import Survey
from ..metrics import METRICS
from ..results.records import Comparison, Explanation
from ..results.result import CaseResult
from ..support.errors import ExecnetError, blamed_on
from .pairing import Pairing


def explain(pairings: list[Pairing], comparison: Comparison, *, has_time: bool) -> list[Explanation]:
    """It is a courtesy, whose failure must not hide the verdict. Without a profile, the graphs still tell something."""
    from ..graph.differences import differences
    from ..graph.matching import Dataflow, match
    from ..profiling.profile import profile_side_by_side

    if METRICS[comparison.metric].scope == "process":
        return []
    # One thread has less noise, if it shows the slowdown too.
    pairing = pairings[-1] if (pairings[-1].comparison.ratio or 0) > 1 + comparison.tolerance else pairings[0]
    surveys = [side.survey for side in pairing.sides]
    with suppress(ExecnetError):
        if has_time:
            return profile_side_by_side(surveys, only_explaining=True)[1]
    with suppress(ExecnetError):
        old, new = (each.subject.open().graph for each in surveys)
        if old and new and old.nodes and new.nodes:
            flows = Dataflow(old), Dataflow(new)
            return [Explanation(surveys[0].name, surveys[1].name, [], [], [*differences(*flows, match(*flows))])]
    return []


def add_layers(result: CaseResult, baseline: Survey, candidate: Survey) -> None:
    from .layers import compare_layers

    try:
        result.layers.append(compare_layers(baseline, candidate))
    except ExecnetError as error:
        result.add_error(blamed_on("--layers", error))
