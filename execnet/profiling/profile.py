"""`profile`: where the time goes, and what changed between two models."""

import math
import random
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from ..measuring import context
from ..measuring.record import build_run
from ..measuring.subject import Subject
from ..measuring.survey import Survey, shared_cpu, survey
from ..process import child
from ..results.records import Explanation, Profile
from ..results.result import Result
from ..settings import PROFILE_KEYS
from ..support import clock, files, progress
from ..workload.workload import Workload
from .diagnosis import Symptom
from .explanation import Profiled, explain
from .kernels import KernelTimes
from .profiler import Profiler

_USUAL_RUNS, _FEWEST_RUNS = 60, 4
_FEWEST_PAIRS = 12
_USUAL_NS = 1_000_000_000
_MAX_EVENTS = 100_000
_TURNS = 30
_EXPLAINING_SECONDS, _LONGEST_EXPLAINING_SECONDS = 1.5, 10.0


def profile(subjects: Sequence[Subject]) -> Result:
    progress.report("loading")
    surveys = [survey(subjects[0])]
    surveys += [survey(subject, surveys[0].workload) for subject in subjects[1:]]
    result = context.new_result("profile")
    profiles, explanations = profile_side_by_side(surveys, subjects[0].settings.load.iterations)
    for each, found in zip(surveys, profiles, strict=True):
        context.add_measured(result, build_run(each.facts, profile=found), each.facts)
    result.case(surveys[-1].name).explanations += explanations
    return result


def profile_side_by_side(
    surveys: Sequence[Survey], runs: int | None = None, *, only_explaining: bool = False
) -> tuple[list[Profile], list[Explanation]]:
    """In turns, as in a comparison, so that drift does not pass for a slower node.

    An explanation keeps to a short time, and does not measure what the profiler itself costs.
    """
    runs = runs or min(_affordable_runs(each, _FEWEST_PAIRS if len(surveys) > 1 else _FEWEST_RUNS) for each in surveys)
    cpu = shared_cpu(surveys, random.Random())
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(child.Child(each.subject.settings))) for each in surveys]
        for each, process in zip(surveys, processes, strict=True):
            process.send(
                Profiler, each.subject, _in_fair_order(each.workload), files.scratch_folder(), len(surveys) > 1
            )
            process.send("load")
        for process in processes:
            process.receive()
            process.receive()
            process.suspend()
        began, per_turn = clock.now_ns(), math.ceil(runs / _TURNS) if len(processes) > 1 else runs
        for done in range(0, runs, per_turn):
            allowed = _EXPLAINING_SECONDS if done >= _FEWEST_PAIRS else _LONGEST_EXPLAINING_SECONDS
            if only_explaining and done >= _FEWEST_RUNS and clock.seconds_since(began) > allowed:
                break
            progress.report("profiling", done / runs)
            _in_turn(processes, "step", min(per_turn, runs - done), cpu)
        finished = _in_turn(processes, "finish", 0 if only_explaining else runs)
    profiles = [found for found, *_ in finished]
    if len(surveys) == 1:
        return profiles, []
    baseline, *candidates = (_profiled(each, *found[1:]) for each, found in zip(surveys, finished, strict=True))
    explanations = [explain(baseline, each) for each in candidates]
    if any(found.has_launch_times for found in profiles):
        for explanation in explanations:
            explanation.nodes, explanation.operators, explanation.matched_share = [], [], None
            explanation.known_causes = []
            explanation.graph_changes.append(
                "The runtime does not time the nodes on this device, so none can be blamed."
            )
    return profiles, explanations


def _in_fair_order(workload: Workload) -> Workload:
    """A weighted mix is shuffled already, and another shuffle would upset the shares of a short stretch."""
    mix = workload.unit.mix
    return workload if len(mix.order) > mix.size else workload.shuffled(0)


def _profiled(found: Survey, times: KernelTimes, symptoms: list[Symptom]) -> Profiled:
    model = found.subject.open()
    parts = {role: part.graph for role, part in model.parts.items() if part.graph}
    return Profiled(found.name, times, model.graph, parts, symptoms)


def _in_turn(processes: Sequence[child.Child], *call: Any) -> list[Any]:
    answers = []
    for process in processes:
        process.resume()
        answers.append(process.call(*call))
        process.suspend()
    return answers


def _affordable_runs(found: Survey, fewest: int) -> int:
    most = _MAX_EVENTS // max(1, sum(found.facts.run.nodes_by_provider.values()))
    usual = max(fewest, min(_USUAL_RUNS, round(_USUAL_NS / found.typical_ns), most))
    return found.workload.unit.profiled_runs(usual, most)


def add_profiles(result: Result, subjects: Sequence[Subject]) -> None:
    """For -e: profiled runs after the timed ones, and apart from them."""
    for run, subject in zip(result.runs, subjects, strict=True):
        own = subject.settings.only(PROFILE_KEYS - {"iterations", "save-optimized-model", "device"})
        alone = replace(
            subject, settings=own.updated({"threads": run.threads, "device": subject.settings.providers.device[:1]})
        )
        run.profile = profile_side_by_side([survey(alone)])[0][0]
