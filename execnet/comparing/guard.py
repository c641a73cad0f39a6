"""What callers depend on: a model's signature, and outputs that are finite and like the baseline's."""

from collections.abc import Sequence
from itertools import cycle, islice

from ..measuring.survey import Survey
from ..results.records import Acceptance, Agreement, Check, NotChecked, OutputChange
from ..results.result import CaseResult
from ..settings import Judging
from . import agreement, output_values, probe_values, signature
from .output_pairs import PairedOutputs
from .output_values import Finding, Scope
from .probe_values import Probed, Sides

_NAMED = 3
_CHECKS: dict[OutputChange, tuple[str, str]] = {
    "signature": ("signature", "it is as before"),
    "values": ("output values", "no gross change was found"),
}
Changes = dict[OutputChange, str]
"""For each kind that was looked for: what has changed, or nothing."""


def signature_changes(before: Survey, after: Survey, *, on_the_same_inputs: bool) -> list[str]:
    found = signature.changes(before.answers, after.answers, on_the_same_inputs=on_the_same_inputs)
    return found or ["it cannot take the baseline's inputs"] * after.refused_inputs or probe_values.refusals(after)


def value_findings(
    before: Survey, outputs: PairedOutputs, probed: Probed, agreements: Sequence[Agreement], options: Judging
) -> dict[str, Finding]:
    """By the baseline's name for each output that both have."""
    answers, found = before.answers, {}
    repeats = PairedOutputs(list(islice(cycle(answers.outputs), len(answers.repeats))), answers.repeats)
    for each in agreements:
        name, scope = each.output, _scope(each, options)
        if not any(name in values for values in outputs.candidate):
            continue
        sides = Sides.of(name, before, outputs)
        found[name] = output_values.judge(*sides, scope, Sides.of(name, before, repeats) if answers.repeats else None)
        for probe, both in probed:
            if not found[name].change:
                replies = Sides.of(name, before, both)
                found[name] = probe_values.judge(probe, replies, sides, found[name], scope, options)
    return found


def other_preparations(before: Survey, after: Survey) -> list[str]:
    """Each side's, if another tokenizer or config file has made other inputs of the same data."""
    both = [side.workload.preparation for side in (before, after)]
    has_other_inputs = before.facts.run.workload_sha256 != after.facts.run.workload_sha256
    return both if all(both) and both[0] != both[1] and has_other_inputs else []


def preparation_findings(
    before: Survey, outputs: PairedOutputs, found: dict[str, Finding], agreements: Sequence[Agreement], options: Judging
) -> dict[str, Finding]:
    """For sides with other preparations. Wrong tokens can give outputs that are as alike as a quantized model's."""
    return {
        name: Finding("has changed, as the same data is now tokenized or prepared in another way")
        for name in (each.output for each in agreements if _scope(each, options) is Scope.ALL)
        if name in found and not (found[name].change or found[name].is_random)
        if output_values.distance(*Sides.of(name, before, outputs))
    }


def _scope(found: Agreement, options: Judging) -> Scope:
    """A limit of the user's replaces the default, as far as it can see."""
    covering = agreement.options_covering(found, options)
    if options.outputs_may_change or covering & {"max-abs-error", "max-relative-error"}:
        return Scope.NOTHING
    return Scope.SCALE if covering else Scope.ALL


def value_changes(findings: dict[str, Finding], agreements: Sequence[Agreement], *, has_signature: bool) -> list[str]:
    """A post-processing function can lose an output although the model still `has_signature` as before."""
    lost = [f"'{each.output}' is gone" for each in agreements if each.output not in findings and has_signature]
    return lost + [f"'{name}' {each.change}" for name, each in findings.items() if each.change]


def in_brief(changes: Sequence[str]) -> str:
    return "; ".join([*changes[:_NAMED], *[f"and {len(changes) - _NAMED} more"] * (len(changes) > _NAMED)])


def add_checks(found: CaseResult, changes: Changes, entries: Sequence[Acceptance]) -> None:
    """`entries` are those that apply to these two sides."""
    for kind, change in changes.items():
        label, unchanged = _CHECKS[kind]
        reason = next((each.reason for each in entries if change and each.excuses(kind)), "")
        found.checks.append(Check(found.name, label, not change, change or unchanged, change=kind, accepted=reason))


def note_doubts(found: CaseResult, findings: dict[str, Finding], *, is_unchecked: bool) -> None:
    for name, each in findings.items():
        if each.doubt:
            found.not_checked.append(NotChecked(found.name, f"The likeness of '{name}' to the baseline's", each.doubt))
    if is_unchecked:
        text = "The baseline's outputs are empty or constant for all these inputs. Give real ones with -d."
        found.notices.add("constant-output", text)


def is_unchecked(before: Survey, findings: dict[str, Finding], probed: Probed) -> bool:
    """Whether there was nothing in the outputs that a change could have shown in."""
    return bool(findings) and all(
        not each.change and probe_values.is_silent(name, before, probed) for name, each in findings.items()
    )


def unseen_values_check(name: str) -> Check:
    detail = "they are empty or constant for all these inputs. Give real data with -d, or set outputs-may-change = true"
    return Check(name, _CHECKS["values"][0], False, detail, is_undecided=True)


def finite_check(name: str, broken: Sequence[str], cause: str) -> Check:
    return Check(
        name, "finite outputs", not broken, f"'{broken[0]}' holds NaN or Inf{cause}" if broken else "it loads and runs"
    )
