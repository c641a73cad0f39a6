"""`profile`: where the time goes, and what changed between two models."""

import math
import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ..comparing.rounds import Contender, shared_cpu
from ..measuring import context
from ..measuring.subject import Subject
from ..process.child import Child
from ..results import Explanation, Profile, Result
from ..settings import PROFILE_KEYS
from ..stats.kernels import explain
from ..support import files, progress
from ..support.errors import UsageError
from .profiler import Profiler

MAX_RUNS = 1000
_USUAL_RUNS, _FEWEST_RUNS = 60, 4
_USUAL_NS = 1_000_000_000
_MAX_EVENTS = 100_000
_TURNS = 30


def profile(subjects: Sequence[Subject]) -> Result:
    runs = subjects[0].settings.load.iterations
    if len(subjects) > 2 or (runs or 0) > MAX_RUNS:
        raise UsageError(f"profile takes one or two models, and at most {MAX_RUNS:,} runs (-I).")
    progress.report("loading")
    contenders = [Contender.meet(subjects[0])]
    contenders += [Contender.meet(subject, contenders[0].survey.workload) for subject in subjects[1:]]
    result = context.new_result("profile")
    profiles, result.explanations = profile_side_by_side(contenders, runs)
    for contender, found in zip(contenders, profiles, strict=True):
        contender.survey.run.profile = found
        context.add_run(result, contender.survey.run, contender.survey.warnings, named=len(subjects) > 1)
    return result


def profile_side_by_side(
    contenders: Sequence[Contender], runs: int | None = None
) -> tuple[list[Profile], list[Explanation]]:
    """In turns, as in a comparison, so that drift does not pass for a slower node."""
    runs = runs or min(map(_affordable_runs, contenders))
    cpu = shared_cpu(contenders, random.Random())
    with ExitStack() as stack:
        children = []
        for contender in contenders:
            subject = replace(contender.subject, path=contender.survey.load_path)
            child = Child(subject.settings)
            stack.callback(child.close)
            child.call(Profiler, subject, contender.survey.workload.shuffled(0), files.scratch_folder())
            child.call("start", runs, cpu)
            child.suspend()
            children.append(child)
        per_turn = math.ceil(runs / _TURNS) if len(children) > 1 else runs
        for done in range(0, runs, per_turn):
            progress.report("profiling", done / runs)
            for child in children:
                child.resume()
                child.call("step", min(per_turn, runs - done))
                child.suspend()
        for child in children:
            child.resume()
        profiles: list[Profile] = [child.call("finish") for child in children]
    return profiles, [
        explain((contenders[0].name, each.name), profiles[0], found)
        for each, found in zip(contenders[1:], profiles[1:], strict=True)
    ]


def _affordable_runs(contender: Contender) -> int:
    survey = contender.survey
    nodes = max(1, sum(survey.run.nodes_by_provider.values()))
    runs = max(_FEWEST_RUNS, min(_USUAL_RUNS, round(_USUAL_NS / survey.typical_ns), _MAX_EVENTS // nodes))
    return max(runs, min(survey.workload.steps or 0, _MAX_EVENTS // nodes))


def add_profiles(result: Result, subjects: Sequence[Subject]) -> None:
    """For -e: profiled runs after the timed ones, and apart from them."""
    for run, subject in zip(result.runs, subjects, strict=True):
        own = subject.settings.only(PROFILE_KEYS - {"iterations", "save-optimized-model", "device"})
        alone = replace(
            subject, settings=own.updated({"threads": run.threads, "device": subject.settings.providers.device[:1]})
        )
        run.profile = profile_side_by_side([Contender.meet(alone)])[0][0]
