"""One candidate of a comparison: what has been found about it, and what its rounds still have to decide."""

from dataclasses import dataclass, field

from ..measuring.survey import Survey
from ..metrics import METRICS
from ..results.records import Acceptance
from ..results.result import CaseResult
from ..rounds.field import Field
from ..rounds.side import Side, agree_on_engine
from ..support.errors import ExecnetError
from ..workload.kinds import compared_metrics
from . import acceptance
from .decision import ALPHA_SHARE_OF_DEFAULT_THREADS, Decision, can_use_one_thread
from .pairing import Pairing
from .terms import Terms


@dataclass(eq=False)
class Candidate:
    found: CaseResult
    survey: Survey
    outputs: dict[str, object]
    """The fields of its comparison that are about the inputs and the outputs."""
    decisions: dict[Decision, Acceptance | None] = field(default_factory=dict)
    """One for each metric, with the accepted slowdown that applies to it."""

    @property
    def first(self) -> Decision:
        return next(iter(self.decisions))

    @property
    def pairings(self) -> list[Pairing]:
        return [pairing for decision in self.decisions for pairing in decision.pairings]

    @property
    def error(self) -> ExecnetError | None:
        return next((each.sides[1].error for each in self.pairings if each.sides[1].error), None)


def _identity(survey: Survey) -> object:
    run = survey.facts.run
    return (run.model.sha256, run.workload_sha256, survey.subject.settings) if run.model else id(survey)


def line_up(baseline: Survey, candidates: list[Candidate], terms: Terms) -> None:
    """Give each candidate its decisions, on fields that all of them share."""
    surveys = [baseline, *(each.survey for each in candidates)]
    # Naming one model twice, and no other, asks how well this machine can tell it from itself.
    keys = [id(each) if len(surveys) == 2 else _identity(each) for each in surveys]
    distinct = {key: Side(surveys[keys.index(key)]) for key in keys}
    agree_on_engine(list(distinct.values()))
    settings = candidates[0].survey.subject.settings
    all_have_parts = all(each.subject.settings.inputs.with_encoder for each in surveys)
    metrics = compared_metrics(settings if all_have_parts else settings.without("with-encoder"))
    options = {metric: settings.updated({"metric": metric}).judging for metric in metrics}
    lineups = [distinct]
    if terms.tries_one_thread and can_use_one_thread(list(distinct.values()), options[metrics[0]]):
        lineups.append({key: side.on_one_thread() for key, side in distinct.items()})
    fields = [Field(list(sides.values()), METRICS[metrics[0]]) for sides in lineups]
    alpha = terms.alpha / len(metrics) / max(1, len(distinct) - 1)
    # Only a rise is an alarm, so one thread uses about half of `alpha`. The default threads stay in the rest.
    alphas = [alpha * ALPHA_SHARE_OF_DEFAULT_THREADS, alpha] if len(fields) == 2 else [alpha]
    for candidate, key in zip(candidates, keys[1:], strict=True):
        entries = acceptance.applying(terms.accepted, acceptance.identity(baseline, candidate.survey, terms))
        for metric in metrics:
            entry = next((each for each in entries if each.metric == metric), None)
            as_given, *on_one_thread = (
                Pairing(shared, (sides[keys[0]], sides[key]), options[metric], share, entry.up_to if entry else 1.0)
                for shared, sides, share in zip(fields, lineups, alphas, strict=True)
            )
            candidate.decisions[Decision(as_given, next(iter(on_one_thread), None), options[metric])] = entry
