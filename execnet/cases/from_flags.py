"""The sides of `compare`, whose models and options come from the command line."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..comparing.compare import compare_all
from ..comparing.terms import Terms
from ..measuring import context, overwriting
from ..measuring.subject import Subject, distinct_names, label, own_settings
from ..results.result import Result
from ..settings import NEW_TOKENS, SIDE_KEYS, Settings, declaration, refuse_repeats
from ..support.errors import UsageError
from . import rules

Options = Mapping[str, object]


def compare(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> Result:
    sides = _sides(sources, settings, baseline, candidate)
    overwriting.refuse(sides)
    if settings.judging.layers:
        from ..comparing.layers import require_graphs

        require_graphs(sides)
    compared = compare_all(replace(sides[0], relative=sides[1].path), sides[1:], Terms())
    result = context.new_result("compare")
    result.ranking = compared.ranking
    for found in compared.cases:
        result.add(found)
    return result


def _variants(options: Options) -> list[Options]:
    """Several values for an option that takes one stand for several sides."""
    choices = [
        value if isinstance(value, list) and not declaration(key).repeats else [value] for key, value in options.items()
    ]
    if not 0 < math.prod(map(len, choices)) <= rules.MAX_MODELS:
        raise UsageError(f"--candidate must give from 1 to {rules.MAX_MODELS} candidates. Give each key fewer values.")
    return [dict(zip(options, values, strict=True)) for values in itertools.product(*choices)]


def _sides(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> list[Subject]:
    """The baseline, and then the candidates."""
    for key in (declaration(name).key for name in (*baseline, *candidate)):
        if key not in SIDE_KEYS | {"postprocess"}:
            raise UsageError(f"'{key}' holds for the whole comparison, not for one side. Give it as --{key}.")
    refuse_repeats(baseline, "--baseline")
    if len(sources) == 1 and (baseline or candidate):
        sources = [sources[0]] * 2
    if len(sources) < 2:
        raise UsageError("There is nothing to compare. Name two models, or one with --candidate KEY=VALUE.")
    sides = [(sources[0], baseline), *itertools.product(sources[1:], _variants(candidate))]
    if len(sides) > rules.MAX_MODELS:
        raise UsageError(f"That makes {len(sides):,} sides, and the limit is {rules.MAX_MODELS}. Compare fewer.")
    names = distinct_names([source for source, _ in sides])
    if baseline or candidate:
        bare = dict(zip(dict.fromkeys(sources), distinct_names(list(dict.fromkeys(sources))), strict=True))
        labelled = [f"{bare[source]} {label(options)}".strip() for source, options in sides]
        names = labelled if len(set(labelled)) == len(labelled) else names
    if not settings.inputs.generates and any(own_settings(source, settings).inputs.generates for source in sources):
        settings = settings.updated({"new-tokens": NEW_TOKENS})  # a bare decoder beside a folder generates too
    rules.check("compare", [own_settings(source, settings.updated(options)) for source, options in sides])
    return [Subject.of(source, settings.updated(own), name) for (source, own), name in zip(sides, names, strict=True)]
