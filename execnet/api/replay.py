"""A recording in place of a model. Each of its models becomes an ordinary subject, with its own options and calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import runtimes
from ..cases import rules
from ..measuring import context, overwriting
from ..measuring.concurrency import usable_cpus
from ..measuring.subject import Subject, label
from ..recording import is_recording
from ..recording.options import differences, model_of, settings_for
from ..recording.reading import part_for, parts_of
from ..recording.shares import application_of
from ..recording.stored import Part
from ..results.records import Run
from ..results.result import CaseResult, Result
from ..settings import SIDE_KEYS, Settings, declaration
from ..support import system
from ..support.errors import ExecnetError, UsageError, blamed_on
from ..tensors.spec import shape_flag

Options = Mapping[str, object]
_USUAL_SECONDS, _MOST_SECONDS = 10, 60
# A prediction needs the size of a change, so rounds go on after the verdict for the shorter of these.
_PREDICTING_SECONDS, _PREDICTING_CALLS = 30, 200


def _folder(sources: Sequence[str], command: str) -> Path:
    if len(sources) > 1:
        raise UsageError(f"{command} takes a recording alone. To give its calls to other models, use -d RECORDING.")
    return Path(sources[0]).expanduser()


def _subject(part: Part, given: Settings) -> Subject:
    return Subject.of(model_of(part), settings_for(part, given), part.name)


def _in_turn(result: Result, parts: Sequence[Part], work: Callable[[Part], Sequence[CaseResult]]) -> None:
    """What has been measured is kept, whatever becomes of the next model."""
    for part in parts:
        try:
            cases = work(part)
        except KeyboardInterrupt:
            result.complete = False
            return
        except ExecnetError as error:
            if not (result.runs or result.comparisons):
                raise (blamed_on(part.name, error) if len(parts) > 1 else error) from None
            result.case(part.name).add_error(error)
            continue
        for case in cases:
            result.add(case)
        result.case(next((case.name for case in cases if case.name), part.name)).notices.take(differences(part))
        if not result.complete:
            return


def each_model(
    command: str, work: Callable[[list[Subject]], Result], sources: Sequence[str], given: Settings
) -> Result:
    """For bench and profile."""
    folder = _folder(sources, command)
    parts = parts_of(folder)
    subjects = {part.name: _subject(part, given) for part in parts}
    rules.check(command, [subject.settings for subject in subjects.values()][: rules.MAX_MODELS])
    overwriting.refuse(list(subjects.values()))
    result = context.new_result(command)

    def measure(part: Part) -> list[CaseResult]:
        subject = subjects[part.name]
        found = work([_for_every_call(subject, part)]) if command == "bench" else _profiled(work, subject, part)
        result.complete = found.complete
        return list(found.by_case.values())

    _in_turn(result, parts, measure)
    result.application = application_of(folder)
    for share in result.application.models if result.application and command == "bench" else ():
        for run in result.runs:
            if run.name == share.name:
                share.replayed_ms = _replayed_ms(next(part for part in parts if part.name == run.name), run)
    return result


def _profiled(work: Callable[[list[Subject]], Result], subject: Subject, part: Part) -> Result:
    if part.model.runtime != "litert" or len(part.model.shapes) == 1:
        return work([subject])
    costliest = max(part.model.shapes, key=lambda each: each.ns)
    shapes = [f"{name}={shape_flag(sizes or ())}" for name, sizes in costliest.inputs.items()]
    found = work([subject.with_options({"data": None, "shape": shapes})])
    text = f"LiteRT profiles one shape at a time. This is the costliest, with generated values: {' '.join(shapes)}"
    found.case(part.name).notices.add("one-shape-profiled", text)
    return found


def _for_every_call(subject: Subject, part: Part) -> Subject:
    """A slow model needs more than the usual time to get through its calls."""
    seconds = min(_MOST_SECONDS, round(1.5 * part.ns / 1e9 / min(call.calls for call in part.calls())))
    is_chosen = subject.settings.given & {"iterations", "duration", "target-error", "find-rate", "cold"}
    if is_chosen or seconds <= _USUAL_SECONDS or part.ns / part.count < 1e7:
        return subject
    return subject.with_options({"duration": f"{seconds}s", "target-error": "1%"})


def _replayed_ms(part: Part, run: Run) -> float | None:
    """For all the recorded calls. One that had no turn takes its recorded time, scaled as those of the others."""
    calls, rows = part.calls(), run.samples
    if not len(rows.id):
        return None
    turns = np.bincount(rows.input_set, minlength=len(calls))
    total_ns = np.bincount(rows.input_set, np.subtract(rows.end_ns, rows.start_ns), len(calls))
    timed = [(call, total_ns[at] / turns[at]) for at, call in enumerate(calls) if turns[at]]
    return float(sum(call.calls * ns for call, ns in timed) * part.ns / max(1, sum(call.ns for call, _ in timed))) / 1e6


def compare(sources: Sequence[str], given: Settings, baseline: Options, candidate: Options) -> Result:
    """The first source is the recording. The second, if there is one, replaces one of its models."""
    from ..comparing.compare import compare as compare_sides
    from ..comparing.terms import Terms

    if not is_recording(sources[0]) or len(sources) > 2 or any(map(is_recording, sources[1:])):
        raise UsageError("Name the recording first, and then at most one model to replace one of its own.")
    if len(sources) == 1 and not (baseline or candidate):
        raise UsageError("There is nothing to compare. Add a model after the recording, or --candidate KEY=VALUE.")
    if key := next((key for key in (*baseline, *candidate) if declaration(key).key not in SIDE_KEYS), None):
        raise UsageError(f"'{key}' holds for the whole comparison, not for one side. Give it as --{key}.")
    if any(
        isinstance(value, list) and not declaration(key).repeats
        for key, value in (*baseline.items(), *candidate.items())
    ):
        raise UsageError("A recording is compared with one candidate at a time. Give each key one value.")
    if "metric" not in given.given:  # every call counts towards the application's time
        given = given.updated({"metric": "mean"})
    folder = Path(sources[0]).expanduser()
    new = Subject.of(sources[1], given) if len(sources) > 1 else None
    parts = [_replaced_by(new, folder)] if new else parts_of(folder)
    sides = {part.name: _sides(part, new, given, baseline, candidate) for part in parts}
    for pair in sides.values():
        rules.check("compare", [side.settings for side in pair])
        overwriting.refuse(pair)

    def judge(part: Part) -> list[CaseResult]:
        seconds = min(_PREDICTING_SECONDS, _PREDICTING_CALLS * part.ns / part.count / 1e9)
        terms = Terms(alpha=Terms().alpha / len(parts), least_seconds=seconds, tries_one_thread=False)
        return [compare_sides(*sides[part.name], terms)]

    result = context.new_result("compare")
    _in_turn(result, parts, judge)
    result.application = application_of(folder)
    is_whole = result.complete and not result.errors and all(each.ratio for each in result.comparisons)
    is_here = result.application and result.application.cpu == system.cpu_model()
    is_as_recorded = is_here and not baseline and given.given.isdisjoint(SIDE_KEYS)
    for share in result.application.models if result.application and is_whole else ():
        for each in result.comparisons:
            if share.name in sides and each.candidate == sides[share.name][1].name and each.metric == "mean":
                share.ratio, share.low, share.high = each.ratio, each.low, each.high
                if is_as_recorded and each.baseline_value:
                    share.replayed_ms = each.baseline_value * share.calls
    return result


def _replaced_by(new: Subject, folder: Path) -> Part:
    if len(parts := parts_of(folder)) == 1:
        return parts[0]
    return part_for(folder, new.path, new.open().graph or runtimes.for_file(new.path).signature(new.path, new.settings))


def _sides(
    part: Part, new: Subject | None, given: Settings, baseline: Options, candidate: Options
) -> tuple[Subject, Subject]:
    before, after = _subject(part, given.updated(baseline)), _subject(part, given.updated(candidate))
    if new and runtimes.for_file(new.path) is not runtimes.for_file(after.path):
        shared = {"number-of-threads", "input-tensor-data", *given.updated(candidate).given}
        after = replace(after, settings=after.settings.only(shared))
    if new:
        name = new.source if new.name == part.name else new.name
        after = Subject.of(new.source, after.settings, name)
    names = [f"{side.name} {label(own)}".strip() for side, own in ((before, baseline), (after, candidate))]
    if names[0] == names[1]:
        names[1] += " #2"
    return replace(before, name=names[0], relative=after.path), replace(after, name=names[1])


def on_the_costliest(source: str, given: Settings, work: Callable[[Subject], Result]) -> Result:
    """For sweep and optimize. Each model has its own best form, so they take the one that costs most."""
    folder = Path(source).expanduser()
    part, *others = parts_of(folder)
    result = work(_subject(part, given))
    result.case().notices.take(differences(part))
    if others:
        text = f"This is for {part.name}, which takes the most time. For another model, name its folder, as in "
        result.case().notices.add("one-model-swept", f"{text}{others[0].folder}.")
    result.application = application_of(folder)
    return result


def sweep(source: str, given: Settings, variations: Mapping[str, Sequence[object]], goal: str) -> Result:
    from ..sweeping.sweep import sweep as sweep_subject

    def work(subject: Subject) -> Result:
        threads, cpus = subject.settings.threads.number_of_threads, usable_cpus(given)
        if threads and not variations and "number-of-threads" not in given.given:  # the application's own is not fixed
            if goal in ("throughput", "rate"):
                subject = subject.with_options({"threads": None})
            elif len(counts := {threads, cpus, *(2**power for power in range(cpus.bit_length()))}) > 1:
                return sweep_subject(subject, {"threads": sorted(counts)}, goal)
        return sweep_subject(subject, variations, goal)

    return on_the_costliest(source, given, work)
