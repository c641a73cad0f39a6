"""What callers depend on: a model's signature, and outputs that are finite and like the baseline's."""

from collections.abc import Sequence
from itertools import cycle, islice

from ..measuring.survey import Survey
from ..results.records import Acceptance, Agreement, Check, NotChecked, OutputChange
from ..results.result import CaseResult
from ..settings import Judging
from ..tensors.spec import Values
from . import agreement, output_values, signature
from .output_pairs import PairedOutputs, real
from .output_values import Finding, Scope, Series

_NAMED = 3
_CHECKS: dict[OutputChange, tuple[str, str]] = {
    "signature": ("signature", "it is as before"),
    "values": ("output values", "no gross change was found"),
}
Changes = dict[OutputChange, str]
"""For each kind that was looked for: what has changed, or nothing."""


def signature_changes(before: Survey, after: Survey, *, on_the_same_inputs: bool) -> list[str]:
    found = signature.changes(before.answers, after.answers, on_the_same_inputs=on_the_same_inputs)
    return found or ["it cannot take the baseline's inputs"] * after.refused_inputs


def value_findings(
    before: Survey, outputs: PairedOutputs, agreements: Sequence[Agreement], options: Judging
) -> dict[str, Finding]:
    """By the baseline's name for each output that both have."""
    count, answers, found = min(len(outputs.baseline), len(outputs.candidate)), before.answers, {}

    def series(results: Sequence[Values], name: str) -> Series:
        return Series([real(each.get(name), before.workload.quantization.get(name)) for each in results])

    for each in agreements:
        name, repeated = each.output, None
        if not any(name in values for values in outputs.candidate):
            continue
        if answers.repeats:
            firsts = list(islice(cycle(answers.outputs), len(answers.repeats)))
            repeated = series(firsts, name), series(answers.repeats, name)
        sides = series(outputs.baseline[:count], name), series(outputs.candidate[:count], name)
        found[name] = output_values.judge(*sides, _scope(each, options), repeated)
    return found


def _scope(found: Agreement, options: Judging) -> Scope:
    """A limit of the user's replaces the default, as far as it can see."""
    covering = agreement.options_covering(found, options)
    if options.outputs_may_change or "max-abs-error" in covering:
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


def note_doubts(found: CaseResult, before: Survey, findings: dict[str, Finding]) -> None:
    for name, each in findings.items():
        if each.doubt:
            found.not_checked.append(NotChecked(found.name, f"The likeness of '{name}' to the baseline's", each.doubt))
    results = before.answers.outputs
    if before.answers.draws and all(Series([each.get(name) for each in results]).is_constant for name in findings):
        text = (
            "The baseline gives the same outputs for all generated inputs, so they show little. Give real ones with -d."
        )
        found.notices.add("constant-output", text)


def finite_check(name: str, broken: Sequence[str], cause: str) -> Check:
    return Check(
        name, "finite outputs", not broken, f"'{broken[0]}' holds NaN or Inf{cause}" if broken else "it loads and runs"
    )
