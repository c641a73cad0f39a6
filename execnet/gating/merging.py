"""Merging saved results, and above all the shards of a gate, into one."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ..results import file_format
from ..results.records import Problem
from ..results.result import CaseResult, Result
from ..support.errors import EXIT_CANNOT_RUN, UsageError


def require_a_check(result: Result) -> None:
    if not result.errors and not result.checked_anything:
        cure = "Give the cases a baseline, a limit (require) or expected outputs."
        result.case().add_error(UsageError(f"Nothing was checked, so the gate cannot pass. {cure}"))


def merge(paths: Sequence[str]) -> Result:
    """Shards become one verdict, which fails if any is missing. Other results stand side by side."""
    saved = [file_format.read(path) for path in paths]
    if len(saved) == 1 and saved[0].shard is None:
        return saved[0]
    first = saved[0]
    kind = first.kind if len({each.kind for each in saved}) == 1 else "report"
    merged = Result(kind=kind, created=first.created, versions=first.versions, machine=first.machine)
    if any(each.shard for each in saved):
        merged.case().errors += _shard_problems(paths, saved)
    # A sweep's report has no place for another result's regression.
    if any(each.sweep for each in saved) and sum(bool(each.sweep or each.comparisons) for each in saved) > 1:
        raise UsageError("A sweep cannot be merged with other sweeps or comparisons. Report them one at a time.")
    if any(each.optimization for each in saved):
        raise UsageError("A result of optimize cannot be merged with others. Report it alone.")
    names = Counter(case.name for each in saved for case in each.named_cases if case.runs)
    for path, each in zip(paths, saved, strict=True):
        for case in each.by_case.values():
            for run in case.runs:
                run.machine = run.machine or each.machine
            is_of_a_gate = case.name in each.cases
            merged.add(_renamed(case, f" ({path})") if names[case.name] > 1 else case)
            merged.cases += [case.name] if is_of_a_gate else []
        merged.complete &= each.complete
        merged.sweep = merged.sweep or each.sweep
        merged.removed = list(dict.fromkeys([*merged.removed, *each.removed]))
        merged.loosened = list(dict.fromkeys([*merged.loosened, *each.loosened]))
        merged.skipped_cases = list(dict.fromkeys([*merged.skipped_cases, *each.skipped_cases]))
    if any(each.shard for each in saved):
        require_a_check(merged)
    return merged


def _renamed(case: CaseResult, ending: str) -> CaseResult:
    """For a case that another of the files has too."""
    case.name += ending
    case.comparisons = [replace(each, case=case.name) for each in case.comparisons]
    for run in case.runs:
        run.name, run.case = run.name + ending, case.name
    case.checks = [replace(each, run=case.name) for each in case.checks]
    case.errors = [replace(each, run=case.name) for each in case.errors]
    case.not_checked = [replace(each, run=case.name) for each in case.not_checked]
    case.explanations = [replace(each, candidate=case.name) for each in case.explanations]
    case.layers = [replace(each, candidate=case.name) for each in case.layers]
    return case


def _shard_problems(paths: Sequence[str], saved: Sequence[Result]) -> list[Problem]:
    shards = [each.shard for each in saved if each.shard]
    if len(shards) < len(saved) or len({(shard.count, shard.suite_sha256) for shard in shards}) > 1:
        raise UsageError(f"These results are not all shards of one suite: {', '.join(paths)}. Merge those of one run.")
    seen: dict[str, tuple[str, str]] = {}
    for path, shard in zip(paths, shards, strict=True):
        for case, digest in shard.case_sha256.items():
            first_path, first_digest = seen.setdefault(case, (path, digest))
            if digest != first_digest:
                raise UsageError(
                    f"{first_path} and {path} were made with another model, baseline or options for the case "
                    f"'{case}'. Run all the shards again."
                )
    indexes = [shard.index for shard in shards]
    if twice := next((index for index in indexes if indexes.count(index) > 1), None):
        raise UsageError(f"Shard {twice} is given twice. Give each once.")
    missing = [str(index) for index in range(1, min(shards[0].count, 10_000) + 1) if index not in indexes]
    message = f"Shard {', '.join(missing)} of {shards[0].count} is missing, so the suite has not passed."
    return [Problem("", message, EXIT_CANNOT_RUN)] if missing else []
