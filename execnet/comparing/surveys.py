"""The first visit to each model of a comparison: the baseline plans the inputs, and the candidates take them."""

from contextlib import closing, suppress
from dataclasses import replace

from ..measuring.shared_inputs import InputPairs, NotComparable, without_its_inputs
from ..measuring.subject import Subject
from ..measuring.survey import Survey, Surveyor
from ..support.errors import ExecnetError, ModelError, blamed_on
from . import guard
from .terms import Terms


def survey_candidate(surveyor: Surveyor, baseline: Survey, terms: Terms) -> Survey:
    subject, shares = surveyor.subject, terms.shares_inputs
    if shares is None:
        shares = baseline.subject.settings.inputs == subject.settings.inputs
    try:
        if not shares:
            return surveyor.survey(role="candidate", sample=baseline.sample)
        return surveyor.survey_against(baseline)
    except ExecnetError as error:
        may_be_the_inputs = isinstance(error, NotComparable) or type(error) is ModelError
        if shares and terms.guards_outputs and may_be_the_inputs and (own := _on_its_own_inputs(subject, baseline)):
            return own
        raise (error if isinstance(error, NotComparable) else blamed_on(subject.name, error)) from None


def _on_its_own_inputs(subject: Subject, baseline: Survey) -> Survey | None:
    """For a candidate that cannot take the baseline's. The options may still describe those, and must then go."""
    bare = without_its_inputs(subject)
    for each in [subject] if bare.settings == subject.settings else [subject, bare]:
        with suppress(ExecnetError), closing(Surveyor(each)) as surveyor:
            found = surveyor.survey(role="candidate")
            if found.facts.run.workload_sha256 == baseline.facts.run.workload_sha256 and not guard.signature_changes(
                baseline, found, on_the_same_inputs=False
            ):
                return None  # it takes them after all, so the failure had another cause
            return replace(found, refused_inputs=True, input_pairs=InputPairs(is_whole=False))
    return None
