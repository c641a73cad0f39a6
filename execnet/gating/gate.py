"""`gate`: may this change merge?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..cases.case import Case, Comparing, New, Unchanged, sharing_false_alarms
from ..measuring import context, overwriting
from ..process.launcher import Launcher
from ..results.notices import Notices
from ..results.records import Shard
from ..results.result import CaseResult, Result
from ..sources import git
from ..support import progress
from ..support.errors import ExecnetError, UsageError
from . import shards
from .baselines.commit import InCommit
from .baselines.folder import InFolder
from .baselines.places import refuse_ambiguous
from .fetching import Fetcher
from .isolation import CASE_TIMEOUT_SECONDS, failed, import_for_cases, run_isolated
from .loosening import loosened
from .merging import require_a_check
from .patterns import matches
from .planning import GateOptions, Planner, check_rules
from .suite import Against, Entry, Suite
from .vanished import refuse_out_of_sight


def gate(suite: Suite, options: GateOptions) -> Result:
    result = context.new_result("calibrate" if options.calibrate else "gate")
    result.case().notices.take(suite.notices)
    as_written, suite = suite, _with_baseline(suite, options)
    entries = suite.only(options.only).entries if options.only else suite.entries
    result.skipped_cases = sorted({entry.name for entry in suite.entries} - {entry.name for entry in entries})
    for entry in entries:
        check_rules(entry, suite.folder, options)
    ours = [entry.name for entry in entries]
    if options.shard:
        index, count = options.shard
        result.shard, ours = (
            Shard(index, count, replace(suite, entries=entries).fingerprint()),
            sorted(ours)[index - 1 :: count],
        )
    ended: dict[str, CaseResult] = {}
    try:
        cases, failures = _plan(result, as_written, suite, entries, options)
        result.unsaved_options = [subject.settings.changed() for case in cases for subject in case.subjects]
        names = set(ours)
        cases, failures = (
            [each for each in cases if each.name in names],
            [each for each in failures if each.name in names],
        )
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


def _with_baseline(suite: Suite, options: GateOptions) -> Suite:
    against = options.against
    if against == "":
        raise UsageError("--against is empty. Set the variable that it names, or leave the flag out.")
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

    def is_an_earlier_model(entry: Entry) -> bool:
        folders = (each.baseline for each in entry.baselines if (suite.folder / each.baseline).is_dir())
        return bool(entry.patterns) and any(
            InFolder(name, suite.folder.resolve()).holds(entry.model) for name in folders
        )

    # A pattern that matches nothing but such files is a mistake, which its cases must report.
    others = [entry for entry in entries if not is_an_earlier_model(entry)]
    patterns = {pattern for entry in others for pattern in entry.patterns if matches(entry.model, pattern)}
    names = {entry.name for entry in others}
    kept = [each for each in entries if each.name in names or not any(matches(each.model, p) for p in patterns)]
    return replace(suite, entries=kept)


def _plan(
    result: Result, as_written: Suite, suite: Suite, entries: list[Entry], options: GateOptions
) -> tuple[list[Case], list[CaseResult]]:
    """Find every case's files, also those of other shards. Returns the cases, and the results of those that failed."""
    fetcher = Fetcher(options.case_timeout or CASE_TIMEOUT_SECONDS)
    for judges_head in (False, True):
        planner, cases, failures = Planner(suite, options, fetcher, judges_head=judges_head), [], []
        for entry in entries:
            try:
                cases.append(planner.case(entry))
            except ExecnetError as error:
                failures.append(failed(entry.name, error))
        if not options.calibrate and not failures:
            result.loosened = loosened(as_written.entries, _earlier_commits(suite, planner, options), suite.folder)
        gone = {each.model for found in planner.successions.values() for each in found.gone}
        result.removed = sorted(model for model in gone if not (suite.folder / model).exists())
        if failures or not _has_nothing_uncommitted(cases, planner):
            break
    for name, found in planner.successions.items():
        if isinstance(place := planner.places.named(name), InCommit) and not options.calibrate:
            removed = [each.model for each in found.gone if each.model in result.removed]
            if removed and (commit := place.snapshot(suite.folder.resolve() / removed[0]).commit):
                refuse_out_of_sight(removed, suite, commit)
    overwriting.refuse([subject for case in cases for subject in case.subjects], [suite.path], suite.folder)
    if result.shard:
        result.shard.case_sha256 = shards.fingerprints(cases)
    result.case().notices.take(_doubts(entries, cases, planner, options))
    return sharing_false_alarms(cases), failures  # over the whole suite, however it is split


def _has_nothing_uncommitted(cases: list[Case], planner: Planner) -> bool:
    """Whether the baseline is the commit that is checked out, and every case is as that has it."""
    heads = {each.commit for origins in planner.origins.values() for each in origins.values() if each.is_head}
    steps = [step for case in cases for step in case.steps if isinstance(step, Comparing | Unchanged | New)]
    return bool(heads) and all(isinstance(step, Unchanged) for step in steps if step.terms.commit in heads)


def _earlier_commits(suite: Suite, planner: Planner, options: GateOptions) -> list[InCommit]:
    """Where the earlier gate file lies. A change may name another baseline, so the default branch counts too."""
    firsts = {entry.baselines[0].baseline for entry in suite.entries if entry.baselines} & planner.successions.keys()
    commits = [place for name in sorted(firsts) if isinstance(place := planner.places.named(name), InCommit)]
    with suppress(ExecnetError):  # no case depends on it
        if (
            not (options.against and commits)
            and (top := git.top_of(suite.folder))
            and (branch := git.default_branch(top))
        ):
            planner.places.resolve(top, branch)
            commits.append(planner.places.commit(branch))
    return list(dict.fromkeys(commits))


def _doubts(entries: list[Entry], cases: list[Case], planner: Planner, options: GateOptions) -> Notices:
    """Signs that the baseline of the whole suite is not the one that was meant."""
    doubts = Notices()
    if options.against and all(entry.refuses_a_baseline for entry in entries):
        doubts.add("against-ignored", "--against has no effect, because every case has baseline = false.")
    if _has_nothing_uncommitted(cases, planner):
        doubts.add(
            "baseline-is-head",
            "The baseline is the commit that is checked out, so every model was compared with itself.",
        )
    for name, found in planner.successions.items():
        origins = {case: each[name] for case, each in planner.origins.items() if name in each}
        if origins and not any(origin.path for origin in origins.values()):
            doubts.add("all-new", f"The baseline {name} has none of these models. Check that it is the right one.")
        pairs = {(entry.model, origins[entry.name].path) for entry in entries if entry.name in origins}
        for path, count in Counter(path for _, path in pairs).items():
            if path and count > 1 and found.earlier:
                doubts.add("shared-baseline", f"Several models have {path} as their baseline.")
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
