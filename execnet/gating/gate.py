"""`gate`: may this change merge?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..cases.case import Case, Unchanged, sharing_false_alarms
from ..measuring import context, overwriting
from ..process.launcher import Launcher
from ..results.notices import Notices
from ..results.records import Shard
from ..results.result import CaseResult, Result
from ..support import progress
from ..support.errors import ExecnetError
from . import shards
from .baselines import Baselines, matches, refuse_ambiguous
from .isolation import CASE_TIMEOUT_SECONDS, failed, import_for_cases, run_isolated
from .merging import require_a_check
from .planning import GateOptions, Planner, check_rules
from .suite import Against, Entry, Suite


def gate(suite: Suite, options: GateOptions) -> Result:
    result = context.new_result("calibrate" if options.calibrate else "gate")
    result.case().notices.take(suite.notices)
    entries = _with_baseline(suite, options)
    if options.only:
        names = [entry.name for entry in entries]
        suite = replace(suite, entries=entries).only(options.only)
        entries, chosen = suite.entries, {entry.name for entry in suite.entries}
        result.skipped_cases = [name for name in names if name not in chosen]
    for entry in entries:
        check_rules(entry, options)
    ours = [entry.name for entry in entries]
    if options.shard:
        index, count = options.shard
        result.shard, ours = Shard(index, count, suite.fingerprint()), sorted(ours)[index - 1 :: count]
    ended: dict[str, CaseResult] = {}
    try:
        cases, failures = _plan(result, suite, entries, set(ours), options)
        for found in chain(failures, _results(cases, options)):
            ended[found.name] = found
            if not found.complete:
                break
            if options.on_case:
                options.on_case(
                    Result(kind=result.kind, cases=[found.name], by_case={found.name: found}), len(ended), len(ours)
                )
    except KeyboardInterrupt:
        result.complete = False
    result.cases = [name for name in ours if name in ended]
    for name in result.cases:
        result.add(ended[name])
    if result.complete and not result.shard:
        require_a_check(result)
    return result


def _with_baseline(suite: Suite, options: GateOptions) -> list[Entry]:
    against = options.against
    if against and Path(against).is_dir():
        refuse_ambiguous(against, Path())
    if against and (Path(against).is_dir() or (Path(against).is_file() and Path(against).suffix)):
        against = str(Path(against).absolute())
    entries = []
    for entry in suite.entries:
        entry = replace(entry, baseline_options=entry.baseline_options.overridden_by(options.baseline_options))
        if against and not entry.refuses_a_baseline:
            first, *later = entry.baselines or [Against("")]
            entry = replace(entry, baselines=(replace(first, baseline=against), *later))
        entries.append(entry)
    baselines = Baselines(suite.folder)

    def is_an_earlier_model(entry: Entry) -> bool:
        return bool(entry.patterns) and any(baselines.lies_in(each.baseline, entry.model) for each in entry.baselines)

    # A pattern that matches nothing but such files is a mistake, which its cases must report.
    others = [entry for entry in entries if not is_an_earlier_model(entry)]
    patterns = {pattern for entry in others for pattern in entry.patterns if matches(entry.source, pattern)}
    names = {entry.name for entry in others}
    return [each for each in entries if each.name in names or not any(matches(each.source, p) for p in patterns)]


def _plan(
    result: Result, suite: Suite, entries: list[Entry], ours: set[str], options: GateOptions
) -> tuple[list[Case], list[CaseResult]]:
    """Find every case's files, also those of other shards. Returns our cases, and the results of those that failed."""
    planner, cases, failures = Planner(suite, options), [], []
    for entry in entries:
        try:
            cases.append(planner.case(entry))
        except ExecnetError as error:
            failures.append(failed(entry.name, error))
    overwriting.refuse([subject for case in cases for subject in case.subjects], [suite.path], suite.folder)
    if result.shard:
        result.shard.case_sha256 = shards.fingerprints(cases)
    if not options.calibrate:
        result.removed = [] if options.only else _removed(entries, planner)
        result.case().notices.take(_doubts(entries, cases, planner, options))
    # Over the whole suite, however it is split.
    cases = sharing_false_alarms(cases)
    return [case for case in cases if case.name in ours], [found for found in failures if found.name in ours]


def _removed(entries: list[Entry], planner: Planner) -> list[str]:
    renamed = {first.earlier_name for first, *_ in planner.origins.values() if first.earlier_name}
    searches = {(entry.baselines[0].baseline, each) for entry in entries if entry.baselines for each in entry.patterns}
    removed: set[str] = set()
    for baseline, pattern in searches:
        with suppress(ExecnetError):  # the cases report a baseline that cannot be read
            removed.update(planner.baselines.removed(baseline, pattern, renamed))
    return sorted(removed)


def _doubts(entries: list[Entry], cases: list[Case], planner: Planner, options: GateOptions) -> Notices:
    """Signs that the baseline of the whole suite is not the one that was meant."""
    doubts = Notices()
    firsts = [(case, planner.origins[case.name][0]) for case in cases if case.name in planner.origins]
    if options.against == "":
        doubts.add("against-ignored", "--against is empty, so the gate file's baseline is used. Is a variable not set?")
    if options.against and all(entry.refuses_a_baseline for entry in entries):
        doubts.add(
            "against-ignored", "--against has no effect, because every case has baseline = false. Nothing was compared."
        )
    if firsts and all(isinstance(case.steps[0], Unchanged) and origin.is_head for case, origin in firsts):
        doubts.add(
            "baseline-is-head",
            "The baseline is the commit that is checked out, so every model was compared with itself. "
            "To judge the last commit, compare with the one before it: execnet gate --against HEAD~1",
        )
    if firsts and all(origin.path is None for _, origin in firsts):
        doubts.add(
            "all-new", "The baseline has none of these models, so nothing was compared. Check that it is the right one."
        )
    shared = Counter({case.subjects[-1].path: origin.earlier_name for case, origin in firsts}.values())
    for path in (path for path, count in shared.items() if path and count > 1):
        doubts.add("shared-baseline", f"Several models have {path} as their baseline.")
    later = [
        pair
        for each in entries
        for pair in zip(each.baselines[1:], planner.origins.get(each.name, [])[1:], strict=False)
    ]
    for name in sorted({each.baseline for each, _ in later} - {each.baseline for each, origin in later if origin.path}):
        doubts.add("all-new", f"The baseline {name} has none of these models. Check that it is the right one.")
    return doubts


def _results(cases: Sequence[Case], options: GateOptions) -> Iterator[CaseResult]:
    timeout = options.case_timeout or CASE_TIMEOUT_SECONDS
    if options.cluster:
        from .cluster import run_on_cluster

        yield from run_on_cluster(cases, options.cluster, timeout)
        return
    with Launcher(import_for_cases) as launcher:
        for done, case in enumerate(cases):
            progress.report(case.name, done / len(cases))
            yield run_isolated(case, launcher, timeout)
