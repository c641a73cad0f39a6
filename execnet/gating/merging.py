"""Merging saved results, and above all the shards of a gate, into one."""

from collections.abc import Sequence

from ..results.records import Problem, Result, load_result
from ..support.errors import EXIT_CANNOT_RUN, UsageError

NOTHING_CHECKED = (
    "Nothing was checked, so the gate cannot pass. Give the cases a baseline, a limit (require) or expected outputs."
)


def merge(paths: Sequence[str]) -> Result:
    """Shards become one verdict, which fails if any is missing. Other results stand side by side."""
    saved = [load_result(path) for path in paths]
    if len(saved) == 1 and saved[0].shard is None:
        return saved[0]
    first = saved[0]
    kind = first.kind if len({each.kind for each in saved}) == 1 else "report"
    merged = Result(kind=kind, created=first.created, versions=first.versions, machine=first.machine)
    if any(each.shard for each in saved):
        merged.errors += _shard_problems(paths, saved)
    # Beside a sweep, whose own comparison is no gate, another result's regression would pass unnoticed.
    if any(each.sweep for each in saved) and sum(bool(each.sweep or each.comparisons) for each in saved) > 1:
        raise UsageError("A sweep cannot be merged with other sweeps or comparisons. Report them one at a time.")
    names = [run.name for each in saved for run in each.runs]
    for path, each in zip(paths, saved, strict=True):
        renamed = {run.name: f"{run.name} ({path})" for run in each.runs if names.count(run.name) > 1}
        for run in each.runs:
            run.name, run.machine = renamed.get(run.name, run.name), run.machine or each.machine
        for check in each.checks:
            check.run = renamed.get(check.run, check.run)
        merged.absorb(each)
        merged.sweep = merged.sweep or each.sweep
    merged.removed, merged.warnings = list(dict.fromkeys(merged.removed)), list(dict.fromkeys(merged.warnings))
    if any(each.shard for each in saved) and not merged.errors and not merged.checked_anything:
        merged.errors.append(Problem("", NOTHING_CHECKED, UsageError.exit_code))
    return merged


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
