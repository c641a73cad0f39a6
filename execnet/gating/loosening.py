"""What a change does to the gate itself. The gate obeys the new limits, but its headline names each looser one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..results.records import ACCURACY_LIMITS
from ..settings import DECLARATIONS, Settings
from ..support.units import listed
from .baselines.commit import InCommit
from .suite import Entry

_UPPER_LIMITS = ("tolerance", "max-undetected", "max-abs-error", "max-relative-error", "threshold-time", "rtol", "atol")
_LOWER_LIMITS = ("min-cosine", "min-top1-agreement")
# Nobody can say which of two values is the stricter, so any change to these is named.
_CHOOSING_WHAT_IS_JUDGED = ("metric", "expect", "postprocess", "output-name", "input-tensor-data", "inputs", "prompt")
_NAMED = 3


def loosened(entries: Sequence[Entry], commits: Sequence[InCommit], folder: Path) -> list[str]:
    """Phrases that follow 'This change'."""
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    removed: dict[str, None] = {}
    phrases = []
    for commit in (each for each in commits if each.gate_text):
        found = commit.succession(entries)
        if commit.unreadable:
            phrases.append("follows a gate file that cannot be read, so both sides have today's options")
        for entry in (each for each in entries if each.name in found.earlier):
            for phrase in _of_a_case(found.earlier[entry.name], entry):
                cases[phrase][entry.name] = None
        removed |= {each.name: None for each in found.gone if not each.patterns or (folder / each.model).exists()}
    for phrase, names in cases.items():
        phrases.append(phrase if len(names) == len(entries) else f"{phrase} for {listed(list(names), _NAMED)}")
    if removed:
        phrases.append(f"removes the case of {listed(list(removed), _NAMED)}")
    return list(dict.fromkeys(phrases))


def _of_a_case(before: Entry, now: Entry) -> Iterator[str]:
    limits = {each.baseline: each.limits for each in now.baselines}
    for against in before.baselines:
        if against.baseline in limits:
            yield from _of_limits(
                before.settings.overridden_by(against.limits), now.settings.overridden_by(limits[against.baseline])
            )
        else:
            yield f"drops the baseline {against.baseline}"
    if now.refuses_a_baseline and not (before.refuses_a_baseline or before.baselines):
        yield "sets baseline = false"
    if not any(each.baseline in limits for each in before.baselines):
        yield from _of_limits(before.settings, now.settings)
    if (now.baseline_options, now.candidate_options) != (before.baseline_options, before.candidate_options):
        yield "alters the options of one side"


def _of_limits(before: Settings, now: Settings) -> Iterator[str]:
    def strictness(settings: Settings, key: str) -> float:
        if settings[key] is None or (key == "threshold-time" and not settings[key]):
            return -math.inf
        return float(settings[key] if key in _LOWER_LIMITS else -settings[key])

    for key in (*_UPPER_LIMITS, *_LOWER_LIMITS):
        show = DECLARATIONS[key].option.show
        if strictness(now, key) == -math.inf != strictness(before, key):
            yield f"drops {key} {show(before[key])}"
        elif strictness(now, key) < strictness(before, key):
            yield f"loosens {key} from {show(before[key])} to {show(now[key])}"
        elif key in now.given - before.given and key in (*ACCURACY_LIMITS, "max-undetected", "atol"):
            yield f"puts {key} {show(now[key])} in place of the default"
    for limit in before.limits.require:
        kept = [
            each
            for each in now.limits.require
            if each.metric == limit.metric and each.comparison[0] == limit.comparison[0]
        ]
        if not any(each.bound == limit.bound or limit.holds(each.bound) for each in kept):
            yield f"loosens {limit} to {kept[0]}" if kept else f"drops {limit}"
    if before.judging.strict and not now.judging.strict:
        yield "drops strict"
    if now.judging.outputs_may_change and not before.judging.outputs_may_change:
        yield "lets the outputs change"
    for key in _CHOOSING_WHAT_IS_JUDGED:
        if now[key] != before[key] and (before[key] or key != "expect"):
            yield f"alters {DECLARATIONS[key].option.alias or key}"
