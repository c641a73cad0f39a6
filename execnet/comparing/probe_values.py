"""What the probes show. Each is judged by itself, so that the ordinary inputs do not drown it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..measuring.probing import Reply
from ..measuring.survey import Survey
from ..settings import Judging
from ..support.units import listed
from ..tensors.compare import is_blank, is_broken
from ..workload.probes import Probe
from . import output_pairs, output_values
from .output_pairs import PairedOutputs, real
from .output_values import Finding, Scope, Series

_FEWEST_VALUES, _NAMED = 64, 2
_LEAST_EFFECT, _LEAST_SHARE_OF_IT = 0.01, 0.01
Probed = Sequence[tuple[Probe, PairedOutputs]]


class Sides(NamedTuple):
    """Of one output."""

    before: Series
    after: Series

    @classmethod
    def of(cls, name: str, baseline: Survey, outputs: PairedOutputs) -> "Sides":
        scale, count = baseline.workload.quantization.get(name), min(len(outputs.baseline), len(outputs.candidate))
        results = outputs.baseline[:count], outputs.candidate[:count]
        return cls(*(Series([real(each.get(name), scale) for each in side]) for side in results))


def refusals(after: Survey) -> list[str]:
    """A size that was fixed by an option is no change to the model."""
    session = after.subject.settings.session
    refused = [each.probe for each in after.replies if each.is_refused and each.probe.is_usual]
    return [] if session.fix_dim or session.fix_denotation else [f"it no longer runs {each.words}" for each in refused]


def replies(before: Survey, after: Survey) -> Iterator[tuple[Probe, PairedOutputs]]:
    """Those that both gave."""

    def giving(side: Survey, reply: Reply) -> Survey:
        # The ordinary outputs come first, so that they decide the pairing.
        return replace(side, answers=replace(side.answers, outputs=[side.answers.outputs[0], *reply.outputs]))

    for old, new in zip(before.replies, after.replies, strict=False):
        if new.outputs:
            both = output_pairs.paired(giving(before, old), giving(after, new))
            yield old.probe, PairedOutputs(both.baseline[1:], both.candidate[1:])


def judge(probe: Probe, probed: Sides, ordinary: Sides, found: Finding, scope: Scope, options: Judging) -> Finding:
    """`found` is the finding so far, which has no change."""
    if found.is_random:
        return found
    if any(map(is_broken, probed.after.values)):  # float16 may overflow on strong noise
        return found._replace(change=f"holds NaN or Inf {probe.words}") if probe.is_usual else found
    if probe.varied and not options.outputs_may_change and _is_ignored(probe, probed, ordinary):
        return found._replace(change=f"no longer depends on {listed(list(map(repr, probe.varied)), _NAMED)}")
    if probe.is_usual and sum(probed.before.sizes) < _FEWEST_VALUES:
        return found
    # A few inferences of a coarsely quantized model can be far off by chance.
    is_close = found.measured.is_close if found.measured else not output_values.distance(*ordinary)
    own = output_values.judge(*probed, scope if is_close else Scope.NOTHING, None)
    return found._replace(change=own.change and f"{own.change} {probe.words}", doubt=own.doubt and found.doubt)


def _is_ignored(probe: Probe, probed: Sides, ordinary: Sides) -> bool:
    """Whether the varied inputs move the baseline in most of the inferences, and the candidate in none."""

    def effects(side: int) -> list[float]:
        pairs = zip(probe.places, probed[side].values, strict=True)
        return [output_values.distance(Series([ordinary[side].values[at]]), Series([new])) for at, new in pairs]

    before, after = sorted(effects(0)), effects(1)
    typical = before[(len(before) - 1) // 2]
    # A quantized score that is stuck at 0 shows no small effect, of any input.
    is_stuck = len(ordinary.after.values) > 1 and ordinary.after.commonest_share > 0.5 > ordinary.before.commonest_share
    return typical >= _LEAST_EFFECT and max(after) <= _LEAST_SHARE_OF_IT * min(typical, 1) and not is_stuck


def is_silent(name: str, before: Survey, probed: Probed) -> bool:
    """Whether that output of the baseline was empty or constant, whatever it was given."""
    others = [each for probe, both in probed if probe.varied or not probe.is_usual for each in both.baseline]
    series = Series([each.get(name) for each in (*before.answers.outputs, *others)])
    is_idle = before.answers.draws or not any(series.sizes) or all(map(is_blank, series.values))
    return bool(is_idle) and series.is_constant
