"""Changes that a gate file records as intended.

An accepted slowdown moves the zero of a comparison: its rounds are judged against the accepted ratio, in place of 1.
So they go on until the candidate is known to be within that ratio or beyond it, at the usual rate of false alarms.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..measuring.survey import Survey
from ..results.records import Acceptance, Comparison
from ..settings import DECLARATIONS, SIDE_KEYS
from ..stats import sequential
from ..support.units import show_change
from ..tensors.spec import shape_flag
from .guard import other_preparations
from .terms import Terms

_NO_PART_OF_THE_RUNTIME = {"python", "numpy", "execnet"}
_WITHOUT_EFFECT = {"python", "mimalloc-path", "timeout", "save-optimized-model", "log-severity", "log-verbosity"}
_WITHOUT_EFFECT |= {"onnxruntime", "litert"}  # what counts is the version that ran, however it was chosen
_MEASURED_KEYS = (SIDE_KEYS | {"postprocess", "dequantize-output", "pair"}) - _WITHOUT_EFFECT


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


class Identity(NamedTuple):
    """What an acceptance is tied to. These are fields of a comparison."""

    baseline_sha256: str
    candidate_sha256: str
    differences: str
    options_sha256: str


def identity(baseline: Survey, candidate: Survey, terms: Terms) -> Identity:
    sides = baseline, candidate
    facts = (side.subject.settings.changed() | side.facts.environment.versions for side in sides)
    old, new = (side.facts.run.model.sha256 if side.facts.run.model else "" for side in sides)
    inputs = _other_inputs(baseline, candidate) if terms.shares_inputs is False else ""
    measured = [*map(_measured, sides), differences(*(side.facts.environment.versions for side in sides))]
    measured += other_preparations(baseline, candidate)
    digest = hashlib.sha256(json.dumps(measured).encode()).hexdigest()
    return Identity(old, new, "; ".join(filter(None, (differences(*facts), inputs))), digest)


def _measured(side: Survey) -> list[object]:
    """Gate files hold the hash of this, so its form must stay, and it must be the same on every machine."""
    settings, options = side.subject.settings, {}
    for key in sorted(_MEASURED_KEYS):
        if (value := settings[key]) != DECLARATIONS[key].default:
            options[key] = [str(each) for each in (value if DECLARATIONS[key].repeats else [value])]
            if DECLARATIONS[key].option.names_files:
                options[key] = [Path(each).name if Path(each).is_absolute() else each for each in options[key]]
    return [options, [each.shape for each in side.facts.run.inputs]]


def applying(entries: Sequence[Acceptance], sides: Identity) -> list[Acceptance]:
    """Those for exactly these two sides, the latest first."""
    return [
        entry
        for entry in reversed(entries)
        if (entry.baseline_sha256, entry.candidate_sha256) == (sides.baseline_sha256, sides.candidate_sha256)
        and (
            entry.options_sha256 == sides.options_sha256
            if entry.options_sha256
            else entry.differences == sides.differences
        )
    ]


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


def entry_for(comparison: Comparison, reason: str) -> Acceptance | None:
    """The entry that accepts all that it found. None if there is nothing to accept."""
    is_slower = comparison.verdict == "slower"
    if not (is_slower or comparison.output_changes):
        return None
    return Acceptance(
        reason,
        _bound(comparison) if is_slower else 1.0,
        comparison.metric if is_slower else "",
        comparison.baseline_sha256,
        comparison.candidate_sha256,
        options_sha256=comparison.options_sha256,
        changes=list(comparison.output_changes),
    )


def _bound(comparison: Comparison) -> float:
    """The highest of any part of it that was found slower."""
    methods = filter(None, (comparison, comparison.one_thread, comparison.default_threads))
    parts = [part for method in methods for part in (method, *method.groups)]
    return round(max(part.high for part in parts if part.verdict == "slower" and part.high) + 0.0005, 3)
