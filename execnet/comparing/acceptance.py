"""Slowdowns that a gate file records as intended.

An accepted slowdown moves the zero of a comparison: its rounds are judged against the accepted ratio, in place of 1.
So they go on until the candidate is known to be within that ratio or beyond it, at the usual rate of false alarms.
"""

from collections.abc import Sequence

import msgspec

from ..measuring.survey import Survey
from ..results.records import Acceptance, Comparison
from ..stats import sequential
from ..support.units import show_change

_NO_PART_OF_THE_RUNTIME = ("python", "numpy", "execnet")


def identity(baseline: Survey, candidate: Survey) -> tuple[str, str, str]:
    """Both models' hashes, and whatever else differs between the sides."""

    def described(side: Survey) -> dict[str, object]:
        facts = side.subject.settings.changed() | side.facts.environment.versions
        return {key: value for key, value in facts.items() if key not in _NO_PART_OF_THE_RUNTIME}

    def shown(value: object) -> str:
        if isinstance(value, list):
            return ",".join(map(str, value))
        return "the default" if value is None else str(value)

    before, after = described(baseline), described(candidate)
    keys = sorted(key for key in before | after if before.get(key) != after.get(key))
    differences = "; ".join(f"{key} from {shown(before.get(key))} to {shown(after.get(key))}" for key in keys)
    old, new = (side.facts.run.model.sha256 if side.facts.run.model else "" for side in (baseline, candidate))
    return old, new, differences


def applying(entries: Sequence[Acceptance], metric: str, baseline: Survey, candidate: Survey) -> Acceptance | None:
    """The last entry for exactly these two sides."""
    wanted = (metric, *identity(baseline, candidate))
    for entry in reversed(entries):
        if (entry.metric, entry.baseline_sha256, entry.candidate_sha256, entry.differences) == wanted:
            return entry
    return None


def restored(comparison: Comparison, entry: Acceptance) -> Comparison:
    """From a comparison with the accepted ratio to one with the baseline."""
    found = _scaled(comparison, entry.up_to)
    if comparison.verdict == "slower":
        found.verdict, found.note = "slower", f"That is more than the accepted {show_change(entry.up_to)}."
    elif comparison.verdict == "inconclusive":
        found.verdict, found.accepted = "inconclusive", entry
        found.note = f"It could be more than the accepted {show_change(entry.up_to)}."
    elif found.verdict in ("slower", "inconclusive") or any(each.verdict == "slower" for each in found.groups):
        found.verdict, found.accepted = "slower", entry
    return found


def _scaled(comparison: Comparison, factor: float) -> Comparison:
    found = msgspec.structs.replace(comparison, round_ratios=[each * factor for each in comparison.round_ratios])
    found.groups = [_scaled(group, factor) for group in comparison.groups]
    if comparison.one_thread and comparison.default_threads:
        found.one_thread = _scaled(comparison.one_thread, factor)
        found.default_threads = _scaled(comparison.default_threads, factor)
    if found.ratio:
        found.ratio *= factor
    if found.ratio and found.low and found.high:
        found.low, found.high = found.low * factor, found.high * factor
        found.verdict = sequential.verdict(sequential.Estimate(found.ratio, found.low, found.high), found.tolerance)
    return found


def for_slowdown(comparison: Comparison, reason: str) -> Acceptance:
    """The entry that accepts this slowdown, up to the highest bound of any part of it that was found slower."""
    methods = filter(None, (comparison, comparison.one_thread, comparison.default_threads))
    parts = [part for method in methods for part in (method, *method.groups)]
    highest = max(part.high for part in parts if part.verdict == "slower" and part.high)
    hashes = comparison.baseline_sha256, comparison.candidate_sha256
    return Acceptance(reason, round(highest + 0.0005, 3), comparison.metric, *hashes, comparison.differences)
