"""Slowdowns that a gate file records as intended.

An accepted slowdown moves the zero of a comparison: its rounds are judged against the accepted ratio, in place of 1.
So they go on until the candidate is known to be within that ratio or beyond it, at the usual rate of false alarms.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..measuring.survey import Survey
from ..results.records import Acceptance, Comparison
from ..stats import sequential
from ..support.units import show_change
from ..tensors.spec import shape_flag
from .terms import Terms

_NO_PART_OF_THE_RUNTIME = {"python", "numpy", "execnet"}


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    """Of two sides' options and versions. Gate files hold this text, so its form must stay."""

    def shown(value: object) -> str:
        if isinstance(value, list):
            return ",".join(map(str, value))
        return "the default" if value is None else str(value)

    keys = sorted(key for key in {*before, *after} - _NO_PART_OF_THE_RUNTIME if before.get(key) != after.get(key))
    return "; ".join(f"{key} from {shown(before.get(key))} to {shown(after.get(key))}" for key in keys)


def _other_inputs(baseline: Survey, candidate: Survey) -> str:
    """The shapes that differ. A file beside the model can set them, and then no option says so."""
    old, new = (
        [shape_flag(tuple(each.shape or ())) for each in side.facts.run.inputs] for side in (baseline, candidate)
    )
    if len(old) == len(new):
        places = [place for place in range(len(old)) if old[place] != new[place]]
        old, new = [old[place] for place in places], [new[place] for place in places]
    return f"inputs from {','.join(old)} to {','.join(new)}" if old != new else ""


def identity(baseline: Survey, candidate: Survey, terms: Terms) -> tuple[str, str, str]:
    """Both models' hashes, and whatever else differs between the sides."""
    facts = (side.subject.settings.changed() | side.facts.environment.versions for side in (baseline, candidate))
    old, new = (side.facts.run.model.sha256 if side.facts.run.model else "" for side in (baseline, candidate))
    inputs = _other_inputs(baseline, candidate) if terms.shares_inputs is False else ""
    return old, new, "; ".join(filter(None, (differences(*facts), inputs)))


def applying(terms: Terms, metric: str, baseline: Survey, candidate: Survey) -> Acceptance | None:
    """The last entry for exactly these two sides."""
    wanted = (metric, *identity(baseline, candidate, terms))
    for entry in reversed(terms.accepted):
        if (entry.metric, entry.baseline_sha256, entry.candidate_sha256, entry.differences) == wanted:
            return entry
    return None


def restored(comparison: Comparison, entry: Acceptance) -> Comparison:
    """From a comparison with the accepted ratio to one with the baseline."""
    found, bound = _scaled(comparison, entry.up_to), show_change(entry.up_to)
    if comparison.verdict == "slower":
        return replace(found, verdict="slower", note=f"That is more than the accepted {bound}.")
    if comparison.verdict == "inconclusive":
        return replace(
            found, verdict="inconclusive", accepted=entry, note=f"It could be more than the accepted {bound}."
        )
    if found.verdict in ("slower", "inconclusive") or any(each.verdict == "slower" for each in found.groups):
        return replace(found, verdict="slower", accepted=entry)
    return found


def _scaled(found: Comparison, factor: float) -> Comparison:
    fields: dict[str, Any] = {
        name: getattr(found, name) * factor for name in ("ratio", "low", "high") if getattr(found, name)
    }
    if len(fields) == 3:
        fields["verdict"] = sequential.verdict(sequential.Estimate(*fields.values()), found.tolerance)
    return replace(
        found,
        round_ratios=[each * factor for each in found.round_ratios],
        groups=[_scaled(group, factor) for group in found.groups],
        one_thread=found.one_thread and _scaled(found.one_thread, factor),
        default_threads=found.default_threads and _scaled(found.default_threads, factor),
        **fields,
    )


def for_slowdown(comparison: Comparison, reason: str) -> Acceptance:
    """The entry that accepts this slowdown, up to the highest bound of any part of it that was found slower."""
    methods = filter(None, (comparison, comparison.one_thread, comparison.default_threads))
    parts = [part for method in methods for part in (method, *method.groups)]
    highest = max(part.high for part in parts if part.verdict == "slower" and part.high)
    hashes = comparison.baseline_sha256, comparison.candidate_sha256
    return Acceptance(reason, round(highest + 0.0005, 3), comparison.metric, *hashes, comparison.differences)
