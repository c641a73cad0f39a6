"""`compare` is a gate with a case for each candidate, whose models and options come from the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..comparing.terms import Terms
from ..measuring import context, overwriting
from ..measuring.subject import Subject, distinct_names, label, own_settings
from ..results.result import CaseResult, Result
from ..settings import NEW_TOKENS, SIDE_KEYS, Settings, declaration
from ..support.errors import ExecnetError, UsageError
from . import rules
from .case import Case, Comparing, sharing_false_alarms

Options = Mapping[str, object]


def compare(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> Result:
    sides = _sides(sources, settings, baseline, candidate)
    overwriting.refuse(sides)
    if settings.judging.layers:
        from ..comparing.layers import require_graphs

        require_graphs(sides)
    cases = [
        Case(each.name, (Comparing((replace(sides[0], relative=each.path), each), Terms()),)) for each in sides[1:]
    ]
    result = context.new_result("compare")
    for case in sharing_false_alarms(cases):
        found = CaseResult(name=case.name)
        try:
            case.carry_out(found)
        except ExecnetError as error:
            if not result.comparisons:
                raise
            found.add_error(error)
        if result.runs:  # the candidates share their baseline
            found.runs = [run for run in found.runs if run.role != "baseline"]
        result.add(found)
        if not result.complete:
            break
    return result


def _sides(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> list[Subject]:
    """The baseline, and then the candidates."""
    for key in (declaration(name).key for name in (*baseline, *candidate)):
        if key not in SIDE_KEYS | {"postprocess"}:
            raise UsageError(f"'{key}' holds for the whole comparison, not for one side. Give it as --{key}.")
    if len(sources) == 1 and (baseline or candidate):
        sources = [sources[0]] * 2
    if len(sources) < 2:
        raise UsageError("There is nothing to compare. Name two models, or one with --candidate KEY=VALUE.")
    sides = list(zip(sources, [baseline, *[candidate] * (len(sources) - 1)], strict=True))
    names = distinct_names(sources)
    if baseline or candidate:
        bare = dict(zip(dict.fromkeys(sources), distinct_names(list(dict.fromkeys(sources))), strict=True))
        labelled = [f"{bare[source]} {label(options)}".strip() for source, options in sides]
        names = labelled if len(set(labelled)) == len(labelled) else names
    if not settings.inputs.generates and any(own_settings(source, settings).inputs.generates for source in sources):
        settings = settings.updated({"new-tokens": NEW_TOKENS})  # a bare decoder beside a folder generates too
    rules.check("compare", [own_settings(source, settings.updated(options)) for source, options in sides])
    return [Subject.of(source, settings.updated(own), name) for (source, own), name in zip(sides, names, strict=True)]
